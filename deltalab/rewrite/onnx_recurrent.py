"""ONNX's GRU, LSTM and RNN nodes, and the RNN that PyTorch's default exporter unrolls."""

import contextlib
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from deltalab.formats.loop import Cell, Matrix
from deltalab.rewrite.floatgraph import Value
from deltalab.rewrite.loops import add_recurrence
from deltalab.rewrite.onnx_nodes import Node, Unsupported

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

    def taken(x: int, indices: range) -> int:
        shape = (len(indices), *graph.tensors[x].shape[1:])
        return graph.apply(
            "GATHER", [x, graph.constant(indices, "int32")], shape, table="GatherOptions"
        )

    x = graph.reshape(graph.stored(node.x, range(3)), (steps, node.x.shape[2]))
    every, final, reverse = [], [], range(steps)[::-1]
    for at, backward in enumerate({b"forward": [0], b"reverse": [1]}.get(direction, [0, 1])):
        y = add_recurrence(graph, _cell(node, at), taken(x, reverse) if backward else x, steps)
        every.append(taken(y, reverse) if backward else y)
        final.append(taken(y, reverse[:1]))
    results = []
    for parts in (every, final):
        count, _, _, units = graph.tensors[parts[0]].shape
        shape, tensor = (count, len(parts), 1, units), parts[0]
        if len(parts) > 1:
            tensor = graph.apply(
                "CONCATENATION", parts, shape, table="ConcatenationOptions", Axis=1
            )
        shape = (1, count, len(parts), units) if batch_first else shape
        results.append(Value(tensor, shape, (0, 1, 2, 3)))
    last = results[1]
    return [results[0], last.reshaped((1, *last.shape[2:]) if batch_first else last.shape[1:])]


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
    options: dict[str, Any] = {
        "hidden_size": operands[1].shape[1],
        "activations": [steps[0].op_type],
    }
    options["direction"] = "reverse" if backward else "forward"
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
