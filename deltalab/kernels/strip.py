"""Depthwise convolution in strips of neighbours, which share their inputs and weights."""

from functools import cached_property
from itertools import groupby
from math import ceil
from typing import NamedTuple

import numpy as np

from deltalab.kernels import text
from deltalab.kernels.depthwise import DepthwiseKernel
from deltalab.kernels.filter import Form, word_table
from deltalab.kernels.kernel import CallSite
from deltalab.model.ops import Weighted

MOST_POSITIONS = 5  # each has a register for its sum
MOST_CHANNELS = 400  # a strip's eleven pixels lie within a 12-bit offset


class Strip(NamedTuple):
    before: int  # pixels of padding that it starts with
    pixels: int  # real ones
    positions: int


class StripKernel(DepthwiseKernel):
    """Strips along the second axis. A convolution of one input channel is depthwise too."""

    name = "depthwise, in strips"
    serves = Weighted

    def applies(self) -> bool:
        is_depthwise = self.op.weights.shape[-1] == 1 and 1 in (self.op.multiplier, self.op.inputs)
        return (
            is_depthwise and min(self.across.width, self.across.out_width) > 1 and self.has_routine
        )

    def fits_routine(self) -> bool:
        """The sizes that strip.S has registers and offsets for."""
        path = self.across
        is_small = self.read.kernel <= 4 and path.kernel <= 3 and path.stride <= 2
        pads_little = 0 <= path.pad <= 1 and path.last_pixel <= path.width
        return is_small and pads_little and path.dilation == 1 and self.channels <= MOST_CHANNELS

    @property
    def channels(self) -> int:
        return len(self.op.weights)

    @cached_property
    def strips(self) -> list[Strip]:
        path = self.across
        starts = np.arange(path.out_width) * path.stride - path.pad
        return [
            Strip(
                max(0, -part[0]),
                min(path.width, part[-1] + path.kernel) - max(0, part[0]),
                len(part),
            )
            for part in np.array_split(starts, ceil(path.out_width / MOST_POSITIONS))
        ]

    def _strip_cycles(self, strip: Strip) -> float:
        path = self.across
        padding = (strip.positions - 1) * path.stride + path.kernel - strip.pixels
        products = 0.68 * (strip.positions * path.kernel - padding)
        row = 4 + (path.kernel == 3) + (self.op.inputs > 1) + 1.5 * strip.pixels + products
        outputs = strip.positions * self.mode.cycles
        return 60 + self.channels * (11 + self.read.kernel * row + outputs)

    def column_cycles(self) -> float:
        if not self.on_dsp:
            return super().column_cycles() + 1
        return float(sum(map(self._strip_cycles, self.strips)))

    def column(self, site: CallSite) -> list[str]:
        path = self.across
        lines = [f"int8_t *out = {site.out};"]
        position = 0
        for strip, same in groupby(self.strips):
            sizes = (
                self.read.kernel,
                path.kernel,
                path.stride,
                *strip,
                self.op.inputs,
                self.channels,
            )
            routine = site.constants.routine("strip.S", "strip", *sizes, path.pads, self.mode)
            count = len(list(same))
            strips = f"{position}, {strip.positions}, {count}"
            lines.append(f"dl_strips({self.filter}, {routine}, taps, {strips}, out);")
            position += count * strip.positions
        lines.append(f"dl_clamp_all(out, {self.layer.features}, {self.layer.name}_filter.range);")
        return text.if_dsp(lines, super().column(site))

    def dsp_form(self, site: CallSite) -> Form:
        by_row = self.rows.weights.reshape(self.op.weights.shape[:3])
        taps = np.pad(by_row, [(0, 0), (0, 0), (0, 2)])[..., [0, 1, 1, 2]].astype(np.int8)
        biases = self.rows.dsp_bias(self.op.input_zero)[:, None]
        if self.across.pads:  # a tap that is left out has no zero point to take off
            at_the_ends = biases + self.op.input_zero * by_row.sum(axis=1)[:, [0, -1]]
            biases = np.hstack([at_the_ends, biases])
        channels = zip(biases, taps, self.rows.factors, strict=True)
        return Form(word_table(part for channel in channels for part in channel), None, {})
