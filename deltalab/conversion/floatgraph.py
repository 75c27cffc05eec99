"""A float .tflite graph under construction, from values whose axes may lie in another order."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deltalab import limits
from deltalab.errors import Refused, Setting, whole_number
from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import Graph
from deltalab.formats.loop import Cell, loop

MOST_AXES = 4  # that all of tflite-micro's kernels take
DENSE = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0}  # with the axis of outputs
RELU = 1  # as a fused activation
NO_SIGNAL = "An output of the model does not depend on its input: export it again."


class Unsupported(Exception):
    """What a layer does that cannot be expressed."""


@dataclass(frozen=True)
class Value:
    """A tensor as its author sees it. Transposes are put off until an operator needs one."""

    tensor: int
    shape: tuple[int, ...]
    order: tuple[int, ...]  # the axes as they lie in memory, the outermost first
    rounding: tuple[float, int] = 1, 0  # the scale and zero point, if its author sees bytes

    def transpose(self, axes: Sequence[int]) -> "Value":
        shape = tuple(self.shape[axis] for axis in axes)
        return Value(self.tensor, shape, tuple(map(axes.index, self.order)))

    def long(self, axes: Sequence[int]) -> list[int]:
        return [axis for axis in axes if self.shape[axis] > 1]

    def reshape(self, shape: tuple[int, ...]) -> "Value":
        """The same memory, for a shape that differs only in axes of length 1."""
        long = [axis for axis, size in enumerate(shape) if size > 1]
        moved = dict(zip(self.long(range(len(self.shape))), long, strict=True))
        short = [axis for axis in range(len(shape)) if axis not in long]
        return Value(self.tensor, shape, (*short, *map(moved.__getitem__, self.long(self.order))))


def with_window(sizes: Sequence[int], window: int | None) -> tuple[tuple[int, ...], int | None]:
    """An input's shape from sizes of which those below 1 are open, and its open axis of time."""
    unknown = [axis for axis, size in enumerate(sizes) if size < 1 and axis]
    if len(unknown) > 1:
        raise Refused("Several of the input's sizes are open: fix all but the batch and time.")
    if unknown and window is None:
        raise Refused(
            f"The input's axis {unknown[0]} is open: give its length with {Setting('window')}."
        )
    shape = [max(size, 1) for size in sizes]
    for axis in unknown:
        shape[axis] = whole_number("window", window, limits.WINDOW)
    return limits.check_shape(shape), unknown[0] if unknown else None


def dependents(graph: Graph, sources: Iterable[int]) -> set[int]:
    """The tensors whose values depend on those of `sources`."""
    reached = set(sources)
    for op in graph.operators:
        if op.kind != "SHAPE" and reached.intersection(op.inputs):
            reached.update(op.outputs)
    return reached


def compact(values: np.ndarray, tolerance: float = 0) -> np.ndarray:
    """A constant with a length of 1 along each axis on which it hardly varies."""
    for axis in range(values.ndim):
        if np.ptp(values, axis).max() <= tolerance * np.abs(values).max():
            values = np.median(values, axis, keepdims=True)
    return values


class FloatGraph(Editor):
    def __init__(self, graph: Graph | None = None) -> None:
        super().__init__(graph)
        self.shared: set[int] = set()  # tensors with several readers, into which nothing folds
        self._reshaped: dict[tuple[int, tuple[int, ...]], int] = {}

    def reshape(self, x: int, shape: Sequence[int]) -> int:
        """Each just once, so that x * f(x) is seen to have one source."""
        if (key := (x, tuple(shape))) not in self._reshaped:
            self._reshaped[key] = super().reshape(x, shape)
        return self._reshaped[key]

    def stored(self, x: Value | np.ndarray, order: Sequence[int]) -> int:
        """A tensor with the axes of x in that order. Axes that x lacks come first, as in NumPy."""
        shape = (1,) * (len(order) - len(x.shape)) + x.shape
        if isinstance(x, np.ndarray):
            return self.constant(x.reshape(shape).transpose(order))
        x = x.reshape(shape)
        tensor = x.tensor
        have, want = map(x.long, (x.order, order))
        if have != want:
            tensor = self.reshape(tensor, [1, *(shape[axis] for axis in have)])
            turn = self.integers([0, *(1 + have.index(axis) for axis in want)])
            tensor = self.apply("TRANSPOSE", [tensor, turn], [1, *(shape[axis] for axis in want)])
        return self.reshape(tensor, [shape[axis] for axis in order])

    def rewritten(self, x: Value, axes: Sequence[int], write: Callable[..., int]) -> Value:
        """What `write` makes of a tensor with the values of x, and of where `axes` are in that."""
        order = x.order
        if len(order) > MOST_AXES:
            order = tuple(axis for axis in order if axis in axes or x.shape[axis] > 1)
        tensor = self.reshape(x.tensor, [x.shape[axis] for axis in order])
        tensor = write(tensor, *map(order.index, axes))
        sizes = dict(zip(order, self.shape(tensor), strict=True))
        return Value(tensor, tuple(sizes.get(axis, 1) for axis in range(len(x.shape))), x.order)

    def on(self, kind: str, x: Value, **options: Any) -> Value:
        return self.rewritten(x, x.order[-1:], lambda y, *_: self.apply(kind, [y], **options))

    def taken(self, x: Value, axis: int, indices: Sequence[int]) -> Value:
        if list(indices) == list(range(x.shape[axis])):
            return x
        return self.rewritten(x, [axis], lambda y, place: self.take(y, place, indices))

    def padded(self, x: Value, amounts: np.ndarray, fill: float = 0) -> Value:
        if not amounts.any():
            return x
        how: tuple[Any, ...] = ("PADV2", self.constant([fill])) if fill else ()
        return self.rewritten(x, x.order, lambda y, *_: self.pad(y, amounts[[*x.order]], *how))

    def reduced(self, kind: str, x: Value, axes: Sequence[int]) -> Value:
        """Keeps the axes, with a length of 1."""
        axes = x.long([axis % len(x.shape) for axis in axes])
        if not axes:
            return x
        return self.rewritten(x, axes, lambda y, *places: self.reduce(kind, y, places))

    def binary(self, kind: str, a: Value | np.ndarray, b: Value | np.ndarray) -> Value:
        shape = np.broadcast_shapes(a.shape, b.shape)
        lead = max((x for x in (a, b) if isinstance(x, Value)), key=lambda x: math.prod(x.shape))
        order = lead.order
        if missing := len(shape) - len(order):
            order = lead.reshape((1,) * missing + lead.shape).order
        return Value(self.combine(kind, self.stored(a, order), self.stored(b, order)), shape, order)

    def affine(self, x: Value, factor: Any, offset: Any) -> Value:
        """x * factor + offset: in the weights that computed x, if both go by channel."""
        factor, offset = np.broadcast_arrays(factor, offset)
        for place, op in enumerate(self.operators):
            if op.outputs == (x.tensor,) and op.kind in DENSE and x.tensor not in self.shared:
                both = [np.broadcast_to(y, x.shape).transpose(x.order) for y in (factor, offset)]
                pairs = np.reshape(both, (2, -1, self.shape(x.tensor)[-1]))
                if (pairs == pairs[:, :1]).all():
                    factors, offsets = pairs[:, 0]
                    weights = self.data(op.inputs[1]).swapaxes(DENSE[op.kind], -1) * factors
                    new = weights.swapaxes(DENSE[op.kind], -1), self.bias_of(op) * factors + offsets
                    inputs = op.inputs[0], *map(self.constant, new)
                    self.operators[place] = replace(op, inputs=inputs)
                    return x
        x = x if (factor == 1).all() else self.binary("MUL", x, factor)
        return self.binary("ADD", x, offset) if offset.any() else x

    def recurrence(self, cell: Cell, x: int) -> int:
        """The hidden state after every step, as [steps, 1, 1, units], from the steps' inputs."""
        assert cell.projection
        weights, bias, _ = cell.projection
        rows = self.shape(x)[0], 1, 1
        inputs = [self.reshape(x, (*rows, weights.shape[1])), *map(self.constant, (weights, bias))]
        sums = self.apply("FULLY_CONNECTED", inputs, (*rows, len(weights)), KeepNumDims=True)
        y = self.tensor((*rows, len(cell.hidden)))
        self.operators.append(loop(self.tensors, cell._replace(projection=None), sums, y))
        return self.alias(y, self.like(y, self.shape(y)))  # the loop's own is no file's output
