"""A convolution of two neighbouring columns, which share most of their taps as well as weights."""

from functools import cached_property

import numpy as np

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.conv import ConvKernel
from deltalab.kernels.dot import group_channels, halves, in_patch_order
from deltalab.kernels.filter import Form, OutputMode, word_table
from deltalab.kernels.kernel import CallSite, Workspace
from deltalab.model.ops import Across, Conv

TAPS_IN_A_ROUND = 15  # with more, slide.S's code would outgrow a cache of 1 KB
LEAST_SAVED_MACS = 512  # in each column, to be worth a routine without the taps in the padding
ENTRIES_FOR_FOUR = 192  # the most in a patch that two pairs share


class SlideKernel(ConvKernel):
    name = "convolution, two neighbours at once"
    header = "slide.h"
    serves = Conv
    lanes = 4

    def applies(self) -> bool:
        op, read = self.op, self.read
        shape = op.across == Across() and op.groups == 1 and op.inputs % 2 == self.outputs % 4 == 0
        neighbours = read.stride == read.dilation and 2 <= read.kernel <= 14
        return (
            shape and neighbours and self.mode is not None and not (self.offset or self.conv.wide)
        )

    @property
    def columns_per_call(self) -> int:
        return 2

    @property
    def steps(self) -> int:
        """In a round of the loop."""
        taps = TAPS_IN_A_ROUND - (not self.rows.lines)  # other outputs take more code
        return min(taps // self.read.kernel, self.op.inputs // 2)

    @cached_property
    def straight(self) -> int:
        return self.steps if self.steps == self.op.inputs // 2 else 0

    @property
    def columns_at_once(self) -> int:
        return 4 if (self.read.kernel + 3) * self.op.inputs <= ENTRIES_FOR_FOUR else 2

    @property
    def pitch(self) -> int:
        """The columns in a patch."""
        return self.read.kernel - 1 + self.columns_at_once

    @property
    def workspace(self) -> Workspace:
        return Workspace(patch=max(self.depth, self.pitch * self.op.inputs))

    @cached_property
    def _padding(self) -> tuple[int, int]:
        """The taps that are padding for both of the first two columns, and of the last two."""
        if self.layer.columns < 4 or not self.skips:
            return 0, 0
        second, last_but_one = self.read.taps(np.array([1, self.layer.columns - 2]))
        return int((second < 0).sum()), int((last_but_one >= self.sources[0].columns).sum())

    @cached_property
    def left_out(self) -> int:
        """Of those taps. Both ends share one routine."""
        taps = min((taps for taps in self._padding if taps), default=0)
        saved = taps * self.conv.macs // self.read.kernel
        return taps if taps < self.read.kernel and saved >= LEAST_SAVED_MACS else 0

    @property
    def _shorter_pairs(self) -> dict[int, range]:
        """By their first column, the pairs that leave out taps, and the taps that they keep."""
        taps, columns = range(self.read.kernel), (0, self.layer.columns - 2)
        kept = taps[self.left_out :], taps[: len(taps) - self.left_out]
        ends = zip(columns, kept, self._padding, strict=True)
        return {column: own for column, own, padding in ends if padding and self.left_out}

    def cycles(self, isa: Isa, first: int, end: int) -> float:
        if isa is not Isa.DSP or self.mode is None:
            return super().cycles(isa, first, end) + 1
        taps, pairs = self.read.kernel, self.op.inputs // 2
        group = pairs * (14 * taps + 1) + 6 * -(-pairs // self.steps) + 43 + 8 * self.mode.cycles
        group -= 10 if self.straight else 0
        call = 75 + self.outputs // 4 * group + self.widen_cycles(isa, taps + 1)
        shorter = sum(column in range(first, end - 1, 2) for column in self._shorter_pairs)
        saved = (
            shorter * self.left_out * (self.outputs // 4 * pairs * 14 + self.widen_cycles(isa, 1))
        )
        if self.columns_at_once == 4:
            saved += (end - first + 1) // 4 * self.widen_cycles(isa, taps - 1)
        return -((first - end) // 2) * (call + self.addressing(isa, 1)) - saved

    def call(self, site: CallSite) -> list[str]:
        return text.if_dsp(site.each_column(self.column(site)), super().call(site))

    def column(self, site: CallSite) -> list[str]:
        about, read = self.filter(site), self.read
        tap = site.tap(read, "j")
        widen = f"dl_widen({about}, dl_slide_column(s->patch, j + place), {tap}, {self.op.inputs});"
        loop = f"for (int j = dl_first_new({about}, taps, place); j <= taps.end - alone; j++)"
        sizes = f"{self.steps}, place - alone, taps"
        taps = f"dl_span taps = {{0, {read.kernel}}};"
        shorter = [
            line
            for column, own in self._shorter_pairs.items()
            for line in text.block(
                f"if (i == {column} && !alone)", [f"taps = (dl_span){{{own.start}, {own.stop}}};"]
            )
        ]
        return [
            "const int alone = i + 1 == end;",
            f"const int place = (i - first) & {self.columns_at_once - 2} ? 2 : alone;",
            taps,
            *shorter,
            f"int8_t *const out = {site.out};",
            "DL_ROLLED",
            *text.block(loop, [widen]),
            "i += !alone;",
            f"dl_slide({about}, {self.weights}, s->patch, {sizes}, out, {site.out});",
        ]

    def dsp_form(self, site: CallSite, mode: OutputMode) -> Form:
        rows, taps = self.rows, self.read.kernel
        ordered = in_patch_order(rows.weights, self.tap_size)[:, : taps * self.tap_size]
        weights, channels = [], []
        for own in np.arange(self.outputs).reshape(-1, 4):
            whole = halves(ordered[own], offset=False)[0].reshape(2, taps, -1, 2)
            weights.append(whole.transpose(2, 1, 0, 3).astype("<i2", order="C").view(np.int8))
            channels += group_channels(rows, own, offset=False)
        fields: text.Fields = {"lanes": self.lanes, "pitch": self.pitch}
        fields |= {"weight_bytes": rows.weights.size, "straight": self.straight}
        return Form(word_table(weights), word_table(channels), fields | self.routines(site, mode))

    def routines(self, site: CallSite, mode: OutputMode) -> text.Fields:
        def routine(padding: int) -> str:
            sizes = self.read.kernel - padding, padding, self.pitch, self.steps
            return site.constants.routine(["slide.S"], "slide", *sizes, mode, self.straight)

        return {"pair": routine(0), "fewer": routine(self.left_out)}
