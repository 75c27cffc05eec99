"""What lies outside a file's int8 core: a range for each channel before it, an ARG_MAX after."""

import math
from dataclasses import replace

import numpy as np

from deltalab.formats.editor import RESHAPES, Editor
from deltalab.formats.flatfile import Graph, Operator
from deltalab.lower.lookups import folded, unfolded
from deltalab.lower.views import Network
from deltalab.model.ends import Output, Quantisation

Ranges = tuple[np.ndarray, np.ndarray]  # a gain and an offset for each channel
ARG_MAX_NOTE = "The closing ARG_MAX is left out: the output is the scores that it chose from."
MOST_CLASSES = 512  # a longer vector is a waveform or a spectrum
_PICKS = "STRIDED_SLICE", "SLICE", "GATHER", "UNPACK"
_POOLS = "MEAN", "REDUCE_MAX", "REDUCE_MIN", "MAX_POOL_2D", "AVERAGE_POOL_2D"
# A probability that is moved, picked or pooled is still one.
_KEEP_MEANING = (*RESHAPES, "TRANSPOSE", "QUANTIZE", "DEQUANTIZE", *_PICKS, *_POOLS)


def whole_of(graph: Graph, ranges: Ranges | None = None) -> Graph:
    """A core as a file holds it. With `ranges`, a float MUL, an ADD and a QUANTIZE come first."""
    graph = unfolded(graph)
    if ranges is None:
        return graph
    out, end = Editor(graph), graph.inputs[0]
    x = start = out.tensor(out.shape(end))
    for kind, values in zip(("MUL", "ADD"), ranges, strict=True):
        x = out.apply(kind, [x, out.constant(values)])
    out.give("QUANTIZE", [x], end)
    out.operators += graph.operators
    return out.edited(inputs=(start,))


def core_of(graph: Graph) -> tuple[Graph, Ranges | None]:
    """The graph without those parts, and with the same numbers for its tensors."""
    makers = {at: op for op in graph.operators for at in op.outputs}
    outputs, closing = [], set()
    for at in graph.outputs:
        path = _path_to(at, makers, (*RESHAPES, "CAST"))
        if path and path[-1].kind == "ARG_MAX" and path[-1].inputs:
            closing.update(path)
            at = path[-1].inputs[0]
        if at in outputs and closing:  # the scores are an output beside their ARG_MAX
            continue
        outputs.append(at)
    operators = [op for op in graph.operators if op not in closing]
    graph = folded(replace(graph, operators=operators, outputs=tuple(outputs)))
    operators = list(graph.operators)
    if [op.kind for op in operators[:3]] != ["MUL", "ADD", "QUANTIZE"] or len(graph.inputs) != 1:
        return graph, None
    x, found = graph.inputs[0], list[np.ndarray]()
    for op in operators[:2]:
        values = graph.tensors[op.inputs[-1]].data if op.inputs else None
        if (
            values is None
            or op.inputs[:-1] != (x,)
            or len(op.outputs) != 1
            or op.options.get("FusedActivationFunction")
        ):
            return graph, None
        if values.dtype != np.float32 or values.shape != graph.tensors[x].shape[-1:]:
            return graph, None
        x, found = op.outputs[0], [*found, values]
    if operators[2].inputs != (x,) or not (np.isfinite(found).all() and found[0].all()):
        return graph, None
    core = replace(graph, operators=operators[3:], inputs=operators[2].outputs)
    return core, (found[0], found[1])


def _path_to(tensor: int, makers: dict[int, Operator], through: tuple[str, ...]) -> list[Operator]:
    """The operators behind a tensor, the last first, as far as one that is not among `through`."""
    path: list[Operator] = []
    while (op := makers.get(tensor)) and op not in path:
        path.append(op)
        if op.kind not in through or not op.inputs:
            break
        tensor = op.inputs[0]
    return path


def last_steps(graph: Graph) -> list[Operator | None]:
    """For each output, the last operator that changes what its values mean."""
    makers = {at: op for op in graph.operators for at in op.outputs}
    paths = (_path_to(at, makers, _KEEP_MEANING) for at in graph.outputs)
    return [path[-1] if path else None for path in paths]


def outputs_of(
    graph: Graph, network: Network, views: list[np.ndarray], scales: list[Quantisation]
) -> tuple[Output, ...]:
    found, offset = [], 0
    for at, op, view, own in zip(graph.outputs, last_steps(graph), views, scales, strict=True):
        output = Output(at, offset, view.shape, own, "values")
        lengths = [size for size in view.shape if size > 1]
        depth = math.prod(graph.tensors[op.outputs[0]].shape[-1:]) if op else 1
        if op and op.kind.endswith("SOFTMAX") and depth in lengths:
            axis = max(axis for axis, size in enumerate(view.shape) if size == depth)
            output = replace(output, kind="scores", axis=axis)
        elif op and op.kind in ("LOGISTIC", "SOFTMAX"):
            output = replace(output, kind="flags")
        elif len(lengths) == 1 and network.time_axis(view, range(view.ndim)) is None:
            like_the_input = view.size == network.input.size
            if view.size <= MOST_CLASSES and not like_the_input:
                output = replace(output, kind="scores", axis=view.shape.index(view.size))
        found.append(output)
        offset += view.size
    classes = len(graph.metadata.classes)
    if any(each.kind != "values" and each.classes == classes for each in found):
        return tuple(found)
    return tuple(_with_classes(*each, network, classes) for each in zip(found, views, strict=True))


def _with_classes(output: Output, view: np.ndarray, network: Network, classes: int) -> Output:
    """Only the names of their classes tell logits for each step from a waveform."""
    time = network.time_axis(view, range(view.ndim))
    axes = [axis for axis, size in enumerate(view.shape) if size == classes > 1 and axis != time]
    return (
        replace(output, kind="scores", axis=axes[0]) if axes and output.kind == "values" else output
    )
