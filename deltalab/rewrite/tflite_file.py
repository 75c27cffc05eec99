"""A float or hybrid .tflite file becomes a float graph that takes [1, window, channels]."""

from dataclasses import replace

import numpy as np

from deltalab import limits
from deltalab.errors import Refused
from deltalab.formats import flatfile
from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import Graph, Tensor
from deltalab.formats.unpacking import unpack
from deltalab.lower.ends import ARG_MAX_NOTE, core_of
from deltalab.lower.screening import FLOAT_ONLY, REQUANTISE, is_int8, screen_operators
from deltalab.rewrite import litert
from deltalab.rewrite.floatgraph import time_first, with_window
from deltalab.rewrite.keras_loops import with_own_loops
from deltalab.rewrite.static import with_fixed_shapes


class TfliteFile:
    side_files = ()

    def __init__(self, content: bytes, window: int | None) -> None:
        self.content, self.notes = unpack(content, "float", lambda model: not is_int8(model))
        whole = flatfile.read(self.content)
        graph = core_of(whole)[0]
        needed = set(graph.outputs)  # a recurrent layer's dropout leaves counters that none reads
        for op in reversed(graph.operators):
            needed.update(op.inputs if needed.intersection(op.outputs) else ())
        live = [op for op in graph.operators if needed.intersection(op.outputs)]
        graph = replace(graph, operators=live)
        screen_operators(graph, FLOAT_ONLY)
        if {t.type for t in graph.tensors if t.data is None} & {"int8", "uint8", "int16"}:
            raise Refused(
                "The model's activations are quantised already: use it as it is or, if deltalab "
                "refuses it, ",
                *REQUANTISE,
            )
        self.metadata = graph.metadata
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
        graph = with_own_loops(replace(self.outline, operators=named))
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
        graph = _without_division(with_fixed_shapes(graph, shapes, constants))
        return time_first(graph, shape, axis)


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


def _without_division(graph: Graph) -> Graph:
    """Each becomes a product with a reciprocal, which is a constant or a function of one value."""
    out = Editor(graph)
    for op in graph.operators:
        if op.kind == "DIV":
            a, b = op.inputs
            if (data := graph.tensors[b].data) is None:
                b = out.apply("DIV", [out.constant([1]), b], out.shape(b), table="DivOptions")
            else:
                b = out.constant(1 / data)
            op = replace(op, kind="MUL", inputs=(a, b), options_table="MulOptions")
        out.operators.append(op)
    return replace(graph, tensors=out.tensors, operators=out.operators)
