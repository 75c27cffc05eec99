"""Depthwise convolution in strips of neighbours, which share their inputs and weights."""

from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from deltalab.cores import Isa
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

    header, serves = "strip.h", Weighted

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
        row = 2 + 4 * strip.pixels / 3 + (1 + strip.positions) * a.kernel - padding
        outputs = strip.positions * (1 + self.mode.cycles)
        return 60 + self.channels * (10 + self.row_count * row + outputs)

    def routine(self, site: CallSite, strip: Strip) -> str:
        assert self.mode is not None
        a = self.op.across
        sizes = self.row_count, a.kernel, a.stride, *strip, self.op.inputs, self.channels
        return site.constants.routine(["strip.S"], "strip", *sizes, a.pads, self.mode)

    @cached_property
    def strips(self) -> list[Strip]:
        a, found = self.op.across, []
        for own in np.array_split(range(a.out_width), -(-a.out_width // MOST_POSITIONS)):
            first, last = int(own[0]) * a.stride - a.pad, int(own[-1]) * a.stride - a.pad + a.kernel
            found.append(Strip(max(0, -first), min(a.width, last) - max(0, first), len(own)))
        return found

    def cycles(self, isa: Isa, first: int, end: int) -> float:
        if isa is not Isa.DSP:
            return super().cycles(isa, first, end) + 1
        column = sum(map(self.strip_cycles, self.strips))
        return (end - first) * column + self.addressing(isa, end - first)

    def column(self, site: CallSite) -> list[str]:
        portable = super().column(site)
        about, x, calls = f"&{self.layer.name}_filter", 0, []
        for strip, same in groupby(self.strips):
            routine = self.routine(site, strip)
            count = len(list(same))
            calls.append(
                f"dl_strips({about}, {routine}, taps, {x}, {strip.positions}, {count}, out);"
            )
            x += count * strip.positions
        clamp = f"dl_clamp_all(out, {self.layer.features}, {self.layer.name}_filter.range);"
        return [
            "#if DL_DSP",
            f"int8_t *out = {site.out};",
            *calls,
            clamp,
            "#else",
            *portable,
            "#endif",
        ]

    def dsp_form(self, site: CallSite, mode: OutputMode) -> Form:
        rows = rows_of(self.op)
        taps = np.zeros((self.channels, -(-self.pixels // 4) * 4), np.int8)
        taps[:, : self.pixels] = rows.weights
        zero, bias = self.op.input_zero, rows.bias_for(self.op.input_zero)
        biases = [bias]
        if self.op.across.pads:  # a tap that is left out has no zero point to take off
            by_pixel = rows.weights.reshape(self.op.weights.shape[:3]).sum(axis=1)
            biases = [bias + zero * by_pixel[:, 0], bias + zero * by_pixel[:, -1], bias]
        channels = zip(np.stack(biases, axis=1), taps, rows.factors, strict=True)
        return Form(word_table([part for own in channels for part in own]), None, {})
