"""Turns traces into cycles: in all, by function, by kind of instruction and by address."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from deltalab.cores.flash import Flash, Misses
from deltalab.emulate import timing
from deltalab.emulate.instructions import disassemble
from deltalab.emulate.machine import Machine
from deltalab.emulate.tracer import Trace


class Line(NamedTuple):
    address: int
    text: str
    cycles: float  # for one pass


@dataclass
class Tally:
    instructions: int = 0
    cycles: int = 0
    stalls: int = 0  # further cycles that silicon takes at zero wait states
    flash_reads: float = 0  # if every taken branch and every 8 bytes loaded went to flash
    by_owner: Counter[str] = field(default_factory=Counter)
    by_kind: Counter[str] = field(default_factory=Counter)
    device_cycles: float | None = None  # the estimate, if a device was named
    result: int = 0  # what the function returned, as an int32


@dataclass(frozen=True)
class Work:
    """What an estimate needs to know of some calls, whatever the device."""

    cycles: float
    stalls: float
    misses: Misses

    def on(self, flash: Flash) -> float:
        """Cycles on a device with that flash."""
        running = self.cycles + self.stalls
        return running + self.misses.waits(flash, running)


class Visit(NamedTuple):
    """All that the time of one pass through a block depends on."""

    before: int  # the block that ran straight into this one, or 0 after a jump
    block: int
    jumped: bool  # at its end


class _Costs(NamedTuple):
    cycles: list[int]  # of each instruction
    stalls: int


class _Sums(NamedTuple):
    cycles: int = 0
    stalls: int = 0
    uses: Any = 0  # as in a Trace


class Meter:
    """Adds up traces. A function that `owners` does not label counts for its latest caller."""

    def __init__(self, machine: Machine, owners: Mapping[str, str] | None = None) -> None:
        self.machine = machine
        self.owners = owners
        self._visits = Counter[tuple[str, Visit]]()
        self._costs: dict[Visit, _Costs] = {}
        self._all = self._worst = _Sums()

    def add(self, trace: Trace, times: int = 1) -> int:
        """Count a call that is made `times` times, and give the cycles of one."""
        cycles = 0
        stalls = trace.unaligned + trace.split_pairs * self.machine.core.overlaps_loads
        for owner, visit, count in self._distinct_visits(trace.blocks):
            self._visits[owner, visit] += times * count
            if visit not in self._costs:
                self._costs[visit] = self._costs_of(visit)
            cycles += count * sum(self._costs[visit].cycles)
            stalls += count * self._costs[visit].stalls
        call = _Sums(cycles, stalls, trace.uses)
        self._all = _Sums(*(old + times * new for old, new in zip(self._all, call, strict=True)))
        self._worst = max(self._worst, call, key=lambda sums: sums.cycles)
        return cycles

    def work(self, shares: int = 1) -> Work:
        """One of so many equal shares of all calls."""
        cycles, stalls, uses = self._all
        return Work(cycles / shares, stalls / shares, self.machine.tracer.misses(uses / shares))

    def worst_call(self) -> Work:
        cycles, stalls, uses = self._worst
        return Work(cycles, stalls, self.machine.tracer.misses(uses))

    def _distinct_visits(self, trace: np.ndarray) -> Iterator[tuple[str, Visit, int]]:
        blocks = np.unique(trace, return_counts=True)[0]  # without counts, it imports numpy.ma
        which = np.searchsorted(blocks, trace)
        labels = [self._owner_of(block) for block in blocks.tolist()]
        labelled = np.array([label is not None for label in labels])[which]
        owner = which[np.maximum.accumulate(np.where(labelled, np.arange(len(trace)), 0))]
        ends = (trace >> 16) + (trace & 0xFFFF)
        jumped = np.append(trace[1:] >> 16 != ends[:-1], True)
        before = np.where(np.roll(jumped, 1), len(blocks), np.roll(which, 1))
        # One number for each visit, since NumPy counts numbers far faster than rows.
        shape = len(blocks), len(blocks) + 1, len(blocks), 2
        numbers = np.ravel_multi_index((owner, before, which, jumped), shape)
        numbers, counts = np.unique(numbers, return_counts=True)
        known = [*blocks.tolist(), 0]
        rows = np.column_stack([*np.unravel_index(numbers, shape), counts]).tolist()
        for label, previous, block, jump, count in rows:
            yield labels[label] or "other", Visit(known[previous], known[block], jump), count

    def _owner_of(self, block: int) -> str | None:
        name = self.machine.function_at(block >> 16)
        return name if self.owners is None else self.owners.get(name.partition(".")[0])

    def _taken(self, visit: Visit) -> bool:
        """A branch without a condition is taken even if it leads to the next instruction."""
        *others, last = self.machine.instructions(visit.block)
        guarded = any(earlier.covers > between for between, earlier in enumerate(reversed(others)))
        return bool(visit.jumped) or (last.jumps and not last.conditional and not guarded)

    def _costs_of(self, visit: Visit) -> _Costs:
        core = self.machine.core
        code = self.machine.instructions(visit.block)
        first = self.machine.instructions(visit.before)[-1] if visit.before else None
        taken = [False] * (len(code) - 1) + [self._taken(visit)]
        steps = list(zip(code, [first, *code], taken, strict=False))
        cycles = [timing.cost(core, *step) for step in steps]
        return _Costs(cycles, sum(timing.stall(core, *step) for step in steps))

    def tally(self) -> Tally:
        total = Tally(cycles=self._all.cycles, stalls=self._all.stalls)
        for (owner, visit), count in self._visits.items():
            code = self.machine.instructions(visit.block)
            costs = self._costs[visit].cycles
            loaded = sum(instruction.loaded_bytes for instruction in code)
            total.instructions += count * len(code)
            total.flash_reads += count * (self._taken(visit) + loaded / 8)
            total.by_owner[owner] += count * sum(costs)
            for instruction, cycles in zip(code, costs, strict=True):
                total.by_kind[str(instruction.kind)] += count * cycles
        return total

    def hot_loop(self) -> list[Line]:
        """The straight run of code around the costliest block, with the cycles of a usual pass."""
        spent = Counter[int]()
        usual: dict[int, Visit] = {}
        for (_, visit), count in self._visits.most_common():
            spent[visit.block] += count * sum(self._costs[visit].cycles)
            usual.setdefault(visit.block, visit)
        following = {visit.before: visit for visit in usual.values()}
        run = [usual[spent.most_common(1)[0][0]]]
        while run[0].before:  # Unicorn also ends a block where no branch is
            run.insert(0, usual[run[0].before])
        while not run[-1].jumped and run[-1].block in following:
            run.append(following[run[-1].block])
        lines = []
        for visit in run:
            address, size = divmod(visit.block, 2**16)
            code = disassemble(self.machine.read(address, size), address)
            costs = self._costs[visit].cycles
            lines += [Line(*line, cost) for line, cost in zip(code, costs, strict=True)]
        return lines
