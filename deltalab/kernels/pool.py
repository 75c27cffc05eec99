"""Max pooling, average pooling and the mean: columns go into totals, one for each channel."""

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.kernel import Array, CallSite, FoldKernel, Kernel
from deltalab.model.ops import Pool


class _Pooling(Kernel[Pool]):
    serves = Pool

    @property
    def channels(self) -> int:
        return self.layer.features // self.across.out_width

    @property
    def count(self) -> int:
        """Bytes behind one total."""
        return self.read.kernel * self.across.kernel

    @property
    def totals(self) -> Array:
        """int16 holds a sum of up to 256 bytes. Every set of totals starts on a word."""
        size = 1 if self.op.kind == "max" else 2 if self.count <= 256 else 4
        return Array(f"{self.layer.name}_totals", size, text.round_up(self.channels, 4 // size))

    @property
    def _in_words(self) -> bool:
        return self.isa is Isa.DSP and self.totals.item_bytes < 4 and self.channels >= 4

    def pixel_cycles(self) -> float:
        singly = self.by_isa(4, 3.3, 8 if self.op.reversible else 4)
        return self.channels * (1 if self._in_words else singly)

    def finish_cycles(self) -> float:
        by_kind = {
            "max": self.by_isa(0.8 if self._in_words else 1, 1, 2),
            "sum": self.by_isa(6.5, 20, 55),
            "average": self.by_isa(6, 8, 14),
        }
        return self.channels * by_kind[self.op.kind]

    def define(self, site: CallSite) -> None:
        op = self.op
        fields = {
            "kind": f"DL_{op.kind.upper()}",
            "taps": self.read.kernel,
            "channels": self.channels,
            "total_bytes": self.totals.item_bytes,
            "gaps": int(site.pads(self.read) and self.read.fill is None),
            "across": text.across(op.across),
            "range": text.clamp_range(op.output),
        }
        if op.kind == "sum":
            fields |= {"input_zero": op.input_zero, "factor": text.factor(op.output.scale)}
        site.constants.struct("dl_pool", self.layer.name, fields)


class PoolKernel(_Pooling):
    name = "pooling"

    @property
    def stack_bytes(self) -> int:
        return super().stack_bytes + 4 * self.read.kernel

    def column_cycles(self) -> float:
        return self.across.out_width * (5 + self.count * self.pixel_cycles() + self.finish_cycles())

    def call(self, site: CallSite) -> list[str]:
        call = f"dl_pool_column(&{self.layer.name}, taps, {site.out});"
        return text.each_column([*site.taps(self.read), call])


class PoolFoldKernel(_Pooling, FoldKernel[Pool]):
    name = "pooling, as columns arrive"

    @property
    def columns_per_call(self) -> int:
        return 2 if self.across.width == 1 else 1

    def cycles(self, columns: range) -> float:
        return self.finish_cycles()

    def take_cycles(self, columns: int, calls: int) -> float:
        passes = 1.2 * calls + 0.8 * columns * self.across.kernel
        return columns * self.by_isa(20, 20, 25) + passes * self.pixel_cycles()

    def start(self) -> list[str]:
        totals = f"s->{self.totals.name}"
        return [f"dl_fill({totals}, -128, sizeof {totals});"] if self.op.kind == "max" else []

    def take(self, source: str, tap: str, sign: int) -> list[str]:
        call = f"dl_pool_take(&{self.layer.name}, totals"
        one = [f"{call}, 1, {source}_at(s, i), NULL, {sign});"]
        two = [f"{call}, 2, {source}_at(s, i), {source}_at(s, i + 1), {sign});"]
        if self.columns_per_call == 1:
            return text.block(text.EACH_COLUMN, one)
        pairs = text.rolled("for (; i + 1 < end; i += 2)", two)
        return ["int i = first;", *pairs, *text.block("if (i < end)", one)]

    def merge(self, totals: str, others: str) -> str:
        return f"dl_pool_merge(&{self.layer.name}, {totals}, {others});"

    def clear(self, totals: str) -> str:
        return f"dl_pool_clear(&{self.layer.name}, {totals});"

    def finish(self, totals: str, out: str) -> str:
        return f"dl_pool_finish(&{self.layer.name}, {totals}, {self.count}, {out});"
