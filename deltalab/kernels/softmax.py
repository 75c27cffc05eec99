"""Softmax, with the exponential from a table."""

import numpy as np

from deltalab.kernels.kernel import CallSite, Kernel
from deltalab.model.ops import Softmax


def exponentials(site: CallSite, name: str, op: Softmax) -> tuple[str, int]:
    """The table's C name, and its last entry, which stands for all that would follow."""
    last = min(255, np.flatnonzero(op.exponentials)[-1] + 1)
    table = site.constants.array("int32_t", f"{name}_exponentials", op.exponentials[: last + 1])
    return table, last


class SoftmaxKernel(Kernel[Softmax]):
    name = "softmax"
    serves = Softmax

    def column_cycles(self) -> float:
        byte = self.by_isa(19, 26, 90) + self.by_isa(50, 70, 300) / self.op.depth
        return self.layer.features * byte

    def column(self, site: CallSite) -> list[str]:
        table, last = exponentials(site, self.layer.name, self.op)
        rows = self.layer.features // self.op.depth
        return [f"dl_softmax_rows({table}, {last}, in, {site.out}, {rows}, {self.op.depth});"]
