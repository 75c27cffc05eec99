"""A convolution whose neighbouring positions overlap in one patch, and so are widened once."""

from dataclasses import replace
from functools import cached_property

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.conv import PairKernel
from deltalab.kernels.dot import loop_cycles
from deltalab.kernels.filter import OutputMode
from deltalab.kernels.kernel import CallSite, Workspace, by_isa
from deltalab.model.ops import Across, Conv

ENTRIES = 192  # that a band along the second axis may have, however short its patches
MOST_DEPTH = 1000  # band.S steps over a group's weights with a 12-bit operand


class BandKernel(PairKernel):
    """Along time, or along the second axis if there is one."""

    name = "convolution, overlapping positions"
    header = "band.h"
    serves = Conv

    def applies(self) -> bool:
        along = self.read if self.is_line else self.op.across
        overlaps = along.dilation == 1 and along.stride < along.kernel
        if self.is_line:
            return overlaps and self.op.across == Across() and super().applies()
        fits = self.outputs % 4 == 0 and max(self.outputs, self.depth) <= MOST_DEPTH
        return overlaps and fits and super().applies() and not self.offset

    @cached_property
    def conv(self) -> Conv:
        op = self.op
        assert isinstance(op, Conv)
        if op.across.out_width == 1:
            return op
        slices = op.weights.swapaxes(1, 2).reshape(len(op.weights), op.across.kernel, 1, -1)
        return replace(op, weights=slices, across=Across())

    @cached_property
    def skips(self) -> bool:
        return self.is_line and super().skips

    @cached_property
    def spacing(self) -> int:
        return self.tap_size * (self.read if self.is_line else self.op.across).stride

    @cached_property
    def positions(self) -> int:
        """In a band. Along time, that takes no more room than a pair's two patches."""
        room = max(2 * self.depth, 0 if self.is_line else ENTRIES) - self.depth
        most = self.layer.columns + 1 if self.is_line else self.op.across.out_width
        return min(room // self.spacing + 1, most) // 2 * 2

    @property
    def columns_at_once(self) -> int:
        return self.positions if self.is_line else 1

    @property
    def workspace(self) -> Workspace:
        return Workspace(patch=self.depth + (self.positions - 1) * self.spacing)

    def _gather_cycles(self, isa: Isa, taps: float) -> float:
        """Only what remains for each position: the band's slices are counted apart."""
        return by_isa(isa, 0, 35 + self.depth, 15)

    def cycles(self, isa: Isa, first: int, end: int) -> float:
        count = end - first if self.is_line else self.op.across.out_width
        bands = -(-count // self.positions)
        slices = (count * self.spacing + bands * (self.depth - self.spacing)) / self.tap_size
        if self.is_line:
            taps = self.read.kernel
            fewer = self.addressing(isa, end - first) * (taps - slices / count) / (taps + 1)
            return super().cycles(isa, first, end) + self.widen_cycles(isa, slices) - fewer
        singly = slices * self.tap_size * by_isa(isa, 4.5, 4, 5) if self.op.inputs % 4 else 0
        if self.read.kernel > 8:  # measured: the loop over so many taps costs as much again
            singly *= 2
        column = (
            (singly or self.widen_cycles(isa, slices))
            + slices * 5
            + bands * by_isa(isa, 80, 40, 60)
        )
        if isa is Isa.DSP and self.mode is not None:
            products = loop_cycles(self.depth, 30, 4) + 20 + 8 * self.mode.cycles
            column += self.outputs // 4 * (-(-count // 2) * products + 15 * bands)
        else:
            column += count * (
                self._gather_cycles(isa, 0) + self.dot_cycles(isa, self.conv.weights[0].size)
            )
        return (end - first) * column + self.addressing(isa, end - first)

    def call(self, site: CallSite) -> list[str]:
        about, read, most = self.filter(site), self.read, self.positions
        if not self.is_line:
            across = f"static const dl_across across = {text.across(self.op.across)};"
            call = f"dl_bands({about}, &across, {most}, {self.weights}, taps, {read.kernel}, "
            return [across, *site.each_column([*site.taps(read), f"{call}{site.out}, s->patch);"])]
        entry = f"dl_entry({about}, s->patch, j * {self.tap_size})"
        widen = f"dl_widen({about}, {entry}, {site.tap(read, 'j')}, {self.tap_size});"
        patch = f"dl_entry({about}, s->patch, (at - start) * {self.spacing})"
        multiply = [
            f"columns = dl_columns({about}, stop - at, {self._is_spelled});",
            f"const dl_span span = {self._span(site, about)};",
            "int i = at;",
            f"int8_t *const out = {site.out};",
            "i += columns - 1;",
            f"const void *const patch = {patch};",
            f"dl_multiply_patches({about}, {self.weights}, patch, span, columns, out, {site.out});",
        ]
        slices = text.linear((read.stride, "(stop - start - 1)"), (read.kernel, ""))
        body = [
            f"const int stop = start + {most} < end ? start + {most} : end;",
            "DL_ROLLED",
            *text.block(f"for (int i = start, j = 0; j < {slices}; j++)", [widen]),
            "DL_ROLLED",
            *text.block("for (int at = start, columns; at < stop; at += columns)", multiply),
        ]
        return text.block(f"for (int start = first; start < end; start += {most})", body)

    def pair_spacing(self, site: CallSite) -> int:
        return self.spacing

    def routines(self, site: CallSite, mode: OutputMode) -> text.Fields:
        if self.is_line:
            return super().routines(site, mode)
        traits = 2 * self.spacing, -(-self.conv.weights[0].size // 2), self.outputs, mode
        return {"full": site.constants.routine(["band.S"], "band", *traits)}
