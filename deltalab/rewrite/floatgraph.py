"""A float .tflite graph under construction, from values whose axes may lie in another order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deltalab import limits
from deltalab.errors import Refused, Setting, whole_number
from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import Graph, Operator

FUSED = "FusedActivationFunction"
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


@dataclass(frozen=True)
class Value:
    """A tensor as its author sees it. Transposes are put off until an operator needs one."""

    tensor: int
    shape: tuple[int, ...]
    order: tuple[int, ...]  # the axes as they lie in memory, the outermost first

    def long(self, axes: Sequence[int]) -> list[int]:
        return [axis for axis in axes if self.shape[axis] > 1]

    def reshaped(self, shape: tuple[int, ...]) -> "Value":
        """The same memory, for a shape that differs only in axes of length 1."""
        long = [axis for axis, size in enumerate(shape) if size > 1]
        moved = dict(zip(self.long(range(len(self.shape))), long, strict=True))
        short = [axis for axis in range(len(shape)) if axis not in long]
        return Value(self.tensor, shape, (*short, *(moved[a] for a in self.long(self.order))))


def with_window(sizes: Sequence[int], window: int | None) -> tuple[tuple[int, ...], int | None]:
    """An input's shape from sizes of which those below 1 are open, and its open axis of time."""
    unknown = [axis for axis, size in enumerate(sizes) if size < 1 and axis]
    if len(unknown) > 1:
        raise Refused("Several of the input's sizes are open: fix all but the batch and time.")
    if unknown and window is None:
        raise Refused(
            f"The input's axis {unknown[0]} is open: give its length with ", Setting("window"), "."
        )
    shape = [max(size, 1) for size in sizes]
    for axis in unknown:
        shape[axis] = whole_number("window", window, limits.WINDOW)
    return limits.check_shape(shape), unknown[0] if unknown else None


def time_first(graph: Graph, shape: tuple[int, ...], axis: int) -> Graph:
    """The graph behind an input of [1, window, channels], which needs no option to load."""
    out, own = FloatGraph(graph), graph.tensors[graph.inputs[0]].shape
    start = out.tensor((1, shape[axis], math.prod(shape) // shape[axis]))
    if out.shape(start) == own and math.prod(shape[:axis]) == 1:
        return graph
    order = (axis, *(other for other in range(len(shape)) if other != axis))
    x = out.stored(Value(start, shape, order), range(len(shape)))
    out.operators += [Operator("RESHAPE", (x, out.integers(own)), graph.inputs), *graph.operators]
    return out.pruned(start, graph.outputs)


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
        x, tensor = x.reshaped(shape), x.tensor
        have, want = x.long(x.order), x.long(order)
        if have != want:
            tensor = self.reshape(tensor, [1, *(shape[axis] for axis in have)])
            turn = self.constant([0, *(1 + have.index(axis) for axis in want)], "int32")
            tensor = self.apply("TRANSPOSE", [tensor, turn], [1, *(shape[axis] for axis in want)])
        return self.reshape(tensor, [shape[axis] for axis in order])

    def on(
        self,
        kind: str,
        x: Value,
        others: Sequence[int] = (),
        shape: Sequence[int] | None = None,
        table: str | None = None,
        **options: Any,
    ) -> Value:
        """An operator on x as it lies. `shape` is the result's, in the author's order."""
        shape = x.shape if shape is None else tuple(shape)
        inputs, stored = [self.stored(x, x.order), *others], [shape[axis] for axis in x.order]
        return Value(self.apply(kind, inputs, stored, None, table, **options), shape, x.order)

    def turned(self, x: Value, order: Sequence[int]) -> Value:
        return Value(self.stored(x, order), x.shape, tuple(order))

    def along(self, x: Value, per_axis: Sequence[Any]) -> int:
        """An int32 constant with an entry for each axis of x as it lies."""
        return self.constant([per_axis[axis] for axis in x.order], "int32")

    def binary(self, kind: str, a: Value | np.ndarray, b: Value | np.ndarray) -> Value:
        shape = np.broadcast_shapes(a.shape, b.shape)
        lead = max((x for x in (a, b) if isinstance(x, Value)), key=lambda x: math.prod(x.shape))
        order = lead.order
        if len(order) < len(shape):
            order = lead.reshaped((1,) * (len(shape) - len(order)) + lead.shape).order
        inputs, stored = [self.stored(a, order), self.stored(b, order)], [shape[n] for n in order]
        if kind in ("ADD", "SUB", "MUL", "DIV"):
            tensor = self.apply(kind, inputs, stored, None, f"{kind.title()}Options", **{FUSED: 0})
        else:
            tensor = self.apply(kind, inputs, stored)
        return Value(tensor, shape, order)

    def affine(self, x: Value, factor: Any, offset: Any) -> Value:
        """x * factor + offset: in the weights that computed x, if both go by channel."""
        factor, offset = np.broadcast_arrays(np.asarray(factor, float), np.asarray(offset, float))
        maker = next((op for op in self.operators[::-1] if op.outputs == (x.tensor,)), None)
        if (
            maker
            and x.tensor not in self.shared
            and maker.kind in _WEIGHTED
            and not maker.options[FUSED]
        ):
            weights, bias = (self.tensors[at] for at in maker.inputs[1:])
            assert weights.data is not None and bias.data is not None
            pairs = np.stack(
                [np.broadcast_to(v, x.shape).transpose(x.order) for v in (factor, offset)]
            )
            pairs = pairs.reshape(2, -1, len(bias.data))
            if (pairs == pairs[:, :1]).all():
                factors, offsets = pairs[:, 0]
                last = maker.kind == "DEPTHWISE_CONV_2D"
                scaled = weights.data * factors if last else (weights.data.T * factors).T
                for at, data in zip(
                    maker.inputs[1:], (scaled, bias.data * factors + offsets), strict=True
                ):
                    self.tensors[at] = replace(self.tensors[at], data=data.astype(np.float32))
                return x
        x = x if (factor == 1).all() else self.binary("MUL", x, factor)
        return self.binary("ADD", x, offset) if offset.any() else x
