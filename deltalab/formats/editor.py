"""A graph under construction. Tensors are known by their numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deltalab.formats.flatfile import Graph, Operator, Tensor

RESHAPES = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")
Quantised = tuple[float, int]  # a scale and a zero point


class Editor:
    """Each method adds a tensor, or an operator unless that would change nothing."""

    def __init__(self, graph: Graph | None = None) -> None:
        """It starts with the tensors of `graph`, and none of its operators."""
        self.tensors = list(graph.tensors) if graph else []
        self.operators: list[Operator] = []

    def shape(self, tensor: int) -> tuple[int, ...]:
        return self.tensors[tensor].shape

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
            return self.add(Tensor(tuple(shape), "float32"))
        scales = np.atleast_1d(quantised[0]).astype(np.float32)
        return self.add(
            Tensor(tuple(shape), kind, scales, np.full(len(scales), quantised[1]), **more)
        )

    def quantised(self, tensor: int) -> Quantised:
        return float(self.tensors[tensor].scale), self.tensors[tensor].zero_point

    def like(self, tensor: int, shape: Sequence[int]) -> int:
        """A new tensor with the same type and quantisation."""
        return self.add(replace(self.tensors[tensor], shape=tuple(shape), data=None))

    def constant(self, values: Any, kind: str = "float32") -> int:
        data = np.array(values, kind, order="C")
        return self.add(Tensor(data.shape, kind, data=data))

    def integers(self, values: Any) -> int:
        return self.constant(values, "int32")

    def apply(
        self,
        kind: str,
        inputs: Sequence[int],
        shape: Sequence[int] | None = None,
        quantised: Quantised | None = None,
        table: str | None = None,
        **options: Any,
    ) -> int:
        """Add an operator. Its output is like its first input, unless told otherwise."""
        if quantised is None and self.tensors[inputs[0]].type == "int8":
            quantised = self.quantised(inputs[0])
        output = self.tensor(self.shape(inputs[0]) if shape is None else shape, quantised)
        self.operators.append(Operator(kind, tuple(inputs), (output,), options, table))
        return output

    def copy(self, op: Operator, inputs: Sequence[int], *shapes: Sequence[int]) -> list[int]:
        """`op` on other inputs, with outputs of those shapes."""
        outputs = [self.like(at, shape) for at, shape in zip(op.outputs, shapes, strict=True)]
        self.operators.append(replace(op, inputs=tuple(inputs), outputs=tuple(outputs)))
        return outputs

    def reshape(self, x: int, shape: Sequence[int]) -> int:
        if self.shape(x) == tuple(shape):
            return x
        return self.copy(Operator("RESHAPE", (), (x,)), [x, self.integers(shape)], shape)[0]

    def pad(self, x: int, amounts: Any, like: Operator | None = None) -> int:
        """With the zero point, or as the operator `like` pads."""
        if not np.any(amounts):
            return x
        op, shape = like or Operator("PAD", (), (x,)), np.sum(amounts, axis=1) + self.shape(x)
        return self.copy(op, [x, self.integers(amounts), *op.inputs[2:]], shape.tolist())[0]

    def crop(self, x: int, ranges: dict[int, range]) -> int:
        kept = [ranges.get(axis, range(size)) for axis, size in enumerate(self.shape(x))]
        if kept == list(map(range, self.shape(x))):
            return x
        bounds = zip(*((each.start, each[-1] + 1, each.step) for each in kept), strict=True)
        op = Operator("STRIDED_SLICE", (), (x,), {}, "StridedSliceOptions")
        return self.copy(op, [x, *map(self.integers, bounds)], list(map(len, kept)))[0]

    def pruned(self, start: int, ends: Sequence[int]) -> Graph:
        """Without the operators and the tensors that `ends` do not need."""
        used, needed = {start, *ends}, []
        for op in reversed(self.operators):
            if used.intersection(op.outputs):
                used.update(op.inputs + op.outputs)
                needed.append(op)
        kept = sorted(used - {-1})
        place = {-1: -1} | {old: new for new, old in enumerate(kept)}

        def placed(tensors: Sequence[int]) -> tuple[int, ...]:
            return tuple(place[at] for at in tensors)

        operators = [
            replace(op, inputs=placed(op.inputs), outputs=placed(op.outputs)) for op in needed
        ]
        return Graph(
            [self.tensors[at] for at in kept], operators[::-1], placed([start]), placed(ends)
        )
