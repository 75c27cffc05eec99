"""C for the user's firmware, written only once it has passed its checks."""

import os
import warnings
from dataclasses import replace
from pathlib import Path

from deltalab.codegen.folder import replace_export
from deltalab.codegen.package import add_package, sketch_of
from deltalab.codegen.source import generate
from deltalab.cores.devices import Device
from deltalab.errors import NoParity, Refused, Setting
from deltalab.measurement.measure import measure_plan
from deltalab.measurement.verdict import judge
from deltalab.plan.plan import Plan
from deltalab.verify.parity import check_parity
from deltalab.verify.self_test import with_self_test


def export(
    plan: Plan,
    folder: str | os.PathLike[str],
    name: str = "model",
    self_test: bool = False,
    check: bool = True,
    package: bool = False,
) -> list[Path]:
    """Write the plan's C, with `name` before every public symbol. Gives the files' paths.

    `package` adds the self-test, and what makes the folder a library for Arduino and CMake.
    """
    files = generate(plan, name)
    cautions = _check_fit(plan, plan.device) if plan.device else []
    if check:
        parity = check_parity(plan, quick=True)
        if not parity.ok:
            raise NoParity(f"Nothing was exported. {' '.join(repr(parity).splitlines())}")
        if parity.crashed:
            raise Refused(
                f"Nothing was exported, since parity could not be checked. {parity.warnings[0]} To "
                f"export all the same, give {Setting('check', False)}."
            )
        cautions += parity.warnings
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    if self_test or package or Path(folder, sketch_of(name)).exists():  # which calls it
        files = with_self_test(files, plan, name)
    paths = replace_export(files, Path(folder), name)
    return paths + add_package(Path(folder), name) if package else paths


def _check_fit(plan: Plan, device: Device) -> list[str]:
    """The header asks for the stack's whole allowance, so that must fit too."""
    measurement = replace(measure_plan(plan, plan.target), stack_bytes=plan.stack_bytes)
    verdict = judge(measurement, device)
    if not verdict.fits:
        raise Refused(
            f"Nothing was exported: at stride {plan.stride}, {plan.model.name} does not fit the "
            f"{device.name}. {' '.join(verdict.obstacles)} Choose another {Setting('stride')} or "
            f"{Setting('device')}."
        )
    return verdict.problems
