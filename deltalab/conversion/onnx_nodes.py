"""Each ONNX node as float .tflite operators."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deltalab.conversion.floatgraph import FloatGraph, Unsupported, Value
from deltalab.formats.flatfile import SAME, VALID

RESHAPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
# These only decide the result's shape, which onnxruntime gives, or change nothing in inference.
IMPLIED = """allowzero axes axis ceil_mode hidden_size keepdims kernel_shape momentum
    output_padding saturate seed stash_type storage_order to""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Node:
    graph: FloatGraph
    kind: str
    inputs: list[Any]  # a Value, a constant array, or None for one that is left out
    attributes: dict[str, Any]
    unread: set[str]  # the attributes that were not looked at
    shape: tuple[int, ...]  # of the first output
    types: tuple[np.dtype, np.dtype]  # of the first input, and of that output
    alone: Callable[[np.ndarray], list[np.ndarray]]  # what onnxruntime makes of another first input

    @property
    def x(self) -> Value:
        if not isinstance(self.inputs[0], Value):
            raise Unsupported("its first operand is constant")
        return self.inputs[0]

    def given(self, place: int, default: Any = None) -> Any:
        """An operand that must be constant."""
        operand = self.inputs[place] if place < len(self.inputs) else None
        if isinstance(operand, Value):
            raise Unsupported("its weights or settings depend on the signal")
        return default if operand is None else operand

    def get(self, name: str, default: Any = None) -> Any:
        self.unread.discard(name)
        return self.attributes.get(name, default)

    def axis(self) -> int:
        return self.get("axis", -1) % len(self.shape)

    def spatial(self, name: str, default: int = 1) -> list[int]:
        return self.get(name, [default] * (len(self.shape) - 2))


def _moved(node: Node) -> list[Value]:
    """A node that only moves values. Where to, onnxruntime shows on a tensor of their numbers."""
    shape = node.x.shape
    if node.kind == "Resize" and node.get("mode", b"nearest") != b"nearest":
        raise Unsupported("its attribute mode is not nearest")
    if node.get("coordinate_transformation_mode") == b"tf_crop_and_resize":
        raise Unsupported("its attribute coordinate_transformation_mode crops")
    if math.prod(shape) > 2**24:
        raise Unsupported("its input has more values than float32 can count")
    for place in range(1, len(node.inputs)):
        node.given(place)
    node.unread.clear()

    def rearranged(taken: np.ndarray) -> Value:
        x = node.x
        picks = []
        for axis, indices in enumerate(np.unravel_index(taken, shape)):
            same = axis if taken.ndim == len(shape) else None  # it may repeat one column
            moving = [other == same or np.ptp(indices, other).any() for other in range(taken.ndim)]
            picks.append(np.ravel(indices[tuple(slice(None) if moves else 0 for moves in moving)]))
        same_size = math.prod(map(len, picks)) == taken.size
        if not same_size or (places[np.ix_(*picks)].ravel() != taken.ravel()).any():
            x = _reshaped(node.graph, x, (places.size,))  # no axis can be taken on its own
            picks = [taken.ravel()]
        return _reshaped(node.graph, _picked(node.graph, x, picks, 0), taken.shape)

    places = np.arange(math.prod(shape)).reshape(shape)
    return [rearranged(taken.astype(int)) for taken in node.alone(places.astype("f4"))]


def _reshaped(graph: FloatGraph, x: Value, shape: tuple[int, ...]) -> Value:
    if [size for size in x.shape if size > 1] == [size for size in shape if size > 1]:
        return x.reshape(shape)
    return Value(graph.stored(x, range(len(x.shape))), shape, tuple(range(len(shape))))


def _picked(graph: FloatGraph, x: Value, picks: Iterable[Any], first: int = 2) -> Value:
    """With the indices to keep on each axis from the `first` on."""
    for axis, indices in enumerate(picks, first):
        x = graph.taken(x, axis, list(indices))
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
    image = x.reshape((*x.shape[:2], *_pair(x.shape[2:])))
    inputs = [graph.stored(image, (0, 2, 3, 1)) if y is None else y for y in inputs]
    tensor = graph.apply(kind, inputs, (shape[0], *_pair(shape[2:]), shape[1]), **options)
    return Value(tensor, tuple(shape), order)


def _named(pattern: str, values: Sequence[int], axes: Sequence[str] = "HW") -> dict[str, int]:
    return {pattern.format(axis): size for axis, size in zip(axes, _pair(values), strict=True)}


def _pads(node: Node, spans: Sequence[int]) -> tuple[np.ndarray, bool]:
    """The padding that is read, for every axis, and whether that is TensorFlow's "same"."""
    sizes = np.array(node.x.shape[2:])
    strides = node.spatial("strides")
    needed = np.maximum((np.array(node.shape[2:]) - 1) * strides + spans - sizes, 0)
    before = node.spatial("pads", 0)[: len(sizes)]
    if (mode := node.get("auto_pad", b"")).startswith(b"SAME"):
        before = ((needed + (mode == b"SAME_LOWER")) // 2).tolist()
    same = np.array_equal([before, node.shape[2:]], [needed // 2, -(-sizes // strides)])
    amounts = np.stack([before, np.maximum(needed - before, 0)], axis=1)
    return np.pad(amounts, [(2, 0), (0, 0)]), same and bool(amounts.any())


def _kernel(weights: np.ndarray) -> np.ndarray:
    """From [a, b, *taps] to [a, height, width, b]."""
    return np.moveaxis(weights.reshape(*weights.shape[:2], *_pair(weights.shape[2:])), 1, 3)


def _conv(node: Node) -> Value:
    graph = node.graph
    weights = node.given(1)
    dilations = node.spatial("dilations")
    amounts, same = _pads(node, (np.array(weights.shape[2:]) - 1) * dilations + 1)
    x = node.x if same else graph.padded(node.x, amounts)
    options = _named("Stride{}", node.spatial("strides")) | _named("Dilation{}Factor", dilations)
    kind = "CONV_2D"
    kernel = _kernel(weights)
    if node.get("group", 1) == x.shape[1] > 1:
        options["DepthMultiplier"] = len(weights) // x.shape[1]
        kind = "DEPTHWISE_CONV_2D"
        kernel = kernel.swapaxes(0, 3)
    inputs = [None, graph.constant(kernel), graph.constant(node.given(2, np.zeros(len(weights))))]
    return _on_image(graph, kind, x, inputs, node.shape, Padding=SAME if same else VALID, **options)


def _conv_transpose(node: Node) -> Value:
    graph = node.graph
    weights = node.given(1).swapaxes(0, 1)
    strides = node.spatial("strides")
    if max(node.get("group", 1), *node.spatial("dilations")) > 1:
        raise Unsupported("it has groups or dilation")
    # The whole result is computed and then cropped. Taps of zero make up any output padding.
    starts = node.spatial("pads", 0)[: len(strides)]
    ends = np.add(starts, node.shape[2:])
    reached = (np.array(node.x.shape[2:]) - 1) * strides + weights.shape[2:]
    whole = np.maximum(reached, ends)
    kernel = _kernel(np.pad(weights, [(0, more) for more in (0, 0, *whole - reached)]))
    shape = (*node.shape[:2], *whole.tolist())
    size = graph.integers([shape[0], *_pair(shape[2:]), shape[1]])
    bias = graph.constant(node.given(2, np.zeros(len(weights))))
    inputs = [size, graph.constant(kernel), None, bias]
    options = _named("Stride{}", strides)
    x = _on_image(graph, "TRANSPOSE_CONV", node.x, inputs, shape, Padding=VALID, **options)
    return _picked(graph, x, map(range, starts, ends))


def _pool(node: Node) -> Value:
    graph = node.graph
    x = node.x
    largest = node.kind == "MaxPool"
    if max(node.spatial("dilations")) > 1:
        raise Unsupported("it has dilation")
    kernels, strides = map(node.spatial, ("kernel_shape", "strides"))

    def pool(x: Value, shape: Sequence[int], strides: Sequence[int], padding: int) -> Value:
        options = _named("Filter{}", kernels, ["Height", "Width"]) | _named("Stride{}", strides)
        kind = "MAX_POOL_2D" if largest else "AVERAGE_POOL_2D"
        return _on_image(graph, kind, x, [None], shape, Padding=padding, **options)

    amounts, same = _pads(node, kernels)
    if node.get("count_include_pad"):
        zeros = amounts.copy()
        if not node.get("auto_pad", b"").startswith(b"SAME"):  # what ceil_mode adds does not count
            zeros[2:, 1] = zeros[2:, 1].clip(0, node.spatial("pads", 0)[-len(kernels) :])
        x = graph.padded(x, zeros)
        amounts -= zeros
        same = same and not zeros.any()
    if same or not amounts.any():
        return pool(x, node.shape, strides, SAME if same else VALID)
    # Other padding that a pool ignores is that of "same" at stride 1, with some columns kept.
    starts = (np.array(kernels) - 1) // 2 - amounts[2:, 0]
    ends = starts + (np.array(node.shape[2:]) - 1) * strides + 1
    if starts.min() >= 0 and (ends <= x.shape[2:]).all():
        every = pool(x, x.shape, [1] * len(strides), SAME)
        return _picked(graph, every, map(range, starts, ends, strides))
    if not largest:
        raise Unsupported("it leaves out padding in a way that .tflite cannot")
    sides = zip(x.shape[2:], amounts[2:], strict=True)
    edged = (np.pad(np.arange(size), pair, "edge").tolist() for size, pair in sides)
    return pool(_picked(graph, x, edged), node.shape, strides, VALID)


def _reduce(node: Node) -> Value:
    axes = node.given(1, node.get("axes", []))
    if not node.get("noop_with_empty_axes") and not len(axes):
        axes = range(2 if node.kind.startswith("Global") else 0, len(node.x.shape))
    x = node.graph.on("SQUARE", node.x) if node.kind == "ReduceL2" else node.x
    x = node.graph.reduced(_REDUCERS[node.kind], x, axes).reshape(node.shape)
    return node.graph.on("SQRT", x) if node.kind == "ReduceL2" else x


def _turned(x: Any) -> Any:
    """With its last two axes swapped."""
    *batch, rows, columns = range(len(x.shape))
    return x.transpose([*batch, columns, rows])


def _product(graph: FloatGraph, a: Any, b: Any) -> Value:
    if isinstance(a, np.ndarray) and a.ndim == 2:
        return _turned(_product(graph, _turned(b), a.T))
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    plain = tuple(range(len(shape)))
    x = graph.stored(a, plain)
    if isinstance(b, Value) or b.ndim > 2:
        return Value(graph.apply("BATCH_MATMUL", [x, graph.stored(b, plain)], shape), shape, plain)
    inputs = [x, graph.constant(b.T), graph.constant(0 * b[0])]
    y = graph.apply("FULLY_CONNECTED", inputs, shape, KeepNumDims=len(shape) > 2)
    return Value(y, shape, plain)


def _matmul(node: Node) -> Value:
    a, b, *_ = node.inputs
    a = a.reshape((1, *a.shape)) if len(a.shape) == 1 else a
    b = b.reshape((*b.shape, 1)) if len(b.shape) == 1 else b
    a = _turned(a) if node.get("transA") else a
    y = _product(node.graph, a, _turned(b) if node.get("transB") else b).reshape(node.shape)
    return node.graph.affine(y, node.get("alpha", 1), node.given(2, 0) * node.get("beta", 1))


def _reciprocal(graph: FloatGraph, x: Value) -> Value:
    return graph.binary("DIV", np.ones(1), x)


def _arithmetic(node: Node) -> Value:
    graph = node.graph
    a, b = node.inputs
    if node.kind == "Div":
        b = _reciprocal(graph, b) if isinstance(b, Value) else 1 / b
    kind = "MUL" if node.kind == "Div" else node.kind.upper()
    x, constant = (a, b) if isinstance(a, Value) else (b, a)
    if isinstance(constant, Value) or x.shape != node.shape:
        return graph.binary(kind, a, b)
    if kind == "SUB":
        return graph.affine(x, 1, -constant) if constant is b else graph.affine(x, -1, constant)
    return graph.affine(x, constant, 0) if kind == "MUL" else graph.affine(x, 1, constant)


def _of_many(node: Node) -> Value:
    x, *others = sorted(node.inputs, key=lambda x: not isinstance(x, Value))
    for other in others:
        x = node.graph.binary(_OF_MANY[node.kind], x, other)
    return x


def _by_channel(node: Node, place: int) -> np.ndarray:
    return node.given(place).reshape(-1, *[1] * (len(node.shape) - 2))


def _batch_norm(node: Node) -> Value:
    gain, offset, mean, variance = (_by_channel(node, place) for place in range(1, 5))
    factor = gain / np.sqrt(variance + node.get("epsilon", 1e-5))
    return node.graph.affine(node.x, factor, offset - mean * factor)


def _norm(node: Node) -> Value:
    """ONNX's own definitions take the variance as a difference of squares, which int8 loses."""
    graph = node.graph
    x = node.x
    axes = range(2, len(x.shape))
    if node.kind == "LayerNormalization":
        axes = range(node.axis(), len(x.shape))
        line = node.given(1), node.given(2, 0)
    else:
        line = _by_channel(node, 1), _by_channel(node, 2)
    mean = graph.reduced("MEAN", x, axes)
    variance = graph.reduced("MEAN", graph.binary("SQUARED_DIFFERENCE", x, mean), axes)
    inverse = graph.on("RSQRT", graph.affine(variance, 1, node.get("epsilon", 1e-5)))
    return graph.affine(graph.binary("MUL", graph.binary("SUB", x, mean), inverse), *line)


def _clipped(graph: FloatGraph, x: Value, low: float, high: float) -> Value:
    for kind, bound in (("MAXIMUM", low), ("MINIMUM", high)):
        x = graph.binary(kind, x, np.array([bound])) if abs(bound) < 1e38 else x
    return x


def _clip(node: Node) -> Value:
    bounds = node.given(1, -np.inf), node.given(2, np.inf)
    return _clipped(node.graph, node.x, *map(np.min, bounds))


def _rounding(node: Node) -> tuple[float, int]:
    """The scale and the zero point, as those of int8."""
    scale = node.given(1)
    zero = node.given(2, np.zeros((), node.types[node.kind == "QuantizeLinear"]))
    if scale.size > 1 or zero.dtype not in ("i1", "u1"):
        raise Unsupported("it does not have 8 bits with one scale")
    return scale.item(), zero.item() - (128 if zero.dtype == "u1" else 0)


def _quantise(node: Node) -> Value:
    """A clip to the range of its bytes, whose scale the quantiser then keeps."""
    graph = node.graph
    x = node.x
    scale, zero = _rounding(node)
    # These have a scale of their own.
    if not any(
        op.kind in ("LOGISTIC", "SOFTMAX") for op in graph.operators if x.tensor in op.outputs
    ):
        x = _clipped(graph, x, scale * (-128 - zero), scale * (127 - zero))
        graph.tensors[x.tensor] = graph.tensors[
            graph.tensor(graph.shape(x.tensor), (scale, zero), "float32")
        ]
    return replace(x, rounding=(scale, zero))


def _dequantise(node: Node) -> Value:
    old_scale, old_zero = node.x.rounding
    scale, zero = _rounding(node)
    return node.graph.affine(node.x, scale / old_scale, (old_zero - zero) * scale)


def _cast(node: Node) -> Value:
    if node.types[0] != node.types[1]:
        raise Unsupported("it changes the signal's type")
    return node.x


def _dropout(node: Node) -> Value:
    if node.given(2):
        raise Unsupported("it is in training mode")
    return node.x


def _hard_sigmoid(node: Node) -> Value:
    line = node.graph.affine(node.x, node.get("alpha", 0.2), node.get("beta", 0.5))
    return _clipped(node.graph, line, 0, 1)


def _elu(node: Node) -> Value:
    alpha, gamma = (1.6732632, 1.050701) if node.kind == "Selu" else (1, 1)
    x = node.graph.on("ELU", node.x)
    if (alpha := node.get("alpha", alpha)) != 1:
        x = node.graph.on("LEAKY_RELU", x, Alpha=alpha)
    return node.graph.affine(x, node.get("gamma", gamma), 0)


def _erf(node: Node) -> Value:
    """LiteRT lacks it. This is within 0.0001, far below a step."""
    graph = node.graph
    x = _clipped(graph, node.x, -4, 4)
    square = graph.on("SQUARE", x)
    higher = graph.binary("MUL", square, graph.affine(square, -0.001765, 0.104102))
    return graph.on("TANH", graph.binary("MUL", x, graph.affine(higher, 1, 1.128143)))


def _softplus(node: Node) -> Value:
    graph = node.graph
    small = graph.on("EXP", graph.affine(graph.on("ABS", node.x), -1, 0))
    return graph.binary("ADD", graph.on("RELU", node.x), graph.on("LOG", graph.affine(small, 1, 1)))


def _softmax(node: Node) -> Value:
    axis = node.axis()
    order = (*(other for other in node.x.order if other != axis), axis)
    x = Value(node.graph.stored(node.x, order), node.shape, order)
    if node.kind == "LogSoftmax":
        return node.graph.on("LOG_SOFTMAX", x)
    return node.graph.on("SOFTMAX", x, Beta=1.0)


def _pad(node: Node) -> Value | list[Value]:
    if node.get("mode", b"constant") != b"constant":
        return _moved(node)
    amounts = np.zeros((len(node.shape), 2), int)
    amounts[node.given(3, slice(None))] = node.given(1).reshape(2, -1).T
    starts, cuts = np.maximum(-amounts, 0).T
    x = _picked(node.graph, node.x, map(range, starts, node.x.shape - cuts), 0)
    return node.graph.padded(x, np.maximum(amounts, 0), np.min(node.given(2, 0)))


def _masked(node: Node) -> Value:
    mask = node.given(0)
    _, a, b = node.inputs
    x, other, kept = (a, b, mask) if isinstance(a, Value) else (b, a, ~mask)
    if isinstance(other, Value) or x.shape != node.shape:
        raise Unsupported("it chooses between two signals, or repeats one")
    return node.graph.affine(x, kept, np.where(kept, 0, other))


def _concat(node: Node) -> Value:
    parts = [part for part in node.inputs if 0 not in part.shape]
    order = next(part for part in parts if isinstance(part, Value)).order
    inputs = [node.graph.stored(part, order) for part in parts]
    shape = [node.shape[axis] for axis in order]
    tensor = node.graph.apply("CONCATENATION", inputs, shape, Axis=order.index(node.axis()))
    return Value(tensor, node.shape, order)


def _power(node: Node) -> Value:
    exponent = np.unique(node.given(1))
    if len(exponent) > 1 or node.x.shape != node.shape:
        raise Unsupported("it has several exponents")
    if kind := {2: "SQUARE", 0.5: "SQRT", -0.5: "RSQRT"}.get(exponent.item()):
        return node.graph.on(kind, node.x)
    return node.graph.binary("POW", node.x, exponent)


def _unary(node: Node) -> Value:
    return node.graph.on(_RENAMED.get(node.kind, node.kind.upper()), node.x)


_RENAMED = {"Sigmoid": "LOGISTIC", "HardSwish": "HARD_SWISH"}
_OF_MANY = {"Max": "MAXIMUM", "Min": "MINIMUM", "Sum": "ADD"}
_REDUCERS = {
    "ReduceMean": "MEAN",
    "GlobalAveragePool": "MEAN",
    "ReduceMax": "REDUCE_MAX",
    "GlobalMaxPool": "REDUCE_MAX",
    "ReduceMin": "REDUCE_MIN",
    "ReduceSum": "SUM",
    "ReduceL2": "SUM",
}
_TRANSLATIONS: dict[str, Callable[[Node], Value | list[Value]]] = {
    "Identity Cast CastLike": _cast,
    "Dropout": _dropout,
    "QuantizeLinear": _quantise,
    "DequantizeLinear": _dequantise,
    " ".join(RESHAPING): lambda node: _reshaped(node.graph, node.x, node.shape),
    "Transpose": lambda node: node.x.transpose(node.get("perm", range(len(node.shape))[::-1])),
    "Slice Split Gather GatherND Expand Tile Resize": _moved,
    "Pad": _pad,
    "Where": _masked,
    "Concat": _concat,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Gemm MatMul": _matmul,
    "MaxPool AveragePool": _pool,
    " ".join(_REDUCERS): _reduce,
    "Softmax LogSoftmax": _softmax,
    "BatchNormalization": _batch_norm,
    "LayerNormalization InstanceNormalization": _norm,
    "Add Sub Mul Div": _arithmetic,
    "Max Min Sum": _of_many,
    "Pow": _power,
    "Neg": lambda node: node.graph.affine(node.x, -1, 0),
    "Reciprocal": lambda node: _reciprocal(node.graph, node.x),
    "Sqrt Exp Log Abs Sin Cos Tanh Relu Sigmoid HardSwish": _unary,
    "LeakyRelu": lambda node: node.graph.on("LEAKY_RELU", node.x, Alpha=node.get("alpha", 0.01)),
    "PRelu": lambda node: node.graph.binary("PRELU", node.x, node.given(1)),
    "Gelu": lambda node: node.graph.on(
        "GELU", node.x, Approximate=node.get("approximate") == b"tanh"
    ),
    "Clip": _clip,
    "HardSigmoid": _hard_sigmoid,
    "Elu Selu": _elu,
    "Erf": _erf,
    "Softplus": _softplus,
}
NODES = {kind: translate for kinds, translate in _TRANSLATIONS.items() for kind in kinds.split()}
