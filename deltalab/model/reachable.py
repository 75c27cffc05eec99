"""What a result depends on, among operators or layers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from deltalab.model.graph import Layer

T = TypeVar("T")


def needed(
    steps: Sequence[T],
    ends: Iterable[Any],
    reads: Callable[[Any], Iterable[Any]] = lambda op: op.inputs,
    gives: Callable[[Any], Iterable[Any]] = lambda op: op.outputs,
) -> list[T]:
    """The steps that lead to the tensors `ends`, in their order."""
    wanted = set(ends)
    kept = []
    for step in reversed(steps):
        if wanted.intersection(gives(step)):
            wanted.update(reads(step))
            kept.append(step)
    return kept[::-1]


def ancestors(layers: Sequence[Layer], index: int) -> list[int]:
    """The layer and all that it depends on, in their order."""
    sources = [[read.source for read in layer.reads] for layer in layers]
    return needed(range(index + 1), [index], sources.__getitem__, lambda layer: [layer])
