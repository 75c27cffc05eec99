"""Max pooling, average pooling and the mean: columns go into totals, one for each channel."""

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.kernel import (
    SECOND_AXIS_BYTES,
    Array,
    CallSite,
    FoldKernel,
    Kernel,
    by_isa,
)
from deltalab.model.ops import Across, Pool


class _Pooling(Kernel[Pool]):
    header = "pool.h"
    serves = Pool

    @property
    def channels(self) -> int:
        return self.layer.features // self.op.across.out_width

    @property
    def count(self) -> int:
        """Bytes behind one total."""
        return self.layer.reads[0].kernel * self.op.across.kernel

    @property
    def totals(self) -> Array:
        """int16 holds a sum of up to 256 bytes. Every set of totals starts on a word."""
        size = 1 if self.op.kind == "max" else 2 if self.count <= 256 else 4
        return Array(
            f"{self.layer.name}_totals", size, self.channels + -self.channels % (4 // size)
        )

    @property
    def stack_bytes(self) -> int:
        return SECOND_AXIS_BYTES * (self.op.across != Across())

    def _in_words(self, isa: Isa) -> bool:
        return isa is Isa.DSP and self.totals.item_bytes < 4 and self.channels >= 4

    def _take_cycles(self, isa: Isa) -> float:
        """For one pixel."""
        return self.channels * (
            1 if self._in_words(isa) else by_isa(isa, 4, 3.3, 8 if self.op.reversible else 4)
        )

    def _finish_cycles(self, isa: Isa) -> float:
        if self.op.kind == "max":
            return self.channels * (0.8 if self._in_words(isa) else by_isa(isa, 1, 1, 2))
        if self.op.kind == "sum":
            return self.channels * by_isa(isa, 6.5, 20, 55)
        return self.channels * by_isa(isa, 6, 8, 14)

    def _about(self, site: CallSite, gaps: bool = False) -> str:
        op = self.op
        fields: dict[str, object] = {
            "kind": f"DL_{op.kind.upper()}",
            "taps": self.layer.reads[0].kernel,
            "channels": self.channels,
            "total_bytes": self.totals.item_bytes,
            "gaps": int(gaps),
            "across": text.across(op.across),
            "range": text.clamp_range(op.output),
        }
        if op.kind == "sum":
            fields |= {"input_zero": op.input_zero, "factor": text.factor(op.output.scale)}
        return site.constants.struct("dl_pool", self.layer.name, fields)


class PoolKernel(_Pooling):
    name = "pooling"

    @property
    def stack_bytes(self) -> int:
        return super().stack_bytes + 4 * self.layer.reads[0].kernel

    def column_cycles(self, isa: Isa) -> float:
        position = 5 + self.count * self._take_cycles(isa) + self._finish_cycles(isa)
        return self.op.across.out_width * position

    def call(self, site: CallSite) -> list[str]:
        read = self.layer.reads[0]
        about = self._about(site, gaps=site.pads(read) and read.fill is None)
        call = f"dl_pool_column({about}, taps, {site.out});"
        return site.each_column([*site.taps(read), call])


class PoolFoldKernel(_Pooling, FoldKernel[Pool]):
    name = "pooling, as columns arrive"

    @property
    def columns_per_call(self) -> int:
        return 2 if self.op.across.width == 1 else 1

    def cycles(self, isa: Isa, first: int, end: int) -> float:
        return self._finish_cycles(isa)

    def take_cycles(self, isa: Isa, columns: int, run: int) -> float:
        calls = columns / run * -(-run // self.columns_per_call)
        pixels = columns * self.op.across.kernel
        return columns * by_isa(isa, 20, 20, 25) + (1.2 * calls + 0.8 * pixels) * self._take_cycles(
            isa
        )

    def start(self) -> list[str]:
        totals = f"s->{self.totals.name}"
        return [f"dl_fill({totals}, -128, sizeof {totals});"] if self.op.kind == "max" else []

    def take(self, site: CallSite, source: str, tap: str, sign: int) -> list[str]:
        def call(*columns: str) -> str:
            addresses = [*(f"{source}_at(s, {column})" for column in columns), "NULL"][:2]
            return f"dl_pool_take({about}, totals, {len(columns)}, {', '.join(addresses)}, {sign});"

        about = self._about(site)
        if self.columns_per_call == 1:
            return text.block(text.EACH_COLUMN, [call("i")])
        return [
            "int i = first;",
            "DL_ROLLED",
            *text.block("for (; i + 1 < end; i += 2)", [call("i", "i + 1")]),
            *text.block("if (i < end)", [call("i")]),
        ]

    def merge(self, site: CallSite, totals: str, others: str) -> list[str]:
        return [f"dl_pool_merge({self._about(site)}, {totals}, {others});"]

    def clear(self, site: CallSite, totals: str) -> list[str]:
        return [f"dl_pool_clear({self._about(site)}, {totals});"]

    def finish(self, site: CallSite, totals: str, out: str) -> list[str]:
        return [f"dl_pool_finish({self._about(site)}, {totals}, {self.count}, {out});"]
