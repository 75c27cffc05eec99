"""Log-softmax, with the exponential from a table."""

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.kernel import CallSite, Kernel, by_isa
from deltalab.kernels.softmax import exponentials
from deltalab.model.ops import LogSoftmax


class LogSoftmaxKernel(Kernel[LogSoftmax]):
    name = "log-softmax"
    header = "log_softmax.h"
    serves = LogSoftmax

    def column_cycles(self, isa: Isa) -> float:
        return self.layer.features * (45 + 200 / self.op.softmax.depth) * by_isa(isa, 1, 1.3, 3)

    def call(self, site: CallSite) -> list[str]:
        layer, op = self.layer, self.op.softmax
        table, last = exponentials(site, layer.name, op)
        fields = {
            "exponentials": table,
            "last": last,
            "counted": self.op.counted,
            "rows": layer.features // op.depth,
            "depth": op.depth,
            "factor": text.factor(op.scale),
        }
        about = site.constants.struct("dl_log_softmax", layer.name, fields)
        call = f"dl_log_softmax_rows({about}, in, {site.out});"
        return site.each_column([f"const int8_t *in = {site.tap(layer.reads[0])};", call])
