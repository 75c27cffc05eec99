"""Keras writes a recurrent layer as a WHILE. Each becomes the loop that can be quantised."""

from dataclasses import replace

import numpy as np

from deltalab.conversion import litert
from deltalab.conversion.floatgraph import FloatGraph, Unsupported, dependents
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
_PRODUCTS = "FULLY_CONNECTED", "BATCH_MATMUL"


def without_lists(graph: Graph) -> Graph:
    """The Flex list that collects a loop's outputs becomes a tensor, through which they shift."""
    out = Editor(graph)
    out.tensors = [_ROWS if x.type == "variant" else x for x in graph.tensors]
    counters = [op.inputs[-1] for op in graph.operators if op.kind == "GATHER"]
    for op in graph.operators:
        match op.kind.removeprefix("CUSTOM 'FlexTensorList"), op.inputs, op.outputs:
            case "Reserve'", [shape, count], [y] if out.data(shape).size == 2:
                sizes = [count, out.integers(1), out.integers(out.data(shape)[1])]
                packed = out.give("PACK", sizes, out.like(count, [3]), ValuesCount=3)
                out.give("FILL", [packed, out.constant(0)], y)
            case "SetItem'", [rows, step, x], [y] if step in counters or out.data(step) == 0:
                row = out.give("EXPAND_DIMS", [x, out.integers(0)], out.add(_ROWS))
                longer = out.give("CONCATENATION", [rows, row], out.add(_ROWS))
                out.give("SLICE", [longer, *map(out.integers, [[1, 0, 0], [-1] * 3])], y)
            case "Stack'", [rows, _], [y]:
                out.give("CONCATENATION", [rows], y)
            case _:
                out.operators.append(replace(op, bodies=tuple(map(without_lists, op.bodies))))
    return out.edited()


def with_own_loops(graph: Graph) -> Graph:
    """For a graph with fixed shapes, whose constants are folded."""
    out = FloatGraph(graph)
    read = set(graph.outputs).union(*(op.inputs for op in graph.operators))
    for op in graph.operators:
        if op.kind != "WHILE":
            out.operators.append(op)
            continue
        try:
            _add_loop(out, op, [y for y in op.outputs if y in read])
        except Refused:
            raise
        except (Unsupported, *flatfile.DAMAGE) as error:
            why = error if isinstance(error, Unsupported) else "it is no GRU, LSTM or SimpleRNN"
            raise Refused(
                f"The loop at {op.name} cannot be converted: {why}. Export that layer with "
                "unroll=True, which takes flash for every step."
            ) from None
    return out.edited()


def _add_loop(out: FloatGraph, op: Operator, used: list[int]) -> None:
    """The weights are read off the body, and the cell is the one that gives LiteRT's outputs."""
    x, *others = sorted(
        (x for x in op.inputs if out.tensors[x].data is None), key=lambda x: -len(out.shape(x))
    )
    if others:
        raise Unsupported("its first state depends on the signal")
    steps, batch, _ = out.shape(x)
    if batch > 1:
        raise Unsupported(f"it runs over a batch of {batch} sequences")
    body = op.bodies[1]
    states = [
        place
        for place, start in enumerate(op.inputs)
        if len(out.shape(start)) == 2 and body.inputs[place] != body.outputs[place]
    ]
    if any(op.outputs[place] in used for place in states[1:]):
        raise Unsupported("its cell state is read")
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
                return
    raise Unsupported("its step has other activations than sigmoid and tanh, or a SimpleRNN's ReLU")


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
