"""Runs a graph in LiteRT."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from deltalab.errors import Refused
from deltalab.formats import flatfile
from deltalab.formats.flatfile import Graph

AT_ONCE, KEPT = 2**20, 2**16  # values: of all tensors that are surveyed, and of each one's sample
_EXTREMES = np.minimum.reduce, np.maximum.reduce


class Seen(NamedTuple):
    """What a tensor holds on many windows."""

    low: np.ndarray  # of each channel
    high: np.ndarray
    some: np.ndarray  # the whole tensor, on evenly spaced windows

    @property
    def range(self) -> tuple[float, float]:
        return max(float(self.low.min()), -1e30), float(self.high.max())


def _batches(content: bytes, inputs: np.ndarray, size: int) -> Iterator[list[np.ndarray]]:
    def run(x: np.ndarray) -> list[np.ndarray]:
        runtime.reset_all_variables()
        runtime.set_tensor(source["index"], x)
        runtime.invoke()
        return [runtime.get_tensor(target["index"]) for target in targets]

    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        runtime = Interpreter(model_content=content, experimental_op_resolver_type=plain)
        (source,), targets = runtime.get_input_details(), runtime.get_output_details()
        runtime.resize_tensor_input(source["index"], inputs.shape[1:])
        runtime.allocate_tensors()
        for at in range(0, len(inputs), size):
            yield [np.array(each) for each in zip(*map(run, inputs[at : at + size]), strict=True)]
    except (RuntimeError, ValueError) as error:
        why = " ".join(str(error).split())[:200]
        raise Refused(f"LiteRT cannot run the model ({why}): change that layer.") from None


def run_outputs(content: bytes, inputs: np.ndarray) -> list[np.ndarray]:
    """The file's outputs for all of `inputs`, whose shape settles any size that it left open."""
    return next(_batches(content, inputs, len(inputs)))


def _showing(graph: Graph, tensors: list[int], windows: np.ndarray) -> tuple[bytes, np.ndarray]:
    inputs = windows.reshape(-1, *graph.tensors[graph.inputs[0]].shape)
    return flatfile.write(replace(graph, outputs=tuple(tensors))), inputs


def values_of(graph: Graph, tensors: Iterable[int], windows: np.ndarray) -> dict[int, np.ndarray]:
    tensors = list(dict.fromkeys(tensors))
    return dict(zip(tensors, run_outputs(*_showing(graph, tensors, windows)), strict=True))


def survey(graph: Graph, tensors: Iterable[int], windows: np.ndarray) -> dict[int, Seen]:
    sizes = {at: math.prod(graph.tensors[at].shape) for at in tensors}
    step, parts = 1 + AT_ONCE // sum(sizes.values()), {at: list[Seen]() for at in sizes}
    for number, batch in enumerate(_batches(*_showing(graph, [*sizes], windows), step)):
        for at, values in zip(sizes, batch, strict=True):
            apart, depth = 1 + len(windows) * sizes[at] // KEPT, math.prod(values.shape[1:][-1:])
            low, high = (f(f(values, 0).reshape(-1, depth), 0, keepdims=True) for f in _EXTREMES)
            parts[at].append(Seen(low, high, values[-number * step % apart :: apart].copy()))
    joined = {at: Seen(*map(np.concatenate, zip(*parts[at], strict=True))) for at in sizes}
    return {at: Seen(low.min(0), high.max(0), some) for at, (low, high, some) in joined.items()}
