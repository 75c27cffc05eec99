"""Cycles for each instruction, at zero wait states. docs/timing.md gives the rules in words."""

from dataclasses import dataclass

from unicorn import arm_const

from deltalab.emulate.instructions import Instruction
from deltalab.errors import Refused


@dataclass(frozen=True, eq=False)
class Core:
    name: str
    flag: str  # the compilers' name for it
    unicorn_model: int
    cycles: dict[str, int]  # for each kind of instruction that it has, before its words
    slowest: dict[str, int]  # where the operands can make it more
    refill: int  # what a taken branch adds
    validated: bool = False  # against published measurements on silicon

    @property
    def thumb2(self) -> bool:
        return "it" in self.cycles

    def has(self, instruction: Instruction) -> bool:
        name = instruction.name
        if name[0] == "v" and "float move" not in self.cycles:
            return False
        thumb1 = (instruction.size == 2 and name[:2] != "cb") or name in ("bl", "mrs", "msr")
        return instruction.kind in self.cycles and (self.thumb2 or thumb1)

    def cost(self, instruction: Instruction, before: Instruction | None) -> int:
        """Cycles without a refill. `before` is what ran just before, unless that jumped here."""
        assert instruction.kind
        cycles = self.cycles[instruction.kind] + instruction.words
        if not self.thumb2:
            return cycles + (
                instruction.name == "bl" or (instruction.name == "pop" and instruction.jumps)
            )
        if instruction.kind == "load" and before and before.kind == "load":
            return cycles - (not _addresses_with(instruction, before))
        if instruction.kind == "it" and before and before.size == 2:
            return 0
        return cycles + (instruction.kind == "store" and instruction.index is not None)

    def stall(self, instruction: Instruction, before: Instruction | None) -> int:
        """Cycles that silicon may add to `cost`. Only the pessimistic estimate counts them."""
        assert instruction.kind
        if instruction.kind in self.slowest:
            return self.slowest[instruction.kind] - self.cycles[instruction.kind]
        if not (self.thumb2 and before and instruction.base):
            return 0
        same_base = before.updates_base and before.base == instruction.base
        return int(same_base or (before.kind != "load" and _addresses_with(instruction, before)))


def _addresses_with(instruction: Instruction, before: Instruction) -> bool:
    return instruction.base in before.results or instruction.index in before.results


_M0 = {"alu": 1, "multiply": 1, "load": 2, "store": 2, "branch": 1}
_M0 |= {"load multiple": 1, "store multiple": 1}
_M3 = _M0 | {"store": 1, "multiply-add": 2, "long multiply": 5, "divide": 7}
_M3 |= {"table branch": 2, "it": 1}
_M4 = _M3 | dict.fromkeys(["multiply-add", "long multiply", "dsp", "dsp multiply", "float move"], 1)

CORES = {
    core.name: core
    for core in (
        Core("M4", "cortex-m4", arm_const.UC_CPU_ARM_CORTEX_M4, _M4, {"divide": 12}, 2, True),
        Core(
            "M3",
            "cortex-m3",
            arm_const.UC_CPU_ARM_CORTEX_M3,
            _M3,
            {"divide": 12, "long multiply": 7},
            2,
        ),
        Core("M0+", "cortex-m0plus", arm_const.UC_CPU_ARM_CORTEX_M0, _M0, {}, 1),
    )
}


def core_named(name: str) -> Core:
    if name not in CORES:
        raise Refused(f"There is no timing model for {name!r}: choose from {', '.join(CORES)}.")
    return CORES[name]
