"""Each ONNX node as float .tflite operators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deltalab.formats.flatfile import SAME, VALID
from deltalab.rewrite.floatgraph import FUSED, FloatGraph, Value

# These only decide the result's shape, which onnxruntime gives, or change nothing in inference.
_IMPLIED = """allowzero axes axis ceil_mode hidden_size keepdims kernel_shape momentum num_outputs
    output_padding saturate seed split stash_type storage_order to""".split()  # noqa: SIM905


class Unsupported(Exception):
    """What a node does that cannot be expressed."""


class Attributes:
    """A node's attributes, which know whether they were looked at."""

    def __init__(self, values: dict[str, Any]) -> None:
        self._values, self._read = values, set(_IMPLIED)

    def get(self, name: str, default: Any = None) -> Any:
        self._read.add(name)
        return self._values.get(name, default)

    def unread(self) -> list[tuple[str, Any]]:
        return [(name, value) for name, value in self._values.items() if name not in self._read]


@dataclass(frozen=True)
class Node:
    graph: FloatGraph
    kind: str
    inputs: list[Any]  # a Value, a constant array, or None for one that is left out
    attributes: Attributes
    shapes: list[tuple[int, ...]]  # of the outputs
    alone: Callable[[np.ndarray], np.ndarray]  # what onnxruntime makes of another first input

    @property
    def x(self) -> Value:
        if not isinstance(self.inputs[0], Value):
            raise Unsupported("its first operand is constant")
        return self.inputs[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shapes[0]

    def given(self, at: int, name: str = "", default: Any = None) -> Any:
        """A constant that is an input or, in older versions of ONNX, an attribute."""
        found = self.inputs[at] if at < len(self.inputs) else None
        if isinstance(found, Value):
            raise Unsupported("its weights or settings depend on the signal")
        return self.attributes.get(name, default) if found is None else found

    def axis(self, default: int) -> int:
        return self.attributes.get("axis", default) % len(self.x.shape)

    def spatial(self, name: str, default: int = 1) -> list[int]:
        return list(self.attributes.get(name, [default] * (len(self.x.shape) - 2)))


def _padded(graph: FloatGraph, x: Value, amounts: Any, fill: float = 0) -> Value:
    if not np.any(amounts):
        return x
    shape = (np.sum(amounts, axis=1) + x.shape).tolist()
    if fill:
        return graph.on("PADV2", x, [graph.along(x, amounts), graph.constant([fill])], shape)
    return graph.on("PAD", x, [graph.along(x, amounts)], shape)


def _sliced(graph: FloatGraph, x: Value, ranges: dict[int, range]) -> Value:
    kept = [ranges.get(axis, range(size)) for axis, size in enumerate(x.shape)]
    if kept == list(map(range, x.shape)):
        return x
    if any(each.step < 0 for each in kept):
        for axis, each in ranges.items():
            x = _taken(graph, x, axis, each)
        return x
    bounds = zip(*((each.start, each[-1] + 1, each.step) for each in kept), strict=True)
    limits = [graph.along(x, bound) for bound in bounds]
    return graph.on("STRIDED_SLICE", x, limits, list(map(len, kept)), "StridedSliceOptions")


def _taken(graph: FloatGraph, x: Value, axis: int, indices: Sequence[int]) -> Value:
    if len(indices) == 1 or list(indices) == list(range(x.shape[axis])):
        return _sliced(graph, x, {axis: range(indices[0], indices[-1] + 1)})
    shape = (*x.shape[:axis], len(indices), *x.shape[axis + 1 :])
    at = [graph.constant(indices, "int32")]
    return graph.on("GATHER", x, at, shape, "GatherOptions", Axis=x.order.index(axis))


def _extended(graph: FloatGraph, x: Value, amounts: Any, mode: Any) -> Value:
    """Padded with the tensor's own values."""
    for axis, pair in enumerate(amounts):
        x = _taken(graph, x, axis, np.pad(np.arange(x.shape[axis]), pair, mode).tolist())
    return x


def _pair(values: Sequence[int]) -> list[int]:
    """One axis becomes the width of an image, as in Keras."""
    if not 0 < len(values) < 3:
        raise Unsupported("it is neither 1-D nor 2-D")
    return [1, *values][-2:]


def _on_image(
    graph: FloatGraph, kind: str, x: Value, inputs: list[Any], shape: Sequence[int], **options: Any
) -> Value:
    """An operator on [batch, height, width, channels]. The None among `inputs` stands for x."""
    order = (0, *range(2, len(shape)), 1)
    image = Value(x.tensor, x.shape, x.order).reshaped((*x.shape[:2], *_pair(x.shape[2:])))
    inputs = [graph.stored(image, (0, 2, 3, 1)) if at is None else at for at in inputs]
    tensor = graph.apply(kind, inputs, (shape[0], *_pair(shape[2:]), shape[1]), **options)
    return Value(tensor, tuple(shape), order)


def _named(pattern: str, values: Sequence[int], axes: Sequence[str] = "HW") -> dict[str, int]:
    return {pattern.format(axis): size for axis, size in zip(axes, _pair(values), strict=True)}


def _pads(node: Node, spans: Sequence[int]) -> tuple[np.ndarray, bool]:
    """The padding that is read, for every axis, and whether that is TensorFlow's "same"."""
    sizes, strides = np.array(node.x.shape[2:]), np.array(node.spatial("strides"))
    needed = np.maximum((np.array(node.shape[2:]) - 1) * strides + spans - sizes, 0)
    before = node.spatial("pads", 0)[: len(sizes)]
    if (mode := node.attributes.get("auto_pad", b"")).startswith(b"SAME"):
        before = ((needed + (mode == b"SAME_LOWER")) // 2).tolist()
    same = np.array_equal(before, needed // 2) and np.array_equal(
        node.shape[2:], -(-sizes // strides)
    )
    amounts = np.stack([before, np.maximum(needed - before, 0)], axis=1)
    return np.pad(amounts, [(2, 0), (0, 0)]), same and bool(amounts.any())


def _conv(node: Node) -> Value:
    graph, weights, dilations = node.graph, node.given(1), node.spatial("dilations")
    amounts, same = _pads(node, (np.array(weights.shape[2:]) - 1) * dilations + 1)
    x = node.x if same else _padded(graph, node.x, amounts)
    weights = weights.reshape(*weights.shape[:2], *_pair(weights.shape[2:])).transpose(0, 2, 3, 1)
    options: dict[str, Any] = {"Padding": SAME if same else VALID, FUSED: 0}
    options |= _named("Stride{}", node.spatial("strides")) | _named("Dilation{}Factor", dilations)
    bias, channels = node.given(2, default=np.zeros(len(weights))), x.shape[1]
    kind, options["table"] = "CONV_2D", "Conv2DOptions"
    if node.attributes.get("group", 1) == channels > 1:
        options |= {"DepthMultiplier": len(weights) // channels, "table": "DepthwiseConv2DOptions"}
        kind, weights = "DEPTHWISE_CONV_2D", weights.swapaxes(0, 3)
    inputs = [None, graph.constant(weights), graph.constant(bias)]
    return _on_image(graph, kind, x, inputs, node.shape, **options)


def _conv_transpose(node: Node) -> Value:
    graph, weights, strides = node.graph, node.given(1), node.spatial("strides")
    if node.attributes.get("group", 1) > 1 or max(node.spatial("dilations")) > 1:
        raise Unsupported("it has groups or dilation")
    before, sizes = node.spatial("pads", 0)[: len(strides)], np.array(node.x.shape[2:])
    # The whole result is computed and then cropped. Taps of zero make up any output padding.
    reached = (sizes - 1) * strides + weights.shape[2:]
    whole = np.maximum(reached, np.add(before, node.shape[2:]))
    weights = np.pad(weights, [(0, 0), (0, 0), *((0, more) for more in whole - reached)])
    weights = weights.reshape(*weights.shape[:2], *_pair(weights.shape[2:])).transpose(1, 2, 3, 0)
    shape, bias = (*node.shape[:2], *whole.tolist()), node.given(2, default=np.zeros(len(weights)))
    size = graph.constant([shape[0], *_pair(shape[2:]), shape[1]], "int32")
    inputs = [size, graph.constant(weights), None, graph.constant(bias)]
    options = _named("Stride{}", strides) | {"Padding": VALID}
    x = _on_image(
        graph, "TRANSPOSE_CONV", node.x, inputs, shape, table="TransposeConvOptions", **options
    )
    return _sliced(graph, x, {a: range(b, b + node.shape[a]) for a, b in enumerate(before, 2)})


def _pool(node: Node) -> Value:
    graph, x, largest = node.graph, node.x, node.kind == "MaxPool"
    kernels, strides = node.spatial("kernel_shape"), node.spatial("strides")
    if max(node.spatial("dilations")) > 1:
        raise Unsupported("it has dilation")

    def pool(x: Value, shape: Sequence[int], strides: Sequence[int], padding: int) -> Value:
        options: dict[str, Any] = {"Padding": padding, "table": "Pool2DOptions"}
        options |= _named("Filter{}", kernels, ["Height", "Width"]) | _named("Stride{}", strides)
        kind = "MAX_POOL_2D" if largest else "AVERAGE_POOL_2D"
        return _on_image(graph, kind, x, [None], shape, **options)

    amounts, same = _pads(node, kernels)
    if not largest and node.attributes.get("count_include_pad") and any(node.spatial("pads", 0)):
        stated = np.pad(np.reshape(node.spatial("pads"), (2, -1)).T, [(2, 0), (0, 0)])
        zeros = np.minimum(amounts, stated)  # what ceil_mode adds beyond those does not count
        x, amounts, same = _padded(graph, x, zeros), amounts - zeros, False
    if same or not amounts.any():
        return pool(x, node.shape, strides, SAME if same else VALID)
    # Other padding that a pool ignores is that of "same" at stride 1, with some columns kept.
    starts = (np.array(kernels) - 1) // 2 - amounts[2:, 0]
    kept = {
        axis: range(start, start + (node.shape[axis] - 1) * stride + 1, stride)
        for axis, (start, stride) in enumerate(zip(starts.tolist(), strides, strict=True), 2)
    }
    if all(each.start >= 0 and each.stop <= x.shape[axis] for axis, each in kept.items()):
        return _sliced(graph, pool(x, x.shape, [1] * len(strides), SAME), kept)
    if not largest:
        raise Unsupported("it leaves out padding in a way that .tflite cannot")
    return pool(_extended(graph, x, amounts, "edge"), node.shape, strides, VALID)


def _reduced(graph: FloatGraph, kind: str, x: Value, axes: Sequence[int]) -> Value:
    """Keeps the axes, with a length of 1."""
    axes = [axis % len(x.shape) for axis in axes]
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    if not (stored := [x.order.index(axis) for axis in x.long(axes)]):
        return x
    return graph.on(kind, x, [graph.constant(stored, "int32")], shape, "ReducerOptions", KeepDims=1)


def _reduce(kind: str) -> Callable[[Node], Value]:
    def reduce(node: Node) -> Value:
        every = range(2 * node.kind.startswith("Global"), len(node.x.shape))
        axes, idle = node.given(1, "axes", []), node.attributes.get("noop_with_empty_axes")
        axes = axes if len(axes) or idle else every
        return _reduced(node.graph, kind, node.x, axes).reshaped(node.shape)

    return reduce


def _length(node: Node) -> Value:
    squares = replace(node, inputs=[node.graph.on("SQUARE", node.x), *node.inputs[1:]])
    return node.graph.on("SQRT", _reduce("SUM")(squares))


def _matmul(node: Node) -> Value:
    graph, x, other = node.graph, node.x, node.inputs[1]
    plain = tuple(range(len(node.shape)))
    if min(len(x.shape), len(other.shape)) < 2:
        raise Unsupported("an operand is a vector")
    if isinstance(other, Value) or other.ndim != 2:
        if node.given(2) is not None:
            raise Unsupported("it adds to a product of two signals")
        inputs = [graph.stored(x, plain), graph.stored(other, plain)]
        product = graph.apply("BATCH_MATMUL", inputs, node.shape, table="BatchMatMulOptions")
        return Value(product, node.shape, plain)
    weights = (other if node.attributes.get("transB") else other.T) * node.attributes.get(
        "alpha", 1
    )
    inputs = [graph.stored(x, plain), graph.constant(weights), graph.constant(0 * weights[:, 0])]
    options = {FUSED: 0, "KeepNumDims": len(plain) != 2}
    tensor = graph.apply(
        "FULLY_CONNECTED", inputs, node.shape, None, "FullyConnectedOptions", **options
    )
    bias = node.given(2, default=0) * node.attributes.get("beta", 1)
    return graph.affine(Value(tensor, node.shape, plain), 1, bias)


def _reciprocal(graph: FloatGraph, x: Value) -> Value:
    return graph.binary("DIV", np.ones(1), x)


def _arithmetic(node: Node) -> Value:
    graph, (a, b) = node.graph, node.inputs
    if node.kind == "Div":
        b = _reciprocal(graph, b) if isinstance(b, Value) else 1 / b
    kind = "MUL" if node.kind == "Div" else node.kind.upper()
    if isinstance(a, Value) and isinstance(b, Value):
        return graph.binary(kind, a, b)
    x, constant = (a, b) if isinstance(a, Value) else (b, a)
    x = _expanded(graph, x, node.shape)
    if kind == "SUB":
        return graph.affine(x, 1, -constant) if constant is b else graph.affine(x, -1, constant)
    return graph.affine(x, constant, 0) if kind == "MUL" else graph.affine(x, 1, constant)


def _extreme(node: Node) -> Value:
    first, *others = sorted(node.inputs, key=lambda each: not isinstance(each, Value))
    for other in others:
        first = node.graph.binary(f"{node.kind.upper()}IMUM", first, other)
    return first


def _by_channel(node: Node, at: int) -> np.ndarray:
    return node.given(at).reshape(-1, *[1] * (len(node.x.shape) - 2))


def _batch_norm(node: Node) -> Value:
    gain, offset, mean, variance = (_by_channel(node, at) for at in range(1, 5))
    factor = gain / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    return node.graph.affine(node.x, factor, offset - mean * factor)


def _norm(node: Node) -> Value:
    graph, x, by_layer = node.graph, node.x, node.kind == "LayerNormalization"
    axes = range(node.axis(-1) if by_layer else 2, len(x.shape))
    mean = _reduced(graph, "MEAN", x, axes)
    variance = _reduced(graph, "MEAN", graph.binary("SQUARED_DIFFERENCE", x, mean), axes)
    spread = graph.on("RSQRT", graph.affine(variance, 1, node.attributes.get("epsilon", 1e-5)))
    x = graph.binary("MUL", graph.binary("SUB", x, mean), spread)
    if by_layer:
        return graph.affine(x, node.given(1), node.given(2, default=0))
    return graph.affine(x, _by_channel(node, 1), _by_channel(node, 2))


def _clipped(graph: FloatGraph, x: Value, low: float, high: float) -> Value:
    for kind, bound in (("MAXIMUM", low), ("MINIMUM", high)):
        x = graph.binary(kind, x, np.array([bound])) if abs(bound) < 1e38 else x
    return x


def _clip(node: Node) -> Value:
    low, high = node.given(1, default=-np.inf), node.given(2, default=np.inf)
    return _clipped(node.graph, node.x, np.ravel(low)[0], np.ravel(high)[0])


def _quantise(node: Node) -> Value:
    """A clip to the range of its bytes, whose scale the quantiser then keeps."""
    graph, scale, zero = node.graph, node.given(1), node.given(2, default=np.uint8(0))
    if scale.size > 1 or zero.dtype not in (np.int8, np.uint8):
        raise Unsupported("it does not give 8 bits with one scale")
    zero_point = zero.item() - 128 if zero.dtype == np.uint8 else zero.item()
    x = _clipped(graph, node.x, *(scale.item() * (end - zero_point) for end in (-128, 127)))
    graph.tensors[x.tensor] = replace(
        graph.tensors[x.tensor], scales=np.ravel(scale), zero_points=np.array([zero_point])
    )
    return x


def _dropout(node: Node) -> Value:
    if node.given(2):
        raise Unsupported("it is in training mode")
    return node.x


def _hard_sigmoid(node: Node) -> Value:
    line = node.attributes.get("alpha", 0.2), node.attributes.get("beta", 0.5)
    return _clipped(node.graph, node.graph.affine(node.x, *line), 0, 1)


def _elu(node: Node) -> Value:
    usual = (1.6732632, 1.050701) if node.kind == "Selu" else (1, 1)
    alpha, gamma = node.attributes.get("alpha", usual[0]), node.attributes.get("gamma", usual[1])
    x = node.graph.on("ELU", node.x)
    x = x if alpha == 1 else node.graph.on("LEAKY_RELU", x, table="LeakyReluOptions", Alpha=alpha)
    return node.graph.affine(x, gamma, 0)


def _gelu(node: Node) -> Value:
    by_tanh = node.attributes.get("approximate") == b"tanh"
    return node.graph.on("GELU", node.x, table="GeluOptions", Approximate=by_tanh)


def _erf(node: Node) -> Value:
    """LiteRT lacks it. This is within 0.0001, far below a step."""
    graph, x = node.graph, _clipped(node.graph, node.x, -4, 4)
    square = graph.on("SQUARE", x)
    higher = graph.binary("MUL", square, graph.affine(square, -0.001765, 0.104102))
    return graph.on("TANH", graph.binary("MUL", x, graph.affine(higher, 1, 1.128143)))


def _softplus(node: Node) -> Value:
    graph = node.graph
    small = graph.on("EXP", graph.affine(graph.on("ABS", node.x), -1, 0))
    return graph.binary("ADD", graph.on("RELU", node.x), graph.on("LOG", graph.affine(small, 1, 1)))


def _softmax(node: Node) -> Value:
    axis = node.axis(-1)
    x = node.graph.turned(node.x, [*(other for other in node.x.order if other != axis), axis])
    if node.kind == "LogSoftmax":
        return node.graph.on("LOG_SOFTMAX", x)
    return node.graph.on("SOFTMAX", x, table="SoftmaxOptions", Beta=1.0)


def _reshape(node: Node) -> Value:
    x, graph = node.x, node.graph
    if [size for size in x.shape if size > 1] == [size for size in node.shape if size > 1]:
        return x.reshaped(node.shape)
    return Value(graph.stored(x, range(len(x.shape))), node.shape, tuple(range(len(node.shape))))


def _transpose(node: Node) -> Value:
    axes = list(node.attributes.get("perm", range(len(node.shape))[::-1]))
    return Value(node.x.tensor, node.shape, tuple(map(axes.index, node.x.order)))


def _expanded(graph: FloatGraph, x: Value, shape: tuple[int, ...]) -> Value:
    if len(shape) > len(x.shape):
        x = x.reshaped((1,) * (len(shape) - len(x.shape)) + x.shape)
    for axis, size in enumerate(shape):
        x = x if x.shape[axis] == size else _taken(graph, x, axis, [0] * size)
    return x


def _pad(node: Node) -> Value:
    x, amounts = node.x, np.zeros((len(node.shape), 2), int)
    amounts[list(node.given(3, default=range(len(amounts))))] = np.reshape(
        node.given(1, "pads"), (2, -1)
    ).T
    crops = np.maximum(-amounts, 0).tolist()
    x = _sliced(node.graph, x, {n: range(a, x.shape[n] - b) for n, (a, b) in enumerate(crops)})
    if (mode := node.attributes.get("mode", b"constant").decode()) != "constant":
        return _extended(node.graph, x, np.maximum(amounts, 0), mode)
    return _padded(node.graph, x, np.maximum(amounts, 0), np.ravel(node.given(2, "value", 0))[0])


def _slice(node: Node) -> Value:
    starts, ends, shape = node.given(1, "starts"), node.given(2, "ends"), node.x.shape
    axes, steps = (
        node.given(3, "axes", range(len(starts))),
        node.given(4, default=[1] * len(starts)),
    )
    bounds = zip(axes, starts, ends, steps, strict=True)
    ranges = {axis % len(shape): range(shape[axis])[slice(*rest)] for axis, *rest in bounds}
    return _sliced(node.graph, node.x, ranges)


def _split(node: Node) -> list[Value]:
    axis = node.axis(0)
    edges = np.cumsum([0, *(shape[axis] for shape in node.shapes)]).tolist()
    return [_sliced(node.graph, node.x, {axis: part}) for part in map(range, edges, edges[1:])]


def _gather(node: Node) -> Value:
    axis = node.axis(0)
    indices = (node.given(1).ravel() % node.x.shape[axis]).tolist()
    return _taken(node.graph, node.x, axis, indices).reshaped(node.shape)


def _concat(node: Node) -> Value:
    graph, parts = node.graph, [part for part in node.inputs if 0 not in part.shape]
    order = next(part for part in parts if isinstance(part, Value)).order
    inputs, shape = [graph.stored(part, order) for part in parts], [node.shape[a] for a in order]
    tensor = graph.apply(
        "CONCATENATION", inputs, shape, table="ConcatenationOptions", Axis=order.index(node.axis(0))
    )
    return Value(tensor, node.shape, order)


def _resize(node: Node) -> Value:
    """Which column is the nearest, onnxruntime shows on a tensor of their numbers."""
    x, get = node.x, node.attributes.get
    if get("mode", b"nearest") != b"nearest":
        raise Unsupported("its attribute mode is not nearest")
    if get("coordinate_transformation_mode") == b"tf_crop_and_resize":
        raise Unsupported("its attribute coordinate_transformation_mode crops")
    get("nearest_mode"), get("keep_aspect_ratio_policy"), get("cubic_coeff_a")
    for axis, places in enumerate(np.indices(node.x.shape, np.float32)):
        taken = np.moveaxis(node.alone(places), axis, 0).reshape(node.shape[axis], -1)[:, 0]
        x = _taken(node.graph, x, axis, taken.astype(int).tolist())
    return x


def _power(node: Node) -> Value:
    exponent = np.unique(node.given(1))
    if len(exponent) > 1 or node.x.shape != node.shape:
        raise Unsupported("it has several exponents")
    if kind := {2: "SQUARE", 0.5: "SQRT", -0.5: "RSQRT"}.get(exponent.item()):
        return node.graph.on(kind, node.x)
    return node.graph.binary("POW", node.x, exponent)


def _unary(kind: str) -> Callable[[Node], Value]:
    return lambda node: node.graph.on(kind, node.x)


NODES: dict[str, Callable[[Node], Value | list[Value]]] = {
    **dict.fromkeys(["Identity", "Cast", "CastLike", "DequantizeLinear"], lambda node: node.x),
    "Dropout": _dropout,
    "QuantizeLinear": _quantise,
    **dict.fromkeys(["Reshape", "Flatten", "Squeeze", "Unsqueeze"], _reshape),
    **dict.fromkeys(["Add", "Sub", "Mul", "Div"], _arithmetic),
    **dict.fromkeys(["Max", "Min"], _extreme),
    **dict.fromkeys(["MaxPool", "AveragePool"], _pool),
    **dict.fromkeys(["ReduceMean", "GlobalAveragePool"], _reduce("MEAN")),
    **dict.fromkeys(["ReduceMax", "GlobalMaxPool"], _reduce("REDUCE_MAX")),
    **dict.fromkeys(["Gemm", "MatMul"], _matmul),
    **dict.fromkeys(["Softmax", "LogSoftmax"], _softmax),
    **dict.fromkeys(["LayerNormalization", "InstanceNormalization"], _norm),
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "BatchNormalization": _batch_norm,
    "ReduceL2": _length,
    "ReduceSum": _reduce("SUM"),
    "ReduceMin": _reduce("REDUCE_MIN"),
    "Relu": lambda node: node.graph.on("RELU", node.x),
    "LeakyRelu": lambda node: node.graph.on(
        "LEAKY_RELU", node.x, table="LeakyReluOptions", Alpha=node.attributes.get("alpha", 0.01)
    ),
    "PRelu": lambda node: node.graph.binary("PRELU", node.x, node.given(1)),
    "Clip": _clip,
    "HardSigmoid": _hard_sigmoid,
    **dict.fromkeys(["Elu", "Selu"], _elu),
    "Gelu": _gelu,
    "Erf": _erf,
    "Softplus": _softplus,
    "Mish": lambda node: node.graph.binary("MUL", node.x, node.graph.on("TANH", _softplus(node))),
    "Reciprocal": lambda node: _reciprocal(node.graph, node.x),
    **{kind: _unary(kind.upper()) for kind in ("Sqrt", "Exp", "Log", "Abs", "Tanh")},
    "Sigmoid": _unary("LOGISTIC"),
    "HardSwish": _unary("HARD_SWISH"),
    "Neg": lambda node: node.graph.affine(node.x, -1, 0),
    "Pow": _power,
    "Transpose": _transpose,
    "Expand": lambda node: _expanded(node.graph, node.x, node.shape),
    "Pad": _pad,
    "Slice": _slice,
    "Split": _split,
    "Gather": _gather,
    "Concat": _concat,
    "Resize": _resize,
}
