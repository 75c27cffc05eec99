"""The meter on any firmware, which is how its estimate is held against silicon."""

import os
from dataclasses import replace
from pathlib import Path

from deltalab.cores import Kind, target_of
from deltalab.cores.devices import Device, chosen
from deltalab.emulate import toolchain
from deltalab.emulate.machine import Machine
from deltalab.emulate.meter import Meter, Tally
from deltalab.errors import Refused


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
    part, target = chosen(device, core)
    if not isinstance(elf, bytes) and not Path(elf).is_file():
        raise Refused(f"{str(elf)!r} is not a file: check the path.")
    program = elf if isinstance(elf, bytes) else Path(elf).read_bytes()
    machine = Machine(program, target, origin=origin)
    values = [machine.allocate(given) if isinstance(given, bytes) else given for given in arguments]
    meter = Meter(machine)
    meter.add(machine.trace(function, *values, limit=limit))
    estimate = meter.work().on(part.flash()) if part and part.is_metered else None
    return replace(meter.tally(), device_cycles=estimate, result=machine.result)


def compile_c(source: str, core: str = "M4", compiler: str = "clang") -> bytes:
    """The ELF of one C file at -O2, for `time_function`. The M4 and the M33 use their FPU."""
    has_fpu = Kind.FLOAT in target_of(core).cycles
    flags = toolchain.fpu_flags(compiler, core) if has_fpu else []
    return toolchain.link(
        {"cell.c": source}, core, compiler, ["cell.c", *flags, "-Wl,--no-gc-sections"]
    )
