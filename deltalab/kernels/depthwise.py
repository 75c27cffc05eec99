"""Depthwise convolution, one position at a time."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.constants import CArray
from deltalab.kernels.filter import (
    Form,
    OutputMode,
    channel_table,
    define_filter,
    rows_of,
    word_table,
)
from deltalab.kernels.kernel import SECOND_AXIS_BYTES, CallSite, Kernel, by_isa
from deltalab.model.ops import Across, Depthwise, Op, Weighted


class DepthwiseKernel(Kernel[Weighted]):
    name = "depthwise"
    header = "depthwise.h"
    serves: ClassVar[type[Op]] = Depthwise

    @cached_property
    def pixels(self) -> int:
        return self.op.weights[0].size

    @cached_property
    def mode(self) -> OutputMode | None:
        """The routine takes four channels at once, and has immediate operands."""
        fits = self.op.inputs >= 4 and self.op.multiplier < 256 and self.pixels < 2**14
        return rows_of(self.op).mode if self.tuned and fits else None

    @property
    def stack_bytes(self) -> int:
        taps = self.op.weights.shape[1]
        return 4 * taps + (4 * self.pixels + SECOND_AXIS_BYTES) * (self.op.across != Across())

    def column_cycles(self, isa: Isa) -> float:
        op, pixels = self.op, self.pixels
        if isa is Isa.DSP and self.mode is not None:
            group = 21 * (pixels // 2) + 13 * (pixels % 2) + 23 + 4 * self.mode.cycles
            calls = 1 + bool(op.inputs % 4)
            position = op.multiplier * (40.0 * calls + -(-op.inputs // 4) * group)
        else:
            position = len(op.weights) * (pixels * by_isa(isa, 5, 6, 13) + by_isa(isa, 26, 26, 58))
        position += pixels * by_isa(isa, 6, 6, 14) * (op.across != Across())
        return op.across.out_width * position

    def call(self, site: CallSite) -> list[str]:
        return site.each_column([*site.taps(self.layer.reads[0]), *self.column(site)])

    def column(self, site: CallSite) -> list[str]:
        op, rows = self.op, rows_of(self.op)
        more: text.Fields = {}
        if op.across.pads:
            more["padding"] = site.constants.padding(op.input_zero, op.inputs)
        weights = CArray("int8_t", tuple(text.numbers(rows.weights)))
        portable = Form(weights, channel_table(rows, op.input_zero), {})
        dsp = None if self.mode is None else self.dsp_form(site, self.mode)
        about = define_filter(site.constants, f"{self.layer.name}_filter", op, portable, dsp, more)
        if op.across == Across():
            return [f"dl_depthwise_position({about}, taps, {site.out});"]
        return [
            f"const int8_t *pixels[{self.pixels}];",
            f"dl_depthwise({about}, taps, pixels, {site.out});",
        ]

    def dsp_form(self, site: CallSite, mode: OutputMode) -> Form:
        op, rows = self.op, rows_of(self.op)
        bias, factors, paired = rows.dsp_bias(op.input_zero), rows.factors, self.pixels // 2 * 2
        # The last group overlaps the one before, if the channels do not fill it.
        groups = np.minimum(np.arange(0, op.inputs, 4), op.inputs - 4)[:, None] + np.arange(4)
        parts = []
        for own in np.concatenate([groups * op.multiplier + k for k in range(op.multiplier)]):
            taps = rows.weights[own].T.astype(np.int8)
            interleaved = taps[:paired].reshape(-1, 2, 2, 2).swapaxes(1, 2)
            parts += [bias[own], interleaved, taps[paired:], factors[own]]
        traits = self.pixels, op.multiplier, mode
        routine = site.constants.routine(["depthwise.S"], "depthwise", *traits)
        return Form(word_table(parts), None, {"lanes": 4, "full": routine})
