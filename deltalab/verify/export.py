"""C for the user's firmware, written only once it has passed its checks."""

import os
import warnings
from pathlib import Path

from deltalab.codegen.folder import replace_export
from deltalab.codegen.source import generate
from deltalab.cores.devices import Device
from deltalab.engines.compiled import Emulated
from deltalab.errors import Refused, Setting
from deltalab.plan.plan import Plan
from deltalab.plan.search import room_on
from deltalab.verify.parity import check_parity
from deltalab.verify.self_test import with_self_test


class NoParity(Refused):
    """The C and the reference differ."""


def export(
    plan: Plan,
    folder: str | os.PathLike[str],
    name: str = "model",
    self_test: bool = False,
    check: bool = True,
) -> list[Path]:
    """Write the plan's C, with `name` before every public symbol. Gives the files' paths."""
    files = generate(plan, name)
    cautions = _check_fit(plan, plan.device) if plan.device else []
    if check:
        parity = check_parity(plan, quick=True)
        if not parity.ok:
            raise NoParity(f"Nothing was exported. {' '.join(repr(parity).splitlines())}")
        if parity.crashed:
            raise Refused(
                f"Nothing was exported, since parity could not be checked. {parity.warnings[0]} "
                "To export all the same, give ",
                Setting("check", False),
                ".",
            )
        cautions += parity.warnings
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    if self_test:
        files = with_self_test(files, plan, name)
    return replace_export(files, Path(folder), name)


def _check_fit(plan: Plan, device: Device) -> list[str]:
    start = f"Nothing was exported. At stride {plan.stride}, {plan.model.name} needs"
    if plan.ram_bytes > room_on(device, plan.model):
        raise Refused(
            f"{start} {plan.ram_bytes:,} B of RAM and {plan.model.output_size:,} B for its output, "
            f"and the {device.name} has {device.bank_bytes:,} B: choose another ",
            Setting("stride"),
            " or ",
            Setting("device"),
            ".",
        )
    used = Emulated(plan, plan.target).machine.flash_bytes
    if used > device.flash_bytes:
        raise Refused(
            f"{start} {used:,} B of flash, and the {device.name} has {device.flash_bytes:,} B: "
            "choose another ",
            Setting("device"),
            ".",
        )
    return flash_caution(used, device.flash_bytes)


def flash_caution(used: int, room: int) -> list[str]:
    if not 2 * room < 3 * used <= 3 * room:
        return []
    return [f"It takes {used / room:.0%} of the flash, so whether it fits depends on the compiler."]
