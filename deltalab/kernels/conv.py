"""Convolution and dense: each position's inputs are widened to a patch, for the dot products."""

import math
from functools import cached_property

import numpy as np

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.dot import DotKernel, loop_cycles
from deltalab.kernels.filter import OutputMode
from deltalab.kernels.kernel import SECOND_AXIS_BYTES, CallSite, Workspace, by_isa
from deltalab.model.graph import Read
from deltalab.model.ops import Across, Conv, Weighted

LEAST_SKIPPED_MACS = 128  # for a smaller tap, finding the span costs more than it saves
MAX_PAIRED_DEPTH = 2040  # the second patch lies a 12-bit offset after the first


class ConvKernel(DotKernel[Weighted]):
    name = "dot products"
    header = "conv.h"
    serves = Weighted
    most_straight_steps = 3

    def applies(self) -> bool:
        """A depthwise layer with few channels is a small matrix too."""
        return isinstance(self.op, Conv) or self.op.inputs < 4

    @cached_property
    def conv(self) -> Conv:
        op = self.op
        if isinstance(op, Conv):
            return op
        own = np.arange(len(op.weights))[:, None] * op.inputs // len(op.weights) == range(op.inputs)
        return Conv(op.weights * own[:, None, None], op.bias, op.input_zero, op.output, op.across)

    @property
    def read(self) -> Read:
        return self.layer.reads[0]

    @cached_property
    def is_line(self) -> bool:
        """Whether a column is one patch, which is then filled as its taps are found."""
        return self.op.across.out_width == self.conv.groups == 1

    @cached_property
    def skips(self) -> bool:
        """Whether taps in the padding are left out: those that add nothing, but would take time."""
        tap_macs = self.conv.macs // self.read.kernel
        is_worth_it = tap_macs >= LEAST_SKIPPED_MACS and self._unit < self.read.kernel
        return self.read.fill == self.op.input_zero and is_worth_it

    @property
    def _unit(self) -> int:
        """The fewest taps that fill whole steps of four entries."""
        return 4 // math.gcd(4, self.tap_size)

    @cached_property
    def straight(self) -> int:
        steps, skips = self.depth // 4, self._real_taps.min() < self.read.kernel
        return steps if steps <= self.most_straight_steps and not (skips or self.offset) else 0

    @property
    def workspace(self) -> Workspace:
        return Workspace(patch=self.columns_per_call * self.depth)

    @property
    def stack_bytes(self) -> int:
        pointers = 0 if self.is_line else self.columns_per_call * self.read.kernel
        return 4 * pointers + SECOND_AXIS_BYTES * (self.op.across != Across())

    @cached_property
    def _real_taps(self) -> np.ndarray:
        """For each column, the taps that are not padding with the zero point."""
        first_taps = np.arange(self.layer.columns) * self.read.stride - self.read.pad
        ends = np.array([[0], [self.sources[0].columns]])
        first, end = np.clip(-((first_taps - ends) // self.read.dilation), 0, self.read.kernel)
        taps = np.minimum(end + -end % self._unit, self.read.kernel) - (first - first % self._unit)
        return np.where((first < end) & self.skips, taps, self.read.kernel)

    def _mean_taps(self, isa: Isa, first: int, end: int) -> float:
        """Those that a column multiplies. Two columns in a pair both take all that either needs."""
        if self.op.input_zero != -128 and (isa is not Isa.DSP or self.mode is None):
            return self.read.kernel
        taps = self._real_taps[first:end].tolist()
        pairs_columns = self.columns_per_call == 2 and self.op.across.out_width in (1, 3, 5, 7)
        if isa is Isa.DSP and pairs_columns:
            taps[: len(taps) // 2 * 2] = 2 * list(map(max, taps[::2], taps[1::2]))
        return sum(taps) / len(taps)

    @cached_property
    def _scattered_pixels(self) -> float:
        """For each tap, the mean of the pixels that are widened one by one."""
        a = self.op.across
        starts = np.arange(a.out_width) * a.stride - a.pad
        scattered = (starts < 0) | (starts + a.kernel > a.width) | (a.dilation > 1)
        return a.kernel * float(scattered.mean()) if a.kernel > 1 else 0

    def _gather_cycles(self, isa: Isa, taps: float) -> float:
        channels = self.tap_size // self.op.across.kernel
        each = by_isa(isa, 5, 8, 14) + 4 * channels * bool(channels % 4)
        loop = by_isa(isa, 12, 15, 30) * (self.op.across.out_width > 1 or self.read.pad > 0)
        return loop + self.widen_cycles(isa, taps) + taps * self._scattered_pixels * each

    def cycles(self, isa: Isa, first: int, end: int) -> float:
        taps = self._mean_taps(isa, first, end)
        each = self._gather_cycles(isa, taps) + self.dot_cycles(isa, taps * self.tap_size)
        patches = (end - first) * self.op.across.out_width * self.conv.groups
        return patches * each + self.addressing(isa, end - first)

    def spelling(self, columns: int) -> tuple[float, float]:
        """GCC warns of the array of taps if it unrolls a loop over a span of them."""
        return (0, math.inf) if self.skips and not self.is_line else super().spelling(columns)

    def call(self, site: CallSite) -> list[str]:
        """`columns` from `at` on are gathered, and then multiplied together."""
        about, read = self.filter(site), self.read
        if self.is_line:
            entry = f"k * ({about})->pair_spacing + j * {self.tap_size}"
            entries = f"dl_entry({about}, s->patch, {entry})"
            setup, keep = [], f"dl_gather_tap({about}, tap, 0, dl_in_a_row({about}, 0), {entries});"
            call = self._multiply(
                site, f"{self.weights}, s->patch, span, columns, outs[0], outs[1]"
            )
        else:
            setup = [f"const int8_t *taps[{self.columns_per_call * read.kernel}];"]
            keep = f"taps[k * {read.kernel} + j] = tap;"
            call = f"dl_conv({about}, {self.weights}, taps, span, outs, columns, s->patch);"
        is_small = read.kernel <= 8 and self.depth <= 160 and not (site.pads(read) and self.skips)
        column = [
            "const int i = at + k;",
            f"outs[k] = {site.out};",
            "DL_UNROLL" if is_small else "DL_ROLLED",
            *text.block(
                "for (int j = span.first; j < span.end; j++)",
                [f"const int8_t *tap = {site.tap(read, 'j')};", keep],
            ),
        ]
        body = [
            f"columns = dl_columns({about}, end - at, {self._is_spelled});",
            f"const dl_span span = {self._span(site, about)};",
            "int8_t *outs[2] = {NULL, NULL};",
            *setup,
            "int k = columns - 1;",
            "DL_ROLLED",
            "do {",
            *text.indented(column),
            f"}} while (dl_one_less({about}, &k, {self._is_spelled}));",
            call,
        ]
        return text.block("for (int at = first, columns; at < end; at += columns)", body)

    def _multiply(self, site: CallSite, arguments: str) -> str:
        return f"dl_multiply_patches({self.filter(site)}, {arguments});"

    @property
    def _is_spelled(self) -> str:
        return f"DL_KNOWN(end - first) && end - first <= {self.columns_at_once}"

    def _span(self, site: CallSite, about: str) -> str:
        read = self.read
        if not (site.pads(read) and self.skips):
            return f"(dl_span){{0, {read.kernel}}}"
        early = text.linear((read.stride, "at"), (-read.pad, ""))
        late = text.linear((read.stride, "(at + columns - 1)"), (-read.pad, ""))
        return f"dl_real_taps({about}, {early}, {late}, {read.dilation}, {self.sources[0].columns})"


class PairKernel(ConvKernel):
    """On the DSP path, two positions share each load of a weight."""

    name = "dot products, two positions at once"
    lanes = 4
    most_straight_steps = 7

    def applies(self) -> bool:
        if not super().applies() or self.mode is None or self.conv.wide:
            return False
        return self.conv.groups == 1 and self.outputs >= 4 and self.depth <= MAX_PAIRED_DEPTH

    @property
    def columns_per_call(self) -> int:
        return 2

    def cycles(self, isa: Isa, first: int, end: int) -> float:
        singly = super().cycles(isa, first, end)
        if isa is not Isa.DSP or self.mode is None:
            return singly + 1
        width = self.op.across.out_width
        pairs = (end - first) * width // 2 if width < 8 else (end - first) * (width // 2)
        taps = self._mean_taps(isa, first, end)
        depth = taps * self.tap_size
        products = 15 * -(-depth // 2) - 10 if self.straight else loop_cycles(depth, 30)
        together = products + 40 + 8 * self.mode.cycles
        saved = self.outputs // 4 * (2 * self._group_cycles(4, depth) - together) + 25
        return singly - pairs * saved + 10

    def pair_spacing(self, site: CallSite) -> int:
        """Entries from the first patch to the second. Layers that agree on it share a routine."""
        return max(each.depth for each in site.kernels.values() if type(each) is type(self))

    def routines(self, site: CallSite, mode: OutputMode) -> text.Fields:
        spacing = self.pair_spacing(site)
        halves = max(2, -(-self.conv.weights[0].size // 2)) if self.straight else 0
        pair = site.constants.routine(["dot.S"], "pair", 2 * spacing, mode, self.offset, halves)
        return super().routines(site, mode) | {"pair": pair, "pair_spacing": spacing}
