"""The parts of a float graph that apply one function to each value, however they are written."""

from typing import NamedTuple

import numpy as np

from deltalab.conversion.litert import HUGE, values_of
from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import Graph, Operator
from deltalab.lower.lowering import BINARY
from deltalab.lower.screening import FLOAT_ONLY
from deltalab.lower.tables import FLOAT_TABLES, TABLES

_ELEMENTWISE = {*TABLES, *FLOAT_TABLES, *BINARY, *FLOAT_ONLY}


class Function(NamedTuple):
    graph: Graph
    source: int
    steps: tuple[Operator, ...]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        out = Editor()
        place = {self.source: out.tensor(values.shape)}
        for op in self.steps:
            for x in op.inputs:
                if (data := self.graph.tensors[x].data) is not None:
                    place[x] = out.constant(data.ravel()[:1])
            inputs = [place[x] for x in op.inputs]
            place[op.outputs[0]] = end = out.apply(op.kind, inputs, values.shape, **op.options)
        values = values_of(out.edited(inputs=(0,)), [end], values.astype("f4"))[end][0]
        return np.nan_to_num(values.astype(float), posinf=HUGE, neginf=-HUGE)


def functions_in(graph: Graph) -> dict[int, Function]:
    """By the tensor that each gives. Its source is the earliest tensor that alone decides it."""
    functions: dict[int, Function] = {}
    for op in graph.operators:
        signals = [x for x in op.inputs if graph.tensors[x].data is None]
        earlier = [functions.get(x, Function(graph, x, ())) for x in signals]
        if op.kind not in _ELEMENTWISE or len({part.source for part in earlier}) != 1:
            continue
        source = earlier[0].source
        constants = [np.asarray(graph.tensors[x].data) for x in op.inputs if x not in signals]
        keeps_shape = graph.tensors[source].shape == graph.tensors[op.outputs[0]].shape
        if keeps_shape and not any(map(np.ptp, constants)):
            steps = dict.fromkeys(step for part in earlier for step in part.steps)
            functions[op.outputs[0]] = Function(graph, source, (*steps, op))
    return functions
