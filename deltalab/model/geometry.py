"""How each layer's columns lie in time, whatever the stride."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from deltalab.model.graph import Layer, Model


@dataclass(frozen=True, eq=False)
class Geometry:
    shared: range  # the columns that depend on absolute samples only
    spacing: int  # samples from one column to the next
    ready: np.ndarray  # for each column, the last sample of the window that it depends on
    field: int  # samples that one column sees
    whole: bool  # every column depends on the window as a whole

    def slide(self, period: int) -> tuple[int, int]:
        """(phases, advance): after `phases` periods the columns line up again, `advance` on."""
        common = math.gcd(period, self.spacing)
        return self.spacing // common, period // common


def is_fold(layer: Layer, model: Model) -> bool:
    """Whether the layer boils a stretch of columns down to one, and so can take them singly."""
    if layer.columns > 1 or not layer.op.foldable:
        return False
    read = layer.reads[0]
    inside = read.pad <= 0 and read.kernel - read.pad <= model.layers[read.source].columns
    return read.kernel > 1 and read.dilation == 1 and inside


@functools.lru_cache(maxsize=64)
def geometry_of(model: Model) -> list[Geometry]:
    window = model.window
    geometry = [Geometry(range(window), 1, np.arange(window), 1, False)]
    for layer in model.layers[1:]:
        columns = np.arange(layer.columns)
        first, end = 0, layer.columns
        field = 1
        ready = np.zeros_like(columns)
        whole = layer.op.knows_position
        spacings = set()
        for read in layer.reads:
            source = geometry[read.source]
            last_taps = columns * read.stride - read.pad + read.reach
            ready = np.maximum(ready, source.ready.take(last_taps, mode="clip"))
            first = max(first, int(last_taps.searchsorted(source.shared.start + read.reach)))
            end = min(end, int(last_taps.searchsorted(source.shared.stop)))
            field = max(field, source.field + read.reach * source.spacing)
            whole |= source.whole
            spacings.add(read.stride * source.spacing)
        if layer.op.backward:
            ready[:] = ready[-1]
        if layer.op.carried and first < end:
            first = 0  # earlier windows left its first columns behind
            ready[end:] = ready[-1]  # and its edges make one run
        if layer.columns > 1 and (len(spacings) != 1 or 0 in spacings):  # its reads drift apart
            whole = True
        shared = range(0) if whole or first >= end else range(first, end)
        field = window if whole else min(field, window)
        geometry.append(Geometry(shared, max({1, *spacings}), ready, field, whole))
    return geometry
