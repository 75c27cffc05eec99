"""What lies outside a file's int8 core: a range for each channel before it, an ARG_MAX after."""

from dataclasses import replace

import numpy as np

from deltalab.formats.editor import FUSED, RESHAPES, Editor
from deltalab.formats.flatfile import Graph, Operator
from deltalab.lower.lookups import folded, unfolded
from deltalab.model.reachable import needed

Ranges = tuple[np.ndarray, np.ndarray]  # a gain and an offset for each channel
ARG_MAX_NOTE = "The closing ARG_MAX is left out: the output is the scores that it chose from."


def whole_of(graph: Graph, ranges: Ranges | None = None) -> Graph:
    """A core as a file holds it. With `ranges`, a float MUL, an ADD and a QUANTIZE come first."""
    graph = unfolded(graph)
    if ranges is None:
        return graph
    out = Editor(graph)
    x = start = out.tensor(out.shape(graph.inputs[0]))
    for kind, values in zip(("MUL", "ADD"), ranges, strict=True):
        x = out.apply(kind, [x, out.constant(values)])
    out.give("QUANTIZE", [x], graph.inputs[0])
    out.operators += graph.operators
    return out.edited(inputs=(start,))


def core_of(graph: Graph) -> tuple[Graph, Ranges | None]:
    """The graph without those parts, and with the same numbers for its tensors."""
    graph = folded(_without_arg_max(graph))
    first = graph.operators[:3]
    if [op.kind for op in first] != ["MUL", "ADD", "QUANTIZE"] or len(graph.inputs) != 1:
        return graph, None
    mul, add, quantize = first
    chain = [mul.inputs[:-1], add.inputs[:-1], quantize.inputs]
    if chain != [graph.inputs, mul.outputs, add.outputs] or {*map(len, chain)} != {1}:
        return graph, None
    gains, offsets = (np.asarray(graph.tensors[op.inputs[1]].data) for op in (mul, add))
    form = np.float32, graph.tensors[graph.inputs[0]].shape[-1:]
    for op, values in ((mul, gains), (add, offsets)):
        if (values.dtype, values.shape) != form or op.options.get(FUSED):
            return graph, None
    if not (np.isfinite([gains, offsets]).all() and gains.all()):
        return graph, None
    return replace(graph, operators=graph.operators[3:], inputs=quantize.outputs), (gains, offsets)


def _without_arg_max(graph: Graph) -> Graph:
    outputs = []
    closing = set()
    for tensor in graph.outputs:
        path = path_to(graph, tensor, (*RESHAPES, "CAST"))
        if path and path[-1].kind == "ARG_MAX" and path[-1].inputs:
            closing.update(path)
            tensor = path[-1].inputs[0]
        if not (closing and tensor in outputs):  # the scores may be an output beside their ARG_MAX
            outputs.append(tensor)
    operators = [op for op in graph.operators if op not in closing]
    return replace(graph, operators=operators, outputs=tuple(outputs))


def path_to(graph: Graph, tensor: int, through: tuple[str, ...]) -> list[Operator]:
    """The operators behind a tensor, the last first, as far as one that is not among `through`."""
    path = needed(graph.operators, [tensor], lambda op: op.inputs[:1] if op.kind in through else ())
    return path[::-1]
