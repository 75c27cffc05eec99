"""A convolution whose neighbouring positions overlap in one patch, and so are widened once."""

from dataclasses import replace
from functools import cached_property
from math import ceil

from deltalab.kernels import text
from deltalab.kernels.conv import PairKernel
from deltalab.kernels.dot import loop_cycles
from deltalab.kernels.kernel import CallSite
from deltalab.model.ops import Across, Conv

ENTRIES = 192  # that a band along the second axis may have, however short its patches
MOST_DEPTH = 1000  # band.S steps over a group's weights with a 12-bit operand


class BandKernel(PairKernel):
    """Along time, or along the second axis if there is one."""

    name = "convolution, overlapping positions"
    serves = Conv

    def applies(self) -> bool:
        along = self.read if self.is_line else self.across
        if along.dilation > 1 or along.stride >= along.kernel or not super().applies():
            return False
        if self.is_line:
            return not self.has_second_axis
        fits = self.outputs % 4 == 0 and max(self.outputs, self.depth) <= MOST_DEPTH
        return fits and not self.offset

    @cached_property
    def matrix(self) -> Conv:
        op = self.op
        assert isinstance(op, Conv)
        if self.across.out_width == 1:
            return op
        slices = op.weights.swapaxes(1, 2).reshape(len(op.weights), self.across.kernel, 1, -1)
        return replace(op, weights=slices, across=Across())

    @cached_property
    def skips(self) -> bool:
        return self.is_line and super().skips

    @cached_property
    def spacing(self) -> int:
        return self.tap_size * (self.read if self.is_line else self.across).stride

    @cached_property
    def positions(self) -> int:
        """In a band. Along time, that takes no more room than a pair's two patches."""
        room = max(2 * self.depth, 0 if self.is_line else ENTRIES) - self.depth
        most = self.layer.columns + 1 if self.is_line else self.across.out_width
        return min(room // self.spacing + 1, most) // 2 * 2

    @property
    def columns_at_once(self) -> int:
        return self.positions if self.is_line else 1

    @property
    def patch_size(self) -> int:
        return self.depth + (self.positions - 1) * self.spacing

    @property
    def ram_unit(self) -> int:
        return self.lanes if self.is_line else self.outputs

    def gather_cycles(self, taps: float) -> float:
        """Only what remains for each position: the band's slices are counted apart."""
        return self.by_isa(0, 35 + self.depth, 15)

    def cycles(self, columns: range) -> float:
        count = len(columns) if self.is_line else self.across.out_width
        bands = ceil(count / self.positions)
        slices = (count * self.spacing + bands * (self.depth - self.spacing)) / self.tap_size
        widening = slices * self.widen_cycles
        taps = self.read.kernel
        if self.is_line:
            fewer_addresses = self.addressing * (count * taps - slices) / (taps + 1)
            return super().cycles(columns) + widening - fewer_addresses
        if self.op.inputs % 4:  # byte by byte; a loop that is not unrolled costs as much again
            widening = (
                slices
                * self.tap_size
                * self.by_isa(4.5, 4, 5)
                * (2 if taps > text.MOST_UNROLLED else 1)
            )
        column = self.addressing + widening + slices * 5 + bands * self.by_isa(80, 40, 60)
        if self.on_dsp:
            products = loop_cycles(self.depth, 30, 4) + 20 + 8 * self.mode.cycles
            column += self.outputs // 4 * (ceil(count / 2) * products + 15 * bands)
        else:
            column += count * (self.gather_cycles(0) + self.dot_cycles(self.row_size))
        return len(columns) * column

    def call(self, site: CallSite) -> list[str]:
        if self.is_line:
            return self._along_time(site)
        bands = f"{self.filter}, &across, {self.positions}, {self.ram}"
        call = f"dl_bands({bands}, taps, {self.read.kernel}, {site.out}, s->patch);"
        across = f"static const dl_across across = {text.across(self.across)};"
        return [across, *text.each_column([*site.taps(self.read), call])]

    def _along_time(self, site: CallSite) -> list[str]:
        entry = f"dl_entry({self.filter}, s->patch, j * {self.tap_size})"
        widen = f"dl_widen({self.filter}, {entry}, {site.tap(self.read, 'j')}, {self.tap_size});"
        patch = f"dl_entry({self.filter}, s->patch, (at - start) * {self.spacing})"
        outs = f"columns, out, {site.out}"
        multiply = [
            f"columns = dl_columns({self.filter}, stop - at, {self.is_spelled});",
            f"const dl_span span = {self.span(site)};",
            "int i = at;",
            f"int8_t *const out = {site.out};",
            "i += columns - 1;",
            f"const void *const patch = {patch};",
            f"dl_multiply_patches({self.filter}, {self.ram}, patch, span, {outs});",
        ]
        slices = text.linear((self.read.stride, "(stop - start - 1)"), (self.read.kernel, ""))
        body = [
            f"const int stop = start + {self.positions} < end ? start + {self.positions} : end;",
            *text.rolled(f"for (int i = start, j = 0; j < {slices}; j++)", [widen]),
            *text.rolled("for (int at = start, columns; at < stop; at += columns)", multiply),
        ]
        return text.block(f"for (int start = first; start < end; start += {self.positions})", body)

    def pair_spacing(self, site: CallSite) -> int:
        return self.spacing

    def routines(self, site: CallSite) -> text.Fields:
        if self.is_line:
            return super().routines(site)
        sizes = 2 * self.spacing, ceil(self.row_size / 2), self.outputs
        return {"full": site.constants.routine("band.S", "band", *sizes, self.mode)}
