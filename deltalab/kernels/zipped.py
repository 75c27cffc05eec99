"""Depthwise convolution of several columns along time, which share their inputs and weights."""

import numpy as np

from deltalab.kernels import text
from deltalab.kernels.depthwise import DepthwiseKernel
from deltalab.kernels.dot import in_patch_order
from deltalab.kernels.filter import Form, word_table
from deltalab.kernels.kernel import CallSite

MOST_TAPS = 13  # that zipped.S spells out
LARGEST_OFFSET = 4095  # of a load


class ZippedKernel(DepthwiseKernel):
    name = "depthwise, several columns at once"

    def applies(self) -> bool:
        shape = not self.has_second_axis and self.op.multiplier == 1 and self.op.inputs % 4 == 0
        reach = self.read.kernel <= MOST_TAPS and self.read.dilation == 1
        fits = 2 * self.op.inputs * (self.steps + 1) <= LARGEST_OFFSET
        return shape and reach and fits and self.read.stride in (1, 2) and self.has_routine

    @property
    def columns_per_call(self) -> int:
        return 6 // self.read.stride

    @property
    def steps(self) -> int:
        """Of two taps. At stride 1, every other output is a tap behind."""
        return (self.read.kernel + 3 - self.read.stride) // 2

    @property
    def workspace(self) -> dict[str, int]:
        return {"patch": (self.steps + 2) * self.op.inputs}

    def cycles(self, columns: range) -> float:
        if not self.on_dsp:
            return super().cycles(columns) + 1
        full, rest = divmod(len(columns), self.columns_per_call)
        last = self._call_cycles(rest) if rest else 0
        return full * self._call_cycles(self.columns_per_call) + last

    def _call_cycles(self, columns: int) -> float:
        outputs = self.columns_per_call if columns > 2 else 2
        channel = 6 + outputs * (0.8 + self.mode.cycles) + self.steps * (outputs + 5.5)
        taps = (columns - 1) * self.read.stride + self.read.kernel
        moved_rows = (columns + 1) // 2 + (taps + 1) // 2
        return 70 + self.op.inputs * channel + moved_rows * (22 + 1.7 * self.op.inputs)

    def call(self, site: CallSite) -> list[str]:
        portable = super().call(site)
        size = self.op.inputs
        most = self.columns_per_call
        zip_two = [
            f"const int8_t *const tap = {site.tap(self.read, 'j')};",
            "const int next = j + (j < last);",
            f"dl_zip(rows + j * {size}, tap, {site.tap(self.read, 'next')}, {size});",
        ]
        unzip_two = [
            f"int8_t *const row = rows + (i - at) * {size}, *const out = {site.out};",
            "i += i + 1 < at + count;",
            f"dl_unzip({self.filter}, row, out, {site.out});",
        ]
        body = [
            f"const int count = end - at < {most} ? end - at : {most};",
            f"const int last = (count - 1) * {self.read.stride} + {self.read.kernel - 1};",
            "int8_t *const rows = (int8_t *)s->patch;",
            *text.rolled("for (int i = at, j = 0; j <= last; j += 2)", zip_two),
            f"dl_zipped({self.filter}, rows, count);",
            *text.rolled("for (int i = at; i < at + count; i++)", unzip_two),
        ]
        calls = text.block(f"for (int at = first; at < end; at += {most})", body)
        return text.if_dsp(calls, portable)

    def dsp_form(self, site: CallSite) -> Form:
        size = text.round_up(2 * self.steps)
        taps = in_patch_order(np.pad(self.rows.weights, [(0, 0), (0, size - self.row_size)]), size)
        biases = self.rows.dsp_bias(self.op.input_zero)[:, None]
        channels = zip(biases, taps.astype(np.int8), self.rows.factors, strict=True)
        fields: text.Fields = {}
        for field, outputs in (("full", self.columns_per_call), ("pair", 2)):
            traits = self.read.kernel, self.read.stride, outputs, self.op.inputs, self.mode
            fields[field] = site.constants.routine("zipped.S", "zipped", *traits)
        return Form(word_table(part for channel in channels for part in channel), None, fields)
