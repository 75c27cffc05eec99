"""From emulated cycles to a device's time, load, fit and energy."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from deltalab.cores.devices import Device, device_named, usual_device
from deltalab.errors import Refused, Setting
from deltalab.measurement.assumptions import Assumptions
from deltalab.measurement.measure import Measurement
from deltalab.verify.self_test import BoardResult, read_line

UNTESTED_ERROR = 0.2  # allowed for on a core whose estimate was never held against silicon


class Range(NamedTuple):
    """The cycles less and plus their error; in energy, at the low and the high current."""

    best: float
    worst: float


@dataclass(frozen=True)
class Verdict:
    """Its times, loads and energies include the front end's cycles, where those are given."""

    device: Device
    measurement: Measurement
    assumptions: Assumptions  # with none left open
    given: Assumptions
    board: BoardResult | None = None
    slowdown: float = 1  # of the estimate, as a board showed it on another plan

    @property
    def rate_known(self) -> bool:
        return bool(self.given.sample_rate or self.measurement.sample_rate)

    @property
    def guessed(self) -> tuple[str, ...]:
        """The assumptions that neither the user nor the device gave."""
        own = {
            "low_ua_per_mhz": self.device.run_ua_per_mhz,
            "sleep_ua": self.device.sleep_ua,
            "wait_states": self.device.wait_states_at(self.assumptions.volts),
        }
        return tuple(n for n in own if own[n] is None and getattr(self.given, n) is None)

    # Time

    @property
    def estimated_cycles(self) -> float:
        """The network's for one decision, with stalls and wait states."""
        return self.measurement.decision.on(self.device.flash(self.assumptions.wait_states))

    @property
    def timed_on_board(self) -> BoardResult | None:
        return self.board if self.board and self.board.ok and self.board.cycles else None

    @property
    def board_ratio(self) -> float:
        """The board's cycles over the estimate's, or 1 without any."""
        return self.timed_on_board.cycles / self.estimated_cycles if self.timed_on_board else 1

    @property
    def cycles(self) -> float:
        """What the verdict rests on: the board's count if there is one, or else the estimate."""
        board = self.timed_on_board
        network = board.cycles if board else self.slowdown * self.estimated_cycles
        return network + self.measurement.stride * self.assumptions.frame_cycles

    @property
    def worst_push(self) -> float:
        board, flash = self.timed_on_board, self.device.flash(self.assumptions.wait_states)
        network = board.worst_push if board else self.slowdown * self.measurement.slowest.on(flash)
        return network + self.assumptions.frame_cycles

    @property
    def error(self) -> float:
        """Of `cycles`, as a fraction."""
        return 0 if self.timed_on_board else self.device.target.error or UNTESTED_ERROR

    def _with_error(self, value: float) -> Range:
        return Range(value * (1 - self.error), value * (1 + self.error))

    def in_ms(self, cycles: float) -> float:
        return cycles / self.device.mhz / 1000

    @property
    def ms(self) -> Range:
        """For one decision."""
        return self._with_error(self.in_ms(self.cycles))

    @property
    def worst_push_ms(self) -> Range:
        return self._with_error(self.in_ms(self.worst_push))

    @property
    def deadline_ms(self) -> float:
        """From one sample to the next."""
        return 1000 / (self.assumptions.sample_rate or 1)

    @property
    def load(self) -> Range:
        """Of the CPU; above 1 it cannot keep up."""
        return Range(*(ms / self.deadline_ms / self.measurement.stride for ms in self.ms))

    @property
    def queue(self) -> int:
        """The samples that can arrive during a decision's work, if a push can outlast one."""
        late = (
            self.rate_known and self.load.worst <= 1 < self.worst_push_ms.worst / self.deadline_ms
        )
        return math.ceil(self.ms.worst / self.deadline_ms) if late else 0

    @property
    def highest_rate(self) -> float:
        """Samples a second that it keeps up with. That takes a queue of a stride, if one fits."""
        m = self.measurement
        if self.free_ram < (m.stride - self.queue) * m.frame_size:
            return 1000 / self.worst_push_ms.worst
        return 1000 * m.stride / self.ms.worst

    # Energy

    def _microamps(self) -> Range:
        """On average. A CPU that cannot keep up never sleeps, and draws no more than that."""
        a, awake = self.assumptions, [min(1, load) for load in self.load]
        running = (self.device.mhz * (each or 0) for each in (a.low_ua_per_mhz, a.high_ua_per_mhz))
        pairs = zip(awake, running, strict=True)
        return Range(*(a.sensor_ua + on * ua + (1 - on) * (a.sleep_ua or 0) for on, ua in pairs))

    @property
    def microjoules(self) -> Range:
        """For one decision, with the sleep until the next."""
        volts, period = self.assumptions.volts or 0, self.measurement.stride * self.deadline_ms
        pairs = zip(self._microamps(), self.ms, strict=True)
        return Range(*(volts * ua * max(period, ms) / 1000 for ua, ms in pairs))

    @property
    def battery_days(self) -> Range:
        return Range(*(1000 * self.assumptions.battery_mah / ua / 24 for ua in self._microamps()))

    @property
    def days(self) -> float:
        """One figure for comparing: the geometric middle of `battery_days`."""
        return math.sqrt(math.prod(self.battery_days))

    # Fit

    @property
    def ram_bytes(self) -> int:
        """State, stack, the output's buffer and any queue."""
        m = self.measurement
        return m.ram_bytes + m.output_size + self.queue * m.frame_size

    @property
    def free_ram(self) -> int:
        """What could be added to the state. It is negative where that does not fit."""
        in_all = self.device.ram_bytes - self.assumptions.reserved_ram - self.ram_bytes
        return int(min(in_all, self.device.bank_bytes - self.measurement.static_ram_bytes))

    @property
    def free_flash(self) -> int:
        used = self.assumptions.reserved_flash + self.measurement.flash_bytes
        return int(self.device.flash_bytes - used)

    @property
    def obstacles(self) -> list[str]:
        """What rules the plan out, even if only within the estimate's error."""
        m, found = self.measurement, []
        if self.board and not self.board.ok:
            found.append("The self-test failed on your board: check the compiler's flags.")
        if self.free_ram < 0:
            parts = [f"state {m.static_ram_bytes:,}", f"stack {m.stack_bytes:,}"]
            parts.append(f"output {m.output_size:,}")
            if self.queue:
                parts.append(f"queue {self.queue * m.frame_size:,}")
            if m.static_ram_bytes > self.device.bank_bytes < self.device.ram_bytes:
                parts.append(f"the largest bank has {self.device.bank_bytes:,}")
            found.append(f"RAM is {-self.free_ram:,} B short ({', '.join(parts)}).")
        if self.free_flash < 0:
            found.append(f"Flash is {-self.free_flash:,} B short.")
        if self.rate_known and self.load.worst > 1:
            alone = self.in_ms(self.assumptions.frame_cycles) / self.deadline_ms
            why = f": the front end alone takes {alone:.0%} of it" if alone > 0.9 else ""
            found.append(f"The CPU {'does' if self.load.best > 1 else 'may'} not keep up{why}.")
        return found

    @property
    def problems(self) -> list[str]:
        """The obstacles, and what needs care."""
        found, used = self.obstacles, self.measurement.flash_bytes
        if self.queue:
            does = "does" if self.worst_push_ms.best > self.deadline_ms else "may"
            found.append(
                f"The worst push {does} not finish before the next sample: buffer up to "
                f"{self.queue:,} samples."
            )
        if 0 <= 2 * self.free_flash < used:
            share = used / (used + self.free_flash)
            found.append(
                f"It takes {share:.0%} of the flash, so whether it fits depends on the compiler."
            )
        return found


def judge(
    measurement: Measurement,
    device: str | Device | None = None,
    assumptions: Assumptions | None = None,
    self_test: str | None = None,
) -> Verdict:
    """How a measured plan would do on a device, by default the one that it was measured for.

    `self_test` is the line from that very plan on that device.
    """
    part = device_named(device or measurement.device or usual_device(measurement.core))
    if part.core != measurement.core:
        raise Refused(
            f"{part.name} has an {part.core}: measure with ", Setting("device", part.name), "."
        )
    given = assumptions or Assumptions()
    board = read_line(self_test, measurement.code, part) if self_test else None
    return Verdict(part, measurement, given.completed(part, measurement.sample_rate), given, board)
