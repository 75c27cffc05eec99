"""A convolution that works one column ahead, so that a weight serves two even at stride 1."""

from math import ceil

from deltalab.kernels import text
from deltalab.kernels.kernel import Array, CallSite
from deltalab.kernels.slide import SlideKernel

LEAST_WEIGHTS = 2000  # edges need slide.S as well, and a small layer is not worth the code of both
MOST_RESUME_STEPS = 8  # in a round, whose branch then costs little
MOST_UNROLLED_DEPTH = 96  # beyond it, the loop over the taps costs less than its code


class AheadKernel(SlideKernel):
    name = "convolution, a column ahead"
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
        return self.best_round(self.op.inputs // 2, 10, min(MOST_RESUME_STEPS, self.op.inputs // 2))

    @property
    def ram_unit(self) -> int:
        return self.outputs // 2

    def passes(self, columns: range) -> float:
        return (len(columns) + 0.2) / 2  # the last tap is read in every period

    @property
    def state(self) -> list[Array]:
        assert self.steady
        words = self.steady.phases * (1 + self.outputs // 2)
        return [Array(f"{self.layer.name}_ahead", 4, words), *super().state]

    def spelling(self) -> tuple[float, int]:
        """Code for each two columns would part the pairs that follow the new column."""
        return 0, 0

    def cycles(self, columns: range) -> float:
        assert self.steady
        if not self.on_dsp or columns.start != self.steady.column:
            return super().cycles(columns)
        pairs = self.op.inputs // 2
        rounds = ceil(pairs / self.fitting_steps) + ceil(pairs / MOST_RESUME_STEPS)
        two_groups = pairs * (14 * self.read.kernel + 6) + 6 * rounds + 82 + 8 * self.mode.cycles
        calls = 125 + self.read.kernel * self.widen_cycles + self.addressing
        return calls + self.outputs // 8 * two_groups + super().cycles(columns[1:])

    def column(self, site: CallSite) -> list[str]:
        assert self.steady
        entry = text.linear((2, "j"), (2 * self.beside_edges, ""))
        tap = site.tap(self.read, "j")
        widen = f"dl_widen({self.filter}, s->patch + {entry}, {tap}, {self.op.inputs});"
        loop = f"for (int j = 0; j < {self.read.kernel}; j++)"
        steps = f"{self.steps}, {self.resume_steps}"
        sums = self.steady.part_of(self.state[0])
        ahead = [
            *text.rolled(loop, [widen], unrolled=self.depth <= MOST_UNROLLED_DEPTH),
            f"dl_ahead_column({self.filter}, {self.ram}, s->patch, {steps}, {sums}, {site.out});",
        ]
        if not self.beside_edges:
            return ahead
        steady = text.block(f"if (i == {self.steady.column})", [*ahead, "continue;"])
        return [*steady, *super().column(site)]

    def routines(self, site: CallSite) -> text.Fields:
        routine = site.constants.routine
        traits = self.mode, self.beside_edges
        return (super().routines(site) if self.beside_edges else {}) | {
            "full": routine("ahead.S", "ahead", self.read.kernel, self.steps, *traits),
            "rest": routine("ahead.S", "resume", self.read.kernel, self.resume_steps, *traits),
        }
