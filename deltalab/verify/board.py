"""The line that an export's self-test gives on the user's board."""

import hashlib
import re
from dataclasses import dataclass

from deltalab.codegen.source import generate
from deltalab.errors import Refused
from deltalab.plan.plan import Plan

_LINE = re.compile(
    r"self-test\s+(ok|FAILED)\s+plan=([0-9a-f]{8})\s+stride=(\d{1,10})\s+"
    r"decision=(\d{1,10})\s+mean=\d{1,10}\s+worst=(\d{1,10})\s+cycles"
)


class StaleLine(Refused):
    """A line from the self-test of another plan."""


@dataclass(frozen=True)
class BoardResult:
    ok: bool  # every byte was right
    plan: str  # its fingerprint
    stride: int
    cycles: int  # for one decision, or 0 if no clock ran
    worst_push: int

    @property
    def timed(self) -> bool:
        return self.ok and self.cycles > 0


def fingerprint(plan: Plan) -> str:
    """It changes with the plan's C, but not with the export's name."""
    return hashlib.sha256(repr(generate(plan)).encode()).hexdigest()[:8]


def read_line(line: str, plan: Plan | None = None) -> BoardResult:
    """A logger's text may stand around the line. With `plan`, it must be that plan's line."""
    found = _LINE.search(line)
    if not found:
        raise Refused(
            "This is not a whole line from the self-test: paste all of it, from 'self-test' to "
            "'cycles'."
        )
    result = BoardResult(found[1] == "ok", found[2], *map(int, found.groups()[2:]))
    if plan and result.plan != fingerprint(plan):
        raise StaleLine(
            f"The self-test's line is from another export, at stride {result.stride}: choose the "
            "model, stride, device and RAM budget of that export, or export again."
        )
    return result
