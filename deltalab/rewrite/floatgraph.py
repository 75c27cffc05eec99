"""A float .tflite graph under construction, from values whose axes may lie in another order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deltalab.formats.flatfile import Graph, Operator, Tensor

FUSED = "FusedActivationFunction"
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_KEEP_VALUES = ("RESHAPE", "TRANSPOSE", "STRIDED_SLICE", "MAX_POOL_2D")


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


class FloatGraph:
    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self.operators: list[Operator] = []
        self.shared: set[int] = set()  # tensors with several readers, into which nothing folds
        self._makers: dict[int, Operator] = {}

    def tensor(self, shape: Sequence[int]) -> int:
        self.tensors.append(Tensor(tuple(shape), "float32"))
        return len(self.tensors) - 1

    def constant(self, values: Any, kind: str = "float32") -> int:
        data = np.array(values, kind, order="C")
        self.tensors.append(Tensor(data.shape, kind, data=data))
        return len(self.tensors) - 1

    def apply(
        self, kind: str, inputs: list[int], shape: Sequence[int], table: str = "", **options: Any
    ) -> int:
        output = self.tensor(shape)
        self._makers[output] = Operator(kind, tuple(inputs), (output,), options, table or None)
        self.operators.append(self._makers[output])
        return output

    def reshape(self, tensor: int, shape: Sequence[int]) -> int:
        if self.tensors[tensor].shape == tuple(shape):
            return tensor
        return self.apply("RESHAPE", [tensor, self.constant(shape, "int32")], shape)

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
        table: str = "",
        **options: Any,
    ) -> Value:
        """An operator on x as it lies. `shape` is the result's, in the author's order."""
        shape = tuple(shape or x.shape)
        inputs, stored = [self.stored(x, x.order), *others], [shape[axis] for axis in x.order]
        return Value(self.apply(kind, inputs, stored, table, **options), shape, x.order)

    def turned(self, x: Value, order: Sequence[int]) -> Value:
        return Value(self.stored(x, order), x.shape, tuple(order))

    def along(self, x: Value, per_axis: Sequence[Any]) -> int:
        """An int32 constant with an entry for each axis of x as it lies."""
        return self.constant([per_axis[axis] for axis in x.order], "int32")

    def binary(self, kind: str, a: Value, b: Value | np.ndarray) -> Value:
        shape = np.broadcast_shapes(a.shape, b.shape)
        lead = b if isinstance(b, Value) and math.prod(b.shape) > math.prod(a.shape) else a
        order = lead.order
        if len(order) < len(shape):
            order = lead.reshaped((1,) * (len(shape) - len(order)) + lead.shape).order
        inputs, stored = [self.stored(a, order), self.stored(b, order)], [shape[n] for n in order]
        if kind in ("ADD", "SUB", "MUL"):
            tensor = self.apply(kind, inputs, stored, f"{kind.title()}Options", **{FUSED: 0})
        else:
            tensor = self.apply(kind, inputs, stored)
        return Value(tensor, shape, order)

    def _maker(self, tensor: int) -> Operator | None:
        return None if tensor in self.shared else self._makers.get(tensor)

    def clamp(self, x: Value, kind: str, code: int) -> Value:
        """RELU or RELU6: as part of the operator that computed x, if nothing else reads that."""
        maker = self._maker(x.tensor)
        while maker and maker.kind in _KEEP_VALUES:
            maker = self._maker(maker.inputs[0])
        if maker and maker.options.get(FUSED) == 0:
            maker.options[FUSED] = code
            return x
        return self.on(kind, x)

    def affine(self, x: Value, factor: Any, offset: Any) -> Value:
        """x * factor + offset: in the weights that computed x, if both go by channel."""
        factor, offset = np.broadcast_arrays(np.asarray(factor, float), np.asarray(offset, float))
        maker = self._maker(x.tensor)
        if maker and maker.kind in _WEIGHTED and not maker.options[FUSED]:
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

    def graph(self, output: int) -> Graph:
        """The first tensor is the input. Operators that the output does not need are left out."""
        needed, kept = {output}, []
        for op in reversed(self.operators):
            if op.outputs[0] in needed:
                needed.update(op.inputs)
                kept.append(op)
        return Graph(self.tensors, kept[::-1], (0,), (output,))
