"""Softmax, with the exponential from a table."""

import numpy as np

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.kernel import CallSite, Kernel, by_isa
from deltalab.model.ops import Softmax


def exponentials(site: CallSite, name: str, op: Softmax) -> tuple[str, int]:
    """The table's C name, and its last entry, which stands for all that would follow."""
    last = min(255, int(np.flatnonzero(op.exponentials)[-1]) + 1)
    items = text.numbers(op.exponentials[: last + 1])
    return site.constants.array("int32_t", f"{name}_exponentials", items), last


class SoftmaxKernel(Kernel[Softmax]):
    name = "softmax"
    header = "softmax.h"
    serves = Softmax

    def column_cycles(self, isa: Isa) -> float:
        each = by_isa(isa, 19, 26, 90) + by_isa(isa, 50, 70, 300) / self.op.depth
        return self.layer.features * each

    def call(self, site: CallSite) -> list[str]:
        layer, op = self.layer, self.op
        table, last = exponentials(site, layer.name, op)
        rows = layer.features // op.depth
        call = f"dl_softmax_rows({table}, {last}, in, {site.out}, {rows}, {op.depth});"
        return site.each_column([f"const int8_t *in = {site.tap(layer.reads[0])};", call])
