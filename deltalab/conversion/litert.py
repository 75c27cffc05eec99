"""Runs a graph in LiteRT."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from deltalab import limits
from deltalab.errors import Refused
from deltalab.formats import flatfile
from deltalab.formats.flatfile import Graph

KEPT = 2**16  # values of each tensor: a fair sample, in little memory
AT_ONCE = 2**20  # values of all tensors, which bounds a survey's memory
HUGE = 1e30  # stands for infinity, as in a mask


class Seen(NamedTuple):
    """What a tensor holds on many windows."""

    low: float
    high: float
    some: np.ndarray  # the whole tensor, on evenly spaced windows

    @property
    def span(self) -> tuple[float, float]:
        return self.low, self.high


def _batches(content: bytes, inputs: np.ndarray, size: int) -> Iterator[list[np.ndarray]]:
    def run(x: np.ndarray) -> list[np.ndarray]:
        runtime.reset_all_variables()
        runtime.set_tensor(source["index"], x)
        runtime.invoke()
        return [runtime.get_tensor(target["index"]) for target in targets]

    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        runtime = Interpreter(model_content=content, experimental_op_resolver_type=plain)
        (source,) = runtime.get_input_details()
        runtime.resize_tensor_input(source["index"], inputs.shape[1:])
        runtime.allocate_tensors()
        targets = runtime.get_output_details()
        for target in targets:
            limits.check_shape(target["shape"])
        for start in range(0, len(inputs), size):
            yield list(map(np.array, zip(*map(run, inputs[start : start + size]), strict=True)))
    except Refused:
        raise
    except (RuntimeError, ValueError) as error:
        why = " ".join(str(error).split())[:200]
        raise Refused(f"LiteRT cannot run the model ({why}): change that layer.") from None


def run_outputs(content: bytes, inputs: np.ndarray) -> list[np.ndarray]:
    """The file's outputs for all of `inputs`, whose shape settles any size that it left open."""
    return next(_batches(content, inputs, len(inputs)))


def _showing(graph: Graph, tensors: Iterable[int], windows: np.ndarray) -> tuple[bytes, np.ndarray]:
    inputs = windows.reshape(-1, *graph.tensors[graph.inputs[0]].shape)
    return flatfile.write(replace(graph, outputs=tuple(tensors))), inputs


def values_of(graph: Graph, tensors: Iterable[int], windows: np.ndarray) -> dict[int, np.ndarray]:
    tensors = dict.fromkeys(tensors)
    return dict(zip(tensors, run_outputs(*_showing(graph, tensors, windows)), strict=True))


def survey(graph: Graph, tensors: Iterable[int], windows: np.ndarray) -> dict[int, Seen]:
    sizes = {x: math.prod(graph.tensors[x].shape) for x in tensors}
    count = 1 + AT_ONCE // sum(sizes.values())
    parts: dict[int, list[Any]] = {x: [] for x in sizes}
    for number, batch in enumerate(_batches(*_showing(graph, sizes, windows), count)):
        for x, values in zip(sizes, batch, strict=True):
            apart = 1 + len(windows) * sizes[x] // KEPT
            some = values[-number * count % apart :: apart].copy()
            parts[x].append(([values.min()], [values.max()], some))
    joined = {x: map(np.concatenate, zip(*parts[x], strict=True)) for x in sizes}
    return {
        x: Seen(max(float(lows.min()), -HUGE), float(highs.max()), some)
        for x, (lows, highs, some) in joined.items()
    }
