"""Depthwise convolution of several columns along time, which share their inputs and weights."""

import numpy as np

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.depthwise import DepthwiseKernel
from deltalab.kernels.dot import in_patch_order
from deltalab.kernels.filter import Form, OutputMode, rows_of, word_table
from deltalab.kernels.kernel import CallSite, Workspace
from deltalab.model.ops import Across

MOST_TAPS = 13
LARGEST_OFFSET = 4095


class ZippedKernel(DepthwiseKernel):
    name = "depthwise, several columns at once"
    header = "zipped.h"

    def applies(self) -> bool:
        op, read = self.op, self.layer.reads[0]
        shape = op.across == Across() and op.multiplier == 1 and op.inputs % 4 == 0
        reach = read.kernel <= MOST_TAPS and read.dilation == 1 and read.stride in (1, 2)
        fits = reach and 2 * op.inputs * (self.rows - 1) <= LARGEST_OFFSET
        return shape and fits and self.mode is not None

    @property
    def stride(self) -> int:
        return self.layer.reads[0].stride

    @property
    def columns_per_call(self) -> int:
        return 6 // self.stride

    @property
    def steps(self) -> int:
        """Of two taps. At stride 1, every other output is a tap behind."""
        return (self.pixels + 1 + (self.stride == 1)) // 2

    @property
    def rows(self) -> int:
        return self.steps + 2

    @property
    def workspace(self) -> Workspace:
        return Workspace(patch=self.rows * self.op.inputs)

    def cycles(self, isa: Isa, first: int, end: int) -> float:
        if isa is not Isa.DSP:
            return super().cycles(isa, first, end) + 1
        full, rest = divmod(end - first, self.columns_per_call)
        last = self._call_cycles(rest) if rest else 0
        return full * self._call_cycles(self.columns_per_call) + last

    def _call_cycles(self, columns: int) -> float:
        assert self.mode is not None
        outputs = self.columns_per_call if columns > 2 else 2
        channel = 6 + outputs * (0.8 + self.mode.cycles) + self.steps * (outputs + 5.5)
        moved_rows = (columns + 1) // 2 + ((columns - 1) * self.stride + self.pixels + 1) // 2
        return 70 + self.op.inputs * channel + moved_rows * (22 + 1.7 * self.op.inputs)

    def call(self, site: CallSite) -> list[str]:
        portable = super().call(site)
        read, size, most = self.layer.reads[0], self.op.inputs, self.columns_per_call
        about = f"&{self.layer.name}_filter"
        zip_two = [
            f"const int8_t *const tap = {site.tap(read, 'j')};",
            "const int next = j + (j < last);",
            f"dl_zip(rows + j * {size}, tap, {site.tap(read, 'next')}, {size});",
        ]
        unzip_two = [
            f"int8_t *const row = rows + (i - at) * {size}, *const out = {site.out};",
            "i += i + 1 < at + count;",
            f"dl_unzip({about}, row, out, {site.out});",
        ]
        body = [
            f"const int count = end - at < {most} ? end - at : {most};",
            f"const int last = (count - 1) * {self.stride} + {read.kernel - 1};",
            "int8_t *const rows = (int8_t *)s->patch;",
            "DL_ROLLED",
            *text.block("for (int i = at, j = 0; j <= last; j += 2)", zip_two),
            f"dl_zipped({about}, rows, count);",
            "DL_ROLLED",
            *text.block("for (int i = at; i < at + count; i++)", unzip_two),
        ]
        calls = text.block(f"for (int at = first; at < end; at += {most})", body)
        return text.if_dsp(calls, portable)

    def dsp_form(self, site: CallSite, mode: OutputMode) -> Form:
        rows, size = rows_of(self.op), -(-self.steps // 2) * 4
        taps = in_patch_order(np.pad(rows.weights, [(0, 0), (0, size - self.pixels)]), size)
        bias = rows.dsp_bias(self.op.input_zero)[:, None]
        channels = zip(bias, taps.astype(np.int8), rows.factors, strict=True)
        fields: text.Fields = {}
        for field, outputs in (("full", self.columns_per_call), ("pair", 2)):
            traits = self.pixels, self.stride, outputs, self.op.inputs, mode
            fields[field] = site.constants.routine(["zipped.S"], "zipped", *traits)
        return Form(word_table([part for own in channels for part in own]), None, fields)
