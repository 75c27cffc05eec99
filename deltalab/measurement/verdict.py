"""From emulated cycles to a device's time, load, fit and energy."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from deltalab.cores.devices import Device, device_named, usual_device
from deltalab.cores.flash import Flash
from deltalab.errors import Refused, Setting
from deltalab.measurement.assumptions import Assumptions
from deltalab.measurement.measure import Measurement
from deltalab.verify.self_test import BoardResult, read_line

UNTESTED_ERROR = 0.2  # allowed for on a core whose estimate was never held against silicon

MOST_MACS_PER_CYCLE = 2  # of SMLAD; the kernels use nothing wider on any core
FLASH_MARGIN = 1.5  # another compiler's code can be this many times as large


class Bounds(NamedTuple):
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
    slowdown: float | None = None  # a board's cycles over the estimate, on this or another plan

    @property
    def rate_known(self) -> bool:
        return bool(self.given.sample_rate or self.measurement.sample_rate)

    @property
    def time_known(self) -> bool:
        return self.device.is_metered or self.slowdown is not None

    @property
    def load_known(self) -> bool:
        return self.time_known and self.rate_known

    @property
    def guessed(self) -> tuple[str, ...]:
        """The assumptions that neither the user nor the device gave."""
        stated = {
            "low_ua_per_mhz": self.device.run_ua_per_mhz,
            "sleep_ua": self.device.sleep_ua,
            "wait_states": self.device.wait_states_at(self.assumptions.volts),
        }
        return tuple(name for name in stated if stated[name] is getattr(self.given, name) is None)

    # Time

    @property
    def flash(self) -> Flash:
        return self.device.flash(self.assumptions.wait_states)

    @property
    def estimated_cycles(self) -> float:
        """The network's for one decision, with stalls and wait states."""
        return self.measurement.decision.on(self.flash)

    @property
    def timed_on_board(self) -> BoardResult | None:
        return self.board if self.board and self.board.ok and self.board.cycles else None

    @property
    def cycles(self) -> float:
        """What the verdict rests on: the board's count if there is one, or else the estimate."""
        board = self.timed_on_board
        network = board.cycles if board else (self.slowdown or 1) * self.estimated_cycles
        return network + self.measurement.stride * self.assumptions.frame_cycles

    @property
    def worst_push(self) -> float:
        board = self.timed_on_board
        estimate = (self.slowdown or 1) * self.measurement.slowest.on(self.flash)
        return (board.worst_push if board else estimate) + self.assumptions.frame_cycles

    @property
    def error(self) -> float:
        """Of `cycles`, as a fraction."""
        return 0 if self.timed_on_board else self.device.target.error or UNTESTED_ERROR

    def _with_error(self, value: float) -> Bounds:
        return Bounds(value * (1 - self.error), value * (1 + self.error))

    def in_ms(self, cycles: float) -> float:
        if not self.time_known:
            raise Refused(
                f"The {self.device.name}'s {self.device.core} core has no timing table: time, load "
                "and battery life need a line from the export's self-test on your board."
            )
        return cycles / self.device.mhz / 1000

    @property
    def ms(self) -> Bounds:
        """For one decision."""
        return self._with_error(self.in_ms(self.cycles))

    @property
    def worst_push_ms(self) -> Bounds:
        return self._with_error(self.in_ms(self.worst_push))

    @property
    def deadline_ms(self) -> float:
        """From one sample to the next."""
        return 1000 / (self.assumptions.sample_rate or 1)

    @property
    def load(self) -> Bounds:
        """Of the CPU; above 1 it cannot keep up."""
        return Bounds(*(ms / self.deadline_ms / self.measurement.stride for ms in self.ms))

    @property
    def is_too_slow(self) -> bool:
        return self.load_known and self.load.worst > 1

    @property
    def queue(self) -> int:
        """The samples that can arrive during a decision's work, if a push can outlast one."""
        if self.load_known and self.load.worst <= 1 < self.worst_push_ms.worst / self.deadline_ms:
            return math.ceil(self.ms.worst / self.deadline_ms)
        return 0

    @property
    def highest_rate(self) -> float:
        """Samples a second that it keeps up with. That takes a queue of a stride, if one fits."""
        m = self.measurement
        if self.free_ram < (m.stride - self.queue) * m.frame_size:
            return 1000 / self.worst_push_ms.worst
        return 1000 * m.stride / self.ms.worst

    # Energy

    def _microamps(self) -> Bounds:
        """On average. A CPU that cannot keep up never sleeps, and draws no more than that."""
        assumed = self.assumptions

        def drawn(load: float, ua_per_mhz: float | None) -> float:
            awake = min(1, load)
            running = awake * self.device.mhz * (ua_per_mhz or 0)
            return running + (1 - awake) * (assumed.sleep_ua or 0) + assumed.sensor_ua

        return Bounds(*map(drawn, self.load, (assumed.low_ua_per_mhz, assumed.high_ua_per_mhz)))

    @property
    def microjoules(self) -> Bounds:
        """For one decision, with the sleep until the next."""
        volts = self.assumptions.volts or 0
        period = self.measurement.stride * self.deadline_ms
        pairs = zip(self._microamps(), self.ms, strict=True)
        return Bounds(*(volts * ua * max(period, ms) / 1000 for ua, ms in pairs))

    @property
    def battery_days(self) -> Bounds:
        return Bounds(*(1000 * self.assumptions.battery_mah / ua / 24 for ua in self._microamps()))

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
    def fits(self) -> bool:
        return min(self.free_ram, self.free_flash) >= 0

    @property
    def obstacles(self) -> list[str]:
        """What rules the plan out, even if only within the estimate's error."""
        obstacles = []
        if self.board and not self.board.ok:
            obstacles.append("The self-test failed on your board: check the compiler's flags.")
        if self.free_ram < 0:
            obstacles.append(f"RAM is {-self.free_ram:,} B short ({self._ram_in_parts()}).")
        if self.free_flash < 0:
            obstacles.append(f"Flash is {-self.free_flash:,} B short.")
        if self.is_too_slow:
            front_end = self.in_ms(self.assumptions.frame_cycles) / self.deadline_ms
            why = f": the front end alone takes {front_end:.0%} of it" if front_end else ""
            obstacles.append(f"The CPU {'does' if self.load.best > 1 else 'may'} not keep up{why}.")
        return obstacles

    def _ram_in_parts(self) -> str:
        m = self.measurement
        parts = f"state {m.static_ram_bytes:,}, stack {m.stack_bytes:,}, output {m.output_size:,}"
        if self.queue:
            parts += f", queue {self.queue * m.frame_size:,}"
        if m.static_ram_bytes > self.device.bank_bytes < self.device.ram_bytes:
            parts += f", the largest bank has {self.device.bank_bytes:,}"
        return parts

    @property
    def problems(self) -> list[str]:
        """The obstacles, and what needs care."""
        problems = self.obstacles
        if self.queue:
            does = "does" if self.worst_push_ms.best > self.deadline_ms else "may"
            problems.append(
                f"The worst push {does} not finish before the next sample: buffer up to "
                f"{self.queue:,} samples."
            )
        used = self.measurement.flash_bytes
        if used <= (room := used + self.free_flash) < FLASH_MARGIN * used:
            problems.append(
                f"It takes {used / room:.0%} of the flash, so its fit depends on the compiler."
            )
        return problems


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
    if part.target.name != measurement.core:
        raise Refused(
            f"The {part.name} has another core: measure with {Setting('device', part.name)}."
        )
    given = assumptions or Assumptions()
    board = read_line(self_test, measurement.code, part) if self_test else None
    assumed = given.completed(part, measurement.sample_rate)
    verdict = Verdict(part, measurement, assumed, given, board)
    if not (timed := verdict.timed_on_board):
        return verdict
    if timed.cycles * MOST_MACS_PER_CYCLE < measurement.macs:
        raise Refused(
            f"The self-test counted {timed.cycles:,} for a decision, and its {measurement.macs:,} "
            "MACs cannot be done in so few cycles. Its clock must count the CPU's cycles: multiply "
            f"a timer's microseconds by {part.mhz:g}."
        )
    return replace(verdict, slowdown=timed.cycles / verdict.estimated_cycles)
