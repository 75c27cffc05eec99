"""ONNX's GRU, LSTM and RNN nodes, and the RNN that PyTorch's default exporter unrolls."""

import contextlib
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from deltalab.conversion.floatgraph import Value
from deltalab.conversion.onnx_nodes import Node, Unsupported
from deltalab.formats.loop import Cell, Matrix

_ACTIVATIONS = {"LSTM": "Sigmoid Tanh Tanh", "GRU": "Sigmoid Tanh", "RNN": "Tanh"}


def _cell(node: Node, direction: int) -> Cell:
    weights, recurrent = (node.given(at)[direction] for at in (1, 2))
    units, usual = recurrent.shape[1], _ACTIVATIONS[node.kind].split()
    named = [name.decode() for name in node.attributes.get("activations", [])]
    own = named[direction * len(usual) :][: len(usual)] or usual
    unusual = node.attributes.get("clip") or node.attributes.get("input_forget")
    if own not in (usual, ["Relu"]) or unusual or np.any(node.given(7, default=0)):
        raise Unsupported("it has peepholes, a clip, coupled gates or unusual activations")
    kind = own[0].lower() if node.kind == "RNN" else node.kind.lower()
    if kind == "gru" and not node.attributes.get("linear_before_reset"):
        kind = "gru_reset_first"
    rows = np.arange(len(weights))
    if kind == "lstm":  # from input, output, forget, cell
        rows = rows.reshape(4, units)[[0, 2, 3, 1]].ravel()
    biases = np.split(node.given(3, default=np.zeros((2, 2 * len(rows)), "f4"))[direction], 2)
    hidden, memory = (
        node.given(at, default=np.zeros((2, units), "f4")).reshape(-1, units)[direction]
        for at in (5, 6 if kind == "lstm" else 5)
    )
    projection = Matrix(weights[rows], biases[0][rows])
    return Cell(kind, Matrix(recurrent[rows], biases[1][rows]), hidden, memory, projection)


def _recurrent(node: Node) -> list[Value]:
    """The hidden state at every step, and after the last."""
    graph, batch_first = node.graph, node.attributes.get("layout", 0)
    steps, direction = node.x.shape[batch_first], node.attributes.get("direction", b"forward")
    if node.x.shape[1 - batch_first] != 1 or np.any(node.given(4, default=steps) != steps):
        raise Unsupported("it runs over a batch of sequences, or over part of one")

    x = graph.reshape(graph.stored(node.x, range(3)), (steps, node.x.shape[2]))
    every, final = [], []
    for at, way in enumerate({b"forward": [1], b"reverse": [-1]}.get(direction, [1, -1])):
        y = graph.recurrence(_cell(node, at), graph.take(x, 0, range(steps)[::way]), steps)
        every.append(graph.take(y, 0, range(steps)[::way]))
        final.append(graph.take(y, 0, [steps - 1]))

    def joined(parts: list[int], shape: tuple[int, ...]) -> Value:
        count, _, _, units = graph.shape(tensor := parts[0])
        if len(parts) > 1:
            tensor = graph.apply("CONCATENATION", parts, (count, 2, 1, units), Axis=1)
        return Value(tensor, graph.shape(tensor), (0, 1, 2, 3)).reshaped(shape)

    ways, units = len(every), graph.shape(every[0])[3]
    return [
        joined(every, (1, steps, ways, units) if batch_first else (steps, ways, 1, units)),
        joined(final, (1, ways, units) if batch_first else (ways, 1, units)),
    ]


RECURRENT = dict.fromkeys(_ACTIVATIONS, _recurrent)


def roll_up(graph: Any) -> None:
    """Make one RNN node of each chain of steps h = f(h @ R + b + (x @ W + a)[t])."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    makers = {name: node for node in graph.node for name in node.output}

    def made(name: str, kind: str) -> Any:
        if makers[name].op_type != kind:
            raise LookupError
        return makers[name].input

    def linear(name: str) -> tuple[str, np.ndarray, np.ndarray]:
        product, bias = makers[name].input if makers[name].op_type == "Add" else (name, None)
        x, weights = made(product, "MatMul")
        return x, constants[weights].T, constants[bias] if bias else 0 * constants[weights][0]

    def column(name: str) -> tuple[str, list[int]]:
        """The tensor that a slice is of, and its start, end, axis and step."""
        source, *bounds = made(name, "Slice")
        return source, [int(np.squeeze(constants[bound])) for bound in bounds]

    chains: dict[str, list[tuple[Any, str, list[int]]]] = {}
    for node in (each for each in graph.node if each.op_type in ("Tanh", "Relu")):
        with contextlib.suppress(LookupError, TypeError):
            is_sum = makers[node.input[0]].op_type == "Add"  # not in a first step without a bias
            feedback, own = made(node.input[0], "Add") if is_sum else ("", node.input[0])
            sums, bounds = column(made(own, "Squeeze")[0])
            chains.setdefault(sums, []).append((node, feedback, bounds))
    for sums, chain in chains.items():
        with contextlib.suppress(LookupError, TypeError, ValueError):
            nodes, feedbacks, bounds = zip(*chain, strict=True)
            names, backward = [node.output[0] for node in nodes], makers[sums].op_type == "Slice"
            if backward:
                sums, (start, end, *rest) = column(sums)
                if start != -1 or end >= -len(chain) or rest != [0, -1]:
                    continue
            x, weights, bias = linear(sums)
            folded = feedbacks[0] not in makers  # the first state's product is a constant
            previous, recurrent, offsets = zip(*map(linear, feedbacks[folded:]), strict=True)
            state: Any = previous[0]
            if folded:
                product = np.ravel(constants[feedbacks[0]] if feedbacks[0] else 0) - offsets[0]
                state = np.linalg.lstsq(recurrent[0], product)[0].reshape(1, 1, -1)
            if (
                list(previous[not folded :]) != names[:-1]
                or list(bounds) != [[t, t + 1, 0] for t in range(len(chain))]
                or len({node.op_type for node in nodes}) > 1
                or np.ptp(recurrent, axis=0).any()
                or np.ptp(offsets, axis=0).any()
            ):
                continue
            matrices = weights[None], recurrent[0][None], np.append(bias, offsets[0])[None]
            _write_rnn(graph, nodes, backward, [x, *matrices, "", state])


def _write_rnn(graph: Any, steps: Any, backward: bool, operands: list[Any]) -> None:
    """Each step now takes its row of the node's output. What computed it is no longer needed."""
    name, names = f"{steps[0].output[0]}_rolled", [node.output[0] for node in steps]

    def constant(label: object, values: Any) -> str:
        graph.initializer.append(numpy_helper.from_array(np.array(values), f"{name}_{label}"))
        return f"{name}_{label}"

    def gather(node: Any, indices: list[int]) -> None:
        output = node.output[0]
        inputs = [f"{name}_rows", constant(output, indices)]
        node.CopyFrom(helper.make_node("Gather", inputs, [output]))

    inputs = [x if isinstance(x, str) else constant(at, x) for at, x in enumerate(operands)]
    direction, units = "reverse" if backward else "forward", operands[1].shape[1]
    options = {"hidden_size": units, "activations": [steps[0].op_type], "direction": direction}
    rnn = helper.make_node("RNN", inputs, [name], **options)
    rows = helper.make_node("Gather", [name, constant("only", 0)], [f"{name}_rows"], axis=1)
    times = dict(zip(names[::-1] if backward else names, range(len(names)), strict=True))
    at = list(graph.node).index(steps[0])
    for node in steps:
        gather(node, [times[node.output[0]]])
    for node in graph.node:
        if node.op_type == "Concat" and set(node.input) <= set(times) and node.attribute[0].i == 0:
            gather(node, [times[each] for each in node.input])
    graph.node.insert(at, rows)
    graph.node.insert(at, rnn)
