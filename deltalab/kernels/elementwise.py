"""Layers that work byte by byte."""

import functools
from itertools import product

import numpy as np

from deltalab.kernels import text
from deltalab.kernels.kernel import CallSite, Kernel
from deltalab.model.fixedpoint import Requantiser, Scale
from deltalab.model.ops import Add, Binary, Chain, Extremum, Lookup, Mul, Prelu

# Cycles for one byte with DSP, with Thumb-2 and with Thumb-1.
_CYCLES = {
    "DL_LINEAR": (6.6, 10.5, 38),
    "DL_ADD": (21, 40, 95),
    "DL_SQUARED": (22, 42, 100),
    "DL_MUL": (7, 23, 45),
    "DL_PRELU": (15, 26, 58),
    "DL_LARGER": (8, 8, 13),
    "DL_SMALLER": (8, 8, 13),
}


class TableKernel(Kernel[Lookup]):
    name = "lookup table"
    serves = Lookup
    entry_cycles = 4

    def column_cycles(self) -> float:
        return self.layer.features * self.by_isa(4, 4, 9)

    def column(self, site: CallSite) -> list[str]:
        table = site.constants.array("int8_t", f"{self.layer.name}_table", self.op.values)
        return [f"dl_table({table}, in, {site.out}, {self.layer.features});"]


class BinaryKernel(Kernel[Binary | Chain]):
    name = "byte by byte"
    serves = Binary | Chain

    @property
    def ops(self) -> list[Binary]:
        return [self.op.first, self.op.second] if isinstance(self.op, Chain) else [self.op]

    def column_cycles(self) -> float:
        byte = sum(self.by_isa(*_CYCLES[str(_fields(op)["kind"])]) for op in self.ops)
        if not isinstance(self.op, Chain):
            return self.layer.features * byte
        # With DSP, a longer column takes two passes, each of which loads its constants again.
        again = self.by_isa(14, 0, 0) if self.layer.features >= 8 else 0
        return self.layer.features * (byte - self.by_isa(-1, 3, 6)) + again

    def column(self, site: CallSite) -> list[str]:
        arguments = []
        for op, name in zip(self.ops, [self.layer.name, f"{self.layer.name}_then"], strict=False):
            arguments.append(site.constants.struct("dl_binary", name, _fields(op)))
            if op.constant is None:
                arguments.append(site.tap(self.layer.reads[1]))
            else:
                arguments.append(site.constants.array("int8_t", f"{name}_operand", op.constant))
        operands = ", ".join([*arguments, "NULL", "NULL"][:4])
        return [f"dl_elementwise(in, {operands}, {site.out}, {self.layer.features});"]


@functools.lru_cache(maxsize=4096)
def _fields(op: Binary) -> text.Fields:
    """Those of a dl_binary."""

    def output(requantiser: Requantiser) -> text.Fields:
        return {
            "zero_points": text.braces(*op.zero_points),
            "factor": text.factor(requantiser.scale),
            "range": text.clamp_range(requantiser),
        }

    match op:
        case Add() if line := _linear_form(op):
            return {"kind": "DL_LINEAR", **line, "range": text.clamp_range(op.output)}
        case Add():
            inputs = text.braces(*map(text.factor, op.scales))
            operands = {"signs": text.braces(*op.signs), "inputs": inputs}
            return {
                "kind": "DL_SQUARED" if op.squared else "DL_ADD",
                **operands,
                **output(op.output),
            }
        case Mul():
            return {"kind": "DL_MUL", **output(op.output)}
        case Prelu():
            inputs = text.braces(text.factor(op.positive.scale))
            return {"kind": "DL_PRELU", "inputs": inputs, **output(op.negative)}
        case Extremum():
            return {"kind": "DL_LARGER" if op.largest else "DL_SMALLER"}
    raise NotImplementedError


def _linear_form(op: Add) -> text.Fields | None:
    """Numbers for which (slope * a + slope * b + intercept) >> bits is the ADD of every two bytes.

    The three requantisations of an ADD nearly always come to that. Each candidate is tried on all
    the bytes, so the result is exact; with ties, as between equal scales, there may be none.
    """
    if op.squared:
        return None
    a = np.arange(-128, 128)[:, None]
    b = a.T if op.constant is None else np.unique(op.constant).astype(np.int64)[None]
    wanted = op.combine(a - op.zero_points[0], b - op.zero_points[1])
    gain = 2**20 * _real(op.output.scale)
    slopes = [sign * gain * _real(scale) for sign, scale in zip(op.signs, op.scales, strict=True)]
    bits = min(22, 30 - int(np.log2(256 * np.abs(slopes).sum() + 129)))
    nearest = [[round(slope * 2**bits) + off for off in (0, 1, -1, 2, -2)] for slope in slopes]
    # Only where the output steps up does a sum have to lie on one side of a threshold.
    least = np.where(wanted > op.output.low, wanted << max(bits, 0), -(2**40))
    most = np.where(wanted < op.output.high, (wanted + 1 << max(bits, 0)) - 1, 2**40)
    for first, second in product(*nearest):
        sums = first * a + second * b
        low = int((least - sums).max())
        high = int((most - sums).min())
        intercept = min(max(0, low), high)
        if bits > 0 and low <= high and 128 * (abs(first) + abs(second)) + abs(intercept) < 2**31:
            return {"slopes": text.braces(first, second), "intercept": intercept, "bits": bits}
    return None


def _real(scale: Scale) -> float:
    return float(scale.multiplier[0] * 2.0 ** (scale.shift[0] - 31))
