"""A float or hybrid .tflite file becomes a float graph that takes [1, window, channels]."""

import contextlib
import math
from dataclasses import replace

import numpy as np

from deltalab import limits
from deltalab.conversion import litert
from deltalab.conversion.floatgraph import FloatGraph, Value, with_window
from deltalab.errors import Refused
from deltalab.formats import flatfile
from deltalab.formats.editor import FUSED, Editor, needed
from deltalab.formats.flatfile import Graph, Operator, Tensor
from deltalab.formats.loop import GATES, Cell, Matrix
from deltalab.formats.unpacking import unpack
from deltalab.lower.ends import ARG_MAX_NOTE, core_of
from deltalab.lower.screening import FLOAT_ONLY, REQUANTISE, is_int8, screen_operators
from deltalab.rewrite.static import with_fixed_shapes


class TfliteFile:
    side_files = ()

    def __init__(self, content: bytes, window: int | None) -> None:
        self.content, self.notes = unpack(content, "float", lambda model: not is_int8(model))
        whole = flatfile.read(self.content)
        graph = core_of(whole)[0]
        # A recurrent layer's dropout leaves counters that nothing reads.
        graph = replace(graph, operators=needed(graph.operators, graph.outputs))
        screen_operators(graph, FLOAT_ONLY)
        if {t.type for t in graph.tensors if t.data is None} & {"int8", "uint8", "int16"}:
            raise Refused(
                "The model's activations are quantised already: use it as it is or, if deltalab "
                "refuses it, ",
                *REQUANTISE,
            )
        self.metadata, self.choices = graph.metadata, _choices(whole)
        if graph.outputs != whole.outputs:
            self.content, self.notes = flatfile.write(graph), [*self.notes, ARG_MAX_NOTE]
        tensors, start = list(graph.tensors), graph.tensors[graph.inputs[0]]
        self.shape, self._open_axis = with_window(start.signature or start.shape, window)
        tensors[graph.inputs[0]] = replace(start, shape=self.shape)
        self.outline = _in_float(replace(graph, tensors=tensors))

    def time_axes(self) -> list[int | None]:
        """The axes that may be time, the likeliest first. None is the one that loading takes."""
        others = [axis for axis, size in enumerate(self.shape) if size > 1]
        return [self._open_axis] if self._open_axis else [None, *others]

    def run(self, inputs: np.ndarray) -> list[np.ndarray]:
        return litert.run_outputs(self.content, inputs)

    def translate(
        self, shape: tuple[int, ...], axis: int, windows: np.ndarray, inputs: np.ndarray
    ) -> Graph:
        steps = enumerate(self.outline.operators)
        named = [replace(op, name=f"operator {n} ({op.kind})") for n, op in steps]
        graph = _with_own_loops(replace(self.outline, operators=named))
        varying = set(graph.inputs)
        for op in graph.operators:
            if op.kind != "SHAPE" and varying.intersection(op.inputs):
                varying.update(op.outputs)
        if not varying.issuperset(graph.outputs):
            raise Refused("An output of the model does not depend on its input: export it again.")
        results = [at for op in graph.operators for at in op.outputs]
        values = {at: each[0] for at, each in litert.values_of(graph, results, inputs[:1]).items()}
        shapes = {at: limits.check_shape(each.shape) for at, each in values.items()}
        constants = {at: each for at, each in values.items() if at not in varying}
        graph = _in_plain_steps(with_fixed_shapes(graph, shapes, constants))
        return _time_first(graph, shape, axis)


def _choices(graph: Graph) -> int:
    """The classes that a closing ARG_MAX chooses from, or 0."""
    for op in (op for op in graph.operators if op.kind == "ARG_MAX"):
        with contextlib.suppress(*flatfile.DAMAGE):
            scores, axis = (graph.tensors[at] for at in op.inputs)
            return scores.shape[np.asarray(axis.data).item()]
    return 0


def _time_first(graph: Graph, shape: tuple[int, ...], axis: int) -> Graph:
    """The graph behind an input of [1, window, channels], which needs no option to load."""
    out, own = FloatGraph(graph), graph.tensors[graph.inputs[0]].shape
    start = out.tensor((1, shape[axis], math.prod(shape) // shape[axis]))
    if out.shape(start) == own and math.prod(shape[:axis]) == 1:
        return graph
    order = (axis, *(other for other in range(len(shape)) if other != axis))
    x = out.stored(Value(start, shape, order), range(len(shape)))
    out.alias(x, graph.inputs[0])
    out.operators += graph.operators
    return out.pruned(start, graph.outputs)


def _in_float(graph: Graph) -> Graph:
    """The graph with its int8 and float16 weights turned back into float32."""
    tensors, operators = list(map(_widened, graph.tensors)), []
    for op in graph.operators:
        if op.kind == "DEQUANTIZE":
            tensors[op.outputs[0]] = tensors[op.inputs[0]]
        else:
            options = {k: v for k, v in op.options.items() if k != "AsymmetricQuantizeInputs"}
            operators.append(replace(op, options=options, bodies=tuple(map(_in_float, op.bodies))))
    return replace(graph, tensors=tensors, operators=operators)


def _widened(tensor: Tensor) -> Tensor:
    if tensor.data is None or tensor.type not in ("int8", "float16"):
        return replace(tensor, scales=tensor.scales[:0]) if tensor.type == "float32" else tensor
    data = tensor.data.astype(np.float32)
    if len(tensor.scales):
        along = [-1 if axis == tensor.channel_axis else 1 for axis in range(data.ndim)]
        data = (data - tensor.zero_points.reshape(along)) * tensor.scales.reshape(along)
    return Tensor(tensor.shape, "float32", data=data.astype(np.float32))


def _in_plain_steps(graph: Graph) -> Graph:
    """A division becomes a product with a reciprocal, and a sum's ReLU a step of its own.

    A TILE, which tflite-micro lacks, becomes a GATHER.
    """
    out = Editor(graph)
    for op in graph.operators:
        if op.kind == "DIV":
            a, b = op.inputs
            data = graph.tensors[b].data
            b = out.combine("DIV", out.constant([1]), b) if data is None else out.constant(1 / data)
            op = replace(op, kind="MUL", inputs=(a, b), options_table="MulOptions")
        if op.kind == "TILE":
            x = op.inputs[0]
            for axis, size in enumerate(out.shape(op.outputs[0])):
                x = out.take(x, axis, (np.arange(size) % out.shape(x)[axis]).tolist())
            op = out.standing_in(op, x)
        if op.kind in ("ADD", "MUL") and op.options.get(FUSED) == 1:
            (x,) = out.copy(replace(op, options={}), op.inputs, out.shape(op.outputs[0]))
            op = Operator("RELU", (x,), op.outputs, name=op.name)
        out.operators.append(op)
    return out.edited()


def _with_own_loops(graph: Graph) -> Graph:
    """Keras writes a recurrent layer as a WHILE. Each becomes the loop that can be quantised."""
    out, read = FloatGraph(graph), {at for op in graph.operators for at in op.inputs}
    for op in graph.operators:
        if op.kind == "WHILE":
            _own_loop(out, op, [at for at in op.outputs if at in read or at in graph.outputs])
        else:
            out.operators.append(op)
    return out.edited()


def _own_loop(out: FloatGraph, op: Operator, used: list[int]) -> None:
    """The weights are read off the body, and the cell is the one that gives LiteRT's outputs."""
    signals = [at for at in op.inputs if out.tensors[at].data is None]

    def outputs(graph: Graph) -> np.ndarray:
        trials = np.random.default_rng(0).normal(size=(4, *out.shape(signals[0]))).astype("f4")
        found = litert.values_of(replace(graph, inputs=(signals[0],)), used, trials)
        return np.hstack([each.ravel() for each in found.values()])

    for kind in GATES if len(signals) == 1 else ():
        with contextlib.suppress(*flatfile.DAMAGE):  # the body does not have this kind's shapes
            trial, steps = FloatGraph(out.edited()), out.shape(signals[0])[0]
            y = trial.recurrence(_cell(out, op, kind), signals[0], steps)
            for at in used:  # every step's state, or the last one's
                trial.alias(y if out.shape(at)[0] == steps else trial.take(y, 0, [steps - 1]), at)
            expected, got = outputs(replace(out.edited(), operators=[op])), outputs(trial.edited())
            # Rounding errors can grow from step to step, but another cell differs throughout.
            if np.quantile(np.abs(got - expected), 0.9) <= 1e-4 * np.abs(expected).mean():
                out.tensors, out.operators = trial.tensors, out.operators + trial.operators
                return
    raise Refused(
        "The model's WHILE is not a GRU, LSTM or SimpleRNN that deltalab takes: one with a batch "
        "size of 1, no mask, a constant first state and the usual activations (or ReLU in a "
        "SimpleRNN), whose cell state is not read. Export any other with unroll=True."
    )


def _cell(out: Editor, op: Operator, kind: str) -> Cell:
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
    starts = (out.tensors[at].data for at in op.inputs)
    states = [start.ravel() for start in starts if start is not None and start.ndim == 2]
    if not len(projection.bias) == len(recurrent.bias) == GATES[kind] * len(states[0]):
        raise ValueError
    return Cell(kind, recurrent, states[0], states[-1], projection)
