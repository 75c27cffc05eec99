"""Operators that ONNX's evaluator gets wrong: padded pools, and batch norm before opset 14."""

from typing import Any

import numpy as np
from onnx.reference.op_run import OpRun


def _patches(x: np.ndarray, fill: float, settings: dict[str, Any]) -> np.ndarray:
    """Each output's inputs along a last axis. Padding is `fill`, and NaN lies beyond it."""
    kernels = settings["kernel_shape"]
    strides = settings.get("strides") or [1] * len(kernels)
    pads = np.reshape(settings.get("pads") or [0, 0] * len(kernels), (2, -1)).T
    for axis, (kernel, stride, pad) in enumerate(zip(kernels, strides, pads, strict=True), 2):
        size = x.shape[axis]
        if settings.get("auto_pad", "").startswith("SAME"):
            total = max(0, (size - 1) // stride * stride + kernel - size)
            pad[0] = (total + (settings["auto_pad"] == "SAME_LOWER")) // 2
            pad[1] = total - pad[0]
        last = size + pad.sum() - kernel + (stride - 1) * bool(settings.get("ceil_mode"))
        starts = np.arange(0, min(last + 1, size + pad[0]), stride)
        x = np.moveaxis(x, axis, -1)
        for amounts, value in ((pad, fill), ((0, stride), np.nan)):
            x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [amounts], constant_values=value)
        x = np.moveaxis(x[..., starts[:, None] + np.arange(kernel)], -2, axis)
    return x.reshape(*x.shape[: 2 + len(kernels)], -1)


class MaxPool(OpRun):
    def _run(self, x: np.ndarray, **settings: Any) -> tuple[np.ndarray, ...]:  # type: ignore[override]
        largest = np.nanmax(_patches(x, -np.inf, settings), axis=-1)
        return (largest,) * len(self.output)  # nothing that converts reads the indices


class AveragePool(OpRun):
    def _run(self, x: np.ndarray, **settings: Any) -> tuple[np.ndarray, ...]:  # type: ignore[override]
        fill = 0 if settings.get("count_include_pad") else np.nan
        return (np.nanmean(_patches(x, fill, settings), axis=-1),)


class BatchNormalization(OpRun):
    def _run(self, x: np.ndarray, *by_channel: np.ndarray, **settings: Any) -> tuple[np.ndarray]:
        gain, offset, mean, variance = (v.reshape(-1, *[1] * (x.ndim - 2)) for v in by_channel)
        return ((x - mean) / np.sqrt(variance + settings["epsilon"]) * gain + offset,)


MENDED: list[type[OpRun]] = [MaxPool, AveragePool, BatchNormalization]
