"""What a layer makes of its taps, byte for byte as tflite-micro does.

An op gets one int16 array for each read, shaped [windows, columns, kernel, features], and
gives [windows, columns, features]. A read of stride 0 comes with a single column.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from deltalab.model.fixedpoint import (
    Requantiser,
    Scale,
    high_product,
    logarithm,
    reciprocal_of_one_plus,
    shift_right,
)

LEFT_OUT = -(2**15)  # marks padding that a pool ignores
Taps = list[np.ndarray]


class Op:
    recurrent_state = False  # a column follows from the state that the one before it left
    carried = False  # that state outlives the window
    backward = False  # it passes from the last column to the first

    @property
    def macs(self) -> int:
        """Multiply-accumulates for one column."""
        return 0

    @property
    def knows_position(self) -> bool:
        """Whether a column depends on its place in the window, and not only on its taps."""
        return self.recurrent_state and not self.carried

    @property
    def foldable(self) -> bool:
        """Whether it has `empty_totals`, `take` and `finish`, to be given its taps in parts."""
        return False

    @property
    def reversible(self) -> bool:
        """Whether taps can be taken out of its totals again."""
        return False

    def apply(self, taps: Taps, columns: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Input(Op):
    """The window itself."""


@dataclass(frozen=True)
class Across:
    """A kernel's path along the second axis (frequency) of a column of [width, channels]."""

    width: int = 1
    out_width: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0

    @property
    def covers_all(self) -> bool:
        """Whether its one position reads every pixel once."""
        return (self.out_width, self.kernel, self.pad, self.dilation) == (1, self.width, 0, 1)

    @property
    def last_pixel(self) -> int:
        return (self.out_width - 1) * self.stride - self.pad + (self.kernel - 1) * self.dilation

    @property
    def pads(self) -> bool:
        return self.pad > 0 or self.last_pixel >= self.width

    def patches(self, taps: np.ndarray, fill: int) -> np.ndarray:
        """Taps as [windows, columns, out_width, time kernel, kernel, channels]."""
        pixels = taps.reshape(*taps.shape[:3], self.width, -1)
        if self.covers_all:
            return pixels[:, :, None]
        starts = np.arange(self.out_width) * self.stride - self.pad
        places = starts[:, None] + np.arange(self.kernel) * self.dilation
        inside = (places >= 0) & (places < self.width)
        patches = pixels.take(np.where(inside, places, 0), axis=3)
        patches[:, :, :, ~inside] = fill
        return patches.swapaxes(2, 3)


def _as_columns(values: np.ndarray) -> np.ndarray:
    return values.reshape(*values.shape[:2], -1)


@dataclass(frozen=True, eq=False)
class Weighted(Op):
    """A layer with int8 weights [outputs, time kernel, across kernel, inputs]."""

    weights: np.ndarray
    bias: np.ndarray
    input_zero: int
    output: Requantiser
    across: Across = Across()
    groups: int = 1  # parts of the channels that do not mix; `inputs` above is one part's

    @property
    def inputs(self) -> int:
        return self.groups * self.weights.shape[-1]

    @property
    def multiplier(self) -> int:
        """Outputs in each group."""
        return len(self.weights) // self.groups

    @property
    def macs(self) -> int:
        return self.weights.size * self.across.out_width

    @property
    def wide(self) -> bool:
        """A recurrence's matrices give int16, kept as little-endian pairs of bytes."""
        return self.output.high > 127

    def products(self, taps: np.ndarray, first_tap: int = 0) -> np.ndarray:
        """Sums of products for some consecutive taps, as [windows, columns, out_width, outputs]."""
        # Doubles hold every int32 exactly, and multiply far faster than NumPy's integers.
        patches = self.across.patches(taps - np.int16(self.input_zero), 0).astype(float, order="C")
        rows = self.weights[:, first_tap : first_tap + taps.shape[2]].astype(np.float64)
        rows = rows.reshape(self.groups, self.multiplier, -1)
        grouped = patches.reshape(-1, self.groups, self.weights.shape[-1]).swapaxes(0, 1)
        sums = grouped.reshape(self.groups, -1, rows.shape[2]) @ rows.swapaxes(1, 2)
        return sums.swapaxes(0, 1).astype(np.int64).reshape(*patches.shape[:3], -1)

    def finish(self, products: np.ndarray, count: int = 0) -> np.ndarray:
        values = _as_columns(self.output(products + self.bias))
        return values.astype("<i2").view(np.int8) if self.wide else values

    def apply(self, taps: Taps, columns: np.ndarray) -> np.ndarray:
        return self.finish(self.products(taps[0]))


class Conv(Weighted):
    """A convolution, or a dense layer: one with a time kernel of 1 or of the whole window."""

    @property
    def foldable(self) -> bool:
        return self.across.covers_all and self.groups == 1

    def empty_totals(self, features: int) -> np.ndarray:
        return np.zeros(len(self.weights), np.int64)

    def take(self, totals: np.ndarray, taps: np.ndarray, first_tap: int, sign: int) -> np.ndarray:
        return totals + self.products(taps, first_tap).ravel()


class Depthwise(Weighted):
    """Each input channel is a group: output channel c reads input channel c // multiplier."""


@dataclass(frozen=True, eq=False)
class Pool(Op):
    """Max or average pooling, or MEAN and SUM ("sum"), which requantise instead of dividing.

    Max and average use only the clamp of `output`.
    """

    kind: Literal["max", "average", "sum"]
    output: Requantiser
    across: Across = Across()
    input_zero: int = 0

    def totals(self, taps: np.ndarray) -> np.ndarray:
        """The largest byte, or the sum of the bytes, as [windows, columns, out_width, channels]."""
        patches = self.across.patches(taps, LEFT_OUT)
        if self.kind == "max":
            return patches.max(axis=(3, 4)).astype(np.int64)
        return patches.sum(axis=(3, 4), where=patches != LEFT_OUT, dtype=np.int64)

    @property
    def foldable(self) -> bool:
        return self.across.covers_all

    @property
    def reversible(self) -> bool:
        return self.kind != "max"

    def empty_totals(self, features: int) -> np.ndarray:
        return np.full(features, 0 if self.reversible else -128)

    def take(self, totals: np.ndarray, taps: np.ndarray, first_tap: int, sign: int) -> np.ndarray:
        part = self.totals(taps).ravel()
        return totals + sign * part if self.reversible else np.maximum(totals, part)

    def finish(self, totals: np.ndarray, count: np.ndarray | int) -> np.ndarray:
        if self.kind == "sum":
            return _as_columns(self.output(totals - count * self.input_zero))
        if self.kind == "average":
            totals = np.sign(totals) * ((np.abs(totals) + count // 2) // np.maximum(count, 1))
        return _as_columns(np.clip(totals, self.output.low, self.output.high))

    def apply(self, taps: Taps, columns: np.ndarray) -> np.ndarray:
        count = (self.across.patches(taps[0][:1], LEFT_OUT) != LEFT_OUT).sum(axis=(3, 4))
        return self.finish(self.totals(taps[0]), count)


@dataclass(frozen=True, eq=False)
class Lookup(Op):
    """Any function of one byte: entry x + 128 is its value at x."""

    values: np.ndarray

    def apply(self, taps: Taps, columns: np.ndarray) -> np.ndarray:
        return self.values[taps[0][:, :, 0] + 128]


@dataclass(frozen=True, eq=False, kw_only=True)
class Binary(Op):
    """Combines two columns of equal length: two reads, or one and a constant column."""

    constant: np.ndarray | None = None
    zero_points: tuple[int, int] = (0, 0)

    def combine(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The output for operands that have had their zero points taken off."""
        raise NotImplementedError

    def apply(self, taps: Taps, columns: np.ndarray) -> np.ndarray:
        second = taps[1][:, :, 0] if self.constant is None else self.constant
        return self.combine(
            taps[0][:, :, 0].astype(np.int64) - self.zero_points[0],
            second.astype(np.int64) - self.zero_points[1],
        )


@dataclass(frozen=True, eq=False)
class Add(Binary):
    """ADD, and SUB with a sign of -1. Operands gain 20 bits and meet on a common scale.

    SQUARED_DIFFERENCE has room for 7 bits only.
    """

    scales: tuple[Scale, Scale]
    output: Requantiser
    signs: tuple[int, int] = (1, 1)
    squared: bool = False

    def combine(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if self.squared:
            return self.output((self.scales[0](a << 7) - self.scales[1](b << 7)) ** 2)
        return self.output(
            self.signs[0] * self.scales[0](a << 20) + self.signs[1] * self.scales[1](b << 20)
        )


@dataclass(frozen=True, eq=False)
class Mul(Binary):
    output: Requantiser

    def combine(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self.output(a * b)


@dataclass(frozen=True, eq=False)
class Prelu(Binary):
    """The second operand is the slope for negative inputs."""

    positive: Requantiser
    negative: Requantiser

    def combine(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.where(a >= 0, self.positive(a), self.negative(a * b))


@dataclass(frozen=True, eq=False)
class Extremum(Binary):
    """MAXIMUM or MINIMUM of the raw bytes; the zero points stay 0."""

    largest: bool

    def combine(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.maximum(a, b) if self.largest else np.minimum(a, b)


@dataclass(frozen=True, eq=False)
class Chain(Op):
    """Two ops with a constant each, as a batch norm that the converter left, in one pass."""

    first: Binary
    second: Binary

    def apply(self, taps: Taps, columns: np.ndarray) -> np.ndarray:
        return self.second.apply([self.first.apply(taps, columns)[:, :, None]], columns)


@dataclass(frozen=True, eq=False)
class Softmax(Op):
    """Over each `depth` bytes of a column. exponentials[d] is for a byte d below the largest."""

    depth: int
    scale: Scale  # from a difference of bytes to the exponent, with 26 fraction bits
    exponentials: np.ndarray  # 256 entries with 31 fraction bits; 0 where the byte is ignored

    def apply(self, taps: Taps, columns: np.ndarray) -> np.ndarray:
        rows = taps[0].reshape(*taps[0].shape[:2], -1, self.depth)
        terms = self.exponentials[rows.max(axis=-1, keepdims=True) - rows]
        total = shift_right(terms, 12).sum(axis=-1, keepdims=True)
        length = np.frexp(total)[1].astype(np.int64)
        inverse = reciprocal_of_one_plus((total << (32 - length)) - 2**31)
        shares = shift_right(high_product(inverse, terms), length + 3)
        return _as_columns(np.minimum(shares - 128, 127))


@dataclass(frozen=True, eq=False)
class LogSoftmax(Op):
    """Gives sixteenths, with a zero point of 127."""

    softmax: Softmax
    counted: int  # a byte this far or further below the largest gives -128

    def apply(self, taps: Taps, columns: np.ndarray) -> np.ndarray:
        rows = taps[0].reshape(*taps[0].shape[:2], -1, self.softmax.depth)
        below = rows.max(axis=-1, keepdims=True) - rows
        total = shift_right(self.softmax.exponentials[below], 12).sum(axis=-1, keepdims=True)
        near = below < self.counted
        steps = shift_right(self.softmax.scale(-below * near) - logarithm(total), 22)
        return _as_columns(np.where(near, np.clip(steps + 127, -128, 127), -128))


@dataclass(frozen=True, eq=False)
class MatMul(Op):
    """A column of [heads, depth] times one of [heads, rows, depth]: a second read, or constant."""

    shape: tuple[int, int, int]  # heads, rows, depth
    zero_points: tuple[int, int]
    output: Requantiser
    constant: np.ndarray | None = None

    @property
    def macs(self) -> int:
        return math.prod(self.shape)

    def apply(self, taps: Taps, columns: np.ndarray) -> np.ndarray:
        heads, _, depth = self.shape
        second = taps[1] if self.constant is None else self.constant
        matrix = second.reshape(-1, *self.shape) - np.float64(self.zero_points[1])
        vectors = taps[0].reshape(len(taps[0]), -1, heads, depth) - np.float64(self.zero_points[0])
        sums = vectors.swapaxes(1, 2) @ matrix.swapaxes(2, 3)
        return _as_columns(self.output(sums.swapaxes(1, 2).astype(np.int64)))


@dataclass(frozen=True, eq=False)
class Gather(Op):
    """Moves bytes: concatenation, slices, transposes, padding and broadcasts.

    `index` points into all taps of all reads, laid end to end and followed by `constants`.
    It has one row for all columns, or one for each; then every read has stride 0.
    """

    index: np.ndarray
    constants: np.ndarray

    @property
    def knows_position(self) -> bool:
        return len(self.index) > 1

    def apply(self, taps: Taps, columns: np.ndarray) -> np.ndarray:
        parts = [*(_as_columns(read) for read in taps), self.constants[None, None]]
        shape = np.broadcast_shapes(*(part.shape[:2] for part in parts))
        pool = np.concatenate([np.broadcast_to(p, (*shape, p.shape[2])) for p in parts], axis=2)
        return (
            pool[:, :, self.index[0]] if len(self.index) == 1 else pool[:, 0, self.index[columns]]
        )
