"""Weights and channel constants in the order that the assembly kernels read them."""

from dataclasses import dataclass, replace

import numpy as np

from deltalab.model.fixedpoint import Scale
from deltalab.model.ops import Conv, Depthwise, Weighted


@dataclass(frozen=True, eq=False)
class Rows:
    """One row of weights for each output channel, with the zero point folded into the bias."""

    weights: np.ndarray
    bias: np.ndarray
    multiplier: np.ndarray
    shift: np.ndarray

    @property
    def reach(self) -> np.ndarray:
        """The largest sum of products that each channel can have."""
        return 128 * np.abs(self.weights).sum(axis=1)


def as_conv(op: Weighted) -> Weighted:
    """A depthwise layer as a full matrix, with zeros between its channels."""
    if not isinstance(op, Depthwise):
        return op
    outputs = np.arange(len(op.weights))
    own = outputs[:, None] // op.multiplier == np.arange(len(outputs) // op.multiplier)
    return Conv(op.weights * own[:, None, None], op.bias, op.input_zero, op.output, op.across)


def rows_of(op: Weighted) -> Rows:
    weights = op.weights.reshape(len(op.weights), -1).astype(np.int64)
    bias = op.bias - op.input_zero * weights.sum(axis=1)
    scale = op.output.scale
    multiplier, shift, _ = np.broadcast_arrays(scale.multiplier, scale.shift, bias)
    return Rows(weights, bias, multiplier, shift)


def for_assembly(op: Weighted) -> Rows | None:
    """Rows that the assembly can requantise: a right shift, and room to double the accumulator."""
    rows = rows_of(op)
    output = replace(op.output, scale=Scale(rows.multiplier, rows.shift))
    # A dead channel often has an extreme bias or scale, but its one output is easy to make.
    lowest = output(rows.bias - rows.reach)
    unfit = (rows.shift >= 0) | (np.abs(rows.bias) + rows.reach >= 2**30)
    if (lowest != output(rows.bias + rows.reach))[unfit].any():
        return None
    return Rows(
        np.where(unfit[:, None], 0, rows.weights),
        np.where(unfit, 4 * (lowest - output.zero_point), rows.bias),
        np.where(unfit, 2**30, rows.multiplier),
        np.where(unfit, -1, rows.shift),
    )


def assembly_channels(rows: Rows) -> np.ndarray:
    return np.stack([2 * rows.bias, rows.multiplier, -(1 << (32 + rows.shift))], axis=1)


def can_pack(weights: np.ndarray, taps: int, taps_per_call: int) -> bool:
    """Whether 256 * wB + wA fits an int16, and 256 times B's sum an int32."""
    second = weights[1::2]
    first = weights[::2][: len(second)]
    per_tap = np.abs(second).reshape(len(second), taps, weights.shape[1] // taps).sum(axis=2)
    largest = np.sort(per_tap, axis=1)[:, -taps_per_call:].sum(axis=1)
    return not ((second == -128) & (first < 0)).any() and bool((128 * largest < 2**23).all())


def portable_weights(weights: np.ndarray) -> np.ndarray:
    """As dot.h reads them: unsigned, and in groups of four channels."""
    whole = len(weights) // 4 * 4
    groups = weights[:whole].reshape(-1, 4, weights.shape[1]).swapaxes(1, 2)
    return np.append(groups, weights[whole:]) + 128


def dot_weights(weights: np.ndarray, by_words: bool, packed: bool) -> np.ndarray:
    """Groups of up to eight channels, each [pair of inputs][pair of channels][input][channel]."""
    weights = np.pad(weights, [(0, len(weights) % 2), (0, -weights.shape[1] % 4)])
    if by_words:
        weights = weights.reshape(len(weights), -1, 4)[..., [0, 2, 1, 3]].reshape(weights.shape)
    if packed:
        weights[1::2] -= weights[::2] < 0  # the low byte borrows from the high one
    groups = [weights[first : first + 8] for first in range(0, len(weights), 8)]
    laid_out = [g.reshape(len(g) // 2, 2, -1, 2).transpose(2, 0, 3, 1).ravel() for g in groups]
    return np.concatenate(laid_out)


def depthwise_order(op: Depthwise) -> np.ndarray:
    """The output channels of each group of four, pass by pass."""
    inputs = len(op.weights) // op.multiplier
    groups = np.minimum(np.arange(0, inputs, 4), inputs - 4)[:, None] + np.arange(4)
    return np.concatenate([groups * op.multiplier + each for each in range(op.multiplier)])
