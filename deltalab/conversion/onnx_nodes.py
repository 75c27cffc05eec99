"""Each ONNX node as float .tflite operators."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deltalab.conversion.floatgraph import FloatGraph, Value
from deltalab.formats.flatfile import SAME, VALID

RESHAPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
# These only decide the result's shape, which onnxruntime gives, or change nothing in inference.
_IMPLIED = """allowzero axes axis ceil_mode hidden_size keepdims kernel_shape momentum
    output_padding saturate seed stash_type storage_order to""".split()  # noqa: SIM905


class Unsupported(Exception):
    """What a node does that cannot be expressed."""


class Attributes(dict[str, Any]):
    """A node's attributes, which know whether they were looked at."""

    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__(values)
        self.unread = set(values).difference(_IMPLIED)

    def get(self, name: str, default: Any = None) -> Any:
        self.unread.discard(name)
        return super().get(name, default)


@dataclass(frozen=True)
class Node:
    graph: FloatGraph
    kind: str
    inputs: list[Any]  # a Value, a constant array, or None for one that is left out
    attributes: Attributes
    shapes: list[tuple[int, ...]]  # of the outputs
    alone: Callable[[np.ndarray], list[np.ndarray]]  # what onnxruntime makes of another first input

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


def _moved(node: Node) -> list[Value]:
    """A node that only moves values. Where to, onnxruntime shows on a tensor of their numbers."""
    graph, shape, get = node.graph, node.x.shape, node.attributes.get
    if node.kind == "Resize" and get("mode", b"nearest") != b"nearest":
        raise Unsupported("its attribute mode is not nearest")
    if get("coordinate_transformation_mode") == b"tf_crop_and_resize":
        raise Unsupported("its attribute coordinate_transformation_mode crops")
    if math.prod(shape) > 2**24:
        raise Unsupported("its input has more values than float32 can count")
    for at in range(1, len(node.inputs)):
        node.given(at)
    node.attributes.unread.clear()

    def rearranged(taken: np.ndarray) -> Value:
        x, picks = node.x, []
        for axis, own in enumerate(np.unravel_index(taken, shape)):
            same = axis if taken.ndim == len(shape) else None  # it may repeat one column
            moves = [n == same or np.ptp(own, n).any() for n in range(taken.ndim)]
            picks.append(np.ravel(own[tuple(slice(None) if each else 0 for each in moves)]))
        if (
            math.prod(map(len, picks)) != taken.size
            or (places[np.ix_(*picks)].ravel() != taken.ravel()).any()
        ):  # not each axis on its own
            x, picks = _reshaped(graph, x, (places.size,)), [taken.ravel()]
        for axis, indices in enumerate(picks):
            x = graph.taken(x, axis, indices.tolist())
        return _reshaped(graph, x, taken.shape)

    places = np.arange(math.prod(shape)).reshape(shape)
    return [rearranged(each.astype(int)) for each in node.alone(places.astype(np.float32))]


def _reshaped(graph: FloatGraph, x: Value, shape: tuple[int, ...]) -> Value:
    if [size for size in x.shape if size > 1] == [size for size in shape if size > 1]:
        return x.reshaped(shape)
    return Value(graph.stored(x, range(len(x.shape))), shape, tuple(range(len(shape))))


def _along_space(graph: FloatGraph, x: Value, columns: Iterable[Sequence[int]]) -> Value:
    for axis, indices in enumerate(columns, 2):
        x = graph.taken(x, axis, indices)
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
    image = x.reshaped((*x.shape[:2], *_pair(x.shape[2:])))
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
    x = node.x if same else graph.padded(node.x, amounts)
    weights = weights.reshape(*weights.shape[:2], *_pair(weights.shape[2:])).transpose(0, 2, 3, 1)
    options = _named("Stride{}", node.spatial("strides")) | _named("Dilation{}Factor", dilations)
    bias, channels = node.given(2, default=np.zeros(len(weights))), x.shape[1]
    kind, options["Padding"] = "CONV_2D", SAME if same else VALID
    if node.attributes.get("group", 1) == channels > 1:
        options["DepthMultiplier"] = len(weights) // channels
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
    size = graph.integers([shape[0], *_pair(shape[2:]), shape[1]])
    inputs = [size, graph.constant(weights), None, graph.constant(bias)]
    options = _named("Stride{}", strides) | {"Padding": VALID}
    x = _on_image(graph, "TRANSPOSE_CONV", node.x, inputs, shape, **options)
    return _along_space(graph, x, map(range, before, np.add(before, node.shape[2:])))


def _pool(node: Node) -> Value:
    graph, x, largest = node.graph, node.x, node.kind == "MaxPool"
    kernels, strides = node.spatial("kernel_shape"), node.spatial("strides")
    if max(node.spatial("dilations")) > 1:
        raise Unsupported("it has dilation")

    def pool(x: Value, shape: Sequence[int], strides: Sequence[int], padding: int) -> Value:
        options = _named("Filter{}", kernels, ["Height", "Width"]) | _named("Stride{}", strides)
        kind = "MAX_POOL_2D" if largest else "AVERAGE_POOL_2D"
        return _on_image(graph, kind, x, [None], shape, Padding=padding, **options)

    amounts, same = _pads(node, kernels)
    if not largest and node.attributes.get("count_include_pad") and any(node.spatial("pads", 0)):
        stated = np.pad(np.reshape(node.spatial("pads"), (2, -1)).T, [(2, 0), (0, 0)])
        zeros = np.minimum(amounts, stated)  # what ceil_mode adds beyond those does not count
        x, amounts, same = graph.padded(x, zeros), amounts - zeros, False
    if same or not amounts.any():
        return pool(x, node.shape, strides, SAME if same else VALID)
    # Other padding that a pool ignores is that of "same" at stride 1, with some columns kept.
    starts = (np.array(kernels) - 1) // 2 - amounts[2:, 0]
    ends = starts + (np.array(node.shape[2:]) - 1) * strides + 1
    if starts.min() >= 0 and (ends <= x.shape[2:]).all():
        every = pool(x, x.shape, [1] * len(strides), SAME)
        return _along_space(graph, every, map(range, starts, ends, strides))
    if not largest:
        raise Unsupported("it leaves out padding in a way that .tflite cannot")
    sides = zip(x.shape[2:], amounts[2:], strict=True)
    edged = (np.pad(np.arange(size), pair, "edge").tolist() for size, pair in sides)
    return pool(_along_space(graph, x, edged), node.shape, strides, VALID)


def _reduce(kind: str) -> Callable[[Node], Value]:
    def reduce(node: Node) -> Value:
        every = range(2 * node.kind.startswith("Global"), len(node.x.shape))
        axes, idle = node.given(1, "axes", []), node.attributes.get("noop_with_empty_axes")
        axes = axes if len(axes) or idle else every
        return node.graph.reduced(kind, node.x, axes).reshaped(node.shape)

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
        return Value(graph.apply("BATCH_MATMUL", inputs, node.shape), node.shape, plain)
    weights = other if node.attributes.get("transB") else other.T
    inputs = [graph.stored(x, plain), graph.constant(weights), graph.constant(0 * weights[:, 0])]
    tensor = graph.apply("FULLY_CONNECTED", inputs, node.shape, KeepNumDims=len(plain) != 2)
    bias = node.given(2, default=0) * node.attributes.get("beta", 1)
    return graph.affine(Value(tensor, node.shape, plain), node.attributes.get("alpha", 1), bias)


def _reciprocal(graph: FloatGraph, x: Value) -> Value:
    return graph.binary("DIV", np.ones(1), x)


def _arithmetic(node: Node) -> Value:
    graph, (a, b) = node.graph, node.inputs
    if node.kind == "Div":
        b = _reciprocal(graph, b) if isinstance(b, Value) else 1 / b
    kind = "MUL" if node.kind == "Div" else node.kind.upper()
    x, constant = (a, b) if isinstance(a, Value) else (b, a)
    if isinstance(constant, Value) or x.shape != node.shape:
        return graph.binary(kind, a, b)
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
    mean = graph.reduced("MEAN", x, axes)
    variance = graph.reduced("MEAN", graph.binary("SQUARED_DIFFERENCE", x, mean), axes)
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
    makers = (op.kind for op in graph.operators if node.x.tensor in op.outputs)
    if next(makers, "") in ("LOGISTIC", "SOFTMAX"):  # these have a scale of their own
        return node.x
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


def _leaky_relu(node: Node) -> Value:
    return node.graph.on("LEAKY_RELU", node.x, Alpha=node.attributes.get("alpha", 0.01))


def _elu(node: Node) -> Value:
    usual = (1.6732632, 1.050701) if node.kind == "Selu" else (1, 1)
    alpha, gamma = node.attributes.get("alpha", usual[0]), node.attributes.get("gamma", usual[1])
    x = node.graph.on("ELU", node.x)
    x = x if alpha == 1 else node.graph.on("LEAKY_RELU", x, Alpha=alpha)
    return node.graph.affine(x, gamma, 0)


def _gelu(node: Node) -> Value:
    by_tanh = node.attributes.get("approximate") == b"tanh"
    return node.graph.on("GELU", node.x, Approximate=by_tanh)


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
    order = (*(other for other in node.x.order if other != axis), axis)
    x = Value(node.graph.stored(node.x, order), node.shape, order)
    if node.kind == "LogSoftmax":
        return node.graph.on("LOG_SOFTMAX", x)
    return node.graph.on("SOFTMAX", x, Beta=1.0)


def _transpose(node: Node) -> Value:
    axes = list(node.attributes.get("perm", range(len(node.shape))[::-1]))
    return Value(node.x.tensor, node.shape, tuple(map(axes.index, node.x.order)))


def _pad(node: Node) -> Value | list[Value]:
    if node.attributes.get("mode", b"constant") != b"constant":
        return _moved(node)
    x, amounts = node.x, np.zeros((len(node.shape), 2), int)
    axes = list(node.given(3, default=range(len(amounts))))
    amounts[axes] = node.given(1).reshape(2, -1).T
    for axis, (before, after) in enumerate(np.maximum(-amounts, 0).tolist()):
        x = node.graph.taken(x, axis, range(before, x.shape[axis] - after))
    return node.graph.padded(x, np.maximum(amounts, 0), np.ravel(node.given(2, default=0))[0])


def _masked(node: Node) -> Value:
    mask, a, b = node.given(0), *node.inputs[1:]
    x, other, kept = (a, b, mask) if isinstance(a, Value) else (b, a, ~mask)
    if isinstance(other, Value) or x.shape != node.shape:
        raise Unsupported("it chooses between two signals, or repeats one")
    return node.graph.affine(x, kept, np.where(kept, 0, other))


def _concat(node: Node) -> Value:
    graph, parts = node.graph, [part for part in node.inputs if 0 not in part.shape]
    order = next(part for part in parts if isinstance(part, Value)).order
    axis = node.attributes.get("axis") % len(order)
    inputs, shape = [graph.stored(part, order) for part in parts], [node.shape[a] for a in order]
    tensor = graph.apply("CONCATENATION", inputs, shape, Axis=order.index(axis))
    return Value(tensor, node.shape, order)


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
    **dict.fromkeys(RESHAPING, lambda node: _reshaped(node.graph, node.x, node.shape)),
    **dict.fromkeys(["Slice", "Split", "Gather", "GatherND", "Expand", "Tile", "Resize"], _moved),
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
    "LeakyRelu": _leaky_relu,
    "PRelu": lambda node: node.graph.binary("PRELU", node.x, node.given(1)),
    "Clip": _clip,
    "HardSigmoid": _hard_sigmoid,
    **dict.fromkeys(["Elu", "Selu"], _elu),
    "Gelu": _gelu,
    "Erf": _erf,
    "Softplus": _softplus,
    "Mish": lambda node: node.graph.binary("MUL", node.x, node.graph.on("TANH", _softplus(node))),
    "Reciprocal": lambda node: _reciprocal(node.graph, node.x),
    **{kind: _unary(kind.upper()) for kind in ("Sqrt", "Exp", "Log", "Abs", "Tanh", "Relu")},
    **{kind: _unary(kind.upper()) for kind in ("Sin", "Cos")},
    "Sigmoid": _unary("LOGISTIC"),
    "HardSwish": _unary("HARD_SWISH"),
    "Neg": lambda node: node.graph.affine(node.x, -1, 0),
    "Pow": _power,
    "Transpose": _transpose,
    "Pad": _pad,
    "Where": _masked,
    "Concat": _concat,
}
