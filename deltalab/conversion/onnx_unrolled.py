"""PyTorch's default exporter unrolls a plain RNN. This makes one node of it again."""

import contextlib
from typing import Any

import numpy as np
from onnx import helper, numpy_helper


def roll_up(graph: Any) -> None:
    """Make an RNN node of each chain of steps h = f(h @ R + b + (x @ W + a)[t])."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    makers = {name: node for node in graph.node for name in node.output}

    def operands(name: str, kind: str) -> Any:
        if makers[name].op_type != kind:
            raise LookupError
        return makers[name].input

    def terms(name: str) -> Any:
        return makers[name].input if makers[name].op_type == "Add" else ("", name)

    def linear(name: str) -> tuple[str, np.ndarray, np.ndarray]:
        product, *bias = filter(None, terms(name))
        x, weights = operands(product, "MatMul")
        return x, constants[weights].T, constants[bias[0]] if bias else 0 * constants[weights][0]

    def sliced(name: str) -> tuple[str, list[int]]:
        """The tensor that a slice is of, and its start, end, axis and step."""
        source, *bounds = operands(name, "Slice")
        return source, [constants[bound].item() for bound in bounds]

    chains: dict[str, list[tuple[Any, str, list[int]]]] = {}
    for node in graph.node:
        if node.op_type in ("Tanh", "Relu"):
            with contextlib.suppress(LookupError, ValueError):
                feedback, column = terms(node.input[0])  # a first step without a bias has none
                sums, bounds = sliced(operands(column, "Squeeze")[0])
                chains.setdefault(sums, []).append((node, feedback, bounds))
    for sums, chain in chains.items():
        with contextlib.suppress(LookupError, TypeError, ValueError):
            nodes, feedbacks, bounds = zip(*chain, strict=True)
            if backward := makers[sums].op_type == "Slice":
                sums, (start, end, *rest) = sliced(sums)
                if [start, *rest] != [-1, 0, -1] or end >= -len(chain):
                    continue
            x, weights, bias = linear(sums)
            folded = feedbacks[0] not in makers  # the first state's product is a constant
            previous, recurrent, offsets = zip(*map(linear, feedbacks[folded:]), strict=True)
            state: Any = previous[0]
            if folded:
                product = np.ravel(constants[feedbacks[0]] if feedbacks[0] else 0) - offsets[0]
                state = np.linalg.lstsq(recurrent[0], product)[0].reshape(1, 1, -1)
            if (
                list(previous[not folded :]) == [node.output[0] for node in nodes[:-1]]
                and list(bounds) == [[step, step + 1, 0] for step in range(len(chain))]
                and len({node.op_type for node in nodes}) == 1
                and not any(np.ptp(part, axis=0).any() for part in (recurrent, offsets))
            ):
                matrices = weights[None], recurrent[0][None], np.append(bias, offsets[0])[None]
                _write_rnn(graph, nodes, backward, [x, *matrices, "", state])


def _write_rnn(graph: Any, steps: Any, backward: bool, operands: list[Any]) -> None:
    """Each step now takes its row of the node's output. What computed it is no longer needed."""
    names = [node.output[0] for node in steps]
    rolled = f"{names[0]}_rolled"
    rows = f"{names[0]}_rows"

    def named(values: Any) -> str:
        if isinstance(values, str):
            return values
        name = f"{rolled}_{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(np.array(values), name))
        return name

    rnn = helper.make_node(
        "RNN",
        [*map(named, operands)],
        [rolled],
        hidden_size=operands[1].shape[1],
        activations=[steps[0].op_type],
        direction="reverse" if backward else "forward",
    )
    times = {name: time for time, name in enumerate(names[::-1] if backward else names)}
    first = list(graph.node).index(steps[0])
    for node in graph.node:
        stacks = node.op_type == "Concat" and node.attribute[0].i == 0
        taken = node.input if stacks else node.output
        if taken and set(taken) <= set(times):
            indices = named([times[name] for name in taken])
            node.CopyFrom(helper.make_node("Gather", [rows, indices], node.output))
    graph.node.insert(first, helper.make_node("Gather", [rolled, named(0)], [rows], axis=1))
    graph.node.insert(first, rnn)
