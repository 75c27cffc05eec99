"""Where two engines first differ."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from deltalab.engines.stream import Stream
from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Model
from deltalab.model.window import Decisions
from deltalab.plan.equivalents import TWIN


@dataclass(frozen=True, order=True)
class Mismatch:
    decision: int
    layer: str
    column: int
    expected: int
    got: int

    def __str__(self) -> str:
        return (
            f"first differs in decision {self.decision}, layer {self.layer}, column {self.column}: "
            f"{self.got} instead of {self.expected}"
        )


def first_difference(
    model: Model, chosen: np.ndarray, reference: Decisions, result: Decisions
) -> Mismatch | None:
    """In the logits or the outputs of the `chosen` decisions."""
    if len(result.outputs) != len(chosen):
        return Mismatch(0, "the count of decisions", 0, len(chosen), len(result.outputs))
    mismatches = []
    pairs = (model.logits, reference.logits, result.logits), (-1, reference.outputs, result.outputs)
    for index, expected, got in pairs:
        if index is None or expected is None or got is None:
            continue
        layer = model.layers[index]
        columns = got.shape[1] // layer.features  # the C gives the last of the logits only
        ends = expected[:, -got.shape[1] :], got
        mismatches.append(difference(chosen, layer.name, *ends, layer.columns - columns, columns))
    return min(filter(None, mismatches), key=lambda mismatch: mismatch.decision, default=None)


def difference(
    chosen: np.ndarray, layer: str, expected: np.ndarray, got: Any, first: int, columns: int = 1
) -> Mismatch | None:
    """Each row holds so many columns of a layer, from the `first` on."""
    if np.array_equal(expected, got):
        return None
    row, byte = np.argwhere(expected != got)[0].tolist()
    column = first + byte * columns // expected.shape[1]
    return Mismatch(int(chosen[row]), layer, column, int(expected[row, byte]), int(got[row, byte]))


class Watcher:
    """Holds each column that a stream computes against the next window that is compared."""

    def __init__(self, stream: Stream, tensors: dict[str, np.ndarray], chosen: np.ndarray) -> None:
        plan = stream.plan
        self.stream = stream
        self.tensors = tensors
        self.chosen = chosen
        self.periods = plan.warmup + chosen * (plan.stride // plan.period)
        self.geometry = geometry_of(plan.model)
        self.first: Mismatch | None = None

    def __call__(self, layer: int, columns: np.ndarray, values: np.ndarray) -> None:
        stream = self.stream
        geometry = self.geometry[layer]
        name = stream.layers[layer].name.removesuffix(TWIN)
        row = int(np.searchsorted(self.periods, stream.period))
        if self.first or row == len(self.periods) or name not in self.tensors:
            return
        if values.shape[-1] != self.tensors[name].shape[-1]:  # dead channels were left out
            return
        if samples_ahead := (self.periods[row] - stream.period) * stream.plan.period:
            moved, off_grid = divmod(samples_ahead, geometry.spacing)
            lasts = (columns < geometry.shared.stop) & (columns - moved >= geometry.shared.start)
            lasts &= off_grid == 0
            columns = columns[lasts] - moved
            values = values[lasts]
        expected = self.tensors[name][row, columns]
        if (expected != values).any():
            place, feature = np.argwhere(expected != values)[0]
            pair = int(expected[place, feature]), int(values[place, feature])
            self.first = Mismatch(int(self.chosen[row]), name, int(columns[place]), *pair)
