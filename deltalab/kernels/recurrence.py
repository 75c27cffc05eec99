"""A recurrence's steps. Its input projection, which windows share, is a layer before it."""

from dataclasses import replace
from functools import cached_property
from math import ceil

import numpy as np

from deltalab.kernels import text
from deltalab.kernels.dot import DotKernel
from deltalab.kernels.kernel import Array, CallSite
from deltalab.model.ops import Conv
from deltalab.model.recurrence import SIGMOID, Gru, Lstm, Recurrence, Rnn

MOST_STRAIGHT_DEPTH = 24  # the code of a deeper routine would outgrow a cache of 1 KB
# Cycles for one unit's gates with DSP, with Thumb-2 and with Thumb-1.
_CYCLES = {
    "DL_LSTM": (105, 130, 315),
    "DL_GRU": (68, 85, 285),
    "DL_GRU_RESET_FIRST": (85, 110, 330),
    "DL_TANH": (25, 35, 110),
    "DL_RELU": (18, 25, 65),
}


def lines_of_sigmoid() -> tuple[np.ndarray, np.ndarray]:
    """Heights and slopes, so that height + slope * y has all of tflite-micro's roundings in it.

    Line y >> 9 serves y. They are 64 times its interpolated values, and wrap in 32 bits.
    """
    values = 512 * SIGMOID
    values[-1] -= 1  # where the table ends, the sigmoid stops short of 1
    slopes = 64 * np.append(np.diff(SIGMOID), 0)
    risen = slopes * 512 * np.arange(256)
    above = 64 * (values + 512) - risen
    below = 64 * (2**25 - values + 511) + risen
    heights = np.append(below[::-1], above)
    slopes = np.append(slopes[::-1], slopes)
    # The last negative line but one also serves that end, so it tilts a little about its middle.
    heights[1] -= 512 * 254 + 256
    slopes[1] -= 1
    return heights.astype(np.int32), slopes


class RecurrenceKernel(DotKernel[Recurrence]):
    name = "recurrence"
    serves = Recurrence

    @cached_property
    def kind(self) -> str:
        match self.op:
            case Gru(reset_first=True):
                return "DL_GRU_RESET_FIRST"
            case Rnn(rectified=rectified):
                return "DL_RELU" if rectified else "DL_TANH"
        return f"DL_{type(self.op).__name__.upper()}"

    @cached_property
    def matrix(self) -> Conv:
        return replace(self.op.recurrent, groups=3 if self.kind == "DL_GRU_RESET_FIRST" else 1)

    @cached_property
    def has_gate_routine(self) -> bool:
        """lstm.S takes up to 512 units in twos, and a cell whose scale is a power of two."""
        op = self.op
        if not (self.tuned and isinstance(op, Lstm) and op.units % 2 == 0 and op.units <= 512):
            return False
        admit = op.input_scale.multiplier[0], op.input_scale.shift[0]
        shrinks = op.output.scale.multiplier[0] > 0 > op.output.scale.shift[0]
        return shrinks and abs(op.cell_shift) <= 8 and admit == (2**30, -17 - op.cell_shift)

    @property
    def straight(self) -> int:
        return self.depth // 4 if self.depth <= MOST_STRAIGHT_DEPTH and not self.offset else 0

    @property
    def workspace(self) -> dict[str, int]:
        """A carried state's copy for the edges lies behind the patch."""
        copy = 2 * self.op.units if self.op.carried else 0
        return super().workspace | {
            "patch": self.depth + copy,
            "sums": ceil(len(self.matrix.weights) / 2),
        }

    @property
    def state(self) -> list[Array]:
        memory = Array(f"{self.layer.name}_memory", 2, self.op.units)
        return [memory, Array(f"{self.layer.name}_hidden", 1, self.op.units), *super().state]

    def column_cycles(self) -> float:
        dsp, *others = _CYCLES[self.kind]
        gates = self.by_isa(68 if self.has_gate_routine else dsp, *others)
        products = self.matrix.groups * self.dot_cycles(self.op.units)
        return self.widen_cycles + products + self.op.units * gates

    def start(self) -> list[str]:
        return [*super().start(), self._restart] if self.op.carried else super().start()

    def call(self, site: CallSite) -> list[str]:
        name = self.layer.name
        state = "hidden, memory" if self.op.carried else self._kept_state
        step = [
            f"const int8_t *sums = {site.tap(self.read)};",
            f"dl_step(&{name}, {self.ram}, sums, {site.out}, {state}, s->sums, s->patch);",
        ]
        if self.op.backward:
            return [self._restart, *text.rolled("for (int i = end - 1; i >= first; i--)", step)]
        if not self.op.carried:
            return text.each_column(text.block("if (i == 0)", [self._restart]) + step)
        if site.first_edge < self.layer.columns:
            copy = [
                f"memory = s->patch + {self.depth}, hidden = (int8_t *)(memory + {self.op.units});",
                f"dl_set_state(&{name}, hidden, memory, {self._kept_state});",
            ]
            at_the_edge = f"if (i == {site.first_edge}) /* edges go on from a copy */"
            step = text.block(at_the_edge, copy) + step
        remark = "/* earlier columns are from before the first sample */"
        return [
            f"int8_t *hidden = s->{name}_hidden;",
            f"int16_t *memory = s->{name}_memory;",
            *text.each_column(text.block(f"if (i >= {site.first_real}) {remark}", step)),
        ]

    @property
    def _kept_state(self) -> str:
        return f"s->{self.layer.name}_hidden, s->{self.layer.name}_memory"

    @property
    def _restart(self) -> str:
        name = self.layer.name
        return (
            f"dl_set_state(&{name}, {self._kept_state}, {name}.first_hidden, {name}.first_memory);"
        )

    def define(self, site: CallSite) -> None:
        super().define(site)
        op = self.op
        name = self.layer.name
        array = site.constants.array
        fields = {
            "kind": self.kind,
            "units": op.units,
            "recurrent": self.filter,
            "first_hidden": array("int8_t", f"{name}_first_hidden", op.initial.hidden),
            "first_memory": array("int16_t", f"{name}_first_memory", op.initial.memory),
            "shift": op.shift,
            "output": text.factor(op.output.scale),
            "zero_point": op.output.zero_point,
        }
        if self.kind != "DL_RELU":
            heights, slopes = lines_of_sigmoid()
            fields["heights"] = array("int32_t", "dl_sigmoid_heights", heights)
            fields["slopes"] = array("uint16_t", "dl_sigmoid_slopes", slopes)
        on_dsp: text.Fields = {}
        if isinstance(op, Lstm):
            fields |= {"admit": text.factor(op.input_scale), "cell_shift": op.cell_shift}
            fields["cell_low"] = "INT16_MIN" if op.cell_clip is None else -op.cell_clip
            fields["cell_high"] = "INT16_MAX" if op.cell_clip is None else op.cell_clip
            if self.has_gate_routine:
                clips = {None: 0, 32767: 1}.get(op.cell_clip, 2)
                traits = op.units, op.shift, 12 - op.cell_shift, clips
                on_dsp["gates"] = site.constants.routine("lstm.S", "lstm", *traits)
        site.constants.struct("dl_recurrence", name, fields, DL_DSP=on_dsp)
