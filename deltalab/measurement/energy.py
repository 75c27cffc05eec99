"""What an estimate assumes, and the energy and battery life that follow."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

from deltalab.cores.devices import TYPICAL_VOLTS, Device
from deltalab.errors import Refused, check_number

# MLPerf Tiny's results on an STM32L4R5 work out at 0.28 to 0.44 nJ a cycle, taken here at 1.8 V.
TYPICAL_UA_PER_MHZ = (156, 244)
TYPICAL_SLEEP_UA = 3.0
# Inference took this many times the energy of the data sheet's headline on an STM32U575.
OVER_HEADLINE = 2.3


@dataclass(frozen=True)
class Assumptions:
    """None takes the device's own figure or, if it has none, a typical one."""

    sample_rate: float = 50  # Hz
    reserved_ram: int = 0  # bytes that the application needs
    reserved_flash: int = 0
    volts: float | None = None
    battery_mah: float = 225  # a CR2032, drained through a linear regulator
    low_ua_per_mhz: float | None = None
    high_ua_per_mhz: float | None = None
    sleep_ua: float | None = None
    wait_states: int | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            if (value := getattr(self, field.name)) is not None:
                zero = field.name.startswith(("reserved", "sleep", "wait"))
                check_number(field.name.replace("_", " "), value, zero)
        low, high = self.low_ua_per_mhz, self.high_ua_per_mhz
        if low and high and low > high:
            raise Refused(f"The low current, {low:g} µA/MHz, is above the high one, {high:g}.")

    def completed(self, device: Device) -> "Assumptions":
        volts = self.volts or device.volts or TYPICAL_VOLTS
        low, high = _run_currents(device, volts)
        sleep = TYPICAL_SLEEP_UA if device.sleep_ua is None else device.sleep_ua
        waits = device.wait_states_at(volts) if self.wait_states is None else self.wait_states
        return replace(
            self,
            volts=volts,
            # One end that is given pushes the other along.
            low_ua_per_mhz=self.low_ua_per_mhz or min(low, self.high_ua_per_mhz or low),
            high_ua_per_mhz=self.high_ua_per_mhz or max(high, self.low_ua_per_mhz or high),
            sleep_ua=sleep if self.sleep_ua is None else self.sleep_ua,
            wait_states=device.flash(waits).wait_states,
        )


def _run_currents(device: Device, volts: float) -> tuple[float, float]:
    """A linear regulator draws the same current at any supply, and a DC/DC one the same power."""
    low = device.run_ua_per_mhz
    if low is None:
        return TYPICAL_UA_PER_MHZ
    factor = device.volts / volts if device.dc_dc and device.volts else 1
    return factor * low, factor * (device.high_ua_per_mhz or OVER_HEADLINE * low)


class Duty(NamedTuple):
    """A decision's stride: running for some cycles, and asleep for the rest."""

    stride: int
    mhz: float
    assumed: Assumptions  # completed

    @property
    def seconds(self) -> float:
        return self.stride / self.assumed.sample_rate

    def microcoulombs(self, cycles: float, ua_per_mhz: float | None) -> float:
        asleep = max(0, self.seconds - cycles / self.mhz / 1e6)
        return (ua_per_mhz or 0) * cycles / 1e6 + (self.assumed.sleep_ua or 0) * asleep

    def microjoules(self, cycles: float, ua_per_mhz: float | None) -> float:
        return (self.assumed.volts or 0) * self.microcoulombs(cycles, ua_per_mhz)

    def battery_days(self, cycles: float, ua_per_mhz: float | None) -> float:
        """A CPU that cannot keep up never sleeps, and draws no more than that."""
        seconds = max(self.seconds, cycles / self.mhz / 1e6)
        microamps = self.microcoulombs(cycles, ua_per_mhz) / seconds
        return 1000 * self.assumed.battery_mah / microamps / 24
