"""A file's columns. Nothing here knows what they mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from deltalab.errors import Refused
from deltalab.recordings.names import AXIS, split_unit
from deltalab.typed import listed

STAMPS = -1  # the column of a serial monitor's times, which stand before the rows


@dataclass
class Sheet:
    name: str  # of the file
    values: np.ndarray  # [rows, columns], with NaN for what is no number
    names: list[str]  # empty where a column has none
    units: Sequence[str] = ()  # where they stand apart from the names
    rate: float | None = None  # Hz, where the format holds one
    is_sound: bool = False
    title: str = ""
    lines: np.ndarray | range = range(1, 2**40)  # each row's number in the file
    worded: Sequence[int] = ()  # the columns that hold text
    cells: Callable[[int], list[str]] | None = None  # a column as it is written

    @property
    def columns(self) -> range:
        return range(len(self.names))

    @property
    def has_names(self) -> bool:
        """Also if they stand in a header that does not fit, and so counts as a title."""
        return bool(AXIS.search(self.title)) or not all(
            map(str.isdecimal, filter(None, self.names))
        )

    def unit(self, column: int) -> str:
        return "".join(self.units[column : column + 1]) or split_unit(self.names[column])[1]

    def numbers(self, columns: list[int]) -> np.ndarray:
        # A mapped file that is taken whole stays on the disk.
        values = self.values if columns == [*self.columns] else self.values[:, columns]
        if not np.isfinite(values).all():
            row, place = np.argwhere(~np.isfinite(values))[0]
            raise Refused(
                f"Row {self.lines[row]}, column {self.listed([columns[place]])} of the recording "
                "is missing or not a number: fill it in, or cut the recording there."
            )
        return values

    def texts(self, column: int) -> list[str]:
        return self.cells(column) if self.cells else [f"{x:g}" for x in self.values[:, column]]

    def listed(self, columns: Sequence[int]) -> str:
        return listed([repr(self.names[column][:40] or column) for column in columns])
