"""Functions of one byte, tabulated with tflite-micro's own integer recipes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from deltalab.formats.flatfile import Tensor
from deltalab.model.fixedpoint import (
    INT32_MAX,
    Scale,
    high_product,
    reciprocal_of_one_plus,
    shift_left,
    shift_right,
)
from deltalab.model.ops import LogSoftmax, Softmax

BYTES = np.arange(-128, 128)
# exp(-2^n) with 31 fraction bits, for n from -2 to 4.
_EXP_OF_BITS = (1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242)


def rounded(x: Any) -> np.ndarray:
    """Halves go away from zero, as in C."""
    x = np.clip(np.asarray(x, np.float64), -(2**30), 2**30)
    return (np.sign(x) * np.floor(np.abs(x) + 0.5)).astype(np.int64)


def checked(scale: Scale, largest: Any) -> Scale:
    """The scale, if no input up to `largest` overflows int32 on its way through."""
    if (np.asarray(largest, float) * 2.0 ** np.maximum(scale.shift, 0) > INT32_MAX - 256).any():
        raise ValueError("its int32 accumulator can overflow")
    return scale


def _exp(x: np.ndarray, integer_bits: int) -> np.ndarray:
    """exp(x) for x <= 0, with 31 fraction bits: a Taylor series, times a factor for each bit."""
    quarter = 1 << (29 - integer_bits)
    small = (x & (quarter - 1)) - quarter
    t = shift_left(small, integer_bits) + 2**28  # about -1/8
    t2 = high_product(t, t)
    t3 = high_product(t2, t)
    t4 = high_product(t2, t2)
    higher = shift_right(high_product(shift_right(t4, 2) + t3, 715827883) + t2, 1)
    value = 1895147668 + high_product(1895147668, t + higher)
    for bit, factor in enumerate(_EXP_OF_BITS[: integer_bits + 2]):
        value = np.where((small - x) & (quarter << bit), high_product(value, factor), value)
    return np.where(x == 0, INT32_MAX, value)


def softmax(depth: int, beta: float, source: Tensor) -> Softmax:
    scale = Scale.of(min(beta * float(source.scale) * 2**26, INT32_MAX))
    if scale.shift[0] < 0 or scale.multiplier[0] <= 0:
        raise ValueError("its input scale or beta is too small")
    below = np.arange(256)
    counted = below <= (31 * 2**26) >> int(scale.shift[0])
    return Softmax(depth, scale, np.where(counted, _exp(scale(-below * counted), 5), 0))


def log_softmax(depth: int, source: Tensor) -> LogSoftmax:
    plain = softmax(depth, 1.0, source)
    below = np.arange(min(256, 1 + ((31 * 2**26) >> int(plain.scale.shift[0]))))
    # From an exponent of -17 on, the output is -128 whatever the sum.
    return LogSoftmax(plain, int(np.count_nonzero(plain.scale(below) < 17 * 2**26)))


def _saturating(source: Tensor, inside: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Logistic and tanh take their input with 4 integer bits, and are flat beyond that."""
    fraction, shift = math.frexp(float(source.scale) * 2**27)
    x = BYTES - source.zero_point
    radius = math.floor(15 * 2.0 ** (27 - shift))
    scale = Scale(rounded(fraction * 2**31 - 2**30) + 2**30, np.array(shift))
    values = inside(scale(x * (np.abs(x) < radius)))
    return np.where(x <= -radius, -128, np.where(x >= radius, 127, values))


def _logistic(x: np.ndarray) -> np.ndarray:
    positive = reciprocal_of_one_plus(_exp(-np.abs(x), 4))
    value = np.where(x == 0, 2**30, np.where(x > 0, positive, INT32_MAX - positive))
    return shift_right(value, 23) - 128


def _tanh(x: np.ndarray) -> np.ndarray:
    twice_reciprocal = reciprocal_of_one_plus(_exp(-np.abs(x), 5)) >> 1
    return shift_right(np.sign(x) * shift_left(twice_reciprocal - 2**29, 2), 24)


def _rescaled(source: Tensor, target: Tensor, real: Any, change: Any = np.positive) -> np.ndarray:
    scale = checked(Scale.of(abs(real)), 255)
    signed = Scale(scale.multiplier * int(np.sign(real)), scale.shift)
    return signed(change(BYTES - source.zero_point)) + target.zero_point


def _leaky_relu(source: Tensor, target: Tensor, options: dict[str, Any]) -> np.ndarray:
    slope = source.scale * np.float32(options.get("Alpha", 0)) / target.scale
    return np.where(
        source.zero_point <= BYTES,
        _rescaled(source, target, source.scale / target.scale),
        _rescaled(source, target, slope),
    )


def _hard_swish(source: Tensor, target: Tensor, options: dict[str, Any]) -> np.ndarray:
    def narrow(real: np.float32) -> tuple[int, int]:
        scale = Scale.of(real)
        return min((int(scale.multiplier[0]) + 2**15) >> 16, 2**15 - 1), int(scale.shift[0])

    def int16(x: np.ndarray) -> np.ndarray:
        return np.clip(x, -(2**15), 2**15 - 1)

    fine = source.scale / np.float32(128)
    multiplier, shift = narrow(fine / target.scale)
    gate_multiplier, gate_shift = narrow(fine / np.float32(3 / 32768))
    if shift > 0 or gate_shift > 30:
        raise ValueError("its scales are too far apart")
    x = (BYTES - source.zero_point) << 7
    gate = (int16(x << max(gate_shift - 1, 0)) * gate_multiplier + 2**14) >> 15
    gate = int16(2 * gate) if gate_shift > 0 else shift_right(gate, -gate_shift)
    product = ((gate + 2**15) >> 1) * ((x * multiplier + 2**14) >> 15)
    return shift_right(np.sign(product) * (np.abs(product) >> 15), -shift) + target.zero_point


def _elu(source: Tensor, target: Tensor, options: dict[str, Any]) -> np.ndarray:
    x = source.scale * (BYTES - source.zero_point).astype(np.float32)
    below = np.exp(np.minimum(x, 0).astype(np.float64)).astype(np.float32) - np.float32(1)
    return rounded(np.where(x < 0, below, x) * (np.float32(1) / target.scale)) + target.zero_point


def _rsqrt(source: Tensor, target: Tensor, options: dict[str, Any]) -> np.ndarray:
    x = np.maximum(BYTES - source.zero_point, 1)
    pairs = (31 - np.frexp(x)[1].astype(np.int64)) // 2 - 1  # of bits, which bring x near 2^28
    half = shift_right((x << 2 * pairs) >> 1, 1)
    root = np.full(256, 2**28)
    for _ in range(5):  # Newton steps, with 3 integer bits
        cube = shift_left(high_product(high_product(root, root), root), 6)
        root = shift_left(high_product(3 * 2**27, root) - high_product(half, cube), 3)
    root = high_product(root, 1518500250) << np.maximum(pairs - 11, 0)
    inverse = Scale(
        np.where(x > 1, root, INT32_MAX), np.where(x > 1, np.minimum(pairs - 11, 0), 0) + 20
    )
    scale = Scale.of(1 / float(np.sqrt(source.scale) * target.scale))
    scale = checked(Scale(scale.multiplier, scale.shift - 20), 2**20)
    if scale.shift[0] < -31:
        raise ValueError("its scales are too far apart")
    return np.where(source.zero_point < BYTES, scale(inverse(1)) + target.zero_point, 127)


# Each takes the input tensor, the output tensor and the options. Values are clamped afterwards.
TABLES: dict[str, Callable[[Tensor, Tensor, dict[str, Any]], np.ndarray]] = {
    "QUANTIZE": lambda a, b, _: _rescaled(a, b, float(a.scale) / float(b.scale)),
    "RELU": lambda a, b, _: np.maximum(_rescaled(a, b, a.scale / b.scale), b.zero_point),
    "RELU6": lambda a, b, _: np.clip(
        BYTES, a.zero_point, a.zero_point + rounded(np.float32(6) / a.scale)
    ),
    "ABS": lambda a, b, _: _rescaled(a, b, a.scale / b.scale, np.abs),
    "LEAKY_RELU": _leaky_relu,
    "HARD_SWISH": _hard_swish,
    "ELU": _elu,
    "RSQRT": _rsqrt,
    "LOGISTIC": lambda a, b, _: _saturating(a, _logistic),
    "TANH": lambda a, b, _: _saturating(a, _tanh),
}


def dequantised(source: Tensor) -> np.ndarray:
    """What DEQUANTIZE makes of each byte, twice: as the least and the most that it can be."""
    return np.tile((float(source.scale) * (BYTES - source.zero_point)).astype(np.float32), (2, 1))


def quantised(reals: np.ndarray, target: Tensor) -> np.ndarray:
    least, most = rounded(reals / target.scale) + target.zero_point
    if (least != most).any():
        raise ValueError("its result depends on the last bit of the C library's exponential")
    return least


def _float_elu(x: np.ndarray) -> np.ndarray:
    doubt = np.array([[1 + 2**-22], [1 - 2**-22]])
    return np.where(x < 0, np.expm1(np.minimum(x, 0).astype(float)) * doubt, x).astype(np.float32)


# What converters leave in float, between a DEQUANTIZE and a QUANTIZE, is a table all the same.
FLOAT_TABLES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "ELU": _float_elu,
    "NEG": np.negative,
    "SQUARE": np.square,
}
