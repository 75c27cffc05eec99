"""Cycles for each instruction, at zero wait states. docs/timing.md gives the rules in words."""

from deltalab.cores import Isa, Kind, Target
from deltalab.emulate.instructions import Instruction


def has(target: Target, instruction: Instruction) -> bool:
    name = instruction.name
    if name[0] == "v" and Kind.FLOAT not in target.cycles:
        return False
    thumb1 = (instruction.size == 2 and name[:2] != "cb") or name in ("bl", "mrs", "msr")
    return instruction.kind in target.cycles and (target.isa is not Isa.THUMB1 or thumb1)


def cost(target: Target, instruction: Instruction, before: Instruction | None, taken: bool) -> int:
    """`before` is what ran just before, unless that jumped here."""
    assert instruction.kind
    cycles = target.cycles[instruction.kind] + instruction.words + taken * target.refill
    if target.isa is Isa.THUMB1:
        return cycles + (instruction.name in ("bl", "pop") and instruction.jumps)
    if instruction.kind is Kind.IT and before and before.size == 2:
        return 0
    if target.dual_issue:
        return cycles + _dual_issue(instruction, before, taken)
    if instruction.kind is Kind.LOAD and before and before.kind is Kind.LOAD:
        return cycles - (not _addresses_with(instruction, before))
    return cycles + (instruction.kind is Kind.STORE and instruction.index_register is not None)


def _dual_issue(instruction: Instruction, before: Instruction | None, taken: bool) -> int:
    """What the M33 adds to its table, or saves."""
    extra = int(instruction.kind is Kind.MULTIPLY and instruction.sets_flags)
    extra += 2 * (instruction.loaded_bytes > 0 and instruction.jumps)
    if before is None:
        return extra
    if before.late and before.results & instruction.needs:
        return extra + 1
    if before.size == instruction.size == 2:
        branch = instruction.kind is Kind.BRANCH and not (taken and before.sets_flags)
        return extra - (branch or instruction.name == "nop")
    return extra


def stall(target: Target, instruction: Instruction, before: Instruction | None, taken: bool) -> int:
    """Cycles that silicon adds to `cost`. Only the estimate for a device counts them."""
    assert instruction.kind
    if instruction.kind in target.slowest:
        return target.slowest[instruction.kind] - target.cycles[instruction.kind]
    if not target.overlaps_loads:
        return 0
    cycles = taken * (1 + {Kind.LOAD: 1, Kind.TABLE_BRANCH: 2}.get(instruction.kind, 0))
    if not (before and instruction.base):
        return cycles
    chains = before.kind is Kind.LOAD and target.isa is Isa.DSP
    same_base = before.updates_base and before.base == instruction.base and not chains
    late_address = before.kind is not Kind.LOAD and _addresses_with(instruction, before)
    return cycles + (same_base or late_address)


def _addresses_with(instruction: Instruction, before: Instruction) -> bool:
    return instruction.base in before.results or instruction.index_register in before.results
