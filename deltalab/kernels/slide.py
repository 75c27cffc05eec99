"""A convolution of two neighbouring columns, which share most of their taps as well as weights."""

from functools import cached_property
from math import ceil

import numpy as np

from deltalab.kernels import text
from deltalab.kernels.conv import ConvKernel
from deltalab.kernels.dot import CHANNEL_BYTES, in_patch_order
from deltalab.kernels.filter import Form, word_table
from deltalab.kernels.kernel import CallSite
from deltalab.model.ops import Conv

TAPS_IN_A_ROUND = 15  # with more, slide.S's code would outgrow a cache of 1 KB
MOST_SLOW_TAPS = 12  # without a loop, where fetching code takes time
LEAST_SAVED_MACS = 512  # in each column, to be worth a routine without the taps in the padding
ENTRIES_FOR_FOUR = 192  # the most in a patch that two pairs share, which keeps it small


class SlideKernel(ConvKernel):
    name = "convolution, two neighbours at once"
    serves = Conv
    lanes = 4
    columns_per_call = 2

    def applies(self) -> bool:
        if self.has_second_axis or self.op.groups > 1 or self.op.inputs % 2 or self.outputs % 4:
            return False
        slides = self.read.stride == self.read.dilation and 1 < self.read.kernel < TAPS_IN_A_ROUND
        return slides and self.has_routine and not (self.offset or self.op.wide)

    @cached_property
    def fitting_steps(self) -> int:
        """In a round of the loop. Each takes two inputs through every tap."""
        taps = TAPS_IN_A_ROUND - (not self.rows.lines)  # other outputs take more code
        return min(taps // self.read.kernel, self.op.inputs // 2)

    @cached_property
    def steps(self) -> int:
        if self.row_size <= 2 * MOST_SLOW_TAPS:
            return self.fitting_steps
        return self.best_round(self.op.inputs // 2, 14 * self.read.kernel, self.fitting_steps)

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
    def patch_size(self) -> int:
        return max(self.depth, self.pitch * self.op.inputs)

    @cached_property
    def _shorter_pairs(self) -> dict[int, range]:
        """By their first column, the pairs at the ends that leave out padding, and their taps."""
        last_pair = self.layer.columns - 2
        if last_pair < 2 or not self.skips:
            return {}
        second, last_but_one = self.read.taps(np.array([1, last_pair]))
        padding = {0: sum(second < 0), last_pair: sum(last_but_one >= self.sources[0].columns)}
        left_out = min(filter(None, padding.values()), default=0)  # both ends share one routine
        taps = range(self.read.kernel)
        if left_out == len(taps) or left_out * self.matrix.macs < LEAST_SAVED_MACS * len(taps):
            return {}
        kept = {0: taps[left_out:], last_pair: taps[:-left_out]}
        return {column: kept[column] for column in kept if padding[column]}

    @property
    def _left_out(self) -> int:
        return self.read.kernel - min(
            map(len, self._shorter_pairs.values()), default=self.read.kernel
        )

    def cycles(self, columns: range) -> float:
        if not self.on_dsp:
            return super().cycles(columns) + 1
        steps = self.op.inputs // 2
        group = (
            steps
            + 6 * ceil(steps / self.fitting_steps)
            + (33 if steps == self.fitting_steps else 43)
        )
        call = 75 + self.outputs // 4 * (group + 8 * self.mode.cycles) + self.widen_cycles
        tap = self.outputs // 4 * steps * 14 + self.widen_cycles
        cycles = ceil(len(columns) / 2) * (call + self.read.kernel * tap + self.addressing)
        shorter = sum(column in columns[:-1:2] for column in self._shorter_pairs)
        if self.columns_at_once == 4:
            cycles -= (len(columns) + 1) // 4 * (self.read.kernel - 1) * self.widen_cycles
        return cycles - shorter * self._left_out * tap

    def call(self, site: CallSite) -> list[str]:
        return text.if_dsp(text.each_column(self.column(site)), super().call(site))

    def column(self, site: CallSite) -> list[str]:
        lines = [
            "const int alone = i + 1 == end;",
            f"const int place = (i - first) & {self.columns_at_once - 2} ? 2 : alone;",
            f"dl_span taps = {{0, {self.read.kernel}}};",
        ]
        for column, taps in self._shorter_pairs.items():
            fewer = f"taps = (dl_span){{{taps.start}, {taps.stop}}};"
            lines += text.block(f"if (i == {column} && !alone)", [fewer])
        loop = f"for (int j = dl_first_new({self.filter}, taps, place); j <= taps.end - alone; j++)"
        entry = "dl_slide_column(s->patch, j + place)"
        widen = f"dl_widen({self.filter}, {entry}, {site.tap(self.read, 'j')}, {self.op.inputs});"
        sizes = f"{self.steps}, place - alone, taps"
        return [
            *lines,
            f"int8_t *const out = {site.out};",
            *text.rolled(loop, [widen]),
            "i += !alone;",
            f"dl_slide({self.filter}, {self.ram}, s->patch, {sizes}, out, {site.out});",
        ]

    def dsp_form(self, site: CallSite) -> Form:
        ordered = in_patch_order(self.rows.weights, self.tap_size)[:, : self.row_size]
        weights = []
        channels = []
        for group in np.arange(self.outputs).reshape(-1, 4):
            whole = self.halves(ordered[group])[0].reshape(2, self.read.kernel, -1, 2)
            weights.append(whole.transpose(2, 1, 0, 3).astype("<i2", order="C").view(np.int8))
            channels += self.group_entry(group)
        fields = {
            "lanes": self.lanes,
            "pitch": self.pitch,
            "weight_bytes": ordered.size,
            "channel_bytes": CHANNEL_BYTES * self.outputs,
            "straight": self.straight,
            **self.routines(site),
        }
        return Form(word_table(weights), word_table(channels), fields)

    def routines(self, site: CallSite) -> text.Fields:
        traits = self.pitch, self.steps, self.mode, self.straight
        return {
            field: site.constants.routine(
                "slide.S", "slide", self.read.kernel - fewer, fewer, *traits
            )
            for field, fewer in (("pair", 0), ("fewer", self._left_out))
        }
