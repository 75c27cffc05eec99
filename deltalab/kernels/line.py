"""Requantisation of rectified sums as one multiply and one shift, where that is exact.

Such a line is (((x + lift) * slope >> 32) + intercept) >> bits. Both it and the two roundings of
tflite-micro rise with x, so they are equal if they step up at the same sums.
"""

from typing import NamedTuple

import numpy as np

from deltalab.model.fixedpoint import Requantiser

_WORD = 2**32


class Lines(NamedTuple):
    """One for each channel."""

    lift: np.ndarray
    slope: np.ndarray
    intercept: np.ndarray


def lines_of(output: Requantiser, reach: np.ndarray, bits: int) -> Lines | None:
    """For sums of up to `reach`, which the lift keeps below 2^23. `bits` is below each shift."""
    multiplier = output.scale.multiplier.astype(np.int64)
    right = -output.scale.shift.astype(np.int64)
    if output.low >= output.high or multiplier.min() <= 0 or right.max() > 22:
        return None
    levels = np.arange(output.low + 1, output.high + 1)[:, None]
    needed = ((2 * (levels - output.zero_point) - 1) << (30 + right)) - 2**30
    steps = np.minimum(-(-needed // multiplier), reach + 1)
    slopes = (multiplier >> (right - bits - 1)) + np.arange(2)[:, None, None]
    room = (levels << (32 + bits)) - steps * slopes
    most = (room + slopes).min(axis=1) - 1
    least = np.maximum(np.where(steps <= reach, room, -(2**62)).max(axis=1), most - _WORD)
    better = np.argmax(most - least, axis=0), np.arange(len(reach))
    slope = slopes[:, 0][better]
    least = least[better]
    most = most[better]
    if (least > most).any() or slope.max() >= 2**31 or slope.min() == 0:
        return None
    starts = least % _WORD
    bounds = zip(slope.tolist(), starts.tolist(), (starts + most - least).tolist(), strict=True)
    lift = np.array([_first_multiple(step, _WORD, *ends) for step, *ends in bounds], np.int64)
    if (lift + reach).max() >= 2**23:
        return None
    return Lines(lift, slope, (most - lift * slope) // _WORD)


def _first_multiple(step: int, modulus: int, low: int, high: int) -> int:
    """The least n with n * step in low..high, modulo `modulus`, or 2^32 if there is none."""
    if low == 0 or high >= modulus:
        return 0
    if step == 0:
        return _WORD
    if -(-low // step) * step <= high:
        return -(-low // step)
    wraps = _first_multiple(modulus % step, step, -high % step, -low % step)
    return min(_WORD, -(-(low + wraps * modulus) // step))
