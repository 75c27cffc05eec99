"""Real parts: those that ship, and the user's own."""

import functools
import os
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from pathlib import Path

from deltalab.assets import DATA
from deltalab.cores import TARGETS, Target, target_of
from deltalab.cores.flash import LINES, Flash
from deltalab.errors import Refused, check_number

DEFAULT_DEVICE = "STM32L476RG"  # the usual device for an M4
# A core with no timing table borrows the nearest path through the kernels that has one.
BORROWED = {"M7": "M4", "M55": "M4", "RISC-V": "M3", "Xtensa": "M3"}
# What is assumed where a device does not say.
TYPICAL_VOLTS = 1.8
TYPICAL_FLASH = Flash(wait_states=4, line=8, data_cache=0, code_cache=1024)
_POSITIVE = "mhz", "sram_kb", "bank_kb", "flash_kb", "run_ua_per_mhz", "high_ua_per_mhz", "volts"
_MAY_BE_ZERO = "wait_states", "sleep_ua", "data_cache_bytes", "code_cache_bytes"


@dataclass(frozen=True)
class Device:
    """data/devices.toml explains the fields."""

    name: str
    core: str
    mhz: float
    sram_kb: float
    flash_kb: float
    wait_states: int | None = None
    run_ua_per_mhz: float | None = None
    sleep_ua: float | None = None
    source: str = ""
    wait_states_below: Sequence[Sequence[float]] = ()
    flash_line_bytes: int | None = None
    data_cache_bytes: int | None = None
    code_cache_bytes: int | None = None
    volts: float | None = None
    dc_dc: bool = False
    high_ua_per_mhz: float | None = None
    measured_by: str = ""
    bank_kb: float | None = None

    def __post_init__(self) -> None:
        def must(holds: bool, field: str, rule: str) -> None:
            if not holds:
                value = getattr(self, field)
                raise Refused(f"The {field} of {self.name!r} must be {rule}, not {value!r}.")

        cores = [*TARGETS, *BORROWED]
        object.__setattr__(self, "core", _as_listed(self.core, cores))
        must(self.core in cores, "core", f"one of {', '.join(cores)}")
        for field in (*_POSITIVE, *_MAY_BE_ZERO):
            if (value := getattr(self, field)) is not None:
                check_number(f"{field} of {self.name!r}", value, field in _MAY_BE_ZERO)
        must(self.flash_line_bytes in (None, *LINES), "flash_line_bytes", f"one of {LINES}")
        must(isinstance(self.dc_dc, bool), "dc_dc", "true or false")
        must(self.volts is not None or not self.dc_dc, "volts", "given with dc_dc")
        must(isinstance(self.measured_by, str), "measured_by", "text")
        low = self.run_ua_per_mhz
        high = self.high_ua_per_mhz
        must(not high or 0 < (low or 0) <= high, "run_ua_per_mhz", "at most high_ua_per_mhz")
        must(bool(high or not self.measured_by), "high_ua_per_mhz", "given with measured_by")
        must(_are_pairs(self.wait_states_below), "wait_states_below", "like [[2.7, 3], [2.4, 4]]")
        object.__setattr__(self, "wait_states_below", tuple(map(tuple, self.wait_states_below)))

    def wait_states_at(self, volts: float | None = None) -> int | None:
        volts = volts or self.volts or TYPICAL_VOLTS
        slower = [int(count) for limit, count in self.wait_states_below if volts < limit]
        return max(slower, default=self.wait_states) if self.is_metered else 0

    def flash(self, wait_states: int | None = None) -> Flash:
        given = {
            "wait_states": self.wait_states_at() if wait_states is None else wait_states,
            "line": self.flash_line_bytes,
            "data_cache": self.data_cache_bytes,
            "code_cache": self.code_cache_bytes,
        }
        return replace(
            TYPICAL_FLASH, **{key: value for key, value in given.items() if value is not None}
        )

    @property
    def is_metered(self) -> bool:
        return self.core in TARGETS

    @property
    def target(self) -> Target:
        return TARGETS[BORROWED.get(self.core, self.core)]

    @property
    def ram_bytes(self) -> int:
        return int(1024 * self.sram_kb)

    @property
    def bank_bytes(self) -> int:
        """The most that one state can take."""
        return min(self.ram_bytes, int(1024 * (self.bank_kb or self.sram_kb)))

    @property
    def flash_bytes(self) -> int:
        return int(1024 * self.flash_kb)


def _as_listed(name: str, names: Iterable[str]) -> str:
    """In the list's own letter case. The last one counts, which is the user's."""
    return {known.lower(): known for known in names}.get(str(name).lower(), name)


def _are_pairs(rows: object) -> bool:
    def is_pair(row: object) -> bool:
        if not isinstance(row, list | tuple) or len(row) != 2:
            return False
        return all(isinstance(number, int | float) and 0 <= number < 1000 for number in row)

    return isinstance(rows, list | tuple) and all(map(is_pair, rows))


def devices(extra: str | os.PathLike[str] = "devices.toml") -> dict[str, Device]:
    """The shipped parts by name, with those of the file `extra` if it exists."""
    parts: dict[str, Device] = {}
    for path in filter(Path.is_file, (DATA / "devices.toml", Path(extra))):
        try:
            parts |= _parsed(path.read_text(encoding="utf-8-sig", errors="replace"))
        except (tomllib.TOMLDecodeError, Refused) as error:
            raise Refused(f"In {path.name!r}: {str(error).rstrip('.')}.") from None
    return parts


@functools.lru_cache(maxsize=4)
def _parsed(text: str) -> dict[str, Device]:
    return {name: _from_table(name, table) for name, table in tomllib.loads(text).items()}


def _from_table(name: str, table: object) -> Device:
    if not isinstance(table, dict):
        raise Refused(f"{name!r} stands outside a device: begin each with its [name].")
    known = {field.name: field.default is MISSING for field in fields(Device)[1:]}
    if unknown := [key for key in table if key not in known]:
        raise Refused(f"{name!r} has no setting {unknown[0]!r}: choose from {', '.join(known)}.")
    if absent := [key for key, needed in known.items() if needed and key not in table]:
        raise Refused(f"{name!r} needs a line for {', '.join(absent)}.")
    return Device(name, **table)


def device_named(device: str | Device) -> Device:
    if isinstance(device, Device):
        return device
    known = devices()
    if (name := _as_listed(device, known)) not in known:
        raise Refused(
            f"There is no device {device!r}: choose from {', '.join(known)}, or add it to a "
            "devices.toml in this folder."
        )
    return known[name]


def usual_device(core: str) -> Device:
    """The part that stands for a core where none is named: the first that ships with it."""
    return next(part for part in devices().values() if part.core == core)


def chosen(device: str | Device | None, core: str | Target | None) -> tuple[Device | None, Target]:
    """The part that is named, if one is, and the core to build for."""
    part = None if device is None else device_named(device)
    target = target_of(core or (part.target if part else "M4"))
    if part and part.target != target:
        raise Refused(f"The {part.name} has no {target.name} core: leave the core out.")
    return part, target
