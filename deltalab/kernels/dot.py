"""Dot products of a patch with rows of weights: the weights' order, and the routines' cycles."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.constants import THUMB1, THUMB2, CArray
from deltalab.kernels.filter import (
    Form,
    OutputMode,
    Rows,
    channel_table,
    define_filter,
    rows_of,
    sum_bounds,
    word_table,
)
from deltalab.kernels.kernel import Array, CallSite, Kernel, OwnOp, by_isa
from deltalab.model.ops import Conv


@dataclass(frozen=True, eq=False)
class DotKernel(Kernel[OwnOp]):
    """A kernel whose work is mostly the dot products of `conv`."""

    entry_cycles = 30
    lanes: ClassVar[int] = 8  # channels in a group of the DSP routines

    @property
    def conv(self) -> Conv:
        raise NotImplementedError

    @cached_property
    def rows(self) -> Rows:
        return rows_of(self.conv)

    @property
    def mode(self) -> OutputMode | None:
        return self.rows.mode if self.tuned else None

    @cached_property
    def reach(self) -> np.ndarray:
        """The largest sum that one call can give each channel."""
        return self.rows.reach

    @cached_property
    def tap_size(self) -> int:
        return self.conv.weights[0, 0].size

    @cached_property
    def depth(self) -> int:
        """Entries of a patch, rounded up to the DSP routines' step of four."""
        return -(-self.conv.weights[0].size // 4) * 4

    @cached_property
    def outputs(self) -> int:
        """Of one group of the layer's channels."""
        return len(self.conv.weights) // self.conv.groups

    @cached_property
    def offset(self) -> bool:
        """Whether 256 * B + A could outgrow an int16 for the weights, or an int32 for the sums."""
        weights = self.rows.weights.reshape(self.conv.groups, self.outputs, -1)
        low = weights[:, 1::2]
        high = weights[:, ::2][:, : low.shape[1]]
        return bool(((high == -128) & (low < 0)).any() or self.reach.max() >= 2**23)

    @property
    def straight(self) -> int:
        """The steps of a routine that is made for this depth, or 0 for one that has a loop."""
        return 0

    @cached_property
    def weight_bytes(self) -> int:
        padded = self.outputs + (self.outputs % self.lanes == 7)
        return self.conv.groups * padded * self.depth

    @property
    def state(self) -> list[Array]:
        words = self.weight_bytes // 4
        return [Array(f"{self.layer.name}_in_ram", 4, words)] if self.resident else []

    def start(self) -> list[str]:
        name = self.layer.name
        copy = f"dl_copy((int8_t *)s->{name}_in_ram, (const int8_t *){name}_filter.weights, "
        return [f"{copy}{self.conv.groups} * {name}_filter.weight_bytes);"] if self.resident else []

    # Cycles

    def widen_cycles(self, isa: Isa, taps: float) -> float:
        size = self.tap_size
        if isa is Isa.DSP and self.mode is not None:
            return taps * (
                3 + 1.35 * (size - size % 4) + 3.6 * (size % 4) + 1.2 * size * self.offset
            )
        in_words = self.conv.weights.shape[-1] % 4 == 0
        return taps * (8 + size * by_isa(isa, 2.5, 2.5, 1.8 if in_words else 6))

    def dot_cycles(self, isa: Isa, depth: float) -> float:
        """One group's products at one position, and their outputs."""
        if isa is not Isa.DSP or self.mode is None:
            fours, ones = divmod(self.outputs, 4)
            four = by_isa(isa, 35, 62, 54) + depth * by_isa(isa, 14, 10.75, 14.9)
            one = 25 + depth * by_isa(isa, 5.2, 6.8, 10)
            output = 8 if self.mode is OutputMode.TOTALS else by_isa(isa, 24, 29, 33)
            once = by_isa(isa, 0, 15 * ones, 70 + 3.3 * depth + 30 * ones)
            return once + fours * four + ones * one + self.outputs * output
        full, rest = divmod(self.outputs, self.lanes)
        cycles = full * self._group_cycles(self.lanes, depth) + 48 * bool(full)
        return cycles + (self._group_cycles(rest, depth) + 48 if rest else 0)

    def _group_cycles(self, channels: int, depth: float) -> float:
        assert self.mode is not None
        step = (0, 8, 11, 16, 19, 25, 28, 37, 37)[channels]
        straight = self.straight * (self.columns_per_call == 1)
        return (
            (straight * step - 2 if straight else loop_cycles(depth, step))
            + 20
            + channels * (4.7 + self.mode.cycles)
        )

    # Constants

    def filter(self, site: CallSite) -> str:
        """The address of the layer's dl_filter."""
        if (name := f"{self.layer.name}_filter") in site.constants.names:
            return f"&{name}"
        dsp = None if self.mode is None else self.dsp_form(site, self.mode)
        portable, thumb = self._portable_form(), self._thumb_routines(site)
        return define_filter(site.constants, name, self.conv, portable, dsp, {}, thumb)

    @property
    def weights(self) -> str:
        name = self.layer.name
        return f"s->{name}_in_ram" if self.resident else f"{name}_filter.weights"

    def _portable_form(self) -> Form:
        """Unsigned, with four channels together for each input. Each group starts on a word."""
        fours = self.outputs // 4 * 4
        groups = []
        for rows in np.split(self.rows.weights, self.conv.groups):
            together = rows[:fours].reshape(-1, 4, rows.shape[1]).swapaxes(1, 2)
            groups.append(np.pad(np.append(together, rows[fours:]) + 128, (0, -rows.size % 4)))
        weights = CArray("DL_WORD_ALIGNED uint8_t", tuple(text.numbers(np.concatenate(groups))))
        channels = channel_table(self.rows, self.conv.input_zero + 128)
        return Form(weights, channels, {"weight_bytes": len(groups[0])})

    def _thumb_routines(self, site: CallSite) -> dict[str, text.Fields]:
        if not self.tuned or self.outputs < 4:
            return {}
        routine, out = site.constants.routine, self.conv.output
        found: dict[str, text.Fields] = {
            THUMB2: {"four": routine(["dot_m3.S"], "four", path=THUMB2)}
        }
        if self.mode is OutputMode.TOTALS:
            found[THUMB1] = {"rows": routine(["dot_m0.S"], "rows", self.mode, 0, 0, 0, path=THUMB1)}
        elif self.mode is not None and self.rows.reach.max() < 2**30:
            ends = (out.zero_point - out.low) % 256, out.high - out.low, out.low % 256
            mode = OutputMode.RECTIFIED if self.rows.lines else self.mode
            mode = OutputMode.SIGNED if self.rows.nudged else mode
            found[THUMB1] = {"rows": routine(["dot_m0.S"], "rows", mode, *ends, path=THUMB1)}
        return found

    def dsp_form(self, site: CallSite, mode: OutputMode) -> Form:
        rows = self.rows
        ordered = in_patch_order(rows.weights, self.tap_size)
        weights, channels = [], []
        for group in range(0, len(ordered), self.outputs):
            for first in range(group, group + self.outputs, self.lanes):
                own = slice(first, min(first + self.lanes, group + self.outputs))
                weights.append(_packed(ordered[own], self.offset))
                channels += group_channels(rows, own, self.offset)
        table = channel_table(rows, 0) if mode is OutputMode.TOTALS else word_table(channels)
        fields: text.Fields = {"lanes": self.lanes, "offset": int(self.offset)}
        fields["straight"] = self.straight
        fields["weight_bytes"] = self.weight_bytes // self.conv.groups
        fields["channel_bytes"] = 4 * sum(part.size for part in channels) // self.conv.groups
        return Form(word_table(weights), table, fields | self.routines(site, mode))

    def routines(self, site: CallSite, mode: OutputMode) -> text.Fields:
        full, rest = divmod(self.outputs, self.lanes)
        straight = self.straight if self.columns_per_call == 1 else 0
        traits = mode, 16 if self.conv.wide else 8, self.offset, straight
        return {
            field: site.constants.routine(["dot.S"], "dot", count, *traits)
            for field, count in (("full", self.lanes if full else 0), ("rest", rest))
            if count
        }


def loop_cycles(depth: float, step: int, steps_per_round: int = 6) -> float:
    steps = -(-depth // 4)
    return steps * step + 6 * -(-steps // steps_per_round)


def tap_reach(conv: Conv, taps: int) -> np.ndarray:
    """The largest sum that any `taps` of its taps can give each channel."""
    by_tap = rows_of(conv).weights.reshape(*conv.weights.shape[:2], -1)
    least, most = sum_bounds(by_tap, conv.input_zero)
    return np.sort(np.maximum(-least, most), axis=1)[:, -taps:].sum(axis=1)


def in_patch_order(weights: np.ndarray, tap_size: int) -> np.ndarray:
    """Whole words of a tap are widened as 0, 2, 1, 3. Zeros fill the last step."""
    order, words = np.arange(tap_size), tap_size // 4 * 4
    order[:words] = order[:words].reshape(-1, 4)[:, [0, 2, 1, 3]].ravel()
    ordered = weights.reshape(len(weights), -1, tap_size)[..., order].reshape(weights.shape)
    return np.pad(ordered, [(0, 0), (0, -weights.shape[1] % 4)])


def halves(values: np.ndarray, offset: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each two channels 256 * B + A and the one summed alone, and any channel left over."""
    if len(values) == 7:
        values = np.concatenate([values, 0 * values[:1]])
    second = values[1::2]
    first = values[::2][: len(second)]
    whole = 256 * second + first if offset else 256 * first + second
    return whole, second, values[2 * len(second) :]


def _packed(weights: np.ndarray, offset: bool) -> np.ndarray:
    """Up to eight channels' bytes, step by step."""
    whole, _, odd = halves(weights, offset)
    steps = weights.shape[1] // 4
    pairs = (
        (whole + 128 * offset).astype("<i2", order="C").view(np.int8).reshape(len(whole), steps, 8)
    )
    alone = odd.astype(np.int8).reshape(len(odd), steps, 4)[..., [0, 2, 1, 3]]
    return np.concatenate([*pairs, *alone], axis=1)


def group_channels(rows: Rows, own: slice | np.ndarray, offset: bool) -> list[np.ndarray]:
    """A group's starting sums and its factors. A line takes B while it is 256 times too large."""
    (whole, part, odd), factors = halves(rows.dsp_bias(0)[own], offset), rows.factors[own]
    if rows.lines and not offset:
        factors[: 2 * len(whole) : 2, 1] *= 256
    return [np.append(np.stack([whole, part], axis=1), odd), factors]
