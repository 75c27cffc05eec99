"""What the kernels with weights share: their rows, and the dl_filter that describes them."""

from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import NamedTuple, cast

import numpy as np

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.constants import DSP, CArray
from deltalab.kernels.kernel import CallSite, Kernel, OwnOp
from deltalab.kernels.line import Lines, lines_of
from deltalab.model.fixedpoint import Scale
from deltalab.model.ops import Weighted

MOST_LINE_BITS = 6  # of a line's shift: enough to be exact, and most layers then share a routine


class OutputMode(IntEnum):
    """What a DSP routine does with its sums, as firmware/kernels/macros.S numbers them."""

    PORTABLE = -1  # there is no such routine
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


class Rows(NamedTuple):
    """One row of weights for each output channel, and what becomes of its sum."""

    weights: np.ndarray
    bias: np.ndarray
    multiplier: np.ndarray
    shift: np.ndarray
    reach: np.ndarray  # the largest that each accumulator can be, of either sign
    mode: OutputMode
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
            return np.column_stack([self.lines.slope, self.lines.intercept])
        right = np.maximum(-self.shift, 0) + (self.mode is OutputMode.AMPLIFIED)
        divisor = np.maximum(self.shift, 0) - (1 << 32 - right)
        return np.column_stack([2 * self.multiplier, divisor - self.nudged])


def sum_bounds(weights: np.ndarray, input_zero: int) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most that products can sum to, along the last axis."""
    ends = weights * (-128 - input_zero), weights * (127 - input_zero)
    return np.minimum(*ends).sum(axis=-1), np.maximum(*ends).sum(axis=-1)


@lru_cache(maxsize=1024)
def rows_of(op: Weighted) -> Rows:
    """macros.S explains each mode, and the shifts for which it is exact."""
    weights = op.weights.reshape(len(op.weights), -1).astype(np.int64)
    output = op.output
    least, most = (op.bias + bound for bound in sum_bounds(weights, op.input_zero))
    # A dead channel often has an extreme bias or scale, but its one output is easy to make.
    dead = output(least) == output(most)
    dead_shift = min(np.where(dead, -10, output.scale.shift).max(initial=-10), -1)
    dead_bias = (output(least) - output.zero_point) << (1 - dead_shift)
    weights[dead] = 0
    bias = np.where(dead, dead_bias, op.bias)
    reach = np.where(dead, abs(dead_bias), np.maximum(-least, most))
    multiplier = np.where(dead, 2**30, output.scale.multiplier)
    shift = np.where(dead, dead_shift, output.scale.shift)

    mode = OutputMode.RECTIFIED
    lines = None
    nudged = False
    if max(shift) >= 0:
        fits = max(reach << np.maximum(shift, 0)) < 2**30 and min(shift) > -24
        mode = OutputMode.AMPLIFIED if fits else OutputMode.PORTABLE
    elif output.low < output.zero_point:
        nudged = not op.wide and -12 <= min(shift) <= max(shift) < -1
        mode = OutputMode.RECTIFIED if nudged else OutputMode.SIGNED
    elif bits := min(-max(shift) - 1, MOST_LINE_BITS):
        lines = lines_of(replace(output, scale=Scale(multiplier, shift)), reach, bits)
        mode = OutputMode(OutputMode.LINE_1 + bits - 1) if lines else mode
    return Rows(weights, bias, multiplier, shift, reach, mode, lines, nudged)


class Form(NamedTuple):
    """A filter's tables and further fields for one path."""

    weights: CArray
    channels: CArray | None
    fields: text.Fields


def channel_table(rows: Rows, offset: int) -> CArray:
    """As dl_channel. Sums wrap, and so may the bias."""
    bias = rows.bias_for(offset).astype(np.int32)
    items = tuple(
        text.braces("INT32_MIN" if start == -(2**31) else start, text.braces(*factor))
        for start, *factor in zip(bias, rows.multiplier, rows.shift, strict=True)
    )
    return CArray("dl_channel", items)


def word_table(parts: Iterable[np.ndarray]) -> CArray:
    """Arrays of bytes and of words, end to end."""
    content = b"".join(
        part.astype(np.int8 if part.itemsize == 1 else "<i4").tobytes() for part in parts
    )
    return CArray("DL_LINE_ALIGNED uint32_t", text.words(np.frombuffer(content, np.int8)))


class FilterKernel(Kernel[OwnOp]):
    @cached_property
    def matrix(self) -> Weighted:
        """The layer's weights, in the shape in which this kernel multiplies them."""
        return cast(Weighted, self.op)

    @cached_property
    def rows(self) -> Rows:
        return rows_of(self.matrix)

    @cached_property
    def row_size(self) -> int:
        return self.matrix.weights[0].size

    @cached_property
    def mode(self) -> OutputMode:
        return self.rows.mode if self.tuned else OutputMode.PORTABLE

    @cached_property
    def has_routine(self) -> bool:
        """For the DSP path. A layer without one takes the portable form everywhere."""
        return self.mode is not OutputMode.PORTABLE

    @cached_property
    def on_dsp(self) -> bool:
        return self.has_routine and self.isa is Isa.DSP

    @property
    def filter(self) -> str:
        return f"&{self.layer.name}_filter"

    def portable_form(self) -> Form:
        raise NotImplementedError

    def dsp_form(self, site: CallSite) -> Form:
        raise NotImplementedError

    def more_fields(self, site: CallSite) -> text.Fields:
        return {}

    def thumb_routines(self, site: CallSite) -> dict[str, text.Fields]:
        return {}

    def define(self, site: CallSite) -> None:
        op = self.matrix
        name = f"{self.layer.name}_filter"
        portable = self.portable_form()
        dsp = self.dsp_form(site) if self.has_routine else None
        assert portable.channels
        fields = {
            "taps": op.weights.shape[1],
            "inputs": op.inputs,
            "outputs": len(op.weights),
            "groups": op.groups,
            "across": text.across(op.across),
            "range": text.clamp_range(op.output),
            "input_zero": op.input_zero,
            "amplifies": int(max(self.rows.shift) >= 0 or max(self.rows.reach) >= 2**30),
            "weights": site.constants.table(
                f"{name}_weights", portable.weights, dsp and dsp.weights
            ),
            "channels": site.constants.table(
                f"{name}_channels", portable.channels, dsp and dsp.channels
            ),
            **self.more_fields(site),
        }
        by_path = self.thumb_routines(site)
        if dsp:
            by_path = {DSP: dsp.fields, f"!{DSP}": portable.fields, **by_path}
        else:
            fields |= portable.fields
        site.constants.struct("dl_filter", name, fields, **by_path)
