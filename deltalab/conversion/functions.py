"""The parts of a float graph that apply one function to each value, however they are written."""

from dataclasses import dataclass

import numpy as np

from deltalab.conversion import litert
from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import Graph, Operator
from deltalab.lower.lowering import BINARY
from deltalab.lower.screening import FLOAT_ONLY
from deltalab.lower.tables import FLOAT_TABLES, TABLES

_ELEMENTWISE = {*TABLES, *FLOAT_TABLES, *BINARY, *FLOAT_ONLY}


@dataclass(frozen=True)
class Function:
    graph: Graph
    source: int
    steps: tuple[Operator, ...]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        out = Editor()
        place = {self.source: out.tensor(values.shape)}
        for op in self.steps:
            for at in op.inputs:
                if (data := self.graph.tensors[at].data) is not None:
                    place[at] = out.constant(data.ravel()[:1])
            inputs = [place[at] for at in op.inputs]
            place[op.outputs[0]] = end = out.apply(op.kind, inputs, values.shape, **op.options)
        found = litert.values_of(out.edited(inputs=(0,)), [end], values.astype("f4"))
        return np.nan_to_num(found[end][0].astype(float), posinf=1e30, neginf=-1e30)


def functions_in(graph: Graph) -> dict[int, Function]:
    """By the tensor that each gives. Its source is the earliest tensor that alone decides it."""
    found: dict[int, Function] = {}
    for op in graph.operators:
        signals = [at for at in op.inputs if graph.tensors[at].data is None]
        if op.kind not in _ELEMENTWISE or not signals:
            continue
        constants = [graph.tensors[at].data for at in op.inputs if at not in signals]
        sources = {found[at].source if at in found else at for at in signals}
        source, shape = sources.pop(), graph.tensors[op.outputs[0]].shape
        uniform = not any(np.ptp(np.asarray(each)) for each in constants)
        if uniform and not sources and graph.tensors[source].shape == shape:
            earlier = (step for at in signals if at in found for step in found[at].steps)
            found[op.outputs[0]] = Function(graph, source, (*dict.fromkeys(earlier), op))
    return found
