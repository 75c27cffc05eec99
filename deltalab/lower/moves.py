"""Operators that only move bytes or compute shapes: the same NumPy call on views and on int32."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from deltalab.limits import check_shape

Options = dict[str, Any]


def _reshape(options: Options, x: np.ndarray, shape: np.ndarray | None = None) -> np.ndarray:
    return x.reshape(options["NewShape"] if shape is None else shape.ravel().tolist())


def _pad(x: np.ndarray, amounts: np.ndarray, value: np.ndarray) -> np.ndarray:
    check_shape(np.add(x.shape, amounts.sum(axis=1)))
    return np.pad(x, amounts, constant_values=value.item())


def _mirror_pad(options: Options, x: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    check_shape(np.add(x.shape, amounts.sum(axis=1)))
    return np.pad(x, amounts, "symmetric" if options.get("Mode") else "reflect")


def _indexed(x: np.ndarray, index: tuple[Any, ...]) -> np.ndarray:
    try:
        return np.asarray(x[index])
    except IndexError:
        raise ValueError("its bounds do not fit its input") from None


def _strided_slice(
    options: Options, x: np.ndarray, begins: np.ndarray, ends: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    def entry(axis: int, begin: int, end: int, step: int) -> Any:
        def marked(mask: str) -> bool:
            return bool(options.get(f"{mask}Mask", 0) >> axis & 1)

        if marked("Ellipsis") or marked("NewAxis"):
            return ... if marked("Ellipsis") else None
        if marked("ShrinkAxis"):
            return 0 if marked("Begin") else begin
        end += begin if options.get("Offset") else 0
        return slice(None if marked("Begin") else begin, None if marked("End") else end, step)

    bounds = zip(begins.tolist(), ends.tolist(), steps.tolist(), strict=True)
    return _indexed(x, tuple(entry(axis, *bound) for axis, bound in enumerate(bounds)))


def _slice(options: Options, x: np.ndarray, begins: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    bounds = zip(begins, sizes, strict=True)
    return _indexed(x, tuple(slice(b, None if n < 0 else b + n) for b, n in bounds))


def _split_v(
    options: Options, x: np.ndarray, sizes: np.ndarray, axis: np.ndarray
) -> list[np.ndarray]:
    sizes = np.where(
        sizes < 0, x.shape[normalize_axis_index(axis.item(), x.ndim)] - sizes.sum() - 1, sizes
    )
    return np.split(x, np.cumsum(sizes)[:-1], axis.item())


def _spatial(x: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Amounts for the axes after the batch, with none for the others."""
    return np.pad(amounts, [(1, x.ndim - 1 - len(amounts)), (0, 0)])


def space_to_batch(x: np.ndarray, block: list[int]) -> np.ndarray:
    n = len(block)
    rest = x.shape[1 + len(block) :]
    sizes = [size // b for size, b in zip(x.shape[1:], block, strict=False)]
    x = x.reshape(len(x), *np.stack([sizes, block], axis=1).ravel(), *rest)
    return np.moveaxis(x, range(2, 2 * n + 1, 2), range(n)).reshape(-1, *sizes, *rest)


def batch_to_space(x: np.ndarray, block: list[int]) -> np.ndarray:
    n = len(block)
    rest = x.shape[1 + len(block) :]
    sizes = [size * b for size, b in zip(x.shape[1:], block, strict=False)]
    x = x.reshape(*block, -1, *x.shape[1:])
    return np.moveaxis(x, range(n), range(2, 2 * n + 1, 2)).reshape(-1, *sizes, *rest)


def _cropped_space(
    options: Options, x: np.ndarray, block: np.ndarray, crops: np.ndarray
) -> np.ndarray:
    x = batch_to_space(x, block.tolist())
    edges = zip(x.shape, _spatial(x, crops).tolist(), strict=True)
    return x[tuple(slice(before, size - after) for size, (before, after) in edges)]


def _gather(options: Options, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    if options.get("BatchDims"):
        raise ValueError("batch_dims is not supported")
    length = x.shape[normalize_axis_index(options.get("Axis", 0), x.ndim)]
    if not length or ((indices < -length) | (indices >= length)).any():
        raise ValueError("an index is out of range")
    check_shape((x.size // length, indices.size))
    return np.take(x, indices, options.get("Axis", 0))


def _joined(join: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    def move(options: Options, *parts: np.ndarray) -> np.ndarray:
        check_shape([sum(part.size for part in parts)])
        if options.get("FusedActivationFunction"):
            raise ValueError("a fused activation is not supported here")
        return join(parts, options.get("Axis", 0))

    return move


def _tile(options: Options, x: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    check_shape((x.size, math.prod(repeats.tolist())))
    return np.tile(x, repeats)


def _resize(options: Options, x: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The nearest neighbour, found in float32 as tflite-micro finds it."""
    check_shape((x.size // x[0, ..., 0].size, *sizes))
    for axis, size in zip((1, 2), sizes.tolist(), strict=True):
        corners = bool(options.get("AlignCorners")) and size > 1
        scale = np.float32(x.shape[axis] - corners) / np.float32(size - corners)
        centres = np.arange(size, dtype=np.float32) + np.float32(
            options.get("HalfPixelCenters", 0) / 2
        )
        indices = np.floor((centres * scale).astype(float) + options.get("AlignCorners", 0) / 2)
        x = x.take(indices.astype(int), axis, mode="clip")
    return x


def _select(options: Options, mask: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    check_shape(np.broadcast_shapes(mask.shape, a.shape, b.shape))
    return np.where(mask, a, b)


# Each takes the options, with "zero" for the output's zero point, and then the inputs.
MOVES: dict[str, Callable[..., Any]] = {
    "RESHAPE": _reshape,
    "EXPAND_DIMS": lambda options, x, axis: np.expand_dims(x, axis.item()),
    "SQUEEZE": lambda options, x: x.squeeze(options.get("SqueezeDims") or None),
    "TRANSPOSE": lambda options, x, order: x.transpose(order),
    "REVERSE_V2": lambda options, x, axes: np.flip(x, axes.tolist()),
    "PAD": lambda options, x, amounts: _pad(x, amounts, options["zero"]),
    "PADV2": lambda options, x, amounts, value: _pad(x, amounts, value),
    "MIRROR_PAD": _mirror_pad,
    "STRIDED_SLICE": _strided_slice,
    "SLICE": _slice,
    "GATHER": _gather,
    "CONCATENATION": _joined(np.concatenate),
    "PACK": _joined(np.stack),
    "UNPACK": lambda options, x: list(np.moveaxis(x, options.get("Axis", 0), 0)),
    "SPLIT": lambda options, axis, x: np.split(
        x, np.clip(options["NumSplits"], 1, x.size + 1), normalize_axis_index(axis.item(), x.ndim)
    ),
    "SPLIT_V": _split_v,
    "TILE": _tile,
    "RESIZE_NEAREST_NEIGHBOR": _resize,
    "SELECT_V2": _select,  # its mask is constant, since no operator here computes one
    "BROADCAST_TO": lambda options, x, shape: np.broadcast_to(x, check_shape(shape)),
    "FILL": lambda options, shape, value: np.full(check_shape(shape), value),
    "SPACE_TO_BATCH_ND": lambda options, x, block, pads: space_to_batch(
        _pad(x, _spatial(x, pads), options["zero"]), block.tolist()
    ),
    "BATCH_TO_SPACE_ND": _cropped_space,
}

# Arithmetic on shapes, which converters leave for run time when the batch size is open.
SHAPE_MATHS: dict[str, Callable[..., Any]] = {
    "SHAPE": lambda options, x: np.array(x.shape),
    "REDUCE_PROD": lambda options, x, axes: x.prod(
        tuple(axes.ravel()), keepdims=options.get("KeepDims", 0)
    ),
    "CAST": lambda options, x: x,
    "ADD": lambda options, a, b: a + b,
    "SUB": lambda options, a, b: a - b,
    "MUL": lambda options, a, b: a * b,
    "LOGICAL_AND": lambda options, a, b: a & b,
    "FLOOR_DIV": lambda options, a, b: a // b,
    "FLOOR_MOD": lambda options, a, b: a % b,
}
