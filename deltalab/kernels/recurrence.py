"""A recurrence's steps. Its input projection, which windows share, is a layer before it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.constants import DSP
from deltalab.kernels.dot import DotKernel
from deltalab.kernels.kernel import Array, CallSite, Workspace, by_isa
from deltalab.model.ops import Conv
from deltalab.model.recurrence import SIGMOID, Gru, Lstm, Recurrence, Rnn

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
    values, rises = 512 * SIGMOID, np.append(np.diff(SIGMOID), 0)
    values[-1] -= 1  # where the table ends, the sigmoid stops short of 1
    starts, slopes = 512 * np.arange(256), 64 * rises
    above = 64 * (values + 512) - slopes * starts
    below = 64 * (2**25 - values + 511) + slopes * starts
    heights, slopes = np.append(below[::-1], above), np.append(slopes[::-1], slopes)
    # The last negative line but one also serves that end, so it tilts a little about its middle.
    heights[1], slopes[1] = heights[1] - 512 * 254 - 256, slopes[1] - 1
    return heights.astype(np.int32), slopes


class RecurrenceKernel(DotKernel[Recurrence]):
    name = "recurrence"
    header = "recurrence.h"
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
    def conv(self) -> Conv:
        return replace(self.op.recurrent, groups=3 if self.kind == "DL_GRU_RESET_FIRST" else 1)

    @cached_property
    def has_routine(self) -> bool:
        """lstm.S takes units in twos, and a cell whose scale is a power of two."""
        op, output = self.op, self.op.output.scale
        if not (self.tuned and isinstance(op, Lstm) and op.units % 2 == 0 and op.units <= 512):
            return False
        admit = op.input_scale.multiplier[0], op.input_scale.shift[0]
        usual = output.multiplier[0] > 0 > output.shift[0] and abs(op.cell_shift) <= 8
        return bool(usual and admit == (2**30, -17 - op.cell_shift))

    @property
    def straight(self) -> int:
        return self.depth // 4 if self.depth <= 24 and not self.offset else 0

    @property
    def workspace(self) -> Workspace:
        """A carried state's copy for the edges lies behind the patch."""
        copy = 2 * self.op.units if self.op.carried else 0
        return Workspace(patch=self.depth + copy, sums=-(-len(self.conv.weights) // 2))

    @property
    def state(self) -> list[Array]:
        name, units = self.layer.name, self.op.units
        own = [Array(f"{name}_memory", 2, units), Array(f"{name}_hidden", 1, units)]
        return [*own, *super().state]

    def cycles(self, isa: Isa, first: int, end: int) -> float:
        products = self.widen_cycles(isa, 1) + self.conv.groups * self.dot_cycles(
            isa, self.op.units
        )
        gates = 68 if self.has_routine and isa is Isa.DSP else by_isa(isa, *_CYCLES[self.kind])
        step = products + self.op.units * gates
        return (end - first) * step + self.addressing(isa, end - first)

    def start(self) -> list[str]:
        return [*super().start(), self._restart()] if self.op.carried else super().start()

    def call(self, site: CallSite) -> list[str]:
        name, op = self.layer.name, self.op
        about, own = self._about(site), f"s->{name}_hidden, s->{name}_memory"
        state = "hidden, memory" if op.carried else own
        step = [
            f"const int8_t *sums = {site.tap(self.layer.reads[0])};",
            f"dl_step({about}, {self.weights}, sums, {site.out}, {state}, s->sums, s->patch);",
        ]
        if op.backward:
            loop = text.block("for (int i = end - 1; i >= first; i--)", step)
            return [self._restart(), "DL_ROLLED", *loop]
        if not op.carried:
            return site.each_column([*text.block("if (i == 0)", [self._restart()]), *step])
        if site.first_edge < self.layer.columns:
            copy = [
                f"memory = s->patch + {self.depth}, hidden = (int8_t *)(memory + {op.units});",
                f"dl_set_state({about}, hidden, memory, {own});",
            ]
            step = (
                text.block(f"if (i == {site.first_edge}) /* edges go on from a copy */", copy)
                + step
            )
        remark = "/* earlier columns are from before the first sample */"
        return [
            f"int8_t *hidden = s->{name}_hidden;",
            f"int16_t *memory = s->{name}_memory;",
            *site.each_column(text.block(f"if (i >= {site.first_real}) {remark}", step)),
        ]

    def _restart(self) -> str:
        name = self.layer.name
        own = f"s->{name}_hidden, s->{name}_memory"
        return f"dl_set_state(&{name}, {own}, {name}.first_hidden, {name}.first_memory);"

    def _about(self, site: CallSite) -> str:
        op, constants, name = self.op, site.constants, self.layer.name
        hidden, memory = map(text.numbers, op.initial)
        fields: text.Fields = {
            "kind": self.kind,
            "units": op.units,
            "recurrent": self.filter(site),
            "first_hidden": constants.array("int8_t", f"{name}_first_hidden", hidden),
            "first_memory": constants.array("int16_t", f"{name}_first_memory", memory),
            "shift": op.shift,
            "output": text.factor(op.output.scale),
            "zero_point": op.output.zero_point,
        }
        if self.kind != "DL_RELU":
            heights, slopes = map(text.numbers, lines_of_sigmoid())
            fields["heights"] = constants.array("int32_t", "dl_sigmoid_heights", heights)
            fields["slopes"] = constants.array("uint16_t", "dl_sigmoid_slopes", slopes)
        if isinstance(op, Lstm):
            fields |= {"admit": text.factor(op.input_scale), "cell_shift": op.cell_shift}
            fields["cell_low"] = "INT16_MIN" if op.cell_clip is None else -op.cell_clip
            fields["cell_high"] = "INT16_MAX" if op.cell_clip is None else op.cell_clip
        dsp: text.Fields = {}
        if isinstance(op, Lstm) and self.has_routine:
            clips = 0 if op.cell_clip is None else 1 if op.cell_clip == 32767 else 2
            traits = op.units, op.shift, 12 - op.cell_shift, clips
            dsp["gates"] = constants.routine(["lstm.S"], "lstm", *traits)
        return constants.struct("dl_recurrence", name, fields, {DSP: dsp})
