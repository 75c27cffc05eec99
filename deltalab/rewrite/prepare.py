"""Changes to a float graph that keep its function, and ready it for the quantiser."""

import math
from dataclasses import replace

import numpy as np

from deltalab.errors import Refused
from deltalab.formats.flatfile import Graph, Operator, Tensor
from deltalab.lower.screening import REQUANTISE, screen_operators


def in_float(graph: Graph) -> Graph:
    """The graph with its int8 and float16 weights turned back into float32."""
    screen_operators(graph)
    kinds = {tensor.type for tensor in graph.tensors if tensor.data is None}
    if kinds & {"int8", "uint8", "int16"}:
        raise Refused(
            "The model's activations are quantised already: use it as it is or, if deltalab "
            f"refuses it, {REQUANTISE}."
        )
    return _dequantised(graph)


def _dequantised(graph: Graph) -> Graph:
    tensors, operators = list(map(_widened, graph.tensors)), []
    for op in graph.operators:
        if op.kind == "DEQUANTIZE":
            tensors[op.outputs[0]] = tensors[op.inputs[0]]
        else:
            options = {k: v for k, v in op.options.items() if k != "AsymmetricQuantizeInputs"}
            bodies = tuple(map(_dequantised, op.bodies))
            operators.append(replace(op, options=options, bodies=bodies))
    return replace(graph, tensors=tensors, operators=operators)


def _widened(tensor: Tensor) -> Tensor:
    if tensor.data is None or tensor.type not in ("int8", "float16"):
        return tensor
    data = tensor.data.astype(np.float32)
    if len(tensor.scales):
        along = [-1 if axis == tensor.channel_axis else 1 for axis in range(data.ndim)]
        data = (data - tensor.zero_points.reshape(along)) * tensor.scales.reshape(along)
    return Tensor(tensor.shape, "float32", data=data.astype(np.float32))


def time_first(graph: Graph, shape: tuple[int, ...], axis: int) -> Graph:
    """The graph behind a new input of [1, window, channels], which needs no option to load."""
    before, after = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    tensors, operators = [*graph.tensors, Tensor((1, shape[axis], before * after), "float32")], []
    start = at = len(tensors) - 1
    own = graph.tensors[graph.inputs[0]].shape
    steps = [
        ("RESHAPE", (1, shape[axis], before, after), (1, shape[axis], before, after)),
        ("TRANSPOSE", (0, 2, 1, 3), (1, before, shape[axis], after)),
        ("RESHAPE", own, own),
    ]
    for kind, argument, result in steps if before > 1 else steps[-1:]:
        tensors.append(Tensor((len(argument),), "int32", data=np.array(argument, np.int32)))
        tensors.append(Tensor(result, "float32"))
        operators.append(Operator(kind, (at, len(tensors) - 2), (len(tensors) - 1,)))
        at = len(tensors) - 1
    operators[-1] = replace(operators[-1], outputs=graph.inputs)
    return Graph(tensors[:-1], [*operators, *graph.operators], (start,), graph.outputs)


def with_free_scales(graph: Graph) -> Graph:
    """The quantiser gives SUM its input's range, and tflite-micro's RELU6 keeps that range.

    So both end in a multiplication, whose output has a range of its own.
    """
    tensors, operators = list(graph.tensors), []
    for op in graph.operators:
        if op.kind not in ("SUM", "RELU6"):
            operators.append(op)
            continue
        source, target = op.inputs[0], tensors[op.outputs[0]]
        count = math.prod(tensors[source].shape) // max(1, math.prod(target.shape))
        if op.kind == "SUM":
            tensors.append(replace(target))
            source = len(tensors) - 1
            operators.append(replace(op, kind="MEAN", outputs=(source,)))
        tensors.append(Tensor((1,), "float32", data=np.array([count], np.float32)))
        options = {"FusedActivationFunction": 3 * (op.kind == "RELU6")}
        operators.append(
            Operator("MUL", (source, len(tensors) - 1), op.outputs, options, "MulOptions")
        )
    return replace(graph, tensors=tensors, operators=operators)
