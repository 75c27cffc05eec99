"""Log-softmax, with the exponential from a table."""

from deltalab.kernels import text
from deltalab.kernels.kernel import CallSite, Kernel
from deltalab.kernels.softmax import exponentials
from deltalab.model.ops import LogSoftmax


class LogSoftmaxKernel(Kernel[LogSoftmax]):
    name = "log-softmax"
    serves = LogSoftmax

    def column_cycles(self) -> float:
        return self.layer.features * (45 + 200 / self.op.softmax.depth) * self.by_isa(1, 1.3, 3)

    def column(self, site: CallSite) -> list[str]:
        softmax = self.op.softmax
        table, last = exponentials(site, self.layer.name, softmax)
        fields = {
            "exponentials": table,
            "last": last,
            "counted": self.op.counted,
            "rows": self.layer.features // softmax.depth,
            "depth": softmax.depth,
            "factor": text.factor(softmax.scale),
        }
        about = site.constants.struct("dl_log_softmax", self.layer.name, fields)
        return [f"dl_log_softmax_rows({about}, in, {site.out});"]
