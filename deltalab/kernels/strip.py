"""Depthwise convolution in strips of neighbours, which share their inputs and weights."""

from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.depthwise import DepthwiseKernel
from deltalab.kernels.filter import Form, OutputMode, rows_of, word_table
from deltalab.kernels.kernel import CallSite
from deltalab.model.ops import Weighted

MOST_POSITIONS = 5
MOST_CHANNELS = 400  # a strip's eleven pixels lie within a 12-bit offset


class Strip(NamedTuple):
    before: int  # pixels of padding that it starts with
    pixels: int  # real ones
    positions: int


class StripKernel(DepthwiseKernel):
    """Strips along the second axis. A convolution of one input channel is depthwise too."""

    name = "depthwise, in strips"
    header = "strip.h"
    serves = Weighted

    def applies(self) -> bool:
        """The sizes that strip.S has registers and offsets for."""
        op, a = self.op, self.op.across
        is_depthwise = op.weights.shape[-1] == 1 and 1 in (op.multiplier, op.inputs)
        has_routine = is_depthwise and self.channels <= MOST_CHANNELS and self.mode is not None
        padding_after = a.last_pixel + 1 - a.width
        is_small = self.row_count <= 4 and a.kernel <= 3 and a.stride <= 2 and a.dilation == 1
        pads_little = 0 <= a.pad <= 1 and padding_after <= 1
        return has_routine and min(a.width, a.out_width) > 1 and is_small and pads_little

    @property
    def channels(self) -> int:
        return len(self.op.weights)

    @cached_property
    def mode(self) -> OutputMode | None:
        return rows_of(self.op).mode if self.tuned else None

    @property
    def row_count(self) -> int:
        return self.op.weights.shape[1]

    def strip_cycles(self, strip: Strip) -> float:
        assert self.mode is not None
        a = self.op.across
        padding = (strip.positions - 1) * a.stride + a.kernel - strip.pixels
        products = 0.68 * (strip.positions * a.kernel - padding)
        row = 4 + (a.kernel == 3) + (self.op.inputs > 1) + 1.5 * strip.pixels + products
        outputs = strip.positions * self.mode.cycles
        return 60 + self.channels * (11 + self.row_count * row + outputs)

    @cached_property
    def strips(self) -> list[Strip]:
        a, found = self.op.across, []
        for own in np.array_split(range(a.out_width), -(-a.out_width // MOST_POSITIONS)):
            first, last = int(own[0]) * a.stride - a.pad, int(own[-1]) * a.stride - a.pad + a.kernel
            found.append(Strip(max(0, -first), min(a.width, last) - max(0, first), len(own)))
        return found

    def column_cycles(self, isa: Isa) -> float:
        if isa is not Isa.DSP:
            return super().column_cycles(isa) + 1
        return sum(map(self.strip_cycles, self.strips))

    def column(self, site: CallSite) -> list[str]:
        portable, a = super().column(site), self.op.across
        about, x, calls = f"&{self.layer.name}_filter", 0, []
        assert self.mode is not None
        for strip, same in groupby(self.strips):
            sizes = self.row_count, a.kernel, a.stride, *strip, self.op.inputs, self.channels
            routine = site.constants.routine(["strip.S"], "strip", *sizes, a.pads, self.mode)
            count = len(list(same))
            calls.append(
                f"dl_strips({about}, {routine}, taps, {x}, {strip.positions}, {count}, out);"
            )
            x += count * strip.positions
        clamp = f"dl_clamp_all(out, {self.layer.features}, {self.layer.name}_filter.range);"
        return text.if_dsp([f"int8_t *out = {site.out};", *calls, clamp], portable)

    def dsp_form(self, site: CallSite, mode: OutputMode) -> Form:
        rows = rows_of(self.op)
        by_row = rows.weights.reshape(self.op.weights.shape[:3])
        taps = np.pad(by_row, [(0, 0), (0, 0), (0, 2)])[..., [0, 1, 1, 2]].astype(np.int8)
        zero, bias = self.op.input_zero, rows.dsp_bias(self.op.input_zero)
        biases = [bias]
        if self.op.across.pads:  # a tap that is left out has no zero point to take off
            by_pixel = by_row.sum(axis=1)
            biases = [bias + zero * by_pixel[:, 0], bias + zero * by_pixel[:, -1], bias]
        channels = zip(np.stack(biases, axis=1), taps, rows.factors, strict=True)
        return Form(word_table([part for own in channels for part in own]), None, {})
