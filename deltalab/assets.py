"""Where the firmware, data and notebooks are: inside a wheel, or beside the package."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "firmware").is_dir() else _PACKAGE.parent

FIRMWARE = _ROOT / "firmware"
DATA = _ROOT / "data"
NOTEBOOKS = _ROOT / "notebooks"


def cache_folder() -> Path:
    return Path(os.environ.get("DELTALAB_CACHE") or platformdirs.user_cache_dir("deltalab"))
