"""The meter on any firmware, which is how its estimate is held against silicon."""

import os
from dataclasses import replace
from pathlib import Path

from deltalab.emulate.machine import Machine
from deltalab.emulate.meter import Meter, Tally
from deltalab.errors import Refused
from deltalab.measurement.devices import Device, device_named


def time_function(
    elf: str | os.PathLike[str] | bytes,
    function: str | int,
    *arguments: int | bytes,
    core: str | None = None,
    limit: int = 10**6,
    device: str | Device | None = None,
    origin: int | None = None,
) -> Tally:
    """Count one call of a function in a bare-metal ELF, from its first instruction to its return.

    An argument of bytes is passed as a pointer to a copy. `limit` is in instructions. The core is
    the device's, or else the M4. With `origin`, the file is a raw image for that address, whose
    start-up code is run first, and `function` is an address.
    """
    part = None if device is None else device_named(device)
    if part and core not in (None, part.core):
        raise Refused(f"{part.name} has an {part.core}, not an {core}: leave the core out.")
    if not isinstance(elf, bytes) and not Path(elf).is_file():
        raise Refused(f"{str(elf)!r} is not a file: check the path.")
    program = elf if isinstance(elf, bytes) else Path(elf).read_bytes()
    machine = Machine(program, part.core if part else core or "M4", origin=origin)
    values = [machine.allocate(each) if isinstance(each, bytes) else each for each in arguments]
    meter = Meter(machine)
    meter.add(machine.trace(function, *values, limit=limit))
    return replace(meter.tally(), device_cycles=meter.work().on(part.flash()) if part else None)
