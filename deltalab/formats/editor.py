"""A graph under construction. Tensors are known by their numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tflite

from deltalab.formats.flatfile import Graph, Operator, Tensor
from deltalab.model.reachable import needed

RESHAPES = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")
REDUCERS = ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
FUSED = "FusedActivationFunction"
Quantised = tuple[float, int]  # a scale and a zero point
# An operator's table of options goes by its name, except for these.
_TABLES = {table.removesuffix("Options").upper(): table for table in vars(tflite.BuiltinOptions)}
_TABLES |= dict.fromkeys(["MAXPOOL2D", "AVERAGEPOOL2D"], "Pool2DOptions")
_TABLES |= dict.fromkeys([kind.replace("_", "") for kind in REDUCERS], "ReducerOptions")
del _TABLES["RESHAPE"], _TABLES["PAD"]  # their settings are inputs


class Editor:
    """Each method adds a tensor, or an operator unless that would change nothing."""

    def __init__(self, graph: Graph | None = None) -> None:
        """It starts with the tensors of `graph`, and none of its operators."""
        self.original = graph or Graph([], [], (), ())
        self.tensors = list(self.original.tensors)
        self.operators: list[Operator] = []

    def shape(self, tensor: int) -> tuple[int, ...]:
        return self.tensors[tensor].shape

    def data(self, tensor: int) -> np.ndarray:
        return np.asarray(self.tensors[tensor].data)

    def bias_of(self, op: Operator, place: int = 2) -> np.ndarray:
        """An operator's input that is 0 where it is left out."""
        return (
            self.data(op.inputs[place])
            if min(op.inputs[place:][:1], default=-1) >= 0
            else np.zeros(1)
        )

    def quantised(self, tensor: int) -> Quantised:
        return float(self.tensors[tensor].scale), self.tensors[tensor].zero_point

    def add(self, tensor: Tensor) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def tensor(
        self,
        shape: Sequence[int],
        quantised: tuple[Any, int] | None = None,
        kind: str = "int8",
        **more: Any,
    ) -> int:
        """In float, unless it has scales and a zero point."""
        if quantised is None:
            return self.add(Tensor(tuple(shape), "float32", **more))
        scales = np.atleast_1d(quantised[0]).astype(np.float32)
        zero_points = np.full(len(scales), quantised[1])
        return self.add(Tensor(tuple(shape), kind, scales, zero_points, **more))

    def like(self, tensor: int, shape: Sequence[int]) -> int:
        """A new tensor with the same type and quantisation."""
        return self.add(replace(self.tensors[tensor], shape=tuple(shape), data=None))

    def constant(self, values: Any, kind: str = "float32") -> int:
        data = np.array(values, kind, order="C")
        return self.add(Tensor(data.shape, kind, data=data))

    def integers(self, values: Any) -> int:
        return self.constant(values, "int32")

    def give(self, kind: str, inputs: Sequence[int], output: int, **options: Any) -> int:
        """Add an operator, whose output is there already."""
        table = _TABLES.get(kind.replace("_", ""))
        self.operators.append(Operator(kind, tuple(inputs), (output,), options, table))
        return output

    def apply(
        self,
        kind: str,
        inputs: Sequence[int],
        shape: Sequence[int] | None = None,
        quantised: Quantised | None = None,
        **options: Any,
    ) -> int:
        """Add an operator. Its output is like its first input, unless told otherwise."""
        shape = self.shape(inputs[0]) if shape is None else shape
        if quantised is None and self.tensors[inputs[0]].type == "int8":
            quantised = self.quantised(inputs[0])
        return self.give(kind, inputs, self.tensor(shape, quantised), **options)

    def copy(self, op: Operator, inputs: Sequence[int], *shapes: Sequence[int]) -> list[int]:
        """`op` on other inputs, with outputs of those shapes."""
        outputs = [self.like(y, shape) for y, shape in zip(op.outputs, shapes, strict=True)]
        self.operators.append(replace(op, inputs=tuple(inputs), outputs=tuple(outputs)))
        return outputs

    def combine(self, kind: str, a: int, b: int, quantised: Quantised | None = None) -> int:
        shape = np.broadcast_shapes(self.shape(a), self.shape(b))
        return self.apply(kind, [a, b], shape, quantised)

    def reduce(self, kind: str, x: int, axes: Sequence[int], form: Quantised | None = None) -> int:
        """Keeps the axes, with a length of 1."""
        shape = [1 if axis in axes else size for axis, size in enumerate(self.shape(x))]
        return self.apply(kind, [x, self.integers(axes)], shape, form, KeepDims=True)

    def alias(self, x: int, y: int) -> int:
        """Let `y`, which is there already, hold the values of `x`."""
        return self.give("RESHAPE", [x, self.integers(self.shape(y))], y)

    def standing_in(self, op: Operator, x: int) -> Operator:
        """What takes the place of `op`, if `x` holds its result."""
        shape = self.integers(self.shape(op.outputs[0]))
        return Operator("RESHAPE", (x, shape), op.outputs, name=op.name)

    def reshape(self, x: int, shape: Sequence[int]) -> int:
        return x if self.shape(x) == tuple(shape) else self.alias(x, self.like(x, shape))

    def pad(self, x: int, amounts: Any, kind: str = "PAD", *more: int, **options: Any) -> int:
        if not np.any(amounts):
            return x
        shape = np.sum(amounts, axis=1) + self.shape(x)
        inputs = [x, self.integers(amounts), *more]
        return self.give(kind, inputs, self.like(x, shape.tolist()), **options)

    def crop(self, x: int, ranges: dict[int, range]) -> int:
        kept = [ranges.get(axis, range(size)) for axis, size in enumerate(self.shape(x))]
        if kept == list(map(range, self.shape(x))):
            return x
        bounds = zip(*((run.start, run[-1] + 1, run.step) for run in kept), strict=True)
        inputs = [x, *map(self.integers, bounds)]
        return self.give("STRIDED_SLICE", inputs, self.like(x, list(map(len, kept))))

    def take(self, x: int, axis: int, indices: Sequence[int]) -> int:
        step = indices[1] - indices[0] if len(indices) > 1 else 1
        if step > 0 and list(even := range(indices[0], indices[-1] + 1, step)) == list(indices):
            return self.crop(x, {axis: even})
        shape = (*self.shape(x)[:axis], len(indices), *self.shape(x)[axis + 1 :])
        return self.give("GATHER", [x, self.integers(indices)], self.like(x, shape), Axis=axis)

    def edited(self, **changes: Any) -> Graph:
        """The original with the new operators. Its tensors keep their numbers."""
        return replace(self.original, tensors=self.tensors, operators=self.operators, **changes)

    def pruned(self, start: int, ends: Sequence[int]) -> Graph:
        """Without the operators and the tensors that `ends` do not need."""
        steps = needed(self.operators, ends)
        kept = sorted({start, *ends, *(x for op in steps for x in op.inputs + op.outputs)} - {-1})
        place = {-1: -1} | {old: new for new, old in enumerate(kept)}

        def placed(tensors: Sequence[int]) -> tuple[int, ...]:
            return tuple(place[x] for x in tensors)

        steps = [replace(op, inputs=placed(op.inputs), outputs=placed(op.outputs)) for op in steps]
        return Graph([self.tensors[x] for x in kept], steps, placed([start]), placed(ends))
