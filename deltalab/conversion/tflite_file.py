"""A float or hybrid .tflite file becomes a float graph that takes [1, window, channels]."""

import contextlib
import math
from dataclasses import replace

import numpy as np

from deltalab.conversion import litert
from deltalab.conversion.floatgraph import (
    NO_SIGNAL,
    RELU,
    FloatGraph,
    Value,
    dependents,
    with_window,
)
from deltalab.conversion.keras_loops import with_own_loops, without_lists
from deltalab.errors import Refused
from deltalab.formats import flatfile
from deltalab.formats.editor import FUSED, Editor
from deltalab.formats.flatfile import Graph, Operator, Tensor
from deltalab.formats.unpacking import unpack
from deltalab.lower.screening import (
    FLOAT_ONLY,
    computes_in_integers,
    is_int8,
    screen_graph,
    screen_operators,
)
from deltalab.lower.shell import ARG_MAX_NOTE, core_of
from deltalab.model.reachable import needed
from deltalab.rewrite.static import with_fixed_shapes


class TfliteFile:
    side_files = ()

    def __init__(self, content: bytes, _: object, window: int | None) -> None:
        self.content, self.notes = unpack(content, "float", lambda model: not is_int8(model))
        whole = flatfile.read(self.content)
        graph = core_of(whole)[0]
        if computes_in_integers(graph):
            screen_graph(graph)
            raise Refused("The model is quantised already: use it as it is.")
        named = [
            replace(op, name=f"operator {number} ({op.kind})")
            for number, op in enumerate(graph.operators)
        ]
        # A recurrent layer's dropout leaves counters that nothing reads.
        graph = without_lists(replace(graph, operators=needed(named, graph.outputs)))
        screen_operators(graph, FLOAT_ONLY)
        self.choices = _choices(whole)
        if graph.outputs != whole.outputs:
            self.notes.append(ARG_MAX_NOTE)
        if graph.outputs != whole.outputs or any(x.type == "variant" for x in whole.tensors):
            self.content = flatfile.write(graph)
        start = graph.tensors[graph.inputs[0]]
        self.shape, self._open_axis = with_window(start.signature or start.shape, window)
        self.outline = _settled(_in_float(graph), self.shape)

    def time_axes(self) -> list[int | None]:
        """The axes that may be time, the likeliest first. None is the one that loading takes."""
        others = [axis for axis, size in enumerate(self.shape) if size > 1]
        others += [others[0] - 1] if others == [len(self.shape) - 1] else []  # a single sample
        return [self._open_axis] if self._open_axis else [None, *others]

    def run(self, inputs: np.ndarray) -> list[np.ndarray]:
        return litert.run_outputs(self.content, inputs)

    def translate(self, shape: tuple[int, ...], axis: int, *_: np.ndarray) -> Graph:
        """The graph behind an input of [1, window, channels], which needs no option to load."""
        graph, unrolled = with_own_loops(self.outline)
        graph = _in_plain_steps(_settled(graph, self.shape) if unrolled else graph)
        self.notes += unrolled
        out = FloatGraph(graph)
        start = out.tensor((1, shape[axis], math.prod(shape) // shape[axis]))
        if out.shape(start) == self.shape and math.prod(shape[:axis]) == 1:
            start = graph.inputs[0]
        else:
            order = (axis, *(other for other in range(len(shape)) if other != axis))
            out.alias(out.stored(Value(start, shape, order), range(len(shape))), graph.inputs[0])
        out.operators += graph.operators
        return out.pruned(start, graph.outputs)


def _choices(graph: Graph) -> int:
    """The classes that a closing ARG_MAX chooses from, or 0."""
    for op in graph.operators:
        with contextlib.suppress(*flatfile.DAMAGE):
            scores, axis = (graph.tensors[x] for x in op.inputs)
            if op.kind == "ARG_MAX":
                return scores.shape[np.asarray(axis.data).item()]
    return 0


def _settled(graph: Graph, shape: tuple[int, ...]) -> Graph:
    """With the shapes that an input of `shape` really gives, and all that is constant folded."""
    varying = dependents(graph, graph.inputs)
    if not varying.issuperset(graph.outputs):
        raise Refused(NO_SIGNAL)
    tensors = list(graph.tensors)
    tensors[graph.inputs[0]] = Tensor(shape, "float32")
    graph = replace(graph, tensors=tensors)
    made = [y for op in graph.operators for y in op.outputs]
    values = litert.values_of(graph, made, np.ones(shape, "f4"))
    shapes = {y: values[y].shape[1:] for y in made}
    return with_fixed_shapes(graph, shapes, {y: values[y][0] for y in made if y not in varying})


def _in_float(graph: Graph) -> Graph:
    """The graph with its int8 and float16 weights turned back into float32."""
    out = Editor(graph)
    out.tensors = list(map(_widened, graph.tensors))
    for op in graph.operators:
        if op.kind == "DEQUANTIZE" and graph.tensors[op.inputs[0]].data is not None:
            out.tensors[op.outputs[0]] = out.tensors[op.inputs[0]]
        else:
            out.operators.append(replace(op, bodies=tuple(map(_in_float, op.bodies))))
            op.options.pop("AsymmetricQuantizeInputs", None)
    return out.edited()


def _widened(tensor: Tensor) -> Tensor:
    if tensor.data is None or tensor.type not in ("int8", "float16"):
        return replace(tensor, scales=tensor.scales[:0]) if tensor.type == "float32" else tensor
    data = tensor.data
    if len(tensor.scales):
        along = [-1 if axis == tensor.channel_axis else 1 for axis in range(data.ndim)]
        data = (data - tensor.zero_points.reshape(along)) * tensor.scales.reshape(along)
    return Tensor(tensor.shape, "float32", data=data.astype("f4"))


def _in_plain_steps(graph: Graph) -> Graph:
    """A division becomes a product with a reciprocal, and a sum's ReLU a step of its own.

    A TILE, which tflite-micro lacks, becomes a GATHER, and fake quantisation a clip.
    """
    out = Editor(graph)
    for op in graph.operators:
        x = op.inputs[0]
        shape = out.shape(op.outputs[0])
        if op.kind == "DIV":
            data = graph.tensors[divisor := op.inputs[1]].data
            if data is None:
                inverse = out.combine("DIV", out.constant([1]), divisor)
            else:
                inverse = out.constant(1 / data)
            op = replace(op, kind="MUL", inputs=(x, inverse), options_table="MulOptions")
        if op.kind == "DEQUANTIZE":
            rounded = graph.tensors[x]
            x = next(step.inputs[0] for step in graph.operators if x in step.outputs)
            limits = np.iinfo(rounded.type)
            for kind, end in (("MAXIMUM", limits.min), ("MINIMUM", limits.max)):
                x = out.combine(kind, x, out.constant([rounded.scale * (end - rounded.zero_point)]))
            op = out.standing_in(op, x)
        if op.kind == "TILE":
            for axis, size in enumerate(shape):
                x = out.take(x, axis, (np.arange(size) % out.shape(x)[axis]).tolist())
            op = out.standing_in(op, x)
        if op.kind in ("ADD", "MUL") and op.options.get(FUSED) == RELU:
            sums = out.copy(replace(op, options={}), op.inputs, shape)
            op = Operator("RELU", tuple(sums), op.outputs, name=op.name)
        out.operators.append(op)
    return out.edited()
