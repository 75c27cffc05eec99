"""A dense layer over many columns, taken a few at a time into int32 totals."""

from functools import cached_property

import numpy as np

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.dot import DotKernel, tap_reach
from deltalab.kernels.filter import OutputMode
from deltalab.kernels.kernel import (
    SECOND_AXIS_BYTES,
    Array,
    CallSite,
    FoldKernel,
    Workspace,
    by_isa,
)
from deltalab.model.ops import Across, Conv

DEPTH = 256  # a call multiplies about this many bytes
MOST_TAPS = 24


class AccumulateKernel(DotKernel[Conv], FoldKernel[Conv]):
    name = "dense, as columns arrive"
    header = "accumulate.h"
    serves = Conv

    @property
    def conv(self) -> Conv:
        return self.op

    @property
    def mode(self) -> OutputMode | None:
        return OutputMode.TOTALS if self.tuned else None

    @cached_property
    def columns_per_call(self) -> int:
        return max(1, min(MOST_TAPS, self.op.weights.shape[1], DEPTH // self.tap_size))

    @cached_property
    def reach(self) -> np.ndarray:
        return tap_reach(self.op, self.columns_per_call)

    @property
    def totals(self) -> Array:
        return Array(f"{self.layer.name}_totals", 4, self.outputs)

    @property
    def workspace(self) -> Workspace:
        return Workspace(patch=self.columns_per_call * self.tap_size + 6)  # zeros either side

    @property
    def stack_bytes(self) -> int:
        return SECOND_AXIS_BYTES * (self.op.across != Across())

    def cycles(self, isa: Isa, first: int, end: int) -> float:
        return 10 + self.outputs * by_isa(isa, 26, 32, 70)

    def take_cycles(self, isa: Isa, columns: int, run: int) -> float:
        calls = columns / run * -(-run // self.columns_per_call)
        products = 40 + self.dot_cycles(isa, columns / calls * self.tap_size)
        return (
            calls * products + self.widen_cycles(isa, columns) + columns * by_isa(isa, 16, 16, 40)
        )

    def take(self, site: CallSite, source: str, tap: str, sign: int) -> list[str]:
        most, about = self.columns_per_call, self.filter(site)
        widen = f"dl_accumulate_column({about}, s->patch, {tap}, j, {source}_at(s, i + j));"
        body = [
            f"const int count = end - i < {most} ? end - i : {most};",
            "DL_ROLLED",
            *text.block("for (int j = 0; j < count; j++)", [widen]),
            f"dl_accumulate({about}, {self.weights}, s->patch, {tap}, count, totals);",
        ]
        return text.block(f"for (int i = first; i < end; i += {most})", body)

    def clear(self, site: CallSite, totals: str) -> list[str]:
        return [f"dl_fill({totals}, 0, {4 * self.outputs});"]

    def finish(self, site: CallSite, totals: str, out: str) -> list[str]:
        return [f"dl_accumulate_finish({self.filter(site)}, {totals}, {out});"]
