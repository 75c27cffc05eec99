"""A copy of a graph's tensors, to which new operators are added."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deltalab.formats.flatfile import Graph, Operator, Tensor

RESHAPES = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")


class Editor:
    """Each method adds an operator, unless it would change nothing, and gives its output."""

    def __init__(self, graph: Graph) -> None:
        self.tensors = list(graph.tensors)
        self.operators: list[Operator] = []

    def shape(self, tensor: int) -> tuple[int, ...]:
        return self.tensors[tensor].shape

    def like(self, tensor: int, shape: Sequence[int]) -> int:
        """A new tensor with the same type and quantisation."""
        self.tensors.append(replace(self.tensors[tensor], shape=tuple(shape), data=None))
        return len(self.tensors) - 1

    def integers(self, values: Any) -> int:
        data = np.array(values, np.int32)
        self.tensors.append(Tensor(data.shape, "int32", data=data))
        return len(self.tensors) - 1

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

    def graph(self, start: int, end: int) -> Graph:
        """Without the tensors that are no longer used."""
        used = {at for op in self.operators for at in op.inputs + op.outputs} - {-1}
        kept = sorted(used | {start, end})
        place = {-1: -1} | {old: new for new, old in enumerate(kept)}
        operators = [
            replace(
                op,
                inputs=tuple(place[at] for at in op.inputs),
                outputs=tuple(place[at] for at in op.outputs),
            )
            for op in self.operators
        ]
        return Graph([self.tensors[at] for at in kept], operators, (place[start],), (place[end],))
