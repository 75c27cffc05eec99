"""C for the user's firmware, written only once it has passed a check."""

import os
import warnings
from pathlib import Path

from deltalab.codegen.folder import replace_export
from deltalab.codegen.source import generate
from deltalab.errors import Refused
from deltalab.plan.plan import Plan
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
    if check:
        parity = check_parity(plan, quick=True)
        if not parity.ok:
            raise NoParity(f"Nothing was exported. {' '.join(repr(parity).splitlines())}")
        for warning in parity.warnings:
            warnings.warn(warning, stacklevel=2)
    if self_test:
        files = with_self_test(files, plan, name)
    return replace_export(files, Path(folder), name)
