"""A convolution that works one column ahead, so that a weight serves two even at stride 1."""

import math

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.filter import OutputMode
from deltalab.kernels.kernel import Array, CallSite
from deltalab.kernels.slide import SlideKernel

LEAST_WEIGHTS = 2000  # edges need slide.S as well, and a small layer is not worth the code of both


class AheadKernel(SlideKernel):
    name = "convolution, a column ahead"
    header = "ahead.h"
    straight = 0
    columns_at_once = 2

    def applies(self) -> bool:
        if not self.steady:
            return False
        if self.beside_edges and (self.op.weights.size < LEAST_WEIGHTS or self.steady.phases > 1):
            return False
        return super().applies() and self.outputs % 8 == 0

    @property
    def beside_edges(self) -> bool:
        return bool(self.steady and self.steady.beside_edges)

    @property
    def pitch(self) -> int:
        return self.read.kernel + self.beside_edges

    @property
    def resume_steps(self) -> int:
        return min(8, self.op.inputs // 2)

    @property
    def state(self) -> list[Array]:
        assert self.steady
        words = self.steady.phases * (1 + self.outputs // 2)
        return [Array(f"{self.layer.name}_ahead", 4, words), *super().state]

    def spelling(self, columns: int) -> tuple[float, float]:
        """Code for each two columns would part the pairs that follow the new column."""
        return 0, math.inf

    def cycles(self, isa: Isa, first: int, end: int) -> float:
        assert self.steady
        if isa is not Isa.DSP or self.mode is None or first != self.steady.column:
            return super().cycles(isa, first, end)
        taps, pairs = self.read.kernel, self.op.inputs // 2
        rounds = -(-pairs // self.steps) - (-pairs // self.resume_steps)
        two_groups = pairs * (14 * taps + 6) + 6 * rounds + 82 + 8 * self.mode.cycles
        calls = 125 + self.widen_cycles(isa, taps) + self.addressing(isa, 1)
        return calls + self.outputs // 8 * two_groups + super().cycles(isa, first + 1, end)

    def column(self, site: CallSite) -> list[str]:
        assert self.steady
        own = self._steady_column(site, self.steady.own_part(self.state[0]))
        if not self.beside_edges:
            return own
        steady = text.block(f"if (i == {self.steady.column})", [*own, "continue;"])
        return [*steady, *super().column(site)]

    def _steady_column(self, site: CallSite, state: str) -> list[str]:
        about, read = self.filter(site), self.read
        entry = text.linear((2, "j"), (2 * self.beside_edges, ""))
        widen = f"dl_widen({about}, s->patch + {entry}, {site.tap(read, 'j')}, {self.op.inputs});"
        sizes = f"{self.steps}, {self.resume_steps}"
        return [
            "DL_UNROLL" if self.depth <= 96 else "DL_ROLLED",
            *text.block(f"for (int j = 0; j < {read.kernel}; j++)", [widen]),
            f"dl_ahead_column({about}, {self.weights}, s->patch, {sizes}, {state}, {site.out});",
        ]

    def routines(self, site: CallSite, mode: OutputMode) -> text.Fields:
        taps, routine, spare = self.read.kernel, site.constants.routine, self.beside_edges
        return (super().routines(site, mode) if self.beside_edges else {}) | {
            "full": routine(["ahead.S"], "ahead", taps, self.steps, mode, spare),
            "rest": routine(["ahead.S"], "resume", taps, self.resume_steps, mode, spare),
        }
