"""Dot products of a patch with rows of weights: the weights' order, and the routines' cycles."""

from dataclasses import replace
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np

from deltalab.cores.flash import CODE_BYTES_PER_CYCLE
from deltalab.kernels import text
from deltalab.kernels.constants import THUMB1, THUMB2, CArray
from deltalab.kernels.filter import FilterKernel, Form, OutputMode, channel_table, word_table
from deltalab.kernels.kernel import Array, CallSite, OwnOp

STEP_CYCLES = 0, 8, 11, 16, 19, 25, 28, 37, 37  # for four inputs, by the channels in a group
PAIR_STEP_CYCLES = 30  # for four channels at two positions
MOST_STEPS = 6  # in a round of a loop, so that a group's code fits a cache of 1 KB
BRANCH_CYCLES = 7  # at the end of each round, on silicon
REFETCHES = 3  # for each byte more in a routine: its own, and those of the code that it evicts
CHANNEL_BYTES = 12  # of bias and scale


class DotKernel(FilterKernel[OwnOp]):
    """A kernel whose work is mostly the dot products of its matrix."""

    entry_cycles = 30
    lanes = 8  # channels in a group of the DSP routines
    most_steps = MOST_STEPS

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
    def round_steps(self) -> int:
        """Of dot.S's loops."""
        step = PAIR_STEP_CYCLES if self.lanes == 4 else STEP_CYCLES[min(self.outputs, self.lanes)]
        return self.best_round(min(self.depth, self.patch_size) // 4, step, self.most_steps)

    def best_round(self, steps: int, step_cycles: int, most: int) -> int:
        """A longer round takes fewer branches, but each call has more code to wait for."""
        branches = BRANCH_CYCLES * steps * ceil(self.outputs / self.lanes)
        fetches = REFETCHES * CODE_BYTES_PER_CYCLE * step_cycles * self.fetch_waits
        return min(range(most, 0, -1), key=lambda size: branches / size + fetches * size)

    # Weights in RAM

    @cached_property
    def padded_outputs(self) -> int:
        """Seven channels are summed as eight."""
        return self.outputs + (self.outputs % self.lanes == 7)

    @property
    def ram_unit(self) -> int:
        """Channels that must be in the same memory."""
        return self.lanes if self.matrix.groups == 1 else self.matrix.groups * self.padded_outputs

    @property
    def table_bytes(self) -> int:
        return len(self.matrix.weights) * (self.depth + CHANNEL_BYTES)

    @property
    def ram_bytes(self) -> int:
        return self.in_ram * (self.depth + CHANNEL_BYTES)

    def moved_to_ram(self, room: int, borrows: bool) -> Self:
        """With as many channels there as fit in `room` bytes."""
        fitting = (room - 4 * borrows) // (self.depth + CHANNEL_BYTES)
        everything = self.matrix.groups * self.padded_outputs
        some = max(0, fitting - fitting % self.ram_unit)
        return replace(self, in_ram=everything if everything <= fitting else some, borrows=borrows)

    @property
    def is_split(self) -> bool:
        return 0 < self.in_ram < len(self.matrix.weights)

    def passes(self, columns: range) -> float:
        """How often the weights are read for these columns."""
        return len(columns)

    @property
    def ram(self) -> str:
        """The address of the copy."""
        if self.borrows:
            return "s->weights + 1"
        return f"s->{self.layer.name}_in_ram" if self.in_ram else "NULL"

    @property
    def workspace(self) -> dict[str, int]:
        return {"patch": self.patch_size, "weights": 1 + self.ram_bytes // 4 if self.borrows else 0}

    @property
    def patch_size(self) -> int:
        return self.columns_per_call * self.depth

    @property
    def state(self) -> list[Array]:
        return [] if self.borrows else [Array(f"{self.layer.name}_in_ram", 4, self.ram_bytes // 4)]

    def start(self) -> list[str]:
        is_kept = self.in_ram and not self.borrows
        return [f"dl_bring_to_ram({self.filter}, {self.ram});"] if is_kept else []

    def enter(self, index: int) -> list[str]:
        return [f"dl_borrow_ram({self.filter}, s->weights, {index});"] if self.borrows else []

    def more_fields(self, site: CallSite) -> text.Fields:
        return {"in_ram": self.in_ram}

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
            "round": self.round_steps,
            "weight_bytes": self.padded_outputs * self.depth,
            "channel_bytes": 4 * len(channels.items) // self.matrix.groups,
        }
        if self.mode is OutputMode.TOTALS:
            fields["channel_bytes"] = CHANNEL_BYTES * self.outputs
            channels = channel_table(self.rows, 0)
        weights = word_table(self._packed(ordered[group]) for group in groups)
        return Form(weights, channels, fields | self.routines(site))

    def routines(self, site: CallSite) -> text.Fields:
        full, rest = divmod(self.outputs, self.lanes)
        traits = self.mode, 16 if self.matrix.wide else 8, self.offset, self._straight_singly
        return {
            field: site.constants.routine("dot.S", "dot", count, *traits, self.round_steps)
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


def loop_cycles(depth: float, step: int, steps_per_round: int = MOST_STEPS) -> float:
    steps = ceil(depth / 4)
    return steps * step + 6 * ceil(steps / steps_per_round)


def in_patch_order(weights: np.ndarray, tap_size: int) -> np.ndarray:
    """Whole words of a tap are widened as 0, 2, 1, 3. Zeros fill the last step."""
    order = np.arange(tap_size)
    words = tap_size // 4 * 4
    order[:words] = order[:words].reshape(-1, 4)[:, [0, 2, 1, 3]].ravel()
    ordered = weights.reshape(-1, tap_size)[:, order].reshape(weights.shape)
    return np.pad(ordered, [(0, 0), (0, -weights.shape[1] % 4)])
