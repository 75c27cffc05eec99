"""Fixed-point arithmetic with tflite-micro's roundings, on int64 arrays."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

INT32_MAX = 2**31 - 1


def high_product(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """a * b / 2^31, with halves rounded up."""
    return np.minimum((np.asarray(a, np.int64) * np.asarray(b, np.int64) + 2**30) >> 31, INT32_MAX)


def shift_right(x: ArrayLike, bits: ArrayLike) -> np.ndarray:
    """x / 2^bits, with halves rounded away from zero."""
    x = np.asarray(x, np.int64)
    bits = np.asarray(bits, np.int64)
    return np.sign(x) * ((np.abs(x) + ((1 << bits) >> 1)) >> bits)


def shift_left(x: ArrayLike, bits: int) -> np.ndarray:
    """x * 2^bits, saturated to int32."""
    return np.clip(np.asarray(x, np.int64) << bits, -INT32_MAX - 1, INT32_MAX)


def reciprocal_of_one_plus(x: np.ndarray) -> np.ndarray:
    """1 / (1 + x) for x in [0, 1), both with 31 fraction bits, by three Newton steps."""
    half = (x + 2**31) >> 1
    estimate = 1515870810 + high_product(half, -1010580540)  # 48/17 - 32/17 * half
    for _ in range(3):
        error = 2**29 - high_product(half, estimate)
        estimate = estimate + shift_left(high_product(estimate, error), 2)
    return shift_left(estimate, 1)


def logarithm(x: np.ndarray) -> np.ndarray:
    """log(x) with 26 fraction bits, for x >= 1 with 19: half octaves, and a rational function."""
    root_half = 1518500250  # 2^(-1/2)
    centre = 1805811301  # 2^(-1/4)
    whole, half = (31 - np.frexp(y)[1].astype(np.int64) for y in (x, high_product(x, root_half)))
    r = np.minimum(shift_left(high_product(x << whole, root_half), 1), x << half)
    quarters = np.maximum(45 - 4 * whole, 47 - 4 * half)  # of an octave
    p = (r + centre + 1) >> 1
    q = 2 * (r - centre)
    square = high_product(q, q)
    above = high_product(q, r) + high_product(high_product(q, square), 117049297)
    inner = 1057819769 + q + high_product(127690142, square)
    below = high_product(p, inner) + high_product(638450708, q)
    rest = high_product(shift_right(above, 6), reciprocal_of_one_plus(below))
    return 2 * (high_product(quarters << 23, 1488522236) + rest)


@dataclass(frozen=True, eq=False)
class Scale:
    """The real factor multiplier * 2^(shift - 31): one entry, or one for each channel."""

    multiplier: np.ndarray
    shift: np.ndarray

    @classmethod
    def of(cls, real: ArrayLike) -> "Scale":
        """The nearest fixed-point form of non-negative factors."""
        pairs = []
        for factor in np.asarray(real, np.float64).ravel():
            fraction, shift = math.frexp(factor)
            multiplier = math.floor(fraction * 2**31 + 0.5)
            if multiplier == 2**31:
                multiplier = 2**30
                shift = shift + 1
            pairs.append((multiplier, shift) if shift >= -31 else (0, 0))
        return cls(*np.array(pairs, np.int64).T)

    def __call__(self, x: ArrayLike) -> np.ndarray:
        x = np.asarray(x, np.int64)
        product = high_product((x << np.maximum(self.shift, 0)).astype(np.int32), self.multiplier)
        return shift_right(product, np.maximum(-self.shift, 0))


@dataclass(frozen=True, eq=False)
class Requantiser:
    """From an accumulator to an activation: scale, add the zero point, clamp."""

    scale: Scale
    zero_point: int
    low: int = -128
    high: int = 127

    def __call__(self, accumulator: ArrayLike) -> np.ndarray:
        values = self.scale(accumulator) + self.zero_point
        return np.minimum(np.maximum(values, self.low), self.high)  # np.clip is slow on few values
