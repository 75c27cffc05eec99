"""From emulated cycles to a device's time, load, fit and energy. All of it is an estimate."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

from deltalab.errors import Refused, check_number
from deltalab.study.devices import DEFAULT_DEVICE, Device, device_named
from deltalab.study.measure import Measurement

CAVEAT = (
    "Energy is an estimate. Nothing was measured on silicon, "
    "and the sensor and radio are not in it."
)
# MLPerf Tiny's results on an STM32L4R5 work out at 0.28 to 0.44 nJ a cycle, taken here at 1.8 V.
INFERENCE_UA_PER_MHZ = (156, 244)
UNKNOWN_SLEEP_UA = 3.0
UNKNOWN_WAIT_STATES = 4


class Range(NamedTuple):
    """From emulated cycles at the low current, to pessimistic cycles at the high one."""

    best: float
    worst: float


@dataclass(frozen=True)
class Assumptions:
    """None takes the device's own figure or, if it has none, a typical one."""

    sample_rate: float = 50  # Hz
    reserved_ram: int = 0  # bytes that the application needs
    reserved_flash: int = 0
    volts: float = 1.8
    battery_mah: float = 225  # a CR2032, drained through a linear regulator
    low_ua_per_mhz: float | None = None
    high_ua_per_mhz: float = INFERENCE_UA_PER_MHZ[1]
    sleep_ua: float | None = None
    wait_states: int | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            if (value := getattr(self, field.name)) is not None:
                zero = field.name.startswith(("reserved", "sleep", "wait"))
                check_number(field.name.replace("_", " "), value, zero)


@dataclass(frozen=True)
class Verdict:
    device: Device
    measurement: Measurement
    assumptions: Assumptions  # with none left open
    guessed: tuple[str, ...]  # those that neither the user nor the device gave
    ms: Range  # for one decision
    load: Range  # of the CPU; above 1 it cannot keep up
    worst_push_ms: Range
    microjoules: Range  # for one decision, with the sleep until the next
    battery_days: Range
    sleep_microjoules: float  # the part that no speedup removes

    @property
    def pessimistic_cycles(self) -> float:
        return self.measurement.pessimistic_cycles(self.assumptions.wait_states or 0)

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
    def problems(self) -> list[str]:
        """What stands in the way, even if only in the pessimistic estimate."""

        def does(value: Range, limit: float) -> str:
            return "does" if value.best > limit else "may"

        late, found = self.worst_push_ms.worst > self.deadline_ms, []
        if self.free_ram < 0:
            found.append(f"RAM is {-self.free_ram:,} B short: give a RAM budget.")
        if self.free_flash < 0:
            found.append(f"Flash is {-self.free_flash:,} B short: use a smaller model.")
        if self.load.worst > 1:
            found.append(f"The CPU {does(self.load, 1)} not keep up: use a larger stride.")
        elif late:
            found.append(
                f"The worst push {does(self.worst_push_ms, self.deadline_ms)} not finish before "
                "the next sample: buffer the samples."
            )
        return found


def microjoules(cycles: float, ua_per_mhz: float, stride: int, mhz: float, a: Assumptions) -> float:
    """For one decision: running for `cycles`, and asleep for the rest of its stride."""
    asleep = max(0, stride / a.sample_rate - cycles / mhz / 1e6)
    return a.volts * (ua_per_mhz * cycles / 1e6 + (a.sleep_ua or 0) * asleep)


def battery_days(energy: float, stride: int, a: Assumptions) -> float:
    """For `energy` microjoules in every stride."""
    microamps = energy / a.volts / (stride / a.sample_rate)
    return 1000 * a.battery_mah / microamps / 24


def judge(
    measurement: Measurement,
    device: str | Device = DEFAULT_DEVICE,
    assumptions: Assumptions | None = None,
) -> Verdict:
    """How a measured plan would do on a device."""
    device, given = device_named(device), assumptions or Assumptions()
    if device.core != measurement.core:
        raise Refused(f"{device.name} has an {device.core}: measure with core={device.core!r}.")
    sources = {
        "low_ua_per_mhz": (device.run_ua_per_mhz, INFERENCE_UA_PER_MHZ[0]),
        "sleep_ua": (device.sleep_ua, UNKNOWN_SLEEP_UA),
        "wait_states": (device.wait_states, UNKNOWN_WAIT_STATES),
    }
    unset = {name: source for name, source in sources.items() if getattr(given, name) is None}
    filled: dict = {name: typical if own is None else own for name, (own, typical) in unset.items()}
    a, stride = replace(given, **filled), measurement.stride
    cycles = Range(measurement.cycles, measurement.pessimistic_cycles(a.wait_states or 0))
    ms, seconds = Range(*(each / device.mhz / 1000 for each in cycles)), stride / a.sample_rate
    currents = a.low_ua_per_mhz or 0, a.high_ua_per_mhz
    energy = Range(
        *(microjoules(*end, stride, device.mhz, a) for end in zip(cycles, currents, strict=True))
    )
    return Verdict(
        device,
        measurement,
        a,
        guessed=tuple(name for name, (own, _) in unset.items() if own is None),
        ms=ms,
        load=Range(*(each / 1000 / seconds for each in ms)),
        worst_push_ms=Range(*(each * measurement.worst_push / cycles.best for each in ms)),
        microjoules=energy,
        battery_days=Range(*(battery_days(each, stride, a) for each in energy)),
        sleep_microjoules=microjoules(0, 0, stride, device.mhz, a),
    )
