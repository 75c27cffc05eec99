"""From an operator's scales to its op, with tflite-micro's mix of float32 and double."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from deltalab.formats.flatfile import Tensor
from deltalab.lower.tables import checked, rounded
from deltalab.lower.views import Network
from deltalab.model.fixedpoint import Requantiser, Scale
from deltalab.model.ops import Add, Binary, Conv, Extremum, MatMul, Mul, Prelu

# NONE, RELU, RELU_N1_TO_1 and RELU6, by their codes in the schema.
_FUSED = {0: (-math.inf, math.inf), 1: (0, math.inf), 2: (-1, 1), 3: (0, 6)}


@dataclass(frozen=True)
class Call:
    """One operator, with what is known of its operands."""

    network: Network
    kind: str
    options: dict[str, Any]
    tensors: list[Tensor]
    views: list[np.ndarray]
    target: Tensor
    block: list[int]  # of the latest SPACE_TO_BATCH_ND

    def clamp(self) -> Requantiser:
        return requantiser(Scale.of(1), self.target, self.options)

    def conv(self, weights: np.ndarray) -> Conv:
        has_bias = len(self.tensors) > 2 and self.tensors[2].type != "none"
        bias = np.zeros(len(weights), np.int64)
        if has_bias:
            bias += constant_data(self.tensors[2], "int32").reshape(len(weights))
        source = self.tensors[0]
        real = float(self.target.scale)
        scale, bias = weighted_scale(weights, bias, source, self.tensors[1], real)
        output = requantiser(scale, self.target, self.options)
        return Conv(weights, bias, source.zero_point, output)


def requantiser(scale: Scale, target: Tensor, options: dict[str, Any]) -> Requantiser:
    code = options.get("FusedActivationFunction", 0)
    if code not in _FUSED:
        raise ValueError("its fused activation is not supported")
    bounds = target.zero_point + rounded(np.array(_FUSED[code], np.float32) / target.scale)
    return Requantiser(scale, target.zero_point, *np.clip(bounds, -128, 127).tolist())


def weighted_scale(
    rows: np.ndarray, bias: np.ndarray, source: Tensor, weights: Tensor, real: float
) -> tuple[Scale, np.ndarray]:
    """The scale and the bias, for a row of weights for each channel and an output scale `real`."""
    if weights.zero_points.any() or len(weights.scales) not in (1, len(rows)):
        raise ValueError("its weights are not symmetric with one scale, or one for each channel")
    product = float(source.scale) * weights.scales.astype(np.float64)
    scale = Scale.of(product / real)
    rows = rows.reshape(len(rows), -1).astype(np.int64)
    # A dead channel gives one value whatever it reads, though its bias may be at int32's limit.
    dead = (scale.multiplier == 0) | (~rows.any(axis=1) & (scale.shift < 0))
    if (dead := dead & (np.abs(bias) >= 2**30)).any():
        # Four times that value, scaled by a quarter, is the same and safe in every kernel.
        bias = np.where(dead, 4 * np.clip(scale(bias), -(2**16), 2**16), bias)
        multiplier = np.where(dead & (scale.multiplier > 0), 2**30, scale.multiplier)
        scale = Scale(multiplier, np.where(dead, -1, scale.shift))
    middle = bias - (source.zero_point + 0.5) * rows.sum(axis=1)
    return checked(scale, np.abs(middle) + 128 * np.abs(rows).sum(axis=1)), bias


def mean_scale(source: Tensor, target: Tensor, count: int, divide: bool) -> Scale:
    scale = Scale.of(float(source.scale) / float(target.scale))
    if divide:
        bits = min(count.bit_length() - 1, 31 + int(scale.shift[0]))
        scale = Scale((scale.multiplier << bits) // count, scale.shift - bits)
        # Keras's layer norm takes the mean of a difference from the mean, at a tiny scale. Should
        # that overflow in the left shift, it wraps as it does in tflite-micro.
        if 0 < scale.shift[0] < 31 and scale.multiplier[0] < 2**31 - 256 and count < 2**22:
            return scale
    return checked(scale, 255 * count)


def binary(
    kind: str, a: Tensor, b: Tensor, target: Tensor, options: dict[str, Any], swapped: bool
) -> Binary:
    """The op of `a kind b`, or with `swapped` that of `b kind a`."""
    if kind in ("MAXIMUM", "MINIMUM"):
        return Extremum(kind == "MAXIMUM")
    # SUB works out its factors in float32, and the others in double.
    real = np.float32 if kind == "SUB" else np.float64
    first = real(a.scale)
    second = real(b.scale)
    out = real(target.scale)
    zero_points = (a.zero_point, b.zero_point)

    def output(factor: Any, largest: Any) -> Requantiser:
        return requantiser(checked(Scale.of(factor), largest), target, options)

    if kind == "MUL":
        return Mul(output(first * second / out, 255**2), zero_points=zero_points)
    if kind == "PRELU":
        sides = output(first / out, 255), output(first * second / out, 255**2)
        return Prelu(*sides, zero_points=zero_points)
    common = 2 * max(first, second)
    scales = Scale.of(first / common), Scale.of(second / common)
    if kind == "SQUARED_DIFFERENCE":
        largest = 128 * sum(
            max(127 - t.zero_point, 128 + t.zero_point) * float(t.scale) for t in (a, b)
        )
        squares = output(common * common / (2**14 * out), (largest / common + 2) ** 2)
        return Add(scales, squares, squared=True, zero_points=zero_points)
    signs = (1, 1) if kind == "ADD" else (-1, 1) if swapped else (1, -1)
    return Add(scales, output(common / (2**20 * out), 2**28), signs, zero_points=zero_points)


def matmul(a: Tensor, b: Tensor, target: Tensor, shape: tuple[int, int, int]) -> MatMul:
    scale = checked(
        Scale.of(float(a.scale) * float(b.scale) / float(target.scale)), 255 * 256 * shape[2]
    )
    return MatMul(shape, (a.zero_point, b.zero_point), Requantiser(scale, target.zero_point))


def constant_data(tensor: Tensor, kind: str) -> np.ndarray:
    if tensor.data is None or tensor.type != kind:
        raise ValueError(f"its weights or bias are not constant {kind}")
    return tensor.data
