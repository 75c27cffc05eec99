"""A dense layer over many columns, taken a few at a time into int32 totals."""

from functools import cached_property

import numpy as np

from deltalab.kernels import text
from deltalab.kernels.dot import DotKernel
from deltalab.kernels.filter import OutputMode, sum_bounds
from deltalab.kernels.kernel import Array, FoldKernel
from deltalab.model.ops import Conv

DEPTH = 256  # bytes that a call multiplies: enough to hide its own cost, in a small patch
MOST_TAPS = 24  # in a call, for the same reason


class AccumulateKernel(DotKernel[Conv], FoldKernel[Conv]):
    name = "dense, as columns arrive"
    serves = Conv

    @cached_property
    def mode(self) -> OutputMode:
        return OutputMode.TOTALS if self.tuned else OutputMode.PORTABLE

    @cached_property
    def columns_per_call(self) -> int:
        return max(1, min(MOST_TAPS, self.read.kernel, DEPTH // self.tap_size))

    @property
    def reach(self) -> np.ndarray:
        by_tap = self.rows.weights.reshape(self.outputs, -1, self.tap_size)
        least, most = sum_bounds(by_tap, self.op.input_zero)
        return np.sort(np.maximum(-least, most))[:, -self.columns_per_call :].sum(axis=1)

    @property
    def totals(self) -> Array:
        return Array(f"{self.layer.name}_totals", 4, self.outputs)

    @property
    def patch_size(self) -> int:
        return self.columns_per_call * self.tap_size + 6  # zeros either side

    def cycles(self, columns: range) -> float:
        return 10 + self.outputs * self.by_isa(26, 32, 70)

    def take_cycles(self, columns: int, calls: int) -> float:
        products = 40 + self.dot_cycles(columns / calls * self.tap_size)
        return calls * products + columns * (self.widen_cycles + self.by_isa(16, 16, 40))

    def take(self, source: str, tap: str, sign: int) -> list[str]:
        most = self.columns_per_call
        widen = f"dl_accumulate_column({self.filter}, s->patch, {tap}, j, {source}_at(s, i + j));"
        body = [
            f"const int count = end - i < {most} ? end - i : {most};",
            *text.rolled("for (int j = 0; j < count; j++)", [widen]),
            f"dl_accumulate({self.filter}, {self.ram}, s->patch, {tap}, count, totals);",
        ]
        return text.block(f"for (int i = first; i < end; i += {most})", body)

    def clear(self, totals: str) -> str:
        return f"dl_fill({totals}, 0, {4 * self.outputs});"

    def finish(self, totals: str, out: str) -> str:
        return f"dl_accumulate_finish({self.filter}, {self.ram}, {totals}, {out});"
