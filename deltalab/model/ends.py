"""What the bytes at a model's two ends mean."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Quantisation:
    """real = scale * (byte - zero_point)

    An input whose channels have ranges of their own first becomes real * gain + offset.
    """

    scale: float
    zero_point: int
    gains: tuple[float, ...] = ()
    offsets: tuple[float, ...] = ()

    def steps(self, values: np.ndarray) -> np.ndarray:
        """Float32 [..., channels] in steps from the zero point, with the file's own roundings."""
        if self.gains:
            values = values * np.array(self.gains, np.float32) + np.array(self.offsets, np.float32)
        return values / np.float32(self.scale)

    def real(self, values: np.ndarray) -> np.ndarray:
        real = self.scale * (np.asarray(values, float) - self.zero_point)
        return ((real - self.offsets) / self.gains if self.gains else real).astype(np.float32)


@dataclass(frozen=True)
class Output:
    """One of the file's outputs. They follow each other in a decision's bytes."""

    tensor: int  # its number in the file
    offset: int
    shape: tuple[int, ...]
    quantisation: Quantisation
    # The largest score wins, each flag is a probability of its own, and values are no classes.
    kind: Literal["scores", "flags", "values"]
    axis: int = -1  # of the scores

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def threshold(self) -> float:
        """Above it, a single value is a yes."""
        return 0.5 if self.kind == "flags" else 0

    @property
    def threshold_byte(self) -> int:
        own = self.quantisation
        return min(127, own.zero_point + math.floor(self.threshold / own.scale))

    def of(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, self.offset : self.offset + self.size]

    def real(self, rows: np.ndarray) -> np.ndarray:
        """Its values as [decisions, *shape], from a row of all output bytes for each decision."""
        return self.quantisation.real(self.of(rows)).reshape(len(rows), *self.shape)

    def top(self, rows: np.ndarray) -> np.ndarray:
        """The place of its largest byte; or for a single one, 1 for a yes and 0 for a no."""
        own = self.of(rows)
        return (
            own.argmax(axis=1) if self.size > 1 else (own[:, 0] > self.threshold_byte).astype(int)
        )
