"""What the kernels with weights share: their rows, and the dl_filter that describes them."""

import functools
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from deltalab.kernels import text
from deltalab.kernels.constants import DSP, CArray, Constants
from deltalab.kernels.line import Lines, lines_of
from deltalab.model.fixedpoint import Scale
from deltalab.model.ops import Weighted


class OutputMode(IntEnum):
    """What a DSP routine does with its sums, as firmware/kernels/macros.S numbers them."""

    RECTIFIED = 0
    SIGNED = 1
    AMPLIFIED = 2
    TOTALS = 3
    # RECTIFIED, by lines with a shift of so many bits
    LINE_1, LINE_2, LINE_3, LINE_4, LINE_5, LINE_6 = range(4, 10)

    @property
    def cycles(self) -> int:
        """For each output."""
        return 3 if self >= OutputMode.LINE_1 else (4, 5, 7, 4)[self]


@dataclass(frozen=True, eq=False)
class Rows:
    """One row of weights for each output channel, and what becomes of its sum."""

    weights: np.ndarray
    bias: np.ndarray
    multiplier: np.ndarray
    shift: np.ndarray
    reach: np.ndarray  # the largest that each accumulator can be, of either sign
    mode: OutputMode | None  # None if no DSP routine can requantise them
    lines: Lines | None
    nudged: bool  # divisors that are one too large take halves away from zero, as SIGNED does

    def bias_for(self, offset: int) -> np.ndarray:
        """The bias for inputs that lie `offset` above their real value."""
        return self.bias - offset * self.weights.sum(axis=1)

    def dsp_bias(self, offset: int) -> np.ndarray:
        return self.bias_for(offset) + (self.lines.lift if self.lines else 0)

    @property
    def factors(self) -> np.ndarray:
        """Each channel's multiplier and divisor, as macros.S takes them."""
        if self.lines:
            return np.stack([self.lines.slope, self.lines.intercept], axis=1)
        right, left = np.maximum(-self.shift, 0), np.maximum(self.shift, 0)
        divisor = left - (1 << (32 - right - (self.mode is OutputMode.AMPLIFIED)))
        return np.stack([2 * self.multiplier, divisor - self.nudged], axis=1)


def sum_bounds(weights: np.ndarray, input_zero: int) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most that products can sum to, along the last axis."""
    ends = weights * (-128 - input_zero), weights * (127 - input_zero)
    return np.minimum(*ends).sum(axis=-1), np.maximum(*ends).sum(axis=-1)


@functools.lru_cache(maxsize=1024)
def rows_of(op: Weighted) -> Rows:
    weights = op.weights.reshape(len(op.weights), -1).astype(np.int64)
    scale = op.output.scale
    multiplier, shift, bias = np.broadcast_arrays(scale.multiplier, scale.shift, op.bias)
    output = replace(op.output, scale=Scale(multiplier, shift))
    least, most = (bias + bound for bound in sum_bounds(weights, op.input_zero))
    # A dead channel often has an extreme bias or scale, but its one output is easy to make.
    dead = output(least) == output(most)
    its_shift = int(np.clip(shift[~dead].max(initial=-10), -10, -1))
    its_bias = (output(least) - output.zero_point) << (1 - its_shift)
    reach = np.where(dead, np.abs(its_bias), np.maximum(-least, most))
    multiplier, shift = np.where(dead, 2**30, multiplier), np.where(dead, its_shift, shift)
    mode: OutputMode | None = (
        OutputMode.SIGNED if output.low < output.zero_point else OutputMode.RECTIFIED
    )
    if (shift >= 0).any():
        fits = (reach << np.maximum(shift, 0) < 2**30).all() and shift.min() > -24
        mode = OutputMode.AMPLIFIED if fits else None
    lines, bits = None, min(int(-shift.max()) - 1, 6)  # so that most layers share a routine
    if mode is OutputMode.RECTIFIED and bits > 0:
        lines = lines_of(replace(output, scale=Scale(multiplier, shift)), reach, bits)
        mode = OutputMode(OutputMode.LINE_1 + bits - 1) if lines else mode
    nudged = (
        mode is OutputMode.SIGNED and output.high < 128 and -12 <= min(shift) <= max(shift) < -1
    )
    mode = OutputMode.RECTIFIED if nudged else mode
    weights, bias = np.where(dead[:, None], 0, weights), np.where(dead, its_bias, bias)
    return Rows(weights, bias, multiplier, shift, reach, mode, lines, nudged)


class Form(NamedTuple):
    """A filter's tables and further fields for one path."""

    weights: CArray
    channels: CArray | None
    fields: text.Fields


def channel_table(rows: Rows, offset: int) -> CArray:
    """As dl_channel. Sums wrap, and so may the bias."""
    bias = rows.bias_for(offset).astype(np.int32)
    table = np.stack([bias, rows.multiplier, rows.shift], axis=1).tolist()
    items = [text.braces(text.integer(own), text.braces(*factor)) for own, *factor in table]
    return CArray("dl_channel", tuple(items))


def word_table(parts: list[np.ndarray]) -> CArray:
    """Arrays of bytes and of words, end to end."""
    content = b"".join(
        part.astype(np.int8 if part.itemsize == 1 else "<i4").tobytes() for part in parts
    )
    return CArray("uint32_t", tuple(text.words(np.frombuffer(content, np.int8))))


def define_filter(
    constants: Constants,
    name: str,
    op: Weighted,
    portable: Form,
    dsp: Form | None,
    more: text.Fields,
    by_path: dict[str, text.Fields] | None = None,
) -> str:
    """The address of a dl_filter. A layer without a DSP form takes the portable one everywhere."""
    assert portable.channels
    fields: text.Fields = {
        "taps": op.weights.shape[1],
        "inputs": op.inputs,
        "outputs": len(op.weights),
        "groups": op.groups,
        "across": text.across(op.across),
        "range": text.clamp_range(op.output),
        "input_zero": op.input_zero,
        "amplifies": int(rows_of(op).shift.max() >= 0 or rows_of(op).reach.max() >= 2**30),
        "weights": constants.by_path(f"{name}_weights", portable.weights, dsp and dsp.weights),
        "channels": constants.by_path(f"{name}_channels", portable.channels, dsp and dsp.channels),
        **more,
    }
    if dsp is None:
        return constants.struct("dl_filter", name, fields | portable.fields, by_path)
    paths = {DSP: dsp.fields, f"!{DSP}": portable.fields, **(by_path or {})}
    return constants.struct("dl_filter", name, fields, paths)
