"""A dilated convolution whose left edge keeps the sums of its taps on shared columns."""

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.constants import DSP
from deltalab.kernels.conv import PairKernel
from deltalab.kernels.dot import loop_cycles
from deltalab.kernels.kernel import Array, CallSite
from deltalab.model.ops import Across, Conv


class EdgeKernel(PairKernel):
    header, serves, straight = "edge.h", Conv, 0

    def applies(self) -> bool:
        if not self.steady or self.steady.oldest_tap is None:
            return False
        shape = self.op.across == Across() and self.op.inputs % 4 == self.outputs % 4 == 0
        reach = self.read.stride == 1 < self.read.dilation and self.edge.stop <= self.steady.column
        return shape and reach and super().applies() and self.skips and not self.offset

    @property
    def edge(self) -> range:
        """The columns with kept sums: some of their taps are in the source's ring, but not all."""
        assert self.steady and self.steady.oldest_tap is not None
        end = self.steady.oldest_tap + self.read.pad
        return range(end - self.read.reach, end)

    @property
    def state(self) -> list[Array]:
        sums = Array(f"{self.layer.name}_edge_sums", 4, 1 + len(self.edge) * self.outputs)
        return [sums, *super().state]

    def cycles(self, isa: Isa, first: int, end: int) -> float:
        assert self.steady
        cycles = super().cycles(isa, first, end) + 10
        if isa is not Isa.DSP:
            return cycles
        groups, size = self.outputs // 4, self.tap_size
        for at in range(first, end - 1, 2):
            earlier, place = divmod(at - self.edge.start, self.read.dilation)
            if at in self.edge and place + 1 < self.read.dilation:
                taps = min(earlier + 1, self._real_taps[at + 1] - 1)
                cycles += groups * (8 - taps * size * 7.7) + 30 - 2 * self.widen_cycles(isa, taps)
        if first <= self.steady.column < end:
            for taps in range(1, self.read.kernel):
                cycles += groups * (loop_cycles(taps * size, 19) + 26) + 70
            cycles += self.widen_cycles(isa, self.read.kernel - 1)
        return cycles

    def call(self, site: CallSite) -> list[str]:
        """The edge comes before the new shared column, which then prepares the next window's."""
        assert self.steady
        about, column, state = self.filter(site), self.steady.column, f"s->{self.state[0].name}"
        entry = f"s->patch + (j - 1) * {self.tap_size}"
        widen = f"dl_widen({about}, {entry}, {site.tap(self.read, 'j')}, {self.tap_size});"
        keep = [
            f"const int i = {self.edge.stop};",
            "DL_ROLLED",
            *text.block(f"for (int j = 1; j < {self.read.kernel}; j++)", [widen]),
            f"dl_edge_keep({self._about(site)}, {state}, {self.weights}, s->patch);",
        ]
        steady = text.block(f"if (first <= {column} && {column} < end)", keep)
        return [*super().call(site), "#if DL_DSP", *steady, "#endif"]

    def _about(self, site: CallSite) -> str:
        assert self.mode is not None
        routine, name = site.constants.routine, f"{self.layer.name}_edge"
        kept = routine(["edge.S"], "kept", 2 * self.pair_spacing(site), self.mode)
        routines: text.Fields = {"keep": routine(["edge.S"], "keep"), "kept": kept}
        fields: text.Fields = {"first": self.edge.start, "dilation": self.read.dilation}
        edge = site.constants.struct("dl_edge", name, fields, {DSP: routines})
        return f"{self.filter(site)}, {edge}"

    def _span(self, site: CallSite, about: str) -> str:
        return f"dl_edge_taps({self._about(site)}, at, columns, {super()._span(site, about)})"

    def _multiply(self, site: CallSite, arguments: str) -> str:
        return f"dl_edge_multiply({self._about(site)}, s->{self.state[0].name}, at, {arguments});"
