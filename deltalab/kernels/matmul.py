"""The product of two activations, as in attention."""

from deltalab.kernels import text
from deltalab.kernels.kernel import CallSite, Kernel
from deltalab.model.ops import MatMul


class MatMulKernel(Kernel[MatMul]):
    name = "matrix product"
    serves = MatMul

    def column_cycles(self) -> float:
        return (7 * self.op.macs + 24 * self.layer.features) * self.by_isa(1, 1.2, 2.4)

    def column(self, site: CallSite) -> list[str]:
        op = self.op
        if op.constant is None:
            other = site.tap(self.layer.reads[1])
        else:
            other = site.constants.array("int8_t", f"{self.layer.name}_rows", op.constant)
        fields = {
            **dict(zip(("heads", "rows", "depth"), op.shape, strict=True)),
            "zero_points": text.braces(*op.zero_points),
            "factor": text.factor(op.output.scale),
            "range": text.clamp_range(op.output),
        }
        about = site.constants.struct("dl_matmul", self.layer.name, fields)
        return [
            f"const int8_t *other = {other};",
            f"dl_matrix_product({about}, in, other, {site.out});",
        ]
