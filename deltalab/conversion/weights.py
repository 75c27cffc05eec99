"""Float weights become bytes."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from deltalab.formats.flatfile import Operator
from deltalab.formats.loop import Matrix

MOST_TAPS = 1024  # of a row whose roundings are made to cancel


def whole(values: np.ndarray, kind: str) -> np.ndarray:
    return np.clip(np.round(values), np.iinfo(kind).min, np.iinfo(kind).max).astype(kind)


def in_bytes(
    matrix: Matrix, scale: float, met: np.ndarray | None, one_scale: bool = False
) -> Matrix:
    """For inputs of that `scale`. `met` has examples of what a row of weights is multiplied by."""
    rows = matrix.weights.reshape(len(matrix.weights), -1).astype(float)
    bias, taps = np.resize(matrix.bias, len(rows)).astype(float), rows.shape[1]
    # Weights that are tiny beside their bias take a coarser scale, so that the bias fits.
    scales = np.maximum(np.abs(rows).max(axis=1) / 127, np.abs(bias) / scale / 2**24)
    scales = np.maximum(scales, scales.max() / 2**20 or 1)
    steps = rows / scales.max()
    if one_scale or np.abs(steps - steps.round()).max() < 1e-3:  # they had one scale before
        scales[:] = scales.max()
    scales = scales.astype(np.float32)
    steps = rows / scales[:, None]
    if met is not None and taps <= MOST_TAPS and met.size >= 2 * taps**2:
        _cancel_roundings(steps, met.reshape(-1, taps).astype(float))
    data = whole(steps, "int8").reshape(matrix.weights.shape)
    return Matrix(data, whole(bias / (scales * scale), "int32"), scales)


def _cancel_roundings(steps: np.ndarray, met: np.ndarray) -> None:
    """Each rounding is made up for by the later weights, as far as their inputs go with its own.

    That is the rule of GPTQ. Zeros stay.
    """
    moments, most = met.T @ met, 127 * (steps != 0)
    moments += np.eye(len(moments)) * (0.01 * moments.diagonal().mean() or 1)
    for at, shares in enumerate(np.linalg.cholesky(np.linalg.inv(moments)).T):
        errors = steps[:, at] - steps[:, at].round().clip(-most[:, at], most[:, at])
        steps[:, at:] -= np.outer(errors, shares[at:] / shares[at])


def patches(op: Operator | None, x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """What weights of that shape are multiplied by in the inputs `x`, if all rows meet the same."""
    if len(shape) == 2:
        return x
    if (
        not op
        or op.kind != "CONV_2D"
        or shape[3] != x.shape[-1]
        or math.prod(shape[1:]) > MOST_TAPS
    ):
        return None
    down, across = (op.options.get(f"Dilation{axis}Factor", 1) for axis in "HW")
    spans = (shape[1] - 1) * down + 1, (shape[2] - 1) * across + 1
    if spans[0] > x.shape[-3] or spans[1] > x.shape[-2]:
        return None
    return np.moveaxis(sliding_window_view(x, spans, (-3, -2))[..., ::down, ::across], -3, -1)
