"""Named columns, read a block of rows at a time; and the files that are such arrays already."""

import io
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from deltalab import limits
from deltalab.errors import Refused
from deltalab.recordings.names import unit_in
from deltalab.typed import listed

BLOCK_CELLS = 2**18
Block = tuple[np.ndarray, Sequence[int]]  # values as [rows, columns], and each row's number


def number_in(cell: str) -> float:
    try:
        return math.nan if "_" in cell else float(cell)  # Python would read 1_0 as 10
    except ValueError:
        return math.nan


@dataclass(frozen=True, eq=False)
class Sheet:
    name: str  # of the file
    names: list[str]  # empty where a column has none
    numeric: list[int]  # the columns that mostly hold numbers
    units: Sequence[str] = field(default=(), kw_only=True)  # where they stand apart from the names
    is_sound: bool = field(default=False, kw_only=True)
    rate: float | None = field(default=None, kw_only=True)  # Hz, where the file states it
    shape: tuple[int, ...] = field(default=(), kw_only=True)  # of a saved array

    @property
    def has_names(self) -> bool:
        return any(name and not name.isdecimal() for name in self.names)

    def unit(self, column: int) -> str:
        apart = self.units[column] if column < len(self.units) else ""
        return apart or unit_in(self.names[column])[1]

    def blocks(self, columns: list[int]) -> Iterator[Block]:
        """The values, with NaN for what is no number."""
        raise NotImplementedError

    def whole_blocks(self, columns: list[int]) -> Iterator[np.ndarray]:
        for values, rows in self.blocks(columns):
            for row, at in np.argwhere(~np.isfinite(values))[:1]:
                raise Refused(
                    f"Row {rows[row]}, column {self.label(columns[at])} of the recording is "
                    "missing or not a number: fill it in, or cut the recording there."
                )
            yield values

    def head(self, columns: list[int]) -> dict[int, np.ndarray]:
        """Each column's first numbers, to tell by what it is."""
        if not columns:
            return {}
        values, _ = next(self.blocks(columns), (np.zeros((0, len(columns))), []))
        return {at: own[np.abs(own) < 1e30] for at, own in zip(columns, values.T, strict=True)}

    def texts(self, column: int) -> list[str]:
        return [f"{value:g}" for values, _ in self.blocks([column]) for value in values[:, 0]]

    def label(self, column: int) -> str:
        return repr(self.names[column][:40]) if self.names[column] else str(column)

    def listed(self, columns: Sequence[int]) -> str:
        return listed([self.label(at) for at in columns[:17]])

    def find(self, column: str | int) -> int:
        """The position of a column that is given by name or by position."""
        wanted, everything = str(column).strip(), range(len(self.names))
        found = [at for at in everything if self.names[at] == wanted]
        found = found or [at for at in everything if self.names[at].casefold() == wanted.casefold()]
        if len(found) > 1:
            raise Refused(f"Columns {found} are all named {wanted!r}: choose by position instead.")
        if found:
            return found[0]
        if wanted.isdecimal() and int(wanted) in everything:
            return int(wanted)
        known = self.listed(everything)
        choice = f"choose from {known}, or" if any(self.names) else "no header fits its rows, so"
        raise Refused(
            f"The recording has no column {wanted!r}: {choice} give a position from 0 to "
            f"{len(everything) - 1}."
        )


@dataclass(frozen=True, eq=False)
class ArraySheet(Sheet):
    # Called for each block, so that the pages of a mapped file do not pile up in memory.
    array: Callable[[], np.ndarray]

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
    return array_sheet(name, [""] * width, array, shape=found.shape)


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
