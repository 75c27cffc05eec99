"""Keras writes a recurrent layer as a WHILE. Each becomes deltalab's loop, or else is unrolled."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltalab import limits
from deltalab.conversion import litert
from deltalab.conversion.floatgraph import FloatGraph, dependents
from deltalab.errors import Refused
from deltalab.formats import flatfile
from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import Graph, Operator, Tensor
from deltalab.formats.loop import GATES, Cell, Matrix
from deltalab.model.reachable import needed

# Roundings can grow from step to step, but another cell differs nearly everywhere.
MOST_VALUES = 0.9
ROUNDING = 1e-4
_ROWS = Tensor((1, 1, 1), "float32", signature=(-1, -1, -1))
_READS = "GATHER", "GetItem'"  # of one step's input
_PRODUCTS = "FULLY_CONNECTED", "BATCH_MATMUL"


def without_lists(graph: Graph) -> Graph:
    """Flex lists become tensors. A loop's outputs shift through the one that collects them."""
    out = Editor(graph)
    out.tensors = [_ROWS if x.type == "variant" else x for x in graph.tensors]
    counters = [op.inputs[1:2] for op in graph.operators if op.kind.endswith(_READS)]
    for op in graph.operators:
        match op.kind.removeprefix("CUSTOM 'FlexTensorList"), op.inputs, op.outputs:
            case "Reserve'", [shape, count], [y] if out.data(shape).size == 2:
                sizes = [count, out.integers(1), out.integers(out.data(shape)[1])]
                packed = out.give("PACK", sizes, out.like(count, [3]), ValuesCount=3)
                out.give("FILL", [packed, out.constant(0)], y)
            case "SetItem'", [rows, step, x], [y] if (step,) in counters or out.data(step) == 0:
                row = out.give("EXPAND_DIMS", [x, out.integers(0)], out.add(_ROWS))
                longer = out.give("CONCATENATION", [rows, row], out.add(_ROWS))
                out.give("SLICE", [longer, *map(out.integers, [[1, 0, 0], [-1] * 3])], y)
            case "GetItem'", [rows, step, _], [y]:
                out.give("GATHER", [rows, step], y)
            case "Stack'" | "FromTensor'", [rows, _], [y]:
                out.give("CONCATENATION", [rows], y)
            case _:
                out.operators.append(replace(op, bodies=tuple(map(without_lists, op.bodies))))
    return out.edited()


def with_own_loops(graph: Graph) -> tuple[Graph, list[str]]:
    """For a graph with fixed shapes, whose constants are folded. Unrolling undoes both.

    There is a note for each loop that had to be unrolled.
    """
    out = FloatGraph(graph)
    notes = []
    read = set(graph.outputs).union(*(op.inputs for op in graph.operators))
    for op in graph.operators:
        if op.kind != "WHILE":
            out.operators.append(op)
            continue
        try:
            if why := _add_loop(out, layer := _layer(out, op, read)):
                _add_steps(out, layer, name := f"{op.name}, which is unrolled because {why}")
                notes.append(f"Every step takes flash and cycles of its own in {name}.")
        except Refused:
            raise
        except flatfile.DAMAGE:
            raise Refused(f"{op.name} is no GRU, LSTM or SimpleRNN: replace that loop.") from None
    return out.pruned(graph.inputs[0], graph.outputs), notes


class _Layer(NamedTuple):
    op: Operator
    x: int  # [steps, batch, channels]
    states: list[int]  # places among its operands; the hidden state is the first
    used: list[int]  # its outputs that are read


def _layer(out: Editor, op: Operator, read: set[int]) -> _Layer:
    if any(out.tensors[x].variable for x in op.inputs):
        raise Refused(
            f"By a fault of the converter, {op.name} starts from the last state of a fused LSTM: "
            "export with an open batch size and SELECT_TF_OPS."
        )
    body = op.bodies[1]
    (x,) = (x for x in op.inputs if out.tensors[x].data is None and len(out.shape(x)) == 3)
    states = [
        place
        for place, start in enumerate(op.inputs)
        if len(out.shape(start)) == 2 and body.inputs[place] != body.outputs[place]
    ]
    return _Layer(op, x, states, [y for y in op.outputs if y in read])


def _add_steps(out: Editor, layer: _Layer, name: str) -> None:
    op, x, states, used = layer
    body = op.bodies[1]
    steps = out.shape(x)[0]
    if steps * len(body.operators) > limits.OPERATORS:
        raise Refused(f"The model has too many operators in {name}: change that layer.")
    places = {-1: -1} | dict(enumerate(map(out.add, body.tensors)))
    carried = op.inputs
    hidden = []
    for _ in range(steps):
        places.update(zip(body.inputs, carried, strict=True))
        for step in body.operators:
            inputs = [places[operand] for operand in step.inputs]
            places.update((y, out.like(places[y], ())) for y in step.outputs)
            outputs = tuple(places[y] for y in step.outputs)
            out.operators.append(replace(step, inputs=tuple(inputs), outputs=outputs, name=name))
        carried = tuple(places[y] for y in body.outputs)
        hidden.append(carried[states[0]])
    for y in used:
        if len(out.shape(y)) == 3:  # every step's state, or the last one's
            rows = hidden[-out.shape(y)[0] :]
            out.give("PACK", rows, y, ValuesCount=len(rows))
        else:
            out.alias(carried[op.outputs.index(y)], y)


def _add_loop(out: FloatGraph, layer: _Layer) -> str | None:
    """Or else says why not. The cell is the one that gives LiteRT's outputs with these weights."""
    op, x, states, used = layer
    steps, batch, _ = out.shape(x)
    if any(out.tensors[op.inputs[place]].data is None for place in states):
        return "its first state depends on the signal"
    if batch > 1:
        return f"it runs over a batch of {batch} sequences"
    if any(op.outputs[place] in used for place in states[1:]):
        return "its cell state is read"
    starts = [out.data(op.inputs[place]).ravel() for place in states]
    noise = np.random.default_rng(0).normal(size=(4, *out.shape(x))).astype("f4")
    projection, recurrent = _matrices(out, op, op.inputs.index(x), states, noise[:1])

    def outputs(graph: Graph) -> np.ndarray:
        values = litert.values_of(replace(graph, inputs=(x,)), used, noise)
        return np.concatenate([*values.values()], axis=None)

    expected = outputs(replace(out.edited(), operators=[op]))
    for kind, gates in GATES.items():
        if len(projection.bias) == len(recurrent.bias) == gates * len(starts[0]):
            trial = FloatGraph(out.edited())
            every = trial.recurrence(Cell(kind, recurrent, starts[0], starts[-1], projection), x)
            for y in used:  # every step's state, or the last one's
                trial.alias(trial.take(every, 0, range(steps)[-out.shape(y)[0] :]), y)
            errors = np.abs(outputs(trial.edited()) - expected)
            if np.quantile(errors, MOST_VALUES) <= ROUNDING * np.abs(expected).mean():
                out.tensors = trial.tensors
                out.operators += [replace(step, name=op.name) for step in trial.operators]
                return None
    return "its step has other activations than sigmoid and tanh, or a SimpleRNN's ReLU"


def _matrices(
    out: Editor, loop: Operator, signal: int, states: list[int], noise: np.ndarray
) -> list[Matrix]:
    """Those of the input and of the state. `signal` and `states` are places among the operands."""
    body = loop.bodies[1]
    tensors = list(body.tensors)
    for inner, outer in zip(body.inputs, loop.inputs, strict=True):
        tensors[inner] = out.tensors[outer]
    first_step = replace(body, tensors=tensors, inputs=(body.inputs[signal],))
    of_state = dependents(body, [body.inputs[place] for place in states])
    varying = of_state | dependents(body, first_step.inputs)
    linear = [op for op in body.operators if op.kind in (*_PRODUCTS, "ADD")]
    constants = {x for op in linear for x in op.inputs} - varying - {-1}
    first_step = replace(first_step, operators=needed(body.operators, constants))
    values = litert.values_of(first_step, constants, noise)
    parts: list[list[Matrix]] = [[], []]
    biases: dict[int, np.ndarray] = {}  # by the tensors that hold a product, or a sum with it
    for op in linear:
        x, *operands = op.inputs
        if op.kind in _PRODUCTS and x in varying:
            weights = values[operands.pop(0)][0]
            weights = weights if op.options.get("AdjY", True) else weights.T
            bias = np.zeros(len(weights), "f4")
            parts[x in of_state].append(Matrix(weights, bias))
        elif op.kind == "ADD" and x in biases:
            bias = biases[x]
        else:
            continue
        bias += sum(values[term].ravel() for term in operands if term in values)
        biases[op.outputs[0]] = bias
    return [Matrix(*map(np.concatenate, zip(*gates, strict=True))) for gates in parts]
