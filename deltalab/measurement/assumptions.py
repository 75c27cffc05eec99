"""What an estimate assumes, about the signal, the application and the part."""

from dataclasses import dataclass, replace

from deltalab import typed
from deltalab.cores.devices import TYPICAL_VOLTS, Device
from deltalab.errors import Refused, check_number

# MLPerf Tiny's results on an STM32L4R5 work out at 0.28 to 0.44 nJ a cycle, taken here at 1.8 V.
TYPICAL_UA_PER_MHZ = (156, 244)
TYPICAL_SLEEP_UA = 3.0
# Inference took this many times the energy of the data sheet's headline on an STM32U575.
OVER_HEADLINE = 2.3
TYPICAL_RATE = 50  # Hz; it fills the JSON's keys, and no answer rests on it
_WORDS = {  # and whether the value may be 0
    "sample_rate": ("sample rate", False),
    "reserved_ram": ("reserved RAM", True),
    "reserved_flash": ("reserved flash", True),
    "volts": ("supply voltage", False),
    "battery_mah": ("battery's capacity", False),
    "low_ua_per_mhz": ("low current", False),
    "high_ua_per_mhz": ("high current", False),
    "sleep_ua": ("sleep current", True),
    "wait_states": ("count of wait states", True),
    "frame_cycles": ("front end's count of cycles", True),
    "sensor_ua": ("sensor's current", True),
}


@dataclass(frozen=True)
class Assumptions:
    """None takes the device's own figure or, if it has none, a typical one."""

    sample_rate: float | None = None  # Hz; the model's own, if it says
    reserved_ram: int = 0  # bytes that the application needs
    reserved_flash: int = 0
    volts: float | None = None
    battery_mah: float = 225  # a CR2032, drained through a linear regulator
    low_ua_per_mhz: float | None = None
    high_ua_per_mhz: float | None = None
    sleep_ua: float | None = None
    wait_states: int | None = None
    frame_cycles: float = 0  # spent outside the network on each sample, as by a front end
    sensor_ua: float = 0

    def __post_init__(self) -> None:
        for name in ("reserved_ram", "reserved_flash"):
            object.__setattr__(self, name, typed.size(getattr(self, name)))
        for name, (words, may_be_zero) in _WORDS.items():
            if (value := getattr(self, name)) is not None:
                check_number(words, value, may_be_zero)
        low = self.low_ua_per_mhz
        high = self.high_ua_per_mhz
        if low and high and low > high:
            raise Refused(f"The low current, {low:g} µA/MHz, is above the high one, {high:g}.")

    @property
    def caveat(self) -> str:
        left_out = "radio is" if self.sensor_ua else "sensor and radio are"
        return f"Energy is an estimate, and the {left_out} not in it."

    def completed(self, device: Device, sample_rate: float | None) -> "Assumptions":
        volts = self.volts or device.volts or TYPICAL_VOLTS
        low, high = _run_currents(device, volts)
        sleep = TYPICAL_SLEEP_UA if device.sleep_ua is None else device.sleep_ua
        waits = device.wait_states_at(volts) if self.wait_states is None else self.wait_states
        return replace(
            self,
            sample_rate=self.sample_rate or sample_rate or TYPICAL_RATE,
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
