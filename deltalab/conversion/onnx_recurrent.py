"""ONNX's GRU, LSTM and RNN nodes."""

import numpy as np

from deltalab.conversion.floatgraph import Unsupported, Value
from deltalab.conversion.onnx_nodes import Node
from deltalab.formats.loop import Cell, Matrix

_ACTIVATIONS = {"LSTM": b"Sigmoid Tanh Tanh", "GRU": b"Sigmoid Tanh", "RNN": b"Tanh"}


def _cell(node: Node, direction: int) -> Cell:
    weights, recurrent = (node.given(place)[direction] for place in (1, 2))
    usual = _ACTIVATIONS[node.kind].split()
    named = node.get("activations", [])[direction * len(usual) :][: len(usual)] or usual
    if named not in (usual, [b"Relu"]):
        raise Unsupported("it has unusual activations")
    if np.any(node.given(7, 0)):
        raise Unsupported("it has peepholes")
    kind = (named[0].decode() if node.kind == "RNN" else node.kind).lower()
    if kind == "gru" and not node.get("linear_before_reset"):
        kind = "gru_reset_first"
    rows = np.arange(len(weights))
    if kind == "lstm":  # from input, output, forget, cell
        rows = rows.reshape(4, -1)[[0, 2, 3, 1]].ravel()
    biases = np.split(node.given(3, np.zeros((2, 2 * len(rows)), "f4"))[direction], 2)
    zeros = np.zeros((2, 1, recurrent.shape[1]), "f4")
    hidden = node.given(5, zeros)[direction, 0]
    memory = node.given(6, zeros)[direction, 0] if kind == "lstm" else hidden
    projection = Matrix(weights[rows], biases[0][rows])
    return Cell(kind, Matrix(recurrent[rows], biases[1][rows]), hidden, memory, projection)


def _recurrent(node: Node) -> list[Value]:
    """The hidden state at every step, and after the last."""
    graph = node.graph
    steps, batch, channels = node.x.shape
    if batch > 1 or np.any(node.given(4, steps) != steps):
        raise Unsupported("it runs over a batch of sequences, or over part of one")
    x = graph.reshape(graph.stored(node.x, range(3)), (steps, channels))
    ways = {b"forward": [1], b"reverse": [-1]}.get(node.get("direction", b"forward"), [1, -1])
    every = []
    final = []
    for direction, way in enumerate(ways):
        y = graph.recurrence(_cell(node, direction), graph.take(x, 0, range(steps)[::way]))
        every.append(graph.take(y, 0, range(steps)[::way]))
        final.append(graph.take(y, 0, [steps - 1]))

    def joined(parts: list[int]) -> Value:
        count, _, _, units = graph.shape(y := parts[0])
        if len(parts) > 1:
            y = graph.apply("CONCATENATION", parts, (count, 2, 1, units), Axis=1)
        return Value(y, graph.shape(y), (0, 1, 2, 3))

    last = joined(final)
    return [joined(every), last.reshape(last.shape[1:])]


RECURRENT = dict.fromkeys(_ACTIVATIONS, _recurrent)
