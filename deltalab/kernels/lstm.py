"""The fused LSTM's recurrence. Its input projection, which windows share, is a layer before it."""

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.dot import DotKernel
from deltalab.kernels.kernel import Array, Site, Workspace, by_isa
from deltalab.model.lstm import SIGMOID, Lstm
from deltalab.model.ops import Conv


class LstmKernel(DotKernel[Lstm]):
    header, serves = "lstm.h", Lstm

    @property
    def conv(self) -> Conv:
        return self.op.recurrent

    @property
    def workspace(self) -> Workspace:
        return Workspace(patch=self.depth, sums=2 * self.op.units)

    @property
    def state(self) -> list[Array]:
        name, units = self.layer.name, self.op.units
        return [Array(f"{name}_cell", 2, units), Array(f"{name}_hidden", 1, units), *super().state]

    def cycles(self, isa: Isa, first: int, end: int) -> float:
        products = self.widen_cycles(isa, 1) + self.dot_cycles(isa, self.op.units)
        step = products + self.op.units * by_isa(isa, 135, 180, 410)
        return (end - first) * step + self.addressing(isa, end - first)

    def start(self) -> list[str]:
        return [*super().start(), *[self._restart()] * self.op.carried]

    def call(self, site: Site) -> list[str]:
        name = self.layer.name
        arguments = f"{self._about(site)}, {self.weights}, projection, {site.out}"
        step = [
            f"const int8_t *projection = {site.tap(self.layer.reads[0])};",
            f"dl_lstm_step({arguments}, s->{name}_hidden, s->{name}_cell, s->sums, s->patch);",
        ]
        if self.op.carried:
            remark = "/* earlier columns are from before the first sample */"
            return site.each_column(text.block(f"if (i >= {site.first_real}) {remark}", step))
        return site.each_column([*text.block("if (i == 0)", [self._restart()]), *step])

    def _restart(self) -> str:
        name = self.layer.name
        return f"dl_lstm_start(&{name}, s->{name}_hidden, s->{name}_cell);"

    def _about(self, site: Site) -> str:
        op, table = self.op, text.numbers(SIGMOID)
        fields: text.Fields = {
            "recurrent": self.filter(site),
            "sigmoid": site.constants.array("uint16_t", "sigmoid_table", [*table, table[-1]]),
            "forget": text.factor(op.forget_scale),
            "admit": text.factor(op.input_scale),
            "emit": text.factor(op.hidden.scale),
            "zero_point": op.hidden.zero_point,
            "cell_shift": op.cell_shift,
            "cell_low": "INT16_MIN" if op.cell_clip is None else -op.cell_clip,
            "cell_high": "INT16_MAX" if op.cell_clip is None else op.cell_clip,
        }
        return site.constants.struct("dl_lstm", self.layer.name, fields)
