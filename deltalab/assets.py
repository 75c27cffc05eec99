"""Where the firmware, data and notebooks are: inside a wheel, or beside the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "firmware").is_dir() else _PACKAGE.parent

FIRMWARE = _ROOT / "firmware"
DATA = _ROOT / "data"
NOTEBOOKS = _ROOT / "notebooks"
