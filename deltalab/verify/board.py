"""The line that an export's self-test gives on the user's board."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass

from deltalab.cores.devices import Device
from deltalab.errors import Refused

OTHER_CORE = "00000000"  # in place of the fingerprint, where the C was built for another core
_LINE = re.compile(
    r"self-test\s+(ok|FAILED)\s+plan=([0-9a-f]{8})\s+stride=(\d{1,10})\s+"
    r"decision=(\d{1,10})\s+mean=\d{1,10}\s+worst=(\d{1,10})\s+cycles"
)


@dataclass(frozen=True)
class BoardResult:
    ok: bool  # every byte was right
    plan: str  # its fingerprint
    stride: int
    cycles: int  # for one decision, or 0 if no clock ran
    worst_push: int


def code_of(files: Mapping[str, str]) -> str:
    """A digest of a plan's C, as generated under the default name."""
    return hashlib.sha256(repr(files).encode()).hexdigest()


def fingerprint(code: str, device: Device) -> str:
    return hashlib.sha256(f"{code} {device.name}".encode()).hexdigest()[:8]


def read_line(line: str, code: str, device: Device) -> BoardResult:
    """It must be from that C, exported for that device. A logger's text may stand around it."""
    found = _LINE.search(line)
    if not found:
        raise Refused(
            "This is not a whole line from the self-test: paste all of it, from 'self-test' to "
            "'cycles'."
        )
    result = BoardResult(found[1] == "ok", found[2], *map(int, found.groups()[2:]))
    if result.plan == OTHER_CORE:
        raise Refused(
            "The self-test ran on another kind of core than its export was made for, or without "
            "that core's instructions: export for the part on your board, and build for its core."
        )
    if result.plan != fingerprint(code, device):
        raise Refused(
            f"The self-test's line, at stride {result.stride}, is from another export than this "
            f"plan's for the {device.name}: choose the model, stride, device and RAM budget of "
            "that export, or export again."
        )
    return result
