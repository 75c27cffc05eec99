"""A sheet whose meaning is known, as real values in a model's order, units and rate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from deltalab.model.window import with_gaps
from deltalab.recordings.clock import SAME_RATE, Clock
from deltalab.recordings.sheet import Sheet
from deltalab.typed import listed

REACH = 10  # new samples on either side of the filter: about 60 dB, with its window


@dataclass
class Recording:
    sheet: Sheet
    channels: list[int]
    units: list[str]  # in the file
    factors: list[float]  # from each one's unit to the model's
    clock: Clock
    rate: float | None  # of the rows that the model wants
    frame_size: int  # sound comes in frames of several rows
    label_column: int | None

    def __repr__(self) -> str:
        rate = self.clock.rate or self.rate
        units = listed([unit or "none" for unit in self.units])
        taken = (
            f"From {self.sheet.name!r}, took columns {self.sheet.listed(self.channels)}; units "
            f"{units}; at {f'{rate:.5g} Hz' if rate else 'no known rate'}, {self.clock.source}"
        )
        return "; ".join([taken, *self.changes()])

    def changes(self) -> Iterator[str]:
        if {*self.factors} != {1}:
            yield "converted to the model's units"
        if self._ratio:
            yield f"resampled to {self.rate:g} Hz"
        if self.clock.starts:
            yield f"started again after a gap at sample {listed(self.clock.starts)}"

    @property
    def _ratio(self) -> float:
        """Rows for each one that the model wants, or 0 if they serve as they are."""
        ratio = self.clock.rate / self.rate if self.rate and self.clock.rate else 0
        return ratio if abs(ratio - 1) > SAME_RATE or self.clock.moments is not None else 0

    def _positions(self, over: int) -> Iterator[np.ndarray]:
        """For each stretch, where among the rows the samples at `over` times the new rate lie."""
        for rows in np.split(np.arange(len(self.sheet.values)), self.clock.starts):
            moments = rows if self.clock.moments is None else self.clock.moments[rows]
            count = int((np.ptp(moments) + 0.5) / self._ratio + SAME_RATE) + 1
            yield np.interp(
                np.arange(count * over) * self._ratio / over, moments - moments[0], rows
            )

    def values(self) -> np.ndarray:
        """Real [samples, channels], which remember their gaps."""
        values = self.sheet.numbers(self.channels)
        if {*self.factors} != {1}:
            values = values * self.factors
        starts = self.clock.starts
        if self._ratio:
            over = math.ceil(self._ratio - SAME_RATE)
            parts = [_filtered(values, positions, over) for positions in self._positions(over)]
            values = np.concatenate(parts)
            starts = np.cumsum([*map(len, parts)])[:-1].tolist()
        whole = len(values) - values.size % self.frame_size
        return with_gaps(values[:whole].reshape(-1, self.frame_size), starts)

    def labels(self) -> np.ndarray | None:
        """Each sample's label as text, if a column of labels was named."""
        if self.label_column is None:
            return None
        texts = np.array(self.sheet.texts(self.label_column))
        return texts[np.hstack([*self._positions(1)]).round().astype(int)] if self._ratio else texts


def _filtered(values: np.ndarray, positions: np.ndarray, over: int) -> np.ndarray:
    """Interpolated at `over` times the new rate, and filtered down to it."""
    reach = REACH * over
    positions = np.pad(positions, reach, "edge")
    rows = np.arange(positions[0], np.ceil(positions[-1]) + 1, dtype=int)
    taps = np.sinc(np.arange(-reach, reach + 1) / over) * np.kaiser(2 * reach + 1, 6)
    dense = (np.interp(positions, rows, series) for series in values[rows].T)
    return np.transpose(
        [np.convolve(series, taps / taps.sum(), "valid")[::over] for series in dense]
    )
