"""Tensors as views of layers, so that reshapes, transposes, slices and pads cost nothing.

Every byte that a layer gives has a number, and a view is an array of such numbers. A constant
byte b is b - 128, which is negative. Operators that only move bytes are then NumPy calls on
views, and `Network.read` works out afterwards which columns a view stands for.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltalab import limits
from deltalab.errors import Refused
from deltalab.model.graph import Layer, Read
from deltalab.model.ops import Gather, Input, Op
from deltalab.model.reachable import ancestors

MAX_LAYERS = 3 * limits.OPERATORS  # an operator may need a gather on either side
MAX_PERIOD = 64  # rows from one column: no model upsamples by more
LEAST_PERIODS = 3  # since any two columns are evenly spaced


def constant(values: np.ndarray | int) -> np.ndarray:
    return np.asarray(values, np.int64) - 128


def bytes_of(constants: np.ndarray) -> np.ndarray:
    return (constants + 128).astype(np.int8)


class _Paths(NamedTuple):
    """Where the bytes of row i come from: `feature` of column `start + i * step` of `source`."""

    shown: np.ndarray  # one of those bytes, or the constant that stands there in every row
    source: np.ndarray
    step: np.ndarray
    fill: np.ndarray  # the constant outside the source, or 0 if the path stays inside
    start: np.ndarray
    feature: np.ndarray


def _without_margins(
    rows: np.ndarray, pads: tuple[int, int], fill: int | None
) -> tuple[np.ndarray, tuple[int, int], int | None]:
    """Rows of one constant at either end become padding, unless that has another fill."""
    live = np.flatnonzero((rows >= 0).any(axis=1))
    if not len(live):
        return rows, pads, fill
    first = int(live[0])
    end = int(live[-1]) + 1
    margins = np.concatenate([rows[:first], rows[end:]]).ravel()
    value = int(bytes_of(margins[0])) if len(margins) else fill
    if (margins != margins[:1]).any() or (value != fill and any(pads)):
        return rows, pads, fill
    return rows[first:end], (pads[0] + first, pads[1] + len(rows) - end), value


class Network:
    """The layers made so far."""

    def __init__(self, window: int, frame_size: int) -> None:
        self.layers: list[Layer] = []
        self._sizes = np.zeros((MAX_LAYERS + 1, 3), np.int64)  # first number, columns, features
        self.input = self.add("input", Input(), (), window, frame_size)

    def add(
        self, kind: str, op: Op, reads: tuple[Read, ...], columns: int, features: int
    ) -> np.ndarray:
        """A new layer, and its view as [columns, features]."""
        limits.check_shape((columns, features))
        if len(self.layers) == MAX_LAYERS:
            raise Refused(f"The model unfolds to over {MAX_LAYERS:,} layers: use a batch of 1.")
        if min(columns, features) < 1:
            raise ValueError("its output is empty")
        index = len(self.layers)
        first = self._sizes[index, 0]
        self._sizes[index, 1:] = columns, features
        self._sizes[index + 1, 0] = first + columns * features
        self.layers.append(Layer(kind, op, reads, columns, features))
        return self.view_of(index)

    def view_of(self, layer: int) -> np.ndarray:
        first, columns, features = self._sizes[layer]
        return np.arange(first, first + columns * features).reshape(columns, features)

    def locate(self, view: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The layer, column and feature of each byte. Constants count as the input's first."""
        view = np.maximum(view, 0)
        layer = np.searchsorted(self._sizes[: len(self.layers), 0], view, side="right") - 1
        return layer, *np.divmod(view - self._sizes[layer, 0], self._sizes[layer, 2])

    def time_axis(self, view: np.ndarray, axes: range) -> int | None:
        """Which of `axes` runs furthest through the columns, if any does."""
        column = self.locate(view)[1]
        earliest = np.where(view < 0, column.max(), column)
        spans = [(column.max(axis) - earliest.min(axis)).max() for axis in axes]
        return axes[int(np.argmax(spans))] if spans and max(spans) > 0 else None

    def arrange(self, view: np.ndarray) -> np.ndarray:
        """The flat positions of a view's pixels (rows of its last axis) as [columns, pixels]."""
        firsts = view.reshape(-1, view.shape[-1])[:, 0]
        time = self.locate(firsts)[1]
        counts = np.unique(time, return_counts=True)[1]
        if (firsts >= 0).all() and (counts == counts[0]).all():
            return np.lexsort((firsts, time)).reshape(len(counts), -1)
        positions = np.arange(len(firsts)).reshape(view.shape[:-1])
        axis = self.time_axis(view, range(view.ndim - 1))
        is_vector = view.shape[-1] == 1 and sum(size > 1 for size in view.shape) < 2
        if axis is None or is_vector:
            return positions.reshape(1, -1)
        return np.moveaxis(positions, axis, 0).reshape(view.shape[axis], -1)

    def period(self, *tables: np.ndarray) -> int:
        """How many rows make one column, so that all tables of rows move evenly through time.

        That is 1, except after upsampling, which gives several rows for one column of its source.
        """
        count = len(tables[0])
        for period in range(1, min(MAX_PERIOD, count // LEAST_PERIODS) + 1):
            if count % period == 0 and all(
                self.is_even(t.reshape(count // period, -1)) for t in tables
            ):
                return period
        return 1

    def is_even(self, rows: np.ndarray) -> bool:
        return bool(self._whole_columns(rows) or self._even_paths(rows))

    def read(
        self,
        rows: np.ndarray,
        kernel: int = 1,
        stride: int = 1,
        dilation: int = 1,
        pads: tuple[int, int] = (0, 0),
        fill: int | None = None,
    ) -> Read:
        """The read that slides a kernel over [columns, features], with `pads` of `fill` added."""
        rows, (before, after), fill = _without_margins(rows, pads, fill)
        run = self._whole_columns(rows)
        if run:
            source, first, step = run
            # Padding must lie outside the source, or the read would find real columns there.
            hits_start = before > 0 and first >= step
            hits_end = after > 0 and first + len(rows) * step < self.layers[source].columns
            if hits_start or hits_end or (step == 0 and kernel > 1):
                run = None
        source, first, step = run or (self.gather(rows), 0, 1)
        dilation = dilation * step if kernel > 1 else 1
        return Read(source, kernel, stride * step, dilation, before * step - first, fill)

    def _whole_columns(self, rows: np.ndarray) -> tuple[int, int, int] | None:
        """(layer, first column, step) if the rows are evenly spaced columns of one layer."""
        layers, columns, _ = self.locate(rows[:2, 0])
        source = int(layers[0])
        first = int(columns[0])
        step = int(columns[-1]) - first if len(rows) > 1 else 1
        start, count, features = self._sizes[source]
        visited = first + step * np.arange(len(rows))
        fits = step >= 0 and rows.shape[1] == features and visited[-1] < count
        if fits and np.array_equal(rows, start + visited[:, None] * features + np.arange(features)):
            return source, first, step
        return None

    def _even_paths(self, rows: np.ndarray) -> _Paths | None:
        """One path for each place in a row, if each moves through one layer at a steady step."""
        live = rows >= 0
        places = np.arange(rows.shape[1])
        first = live.argmax(axis=0)
        last = len(rows) - 1 - live[::-1].argmax(axis=0)
        shown = rows[first, places]
        source, column, feature = self.locate(shown)
        travel = self.locate(rows[last, places])[1] - column
        step = np.where(last > first, travel // np.maximum(last - first, 1), 1)
        start = column - first * step
        fill = np.minimum(rows[live.argmin(axis=0), places], 0)

        base, columns, features = self._sizes[source].T
        visited = start + step * np.arange(len(rows))[:, None]
        inside = (visited >= 0) & (visited < columns) & live.any(axis=0)
        expected = np.where(inside, base + visited * features + feature, fill)
        if (step >= 0).all() and np.array_equal(rows, expected) and np.array_equal(inside, live):
            return _Paths(*(field[None] for field in (shown, source, step, fill, start, feature)))
        return None

    def gather(self, rows: np.ndarray) -> int:
        """A new layer that holds the rows, column by column if they move evenly through time."""
        paths = self._even_paths(rows)
        if paths is None:  # every byte has a path of its own, which stands still
            source, column, feature = self.locate(rows)
            paths = _Paths(rows, source, 0 * rows, 0 * rows, column, feature)
        live = paths.shown >= 0
        keys = np.stack([paths.source, paths.step, paths.fill], axis=2)
        index = np.zeros_like(paths.shown)
        reads = []
        offset = 0
        for source, step, fill in np.unique(keys[live], axis=0).tolist():  # a read for each
            taken = live & (keys == (source, step, fill)).all(axis=2)
            earliest = int(paths.start[taken].min())
            taps = paths.start[taken] - earliest
            dilation = max(1, int(np.gcd.reduce(taps)))
            kernel = int(taps.max()) // dilation + 1
            size = self.layers[source].features
            padding = fill + 128 if fill else None
            reads.append(Read(source, kernel, step, dilation, -earliest, padding))
            index[taken] = offset + taps // dilation * size + paths.feature[taken]
            offset += kernel * size
        index[~live] = offset + np.arange(np.count_nonzero(~live))
        self.add("gather", Gather(index, bytes_of(paths.shown[~live])), tuple(reads), *rows.shape)
        return len(self.layers) - 1

    def finish(self, output: np.ndarray) -> tuple[Layer, ...]:
        """The layers that the output needs, named, and ending with the output itself."""
        last = int(self.locate(output.ravel()[:1])[0][0])
        if last == 0 or not np.array_equal(output.ravel(), self.view_of(last).ravel()):
            order = self.arrange(output[..., None])
            in_order = np.array_equal(order.ravel(), np.arange(order.size))
            last = self.gather(output.reshape(len(order) if in_order else 1, -1))
        kept = ancestors(self.layers, last)
        if 0 not in kept:
            raise Refused("The model's output does not depend on its input: export it again.")
        place = {old: new for new, old in enumerate(kept)}
        counts = Counter[str]()
        layers = [self.layers[0]]
        for layer in (self.layers[old] for old in place if old):
            counts[layer.name] += 1
            reads = tuple(replace(read, source=place[read.source]) for read in layer.reads)
            layers.append(replace(layer, name=f"{layer.name}_{counts[layer.name]}", reads=reads))
        return tuple(layers)
