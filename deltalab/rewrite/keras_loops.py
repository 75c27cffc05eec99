"""Keras writes a recurrent layer as a WHILE. Each becomes the loop that deltalab can quantise."""

import contextlib
from dataclasses import replace

import numpy as np

from deltalab.errors import Refused
from deltalab.formats import flatfile
from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import Graph, Operator
from deltalab.formats.loop import GATES, Cell, Matrix
from deltalab.rewrite import litert
from deltalab.rewrite.loops import add_recurrence


def with_own_loops(graph: Graph) -> Graph:
    """The weights are read off each body, and the cell is the one that gives LiteRT's outputs."""
    new = Editor()
    new.tensors, read = list(graph.tensors), {at for op in graph.operators for at in op.inputs}
    for op in graph.operators:
        if op.kind == "WHILE":
            used = tuple(at for at in op.outputs if at in read or at in graph.outputs)
            _replace(new, op, used)
        else:
            new.operators.append(op)
    return replace(graph, tensors=new.tensors, operators=new.operators)


def _replace(new: Editor, op: Operator, used: tuple[int, ...]) -> None:
    signals = [at for at in op.inputs if new.tensors[at].data is None]
    before = len(new.operators)

    def outputs(operators: list[Operator]) -> np.ndarray:
        trials = np.random.default_rng(0).normal(size=(4, *new.tensors[signals[0]].shape))
        content = flatfile.write(Graph(new.tensors, operators, (signals[0],), used))
        return np.hstack(
            [each.ravel() for each in litert.run_outputs(content, trials.astype("f4"))]
        )

    for kind in GATES if len(signals) == 1 else ():
        with contextlib.suppress(*flatfile.DAMAGE):  # the body does not have this kind's shapes
            steps, cell = new.tensors[signals[0]].shape[0], _guess(new, op, kind)
            y = add_recurrence(new, cell, signals[0], steps)
            index, row = new.constant([steps - 1], "int32"), (1, 1, 1, len(cell.hidden))
            for at in used:  # every step's state, or the last one's
                shape = new.tensors[at].shape
                own = (
                    y
                    if shape[0] == steps
                    else new.apply("GATHER", [y, index], row, table="GatherOptions")
                )
                new.operators.append(
                    Operator("RESHAPE", (own, new.constant(shape, "int32")), (at,))
                )
            expected, got = outputs([op]), outputs(new.operators[before:])
            # Rounding errors can grow from step to step, but another cell differs throughout.
            if np.quantile(np.abs(got - expected), 0.9) <= 1e-4 * np.abs(expected).mean():
                return
        del new.operators[before:]
    raise Refused(
        "The model's WHILE is not a GRU, LSTM or SimpleRNN that deltalab takes: one with a batch "
        "size of 1, no mask, a constant first state and the usual activations (or ReLU in a "
        "SimpleRNN), whose cell state is not read. Export any other with unroll=True."
    )


def _guess(new: Editor, op: Operator, kind: str) -> Cell:
    body = op.bodies[1]
    (column,) = (each.outputs[0] for each in body.operators if each.kind == "GATHER")

    def matrix(of_input: bool) -> Matrix:
        weights, biases = [], []
        for dense in body.operators:
            if dense.kind == "FULLY_CONNECTED" and (dense.inputs[0] == column) == of_input:
                rows, bias = (body.tensors[at].data for at in (*dense.inputs, -1)[1:3])
                weights.append(np.asarray(rows))
                biases.append(np.zeros(len(weights[-1]), "f4") if bias is None else bias)
        return Matrix(np.concatenate(weights), np.concatenate(biases))

    projection, recurrent = matrix(of_input=True), matrix(of_input=False)
    for add in (each for each in body.operators if each.kind == "ADD"):  # a bias on its own
        if (bias := body.tensors[add.inputs[1]].data) is not None and bias.dtype == np.float32:
            projection = projection._replace(bias=projection.bias + bias.ravel())
    starts = (new.tensors[at].data for at in op.inputs)
    states = [start.ravel() for start in starts if start is not None and start.ndim == 2]
    if not len(projection.bias) == len(recurrent.bias) == GATES[kind] * len(states[0]):
        raise ValueError
    return Cell(kind, recurrent, states[0], states[-1], projection)
