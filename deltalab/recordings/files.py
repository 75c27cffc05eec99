"""Opens a file as a sheet, by its first bytes."""

import io
import json
from pathlib import Path

import numpy as np

from deltalab import limits
from deltalab.errors import Refused
from deltalab.formats.unpacking import Source
from deltalab.recordings.sheet import Sheet
from deltalab.recordings.text import text_sheet


def open_sheet(source: Source) -> Sheet:
    name = "recording"
    if not isinstance(source, bytes):
        limits.check_file(Path(source), limits.RECORDING_BYTES, "split it")
        name = Path(source).name
    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
        start = file.read(64)
        file.seek(0)
        try:
            if start.startswith(b"RIFF"):
                import soundfile  # loads a library that nothing else needs

                sound, rate = soundfile.read(file, dtype="float32", always_2d=True)
                return Sheet(name, sound, [""] * sound.shape[1], rate=rate, is_sound=True)
            if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
                return _json_sheet(name, json.load(file)["payload"])
            if start.startswith(b"\x93NUMPY"):
                array = np.load(file) if isinstance(source, bytes) else np.load(source, "r")
                return _npy_sheet(name, np.asarray(array))
        except (ValueError, LookupError, TypeError, ArithmeticError, RuntimeError, SyntaxError):
            pass  # each library fails in its own way
        else:
            if b"\0" not in start:
                return text_sheet(name, file.read())
    raise Refused(
        f"{name!r} is damaged, or in none of the formats that are read: CSV or other text in "
        "UTF-8, .npy of real numbers as [samples, channels], WAV (not RF64), and Edge Impulse's "
        "JSON. Save it as one of them."
    )


def _npy_sheet(name: str, array: np.ndarray) -> Sheet:
    """Any axes after the first hold one sample."""
    array = array[0] if array.ndim > 2 and len(array) == 1 else array
    if array.dtype.kind not in "iuf" or not 0 < array[0].size <= limits.WINDOW:
        raise ValueError
    return Sheet(name, array.reshape(len(array), -1), [""] * array[0].size)


def _json_sheet(name: str, payload: dict) -> Sheet:
    names = [str(sensor["name"]) for sensor in payload["sensors"]]
    units = [str(sensor.get("units", "")).replace("N/A", "") for sensor in payload["sensors"]]
    values = np.array(payload["values"], float).reshape(len(payload["values"]), len(names))
    interval = payload.get("interval_ms")
    return Sheet(name, values, names, units, interval and 1000 / interval)
