"""Builds int8 models with random weights from a list of layers, without TensorFlow.

    model = build([conv(16, 5), max_pool(2), global_mean(), dense(4), softmax()])
    model.save("small.tflite")

Kernels, strides and dilations are numbers along time, or pairs of (time, width).
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from deltalab import limits
from deltalab.errors import Refused, whole_number
from deltalab.formats import flatfile
from deltalab.formats.editor import FUSED, Editor, Quantised
from deltalab.formats.flatfile import Graph
from deltalab.formats.loop import GATES, Cell, Matrix, loop
from deltalab.lower.importer import load
from deltalab.lower.tables import TABLES
from deltalab.model.graph import Model

Block = Callable[["Draft", int], int]
Pair = int | tuple[int, int]
_FUSED = {None: 0, "relu": 1, "relu6": 3}  # the codes of fused activations
_TANH = 4
_RANGES = {"LOGISTIC": (1 / 256, -128), "TANH": (1 / 128, 0)}
_PADDINGS = ("valid", "same", "causal")


class Draft(Editor):
    """Its random weights keep activations near 1. Those are [1, time, width, channels]."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.random = np.random.default_rng(seed)

    def fresh(self, positive: bool = False) -> Quantised:
        """A range such as calibration would find."""
        span = self.random.uniform(3, 5)
        return (span / 255, -128) if positive else (span / 128, int(self.random.integers(-30, 30)))

    def bytes(self, shape: Sequence[int], quantised: tuple[Any, int], **more: Any) -> int:
        data = self.random.integers(-127, 128, shape).astype(np.int8)
        return self.tensor(shape, quantised, data=data, **more)

    def weights(
        self, source: int, shape: Sequence[int], axis: int = 0, per_channel: bool = True
    ) -> list[int]:
        """Weights whose outputs lie along `axis`, and their bias."""
        outputs = whole_number("number of channels", shape[axis], limits.ELEMENTS)
        limits.check_shape(shape)
        spread = self.random.uniform(1, 1.8, outputs if per_channel else 1)
        scales = spread / (73 * math.sqrt(math.prod(shape) / outputs))  # the bytes' own is 73
        products = scales.astype(np.float32) * self.tensors[source].scale
        bias = (self.random.normal(0, 0.2, outputs) / products).astype(np.int32)
        return [
            self.bytes(shape, (scales, 0), channel_axis=axis),
            self.tensor([outputs], (products, 0), "int32", data=bias),
        ]

    def recast(self, tensor: int, *shape: int) -> int:
        """A RESHAPE, even one that changes nothing."""
        return self.apply("RESHAPE", [tensor, self.integers(shape)], shape)

    def graph(self, output: int) -> Graph:
        return self.edited(inputs=(0,), outputs=(output,))


def build(
    layers: Sequence[Block],
    window: int = 128,
    frame: Pair = 6,
    seed: int = 0,
    name: str = "built",
) -> Model:
    """A model on `window` samples, each of `frame` channels or of (width, channels)."""
    if not isinstance(layers, Sequence):
        raise Refused("The layers go in a list, such as [conv(16, 5), global_mean()].")
    window = whole_number("window", window, limits.WINDOW)
    draft = Draft(whole_number("seed", seed, 2**64, least=0))
    shape = (1, window, *_pair("frame", frame if isinstance(frame, tuple) else (1, frame)))
    output = chain(*layers)(draft, draft.tensor(shape, draft.fresh()))
    return load(flatfile.write(draft.graph(output)), time_axis=1, name=name)


def chain(*layers: Block) -> Block:
    for layer in layers:
        if not callable(layer) or layer in globals().values():
            name = getattr(layer, "__name__", layer)
            raise Refused(f"{name!r} is no layer: give what a call such as conv(16, 5) returns.")
    return lambda draft, x: reduce(lambda x, layer: layer(draft, x), layers, x)


def _pair(what: str, given: Pair) -> tuple[int, ...]:
    sizes = given if isinstance(given, tuple) and len(given) == 2 else (given, 1)
    return tuple(whole_number(what, size, limits.WINDOW) for size in sizes)


def _described(shape: Sequence[int]) -> str:
    width = f" by {shape[2]}" if shape[2] > 1 else ""
    return f"{shape[1]} steps{width} of {shape[3]} channels"


def _slide(
    draft: Draft, x: int, kernel: Pair, stride: Pair, dilation: Pair, padding: str
) -> tuple[int, tuple[int, ...], list[int], dict[str, Any]]:
    """The padded input, the kernel's sizes, the output's sizes and the operator's options."""
    kernels = _pair("kernel", kernel)
    strides = _pair("stride", stride)
    dilations = _pair("dilation", dilation)
    if padding not in _PADDINGS:
        raise Refused(f"There is no padding {padding!r}: choose from {', '.join(_PADDINGS)}.")
    reach = (np.array(kernels) - 1) * dilations
    if padding == "causal":
        x = pad(int(reach[0]), 0)(draft, x)
    lost = np.where(padding == "same", 0, reach)
    sizes = -((lost - draft.shape(x)[1:3]) // strides)
    if sizes[axis := sizes.argmin()] < 1:
        unit, way_out = [("steps", "longer window"), ("values across", "wider frame")][axis]
        raise Refused(
            f"A kernel spans {reach[axis] + 1} {unit}, and its input has only "
            f"{draft.shape(x)[1 + axis]}: use a smaller kernel, or a {way_out}."
        )
    options = {"Padding": int(padding != "same"), "StrideH": strides[0], "StrideW": strides[1]}
    if dilations != (1, 1):
        options |= {"DilationHFactor": dilations[0], "DilationWFactor": dilations[1]}
    return x, kernels, sizes.tolist(), options


def _activated(draft: Draft, activation: str | None) -> dict[str, Any]:
    if activation not in _FUSED:
        raise Refused(f"{activation!r} cannot be fused: give None, and add activation() after it.")
    positive = activation is not None
    return {"quantised": draft.fresh(positive), FUSED: _FUSED[activation]}


def conv(
    filters: int,
    kernel: Pair,
    stride: Pair = 1,
    dilation: Pair = 1,
    padding: str = "valid",
    activation: str | None = "relu",
) -> Block:
    def step(draft: Draft, x: int) -> int:
        x, kernels, sizes, options = _slide(draft, x, kernel, stride, dilation, padding)
        inputs = [x, *draft.weights(x, (filters, *kernels, draft.shape(x)[3]))]
        options |= _activated(draft, activation)
        return draft.apply("CONV_2D", inputs, (1, *sizes, filters), **options)

    return step


def depthwise(
    kernel: Pair,
    multiplier: int = 1,
    stride: Pair = 1,
    dilation: Pair = 1,
    padding: str = "valid",
    activation: str | None = "relu",
) -> Block:
    def step(draft: Draft, x: int) -> int:
        x, kernels, sizes, options = _slide(draft, x, kernel, stride, dilation, padding)
        channels = multiplier * draft.shape(x)[3]
        inputs = [x, *draft.weights(x, (1, *kernels, channels), axis=3)]
        options |= _activated(draft, activation) | {"DepthMultiplier": multiplier}
        return draft.apply("DEPTHWISE_CONV_2D", inputs, (1, *sizes, channels), **options)

    return step


def _pool(kind: str, size: Pair, stride: Pair | None, padding: str) -> Block:
    def step(draft: Draft, x: int) -> int:
        x, kernels, sizes, options = _slide(draft, x, size, stride or size, 1, padding)
        options |= {"FilterHeight": kernels[0], "FilterWidth": kernels[1]}
        return draft.apply(kind, [x], (1, *sizes, draft.shape(x)[3]), **options)

    return step


def max_pool(size: Pair, stride: Pair | None = None, padding: str = "valid") -> Block:
    return _pool("MAX_POOL_2D", size, stride, padding)


def average_pool(size: Pair, stride: Pair | None = None, padding: str = "valid") -> Block:
    return _pool("AVERAGE_POOL_2D", size, stride, padding)


def global_mean() -> Block:
    def step(draft: Draft, x: int) -> int:
        scale, zero_point = draft.quantised(x)
        return draft.reduce("MEAN", x, [1, 2], (scale / 1.7, zero_point))

    return step


def global_max() -> Block:
    return lambda draft, x: draft.reduce("REDUCE_MAX", x, [1, 2])


def flatten() -> Block:
    return lambda draft, x: draft.recast(x, 1, 1, 1, math.prod(draft.shape(x)))


def dense(units: int, activation: str | None = None, per_channel: bool = True) -> Block:
    """On the channels of each time step. After flatten() or a global pool there is only one."""

    def step(draft: Draft, x: int) -> int:
        *positions, depth = draft.shape(x)
        inputs = [x, *draft.weights(x, (units, depth), per_channel=per_channel)]
        options = _activated(draft, activation)
        return draft.apply("FULLY_CONNECTED", inputs, (*positions, units), KeepNumDims=1, **options)

    return step


def softmax() -> Block:
    return lambda draft, x: draft.apply("SOFTMAX", [x], None, _RANGES["LOGISTIC"], Beta=1.0)


def activation(name: str) -> Block:
    """relu, relu6, leaky_relu, elu, hard_swish, logistic, tanh or abs."""

    def step(draft: Draft, x: int) -> int:
        if (kind := str(name).upper()) not in TABLES:
            known = ", ".join(TABLES).lower()
            raise Refused(f"There is no activation {name!r}: choose from {known}.")
        quantised = _RANGES.get(kind, draft.quantised(x) if kind == "RELU6" else draft.fresh())
        if kind == "LEAKY_RELU":
            return draft.apply(kind, [x], None, quantised, Alpha=0.2)
        return draft.apply(kind, [x], None, quantised)

    return step


def pad(before: int, after: int) -> Block:
    amounts = [whole_number("padding", side, limits.WINDOW, least=0) for side in (before, after)]
    return lambda draft, x: draft.pad(x, [[0, 0], amounts, [0, 0], [0, 0]])


def crop(start: int, stop: int | None = None, every: int = 1) -> Block:
    """x[start:stop:every] along time. crop(-1) reads out the last step."""

    def step(draft: Draft, x: int) -> int:
        if not every or not (kept := range(draft.shape(x)[1])[start:stop:every]):
            raise Refused(f"The crop leaves none of {draft.shape(x)[1]} steps: widen it.")
        return draft.take(x, 1, kept)

    return step


def _aligned(draft: Draft, x: int, branches: Sequence[Block]) -> list[int]:
    """Each branch's output, with the longer ones cut to the shortest from their start."""
    ends = [chain(branch)(draft, x) for branch in branches]
    times = [draft.shape(end)[1] for end in ends]
    shortest = min(time for time in times if time > 1 or max(times) == 1)
    return [
        crop(-shortest)(draft, e) if t > shortest else e for e, t in zip(ends, times, strict=True)
    ]


def _merge(kind: str, branch: Block) -> Block:
    def step(draft: Draft, x: int) -> int:
        a, b = _aligned(draft, x, [chain(), branch])
        shapes = draft.shape(a), draft.shape(b)
        if any(1 not in sizes and sizes[0] != sizes[1] for sizes in zip(*shapes, strict=True)):
            given, made = map(_described, shapes)
            raise Refused(f"A branch makes {made} of {given}: end it with its input's shape.")
        return draft.combine(kind, a, b, draft.fresh())

    return step


def residual(*layers: Block) -> Block:
    """x + layers(x)"""
    return _merge("ADD", chain(*layers))


def gate(*layers: Block) -> Block:
    """x * logistic(layers(x)). With global_mean() first, this is squeeze-excite."""
    return _merge("MUL", chain(*layers, activation("logistic")))


def concatenate(*branches: Block) -> Block:
    def step(draft: Draft, x: int) -> int:
        if not branches:
            raise Refused("There is nothing to concatenate: give some branches.")
        quantised = draft.fresh()
        ends = [draft.apply("QUANTIZE", [e], None, quantised) for e in _aligned(draft, x, branches)]
        if len({draft.shape(end)[:3] for end in ends}) > 1:
            made = "; ".join(_described(draft.shape(end)) for end in ends)
            raise Refused(f"The branches make {made}: they may differ in their channels only.")
        shape = (*draft.shape(ends[0])[:3], sum(draft.shape(end)[3] for end in ends))
        return draft.apply("CONCATENATION", ends, shape, Axis=3)

    return step


def lstm(units: int) -> Block:
    """The fused LSTM, which gives its hidden state at every step."""

    def step(draft: Draft, x: int) -> int:
        _, time, width, channels = draft.shape(x)
        x = draft.recast(x, 1, time, width * channels)
        quantised = _RANGES["TANH"]
        hidden = draft.tensor((1, units), quantised, variable=True)
        cell = draft.tensor((1, units), (2**-11, 0), "int16", variable=True)
        gates = [draft.weights(x, (units, width * channels), per_channel=False) for _ in range(4)]
        loops = [draft.weights(hidden, (units, units), per_channel=False)[0] for _ in range(4)]
        weights, biases = zip(*gates, strict=True)
        inputs = [x, *weights, *loops, *[-1] * 3, *biases, -1, -1, hidden, cell, *[-1] * 4]
        y = draft.tensor((1, time, units), quantised)
        options = {FUSED: _TANH, "CellClip": 10.0}
        x = draft.give("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, **options)
        return draft.recast(x, 1, time, 1, units)

    return step


def recurrent(kind: str, units: int, backward: bool = False) -> Block:
    """One of the cells that `convert` writes, which gives its hidden state at every step."""

    def step(draft: Draft, x: int) -> int:
        if kind not in GATES:
            raise Refused(f"There is no cell {kind!r}: choose from {', '.join(GATES)}.")
        _, time, width, channels = draft.shape(x)

        def in_order(x: int) -> int:
            return draft.apply("REVERSE_V2", [x, draft.integers([0])]) if backward else x

        def matrix(source: int) -> Matrix:
            shape = GATES[kind] * units, draft.shape(source)[3]
            weights, bias = draft.weights(source, shape)
            return Matrix(draft.data(weights), draft.data(bias), draft.tensors[weights].scales)

        x = in_order(draft.recast(x, time, 1, 1, width * channels))
        quantised = draft.fresh(positive=True) if kind == "relu" else _RANGES["TANH"]
        y = draft.tensor((time, 1, 1, whole_number("number of units", units, 2**12)), quantised)
        start = np.full(units, quantised[1], np.int8), np.zeros(units, np.int16)
        draft.operators.append(loop(draft.tensors, Cell(kind, matrix(y), *start, matrix(x)), x, y))
        return draft.recast(in_order(y), 1, time, 1, units)

    return step


def gru(units: int) -> Block:
    """A GRU as in PyTorch and Keras, which gives its hidden state at every step."""
    return recurrent("gru", units)
