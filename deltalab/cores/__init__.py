"""A core as a value: its instruction set, its name for the compilers, and its timing."""

from dataclasses import dataclass, field
from enum import StrEnum

from deltalab.errors import Refused


class Isa(StrEnum):
    """An instruction set. Each has its own path through the kernels."""

    THUMB1 = "Thumb-1"
    THUMB2 = "Thumb-2"
    DSP = "Thumb-2 with DSP"


class Kind(StrEnum):
    """Instructions that take the same time."""

    ALU = "alu"
    MULTIPLY = "multiply"
    MULTIPLY_ADD = "multiply-add"
    LONG_MULTIPLY = "long multiply"
    DIVIDE = "divide"
    DSP = "dsp"
    DSP_MULTIPLY = "dsp multiply"
    FLOAT = "float"
    FLOAT_MULTIPLY_ADD = "float multiply-add"
    FLOAT_DIVIDE = "float divide"
    LOAD = "load"
    STORE = "store"
    LOAD_MULTIPLE = "load multiple"
    STORE_MULTIPLE = "store multiple"
    BRANCH = "branch"
    TABLE_BRANCH = "table branch"
    IT = "it"


@dataclass(frozen=True)
class Target:
    name: str
    isa: Isa
    cpu: str  # as in -mcpu
    # For each kind of instruction that the core has, before the words that it moves.
    cycles: dict[Kind, int] = field(hash=False)
    slowest: dict[Kind, int] = field(hash=False)  # where operands can make it more
    refill: int  # what a taken branch adds
    error: float | None = None  # the largest of a device's estimate against published silicon
    dual_issue: bool = False  # of some pairs of 16-bit instructions; and results can be late

    @property
    def overlaps_loads(self) -> bool:
        return self.isa is not Isa.THUMB1 and not self.dual_issue


_M0 = {Kind.ALU: 1, Kind.MULTIPLY: 1, Kind.LOAD: 2, Kind.STORE: 2, Kind.BRANCH: 1}
_M0 |= {Kind.LOAD_MULTIPLE: 1, Kind.STORE_MULTIPLE: 1}
_M3 = _M0 | {Kind.STORE: 1, Kind.MULTIPLY_ADD: 2, Kind.LONG_MULTIPLY: 5, Kind.DIVIDE: 7}
_M3 |= {Kind.TABLE_BRANCH: 2, Kind.IT: 1}
_M4 = _M3 | {Kind.MULTIPLY_ADD: 1, Kind.LONG_MULTIPLY: 1}
_M4 |= {Kind.DSP: 1, Kind.DSP_MULTIPLY: 1}
_M4 |= {Kind.FLOAT: 1, Kind.FLOAT_MULTIPLY_ADD: 3, Kind.FLOAT_DIVIDE: 14}
_M33 = _M4 | {Kind.LOAD: 1, Kind.LOAD_MULTIPLE: 0, Kind.STORE_MULTIPLE: 0}

M4 = Target("M4", Isa.DSP, "cortex-m4", _M4, {Kind.DIVIDE: 12}, refill=2, error=0.08)
M3 = Target("M3", Isa.THUMB2, "cortex-m3", _M3, {Kind.DIVIDE: 12, Kind.LONG_MULTIPLY: 7}, refill=2)
M0_PLUS = Target("M0+", Isa.THUMB1, "cortex-m0plus", _M0, {}, refill=1, error=0.05)
M33 = Target(
    "M33", Isa.DSP, "cortex-m33", _M33, {Kind.DIVIDE: 11}, refill=1, error=0.08, dual_issue=True
)
TARGETS = {target.name: target for target in (M4, M3, M0_PLUS, M33)}


def target_of(core: str | Target) -> Target:
    """A target, or the one with a name such as "M4"."""
    if isinstance(core, Target):
        return core
    if core not in TARGETS:
        raise Refused(f"There is no timing model for {core!r}: choose from {', '.join(TARGETS)}.")
    return TARGETS[core]
