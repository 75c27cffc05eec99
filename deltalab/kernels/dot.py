"""Dot products of a patch with rows of weights: the weights' order, and the routines' cycles."""

from functools import cached_property
from math import ceil

import numpy as np

from deltalab.kernels import text
from deltalab.kernels.constants import THUMB1, THUMB2, CArray
from deltalab.kernels.filter import FilterKernel, Form, OutputMode, channel_table, word_table
from deltalab.kernels.kernel import Array, CallSite, OwnOp

STEP_CYCLES = 0, 8, 11, 16, 19, 25, 28, 37, 37  # for four inputs, by the channels in a group


class DotKernel(FilterKernel[OwnOp]):
    """A kernel whose work is mostly the dot products of its matrix."""

    entry_cycles = 30
    lanes = 8  # channels in a group of the DSP routines

    @property
    def reach(self) -> np.ndarray:
        """The largest sum that one call can give each channel."""
        return self.rows.reach

    @cached_property
    def tap_size(self) -> int:
        return self.matrix.weights[0, 0].size

    @cached_property
    def depth(self) -> int:
        """Entries of a patch, rounded up to the DSP routines' step of four."""
        return text.round_up(self.row_size)

    @cached_property
    def outputs(self) -> int:
        """Of one group of the layer's channels."""
        return self.matrix.multiplier

    @cached_property
    def offset(self) -> bool:
        """Whether 256 * B + A could outgrow an int16 for the weights, or an int32 for the sums."""
        weights = self.rows.weights.reshape(-1, self.outputs, self.row_size)
        overflows = (weights[:, :-1:2] == -128) & (weights[:, 1::2] < 0)
        return bool(overflows.any() or self.reach.max() >= 2**23)

    @property
    def straight(self) -> int:
        """The steps of a routine that is made for this depth, or 0 for one that has a loop."""
        return 0

    @property
    def _straight_singly(self) -> int:
        return self.straight if self.columns_per_call == 1 else 0

    @cached_property
    def weight_bytes(self) -> int:
        padded = self.outputs + (self.outputs % self.lanes == 7)
        return self.matrix.groups * padded * self.depth

    @property
    def state(self) -> list[Array]:
        words = self.weight_bytes // 4
        return [Array(f"{self.layer.name}_in_ram", 4, words)] if self.resident else []

    def start(self) -> list[str]:
        name = self.layer.name
        copy = f"dl_copy((int8_t *)s->{name}_in_ram, (const int8_t *){name}_filter.weights, "
        return (
            [f"{copy}{self.matrix.groups} * {name}_filter.weight_bytes);"] if self.resident else []
        )

    @property
    def weights(self) -> str:
        name = self.layer.name
        return f"s->{name}_in_ram" if self.resident else f"{name}_filter.weights"

    # Cycles

    @cached_property
    def widen_cycles(self) -> float:
        """For one tap."""
        size = self.tap_size
        if self.on_dsp:
            return 3 + size * (2.55 if self.offset else 1.35) + size % 4 * 2.25
        in_words = self.matrix.weights.shape[-1] % 4 == 0
        return 8 + size * self.by_isa(2.5, 2.5, 1.8 if in_words else 6)

    def dot_cycles(self, depth: float) -> float:
        """One group's products at one position, and their outputs."""
        if self.on_dsp:
            full, rest = divmod(self.outputs, self.lanes)
            calls = (full, self.lanes), (rest > 0, rest)
            return sum(
                48 + groups * self.group_cycles(size, depth) for groups, size in calls if groups
            )
        fours, ones = divmod(self.outputs, 4)
        four = self.by_isa(35, 62, 54) + depth * self.by_isa(14, 10.75, 14.9)
        one = self.by_isa(25, 40, 55) + depth * self.by_isa(5.2, 6.8, 10)
        output = 8 if self.mode is OutputMode.TOTALS else self.by_isa(24, 29, 33)
        once = self.by_isa(0, 0, 70 + 3.3 * depth)
        return once + fours * four + ones * one + self.outputs * output

    def group_cycles(self, channels: int, depth: float) -> float:
        step = STEP_CYCLES[channels]
        straight = self._straight_singly
        products = straight * step - 2 if straight else loop_cycles(depth, step)
        return products + 20 + channels * (4.7 + self.mode.cycles)

    # Constants

    def portable_form(self) -> Form:
        """Unsigned, with four channels together for each input. Each group starts on a word."""
        fours = self.outputs // 4 * 4
        groups = []
        for rows in np.split(self.rows.weights, self.matrix.groups):
            together = rows[:fours].reshape(-1, 4, self.row_size).swapaxes(1, 2)
            groups.append(np.pad(np.append(together, rows[fours:]) + 128, (0, -rows.size % 4)))
        weights = CArray("DL_WORD_ALIGNED uint8_t", text.numbers(np.array(groups)))
        channels = channel_table(self.rows, self.matrix.input_zero + 128)
        return Form(weights, channels, {"weight_bytes": len(groups[0])})

    def thumb_routines(self, site: CallSite) -> dict[str, text.Fields]:
        if not self.tuned or self.outputs < 4:
            return {}
        routine = site.constants.routine
        by_path: dict[str, text.Fields] = {
            THUMB2: {"four": routine("dot_m3.S", "four", path=THUMB2)}
        }
        if self.mode is OutputMode.TOTALS:
            by_path[THUMB1] = {"rows": routine("dot_m0.S", "rows", self.mode, 0, 0, 0, path=THUMB1)}
        elif self.has_routine and self.reach.max() < 2**30:
            out = self.matrix.output
            ends = (out.zero_point - out.low) % 256, out.high - out.low, out.low % 256
            mode = OutputMode.RECTIFIED if self.rows.lines else self.mode
            mode = OutputMode.SIGNED if self.rows.nudged else mode
            by_path[THUMB1] = {"rows": routine("dot_m0.S", "rows", mode, *ends, path=THUMB1)}
        return by_path

    def dsp_form(self, site: CallSite) -> Form:
        ordered = in_patch_order(self.rows.weights, self.tap_size)
        groups = [
            channels[first : first + self.lanes]
            for channels in np.arange(len(ordered)).reshape(-1, self.outputs)
            for first in range(0, self.outputs, self.lanes)
        ]
        channels = word_table(part for group in groups for part in self.group_entry(group))
        fields: text.Fields = {
            "lanes": self.lanes,
            "offset": int(self.offset),
            "straight": self.straight,
            "weight_bytes": self.weight_bytes // self.matrix.groups,
            "channel_bytes": 4 * len(channels.items) // self.matrix.groups,
        }
        if self.mode is OutputMode.TOTALS:
            channels = channel_table(self.rows, 0)
        weights = word_table(self._packed(ordered[group]) for group in groups)
        return Form(weights, channels, fields | self.routines(site))

    def routines(self, site: CallSite) -> text.Fields:
        full, rest = divmod(self.outputs, self.lanes)
        traits = self.mode, 16 if self.matrix.wide else 8, self.offset, self._straight_singly
        return {
            field: site.constants.routine("dot.S", "dot", count, *traits)
            for field, count in (("full", full and self.lanes), ("rest", rest))
            if count
        }

    def halves(self, values: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each two channels 256 * B + A and the one summed alone, and any channel left over."""
        if len(values) == 7:
            values = np.concatenate([values, 0 * values[:1]])
        first = values[:-1:2]
        second = values[1::2]
        whole = 256 * second + first if self.offset else 256 * first + second
        return whole, second, values[2 * len(second) :]

    def _packed(self, weights: np.ndarray) -> np.ndarray:
        """Up to eight channels' bytes, step by step."""
        whole, _, odd = self.halves(weights)
        steps = self.depth // 4
        pairs = (whole + 128 if self.offset else whole).astype("<i2", order="C").view(np.int8)
        alone = odd.astype(np.int8).reshape(-1, steps, 4)[..., [0, 2, 1, 3]]
        return np.concatenate([*pairs.reshape(-1, steps, 8), *alone], axis=1)

    def group_entry(self, group: np.ndarray) -> list[np.ndarray]:
        """Its starting sums and its factors. A line takes B while it is 256 times too large."""
        whole, part, odd = self.halves(self.rows.dsp_bias(0)[group])
        factors = self.rows.factors[group]
        if self.rows.lines and not self.offset:
            factors[: 2 * len(whole) : 2, 1] *= 256
        return [np.append(np.column_stack([whole, part]), odd), factors]


def loop_cycles(depth: float, step: int, steps_per_round: int = 6) -> float:
    steps = ceil(depth / 4)
    return steps * step + 6 * ceil(steps / steps_per_round)


def in_patch_order(weights: np.ndarray, tap_size: int) -> np.ndarray:
    """Whole words of a tap are widened as 0, 2, 1, 3. Zeros fill the last step."""
    order = np.arange(tap_size)
    words = tap_size // 4 * 4
    order[:words] = order[:words].reshape(-1, 4)[:, [0, 2, 1, 3]].ravel()
    ordered = weights.reshape(-1, tap_size)[:, order].reshape(weights.shape)
    return np.pad(ordered, [(0, 0), (0, -weights.shape[1] % 4)])
