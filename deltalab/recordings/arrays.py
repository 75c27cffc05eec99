"""Recordings that are arrays already: .npy, WAV and Edge Impulse's JSON."""

import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from deltalab import limits
from deltalab.errors import Refused
from deltalab.recordings.sheet import BLOCK_CELLS, Block, Sheet


@dataclass(frozen=True, eq=False)
class ArraySheet(Sheet):
    # Called for each block, so that the pages of a mapped file do not pile up in memory.
    array: Callable[[], np.ndarray]
    rate: float | None = None  # Hz, where the file states it

    def blocks(self, columns: list[int]) -> Iterator[Block]:
        step = BLOCK_CELLS // len(self.names) + 1
        for start in range(0, len(self.array()), step):
            rows = self.array()[start : start + step]
            values = rows.reshape(len(rows), -1)[:, columns].astype(float)
            yield values, range(start + 1, start + 1 + len(rows))


def array_sheet(name: str, names: list[str], array: Callable[[], np.ndarray], **more: Any) -> Sheet:
    return ArraySheet(name, names, list(range(len(names))), array, **more)


def npy_sheet(source: Path | bytes, name: str) -> Sheet:
    def array() -> np.ndarray:
        found = held if held is not None else np.load(source, mmap_mode="r")  # type: ignore[arg-type]
        return found[0] if found.ndim > 2 and len(found) == 1 else found

    try:
        held = np.load(io.BytesIO(source)) if isinstance(source, bytes) else None
        found = array()
    except (ValueError, EOFError, SyntaxError):
        raise Refused(f"{name!r} is no whole .npy array of numbers: save it again.") from None
    if found.dtype.kind not in "iuf" or not found.ndim or not found.size:
        raise Refused(
            f"{name!r} holds {found.dtype} of shape {list(found.shape)}: save real numbers "
            "as [samples, channels]."
        )
    if (width := found[0].size) > limits.WINDOW:
        raise Refused(f"The recording has {width:,} channels: save it as [samples, channels].")
    return array_sheet(name, [""] * width, array)


def wav_sheet(file: BinaryIO, name: str) -> Sheet:
    """Its samples run from -1 to 1."""
    import soundfile  # loads a library that nothing else needs

    try:
        samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
    except soundfile.SoundFileError:
        raise Refused(f"{name!r} is no whole WAV file: save it again.") from None
    return array_sheet(name, [""] * samples.shape[1], lambda: samples, rate=rate, is_sound=True)


def json_sheet(file: BinaryIO, name: str) -> Sheet:
    try:
        payload = json.load(file)["payload"]
        names = [str(sensor["name"]) for sensor in payload["sensors"]]
        units = [str(sensor.get("units", "")).replace("N/A", "") for sensor in payload["sensors"]]
        interval = float(payload.get("interval_ms") or 0)
        values = np.array(payload["values"], float).reshape(len(payload["values"]), len(names))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        raise Refused(
            f"{name!r} is not Edge Impulse's JSON, whose payload has sensors and a value for each "
            "of them in every row: export it again, or save it as CSV."
        ) from None
    rate = 1000 / interval if 1e-6 < interval < 1e12 else None
    return array_sheet(name, names, lambda: values, rate=rate, units=units)
