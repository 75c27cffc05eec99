"""From emulated cycles to a device's time, load, fit and energy."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from deltalab.cores.devices import DEFAULT_DEVICE, Device, device_named
from deltalab.errors import Refused
from deltalab.measurement.energy import Assumptions, Duty
from deltalab.measurement.measure import Measurement
from deltalab.verify.board import BoardResult, read_line

CAVEAT = "Energy is an estimate, and the sensor and radio are not in it."
UNTESTED_ERROR = 0.2  # allowed for on a core whose estimate was never held against silicon


class Range(NamedTuple):
    """The cycles less and plus their error; in energy, at the low and the high current."""

    best: float
    worst: float


class Remedies(NamedTuple):
    """What was found to work, or None where nothing does."""

    ram_budget: int | None
    stride: int | None


@dataclass(frozen=True)
class Verdict:
    device: Device
    measurement: Measurement
    assumptions: Assumptions  # with none left open
    given: Assumptions
    board: BoardResult | None = None
    remedies: Remedies | None = None  # None if they were not looked for
    ram_budget: int | None = None  # that the user gave

    @property
    def guessed(self) -> tuple[str, ...]:
        """The assumptions that neither the user nor the device gave."""
        own = {
            "low_ua_per_mhz": self.device.run_ua_per_mhz,
            "sleep_ua": self.device.sleep_ua,
            "wait_states": self.device.wait_states_at(self.assumptions.volts),
        }
        return tuple(n for n in own if own[n] is None and getattr(self.given, n) is None)

    @property
    def estimated_cycles(self) -> float:
        """For one decision, with stalls and wait states."""
        return self.measurement.decision.on(self.device.flash(self.assumptions.wait_states))

    @property
    def estimated_worst_push(self) -> float:
        return self.measurement.slowest.on(self.device.flash(self.assumptions.wait_states))

    @property
    def timed_on_board(self) -> BoardResult | None:
        return self.board if self.board and self.board.timed else None

    @property
    def cycles(self) -> float:
        """What the verdict rests on: the board's count if there is one, or else the estimate."""
        return self.timed_on_board.cycles if self.timed_on_board else self.estimated_cycles

    @property
    def worst_push(self) -> float:
        return self.timed_on_board.worst_push if self.timed_on_board else self.estimated_worst_push

    @property
    def error(self) -> float:
        """Of `cycles`, as a fraction."""
        return 0 if self.timed_on_board else self.device.target.error or UNTESTED_ERROR

    @property
    def pessimistic_cycles(self) -> float:
        return self.measurement.pessimistic_cycles(self.assumptions.wait_states or 0)

    @property
    def duty(self) -> Duty:
        return Duty(self.measurement.stride, self.device.mhz, self.assumptions)

    def _with_error(self, value: float) -> Range:
        return Range(value * (1 - self.error), value * (1 + self.error))

    def ends(self, cycles: float) -> list[tuple[float, float | None]]:
        """The cycles and the current at each end of a range of energy."""
        best, worst = self._with_error(cycles)
        return [(best, self.assumptions.low_ua_per_mhz), (worst, self.assumptions.high_ua_per_mhz)]

    @property
    def ms(self) -> Range:
        """For one decision."""
        return self._with_error(self.cycles / self.device.mhz / 1000)

    @property
    def load(self) -> Range:
        """Of the CPU; above 1 it cannot keep up."""
        return self._with_error(self.cycles / self.device.mhz / 1e6 / self.duty.seconds)

    @property
    def worst_push_ms(self) -> Range:
        return self._with_error(self.worst_push / self.device.mhz / 1000)

    @property
    def microjoules(self) -> Range:
        """For one decision, with the sleep until the next."""
        return Range(*(self.duty.microjoules(*end) for end in self.ends(self.cycles)))

    @property
    def battery_days(self) -> Range:
        return Range(*(self.duty.battery_days(*end) for end in self.ends(self.cycles)))

    @property
    def days(self) -> float:
        """One figure for comparing: the geometric middle of `battery_days`."""
        return math.sqrt(math.prod(self.battery_days))

    @property
    def sleep_microjoules(self) -> float:
        """The part that no speedup removes."""
        return self.duty.microjoules(0, 0)

    @property
    def deadline_ms(self) -> float:
        return 1000 / self.assumptions.sample_rate

    @property
    def free_ram(self) -> int:
        used = self.assumptions.reserved_ram + self.measurement.ram_bytes
        return int(self.device.sram_kb * 1024 - used)

    @property
    def free_flash(self) -> int:
        used = self.assumptions.reserved_flash + self.measurement.flash_bytes
        return int(self.device.flash_kb * 1024 - used)

    @property
    def queue(self) -> int:
        """Samples that can arrive during all of a decision's work: a queue of them is enough."""
        return math.ceil(self.ms.worst / self.deadline_ms)

    @property
    def misfits(self) -> list[str]:
        """What the part has too little of."""
        found, shrink = [], ""
        if self.remedies and (fits := self.remedies.ram_budget):
            shrink = f": a RAM budget of {fits:,} B fits"
            if self.ram_budget:
                shrink = f": your budget is above the {fits:,} B that are free, so lower it to that"
        elif self.remedies:
            shrink = ", and no plan fits"
        if self.free_ram < 0:
            found.append(f"RAM is {-self.free_ram:,} B short{shrink}.")
        if self.free_flash < 0:
            found.append(f"Flash is {-self.free_flash:,} B short.")
        return found

    @property
    def obstacles(self) -> list[str]:
        """What rules the plan out, even if only within the estimate's error."""
        found, slow_down = [], ""
        if self.remedies and self.remedies.stride:
            slow_down = f": at stride {self.remedies.stride} it does"
        elif self.remedies and (self.ram_budget or self.remedies.ram_budget):
            slow_down = ", nor at a larger stride within that much RAM"
        elif self.remedies:
            slow_down = ", even at a stride of the whole window"
        if self.board and not self.board.ok:
            found.append("The self-test failed on your board: check the compiler's flags.")
        found += self.misfits
        if self.load.worst > 1:
            found.append(f"The CPU {_does(self.load, 1)} not keep up{slow_down}.")
        return found

    @property
    def late_push(self) -> list[str]:
        """What a queue of samples puts right."""
        if self.load.worst > 1 or self.worst_push_ms.worst <= self.deadline_ms:
            return []
        return [
            f"The worst push {_does(self.worst_push_ms, self.deadline_ms)} not finish before "
            f"the next sample: buffer up to {self.queue:,} samples."
        ]

    @property
    def problems(self) -> list[str]:
        return self.obstacles + self.late_push


def _does(value: Range, limit: float) -> str:
    return "does" if value.best > limit else "may"


def judge(
    measurement: Measurement,
    device: str | Device = DEFAULT_DEVICE,
    assumptions: Assumptions | None = None,
    self_test: str | None = None,
) -> Verdict:
    """How a measured plan would do on a device. `self_test` is the line from the user's board."""
    device, given = device_named(device), assumptions or Assumptions()
    if device.core != measurement.core:
        raise Refused(f"{device.name} has an {device.core}: measure with core={device.core!r}.")
    board = read_line(self_test) if self_test else None
    if board and board.stride != measurement.stride:
        raise Refused(f"The self-test ran at stride {board.stride}, not {measurement.stride}.")
    return Verdict(device, measurement, given.completed(device), given, board)
