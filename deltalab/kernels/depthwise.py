"""Depthwise convolution, one position at a time."""

from functools import cached_property
from math import ceil
from typing import ClassVar

import numpy as np

from deltalab.kernels import text
from deltalab.kernels.constants import CArray
from deltalab.kernels.filter import FilterKernel, Form, OutputMode, channel_table, word_table
from deltalab.kernels.kernel import CallSite
from deltalab.model.ops import Depthwise, Weighted


class DepthwiseKernel(FilterKernel[Weighted]):
    name = "depthwise"
    serves: ClassVar[type] = Depthwise

    @cached_property
    def mode(self) -> OutputMode:
        return super().mode if self.fits_routine() else OutputMode.PORTABLE

    def fits_routine(self) -> bool:
        """It takes four channels at once, and has immediate operands."""
        return self.op.inputs >= 4 and self.op.multiplier < 256 and self.row_size < 2**14

    @property
    def stack_bytes(self) -> int:
        pointers = self.read.kernel + (self.row_size if self.has_second_axis else 0)
        return super().stack_bytes + 4 * pointers

    def column_cycles(self) -> float:
        op = self.op
        pixels = self.row_size
        if self.on_dsp:
            group = 21 * (pixels // 2) + 13 * (pixels % 2) + 23 + 4 * self.mode.cycles
            calls = 2 if op.inputs % 4 else 1
            position = op.multiplier * (40.0 * calls + ceil(op.inputs / 4) * group)
        else:
            position = len(op.weights) * (pixels * self.by_isa(5, 6, 13) + self.by_isa(26, 26, 58))
        if self.has_second_axis:
            position += pixels * self.by_isa(6, 6, 14)
        return self.across.out_width * position

    def call(self, site: CallSite) -> list[str]:
        return text.each_column(site.taps(self.read) + self.column(site))

    def column(self, site: CallSite) -> list[str]:
        if not self.has_second_axis:
            return [f"dl_depthwise_position({self.filter}, taps, {site.out});"]
        return [
            f"const int8_t *pixels[{self.row_size}];",
            f"dl_depthwise({self.filter}, taps, pixels, {site.out});",
        ]

    def more_fields(self, site: CallSite) -> text.Fields:
        if not self.across.pads:
            return {}
        return {"padding": site.constants.padding(self.op.input_zero, self.op.inputs)}

    def portable_form(self) -> Form:
        weights = CArray("int8_t", text.numbers(self.rows.weights))
        return Form(weights, channel_table(self.rows, self.op.input_zero), {})

    def dsp_form(self, site: CallSite) -> Form:
        op = self.op
        bias = self.rows.dsp_bias(op.input_zero)
        paired = self.row_size // 2 * 2
        # The last group overlaps the one before, if the channels do not fill it.
        groups = np.minimum(np.arange(0, op.inputs, 4), op.inputs - 4)[:, None] + np.arange(4)
        parts = []
        for group in np.concatenate([groups * op.multiplier + k for k in range(op.multiplier)]):
            taps = self.rows.weights[group].T.astype(np.int8)
            interleaved = taps[:paired].reshape(-1, 2, 2, 2).swapaxes(1, 2)
            parts += [bias[group], interleaved, taps[paired:], self.rows.factors[group]]
        traits = self.row_size, op.multiplier, self.mode
        routine = site.constants.routine("depthwise.S", "depthwise", *traits)
        return Form(word_table(parts), None, {"lanes": 4, "full": routine})
