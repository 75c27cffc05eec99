"""The product of two activations, as in attention."""

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.kernel import CallSite, Kernel, by_isa
from deltalab.model.ops import MatMul


class MatMulKernel(Kernel[MatMul]):
    name = "matrix product"
    header = "matmul.h"
    serves = MatMul

    def column_cycles(self, isa: Isa) -> float:
        return (7 * self.op.macs + 24 * self.layer.features) * by_isa(isa, 1, 1.2, 2.4)

    def call(self, site: CallSite) -> list[str]:
        layer, op = self.layer, self.op
        if op.constant is None:
            other = site.tap(layer.reads[1])
        else:
            other = site.constants.array("int8_t", f"{layer.name}_rows", text.numbers(op.constant))
        fields = {
            **dict(zip(("heads", "rows", "depth"), op.shape, strict=True)),
            "zero_points": text.braces(*op.zero_points),
            "factor": text.factor(op.output.scale),
            "range": text.clamp_range(op.output),
        }
        about = site.constants.struct("dl_matmul", layer.name, fields)
        return site.each_column(
            [
                f"const int8_t *in = {site.tap(layer.reads[0])};",
                f"const int8_t *other = {other};",
                f"dl_matrix_product({about}, in, other, {site.out});",
            ]
        )
