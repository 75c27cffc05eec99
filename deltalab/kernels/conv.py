"""Convolution and dense: each position's inputs are widened to a patch, for the dot products."""

from functools import cached_property
from math import ceil, gcd

import numpy as np

from deltalab.kernels import text
from deltalab.kernels.dot import DotKernel, loop_cycles
from deltalab.kernels.kernel import CallSite
from deltalab.model.ops import Conv, Weighted

LEAST_SKIPPED_MACS = 128  # for a smaller tap, finding the span costs more than it saves
MAX_PAIRED_DEPTH = 2040  # the second patch lies a 12-bit offset after the first
MOST_SLOW_STEPS = 4  # without a loop, where fetching code takes time
MOST_UNROLLED_DEPTH = 160  # beyond it, the loop over the taps costs less than its code


class ConvKernel(DotKernel[Weighted]):
    name = "dot products"
    serves = Weighted
    most_straight_steps = 3  # that are worth a routine of their own
    spelled_fetches = 0.15  # most of its code is in routines

    def applies(self) -> bool:
        """A depthwise layer with few channels is a small matrix too."""
        return isinstance(self.op, Conv) or self.op.inputs < 4

    @cached_property
    def matrix(self) -> Conv:
        op = self.op
        if isinstance(op, Conv):
            return op
        reads_input = np.eye(op.inputs, dtype=bool).repeat(op.multiplier, axis=0)[:, None, None]
        return Conv(op.weights * reads_input, op.bias, op.input_zero, op.output, op.across)

    @cached_property
    def is_line(self) -> bool:
        """Whether a column is one patch, which is then filled as its taps are found."""
        return self.across.out_width == self.matrix.groups == 1

    @cached_property
    def skips(self) -> bool:
        """Whether taps in the padding are left out: those that add nothing, but would take time."""
        tap_macs = self.matrix.macs // self.read.kernel
        is_worth_it = tap_macs >= LEAST_SKIPPED_MACS and self._unit < self.read.kernel
        return self.read.fill == self.op.input_zero and is_worth_it

    @property
    def _unit(self) -> int:
        """The fewest taps that fill whole steps of four entries."""
        return 4 // gcd(4, self.tap_size)

    @cached_property
    def straight(self) -> int:
        steps = self.depth // 4
        skips = self._real_taps.min() < self.read.kernel
        most = min(self.most_straight_steps, MOST_SLOW_STEPS if self.fetch_waits else steps)
        return steps if steps <= most and not (skips or self.offset) else 0

    @property
    def stack_bytes(self) -> int:
        pointers = 0 if self.is_line else self.columns_per_call * self.read.kernel
        return super().stack_bytes + 4 * pointers

    @cached_property
    def _real_taps(self) -> np.ndarray:
        """For each column, the taps that are not padding with the zero point."""
        taps = self.read.taps(np.arange(self.layer.columns))
        first, end = ((taps < limit).sum(axis=1) for limit in (0, self.sources[0].columns))
        count = np.minimum(end + -end % self._unit, self.read.kernel) - first + first % self._unit
        return np.where((first < end) & self.skips, count, self.read.kernel)

    @property
    def _pairs_columns(self) -> bool:
        """As dl_columns: a narrow column of odd width finds its partner in the next."""
        return self.across.out_width in (1, 3, 5, 7)

    def mean_taps(self, columns: range) -> float:
        """Those that a column multiplies. Two columns in a pair both take all that either needs."""
        if self.op.input_zero != -128 and not self.on_dsp:
            return self.read.kernel
        taps = self._real_taps[columns].tolist()
        if self.on_dsp and self.columns_per_call == 2 and self._pairs_columns:
            taps[: len(taps) // 2 * 2] = 2 * list(map(max, taps[::2], taps[1::2]))
        return sum(taps) / len(taps)

    @cached_property
    def _scatter_cycles(self) -> float:
        """What a tap adds, on average, for the positions whose pixels do not lie in a row."""
        path = self.across
        starts = np.arange(path.out_width) * path.stride - path.pad
        scattered = (starts < 0) | (starts + path.kernel > path.width) | (path.dilation > 1)
        channels = self.tap_size // path.kernel
        pixel = self.by_isa(5, 8, 14) + (4 * channels if channels % 4 else 0)
        return pixel * path.kernel * float(scattered.mean()) if path.kernel > 1 else 0

    def gather_cycles(self, taps: float) -> float:
        loop = self.by_isa(12, 15, 30) if self.across.out_width > 1 or self.read.pad > 0 else 0
        return loop + taps * (self.widen_cycles + self._scatter_cycles)

    def passes(self, columns: range) -> float:
        together = self.columns_per_call if self.on_dsp else 1
        calls = ceil(len(columns) * self.across.out_width / together)
        return calls * self.mean_taps(columns) / self.read.kernel

    def cycles(self, columns: range) -> float:
        taps = self.mean_taps(columns)
        patch = self.gather_cycles(taps) + self.dot_cycles(taps * self.tap_size)
        return len(columns) * (self.across.out_width * self.matrix.groups * patch + self.addressing)

    def spelling(self) -> tuple[float, int]:
        """GCC warns of the array of taps if it unrolls a loop over a span of them."""
        return (0, 0) if self.skips and not self.is_line else super().spelling()

    def call(self, site: CallSite) -> list[str]:
        """`columns` from `at` on are gathered, and then multiplied together."""
        about = self.filter
        taps = self.read.kernel
        if self.is_line:
            setup = []
            entry = f"k * ({about})->pair_spacing + j * {self.tap_size}"
            entries = f"dl_entry({about}, s->patch, {entry})"
            keep = f"dl_gather_tap({about}, tap, 0, dl_in_a_row({about}, 0), {entries});"
            outs = "columns, outs[0], outs[1]"
            call = f"dl_multiply_patches({about}, {self.ram}, s->patch, span, {outs});"
        else:
            setup = [f"const int8_t *taps[{self.columns_per_call * taps}];"]
            keep = f"taps[k * {taps} + j] = tap;"
            call = f"dl_conv({about}, {self.ram}, taps, span, outs, columns, s->patch);"
        is_small = taps <= text.MOST_UNROLLED and self.depth <= MOST_UNROLLED_DEPTH
        column = [
            "const int i = at + k;",
            f"outs[k] = {site.out};",
            *text.rolled(
                "for (int j = span.first; j < span.end; j++)",
                [f"const int8_t *tap = {site.tap(self.read, 'j')};", keep],
                unrolled=is_small and not (site.pads(self.read) and self.skips),
            ),
        ]
        body = [
            f"columns = dl_columns({about}, end - at, {self.is_spelled});",
            f"const dl_span span = {self.span(site)};",
            "int8_t *outs[2] = {NULL, NULL};",
            *setup,
            "int k = columns - 1;",
            "DL_ROLLED",
            "do {",
            *text.indented(column),
            f"}} while (dl_one_less({about}, &k, {self.is_spelled}));",
            call,
        ]
        return text.block("for (int at = first, columns; at < end; at += columns)", body)

    @property
    def is_spelled(self) -> str:
        return f"DL_KNOWN(end - first) && end - first <= {self.columns_at_once}"

    def span(self, site: CallSite) -> str:
        read = self.read
        if not (site.pads(read) and self.skips):
            return f"(dl_span){{0, {read.kernel}}}"
        early = text.linear((read.stride, "at"), (-read.pad, ""))
        late = text.linear((read.stride, "(at + columns - 1)"), (-read.pad, ""))
        columns = self.sources[0].columns
        return f"dl_real_taps({self.filter}, {early}, {late}, {read.dilation}, {columns})"


class PairKernel(ConvKernel):
    """On the DSP path, two positions share each load of a weight."""

    name = "dot products, two positions at once"
    lanes = 4
    most_straight_steps = 7
    columns_per_call = 2

    def applies(self) -> bool:
        if not super().applies() or not self.has_routine or self.op.wide:
            return False
        return self.matrix.groups == 1 and self.outputs >= 4 and self.depth <= MAX_PAIRED_DEPTH

    def cycles(self, columns: range) -> float:
        singly = super().cycles(columns)
        if not self.on_dsp:
            return singly + 1
        width = self.across.out_width
        pairs = len(columns) * width // 2 if self._pairs_columns else len(columns) * (width // 2)
        depth = self.mean_taps(columns) * self.tap_size
        products = 15 * ceil(depth / 2) - 10 if self.straight else loop_cycles(depth, 30)
        together = products + 40 + 8 * self.mode.cycles
        saved = self.outputs // 4 * (2 * self.group_cycles(4, depth) - together) + 25
        return singly - pairs * saved + 10

    def pair_spacing(self, site: CallSite) -> int:
        """Entries from the first patch to the second. Layers that agree on it share a routine."""
        return max(other.depth for other in site.kernels.values() if type(other) is type(self))

    def routines(self, site: CallSite) -> text.Fields:
        spacing = self.pair_spacing(site)
        halves = max(2, ceil(self.row_size / 2)) if self.straight else 0
        pair = site.constants.routine(
            "dot.S", "pair", 2 * spacing, self.mode, self.offset, halves, self.round_steps
        )
        return super().routines(site) | {"pair": pair, "pair_spacing": spacing}
