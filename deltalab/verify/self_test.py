"""An export's self-test, with the checksum that it must find, and the line that it gives."""

import hashlib
import math
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from deltalab.codegen.source import MARK, filled, generate
from deltalab.cores import Isa
from deltalab.cores.devices import Device
from deltalab.engines.compiled import Witness
from deltalab.engines.tflm import reference_of
from deltalab.errors import Refused
from deltalab.model.graph import Model
from deltalab.model.window import ends_of, work_of
from deltalab.plan.carry import run_over_stream
from deltalab.plan.plan import Plan
from deltalab.verify.parity import WORK

SEEDS = range(0, 4 << 20, 1 << 20)  # tried in turn, until the decisions differ
BOARD_WORK = 2 * 10**7  # MACs: a second or so
OTHER_CORE = "00000000"  # in place of the fingerprint, where the C was built for another core
_OTHER_SETS = {"RISC-V": 4, "Xtensa": 5}  # as the C numbers them
_LINE = re.compile(
    r"self-test\s+(ok|FAILED)\s+plan=([0-9a-f]{8})\s+stride=(\d{1,10})\s+"
    r"decision=(\d{1,10})\s+mean=\d{1,10}\s+worst=(\d{1,10})\s+cycles"
)


def with_self_test(files: dict[str, str], plan: Plan, name: str) -> dict[str, str]:
    """An export's files, with one more, and its declarations in the header."""
    model = plan.source
    on_board = plan.macs_per_decision + 50 * plan.stride * model.frame_size
    affordable = min(WORK // work_of(model), BOARD_WORK // on_board)
    timed = 2 ** (min(max(8, affordable), 256).bit_length() - 1)  # so that the C divides by a shift
    ends = model.window + plan.stride * np.arange(timed + 1)
    for seed in SEEDS:
        rows, reference = _expected_rows(plan, ends, seed)
        if (rows != rows[0]).any():
            break
    else:
        warnings.warn(
            "The outputs never change in the self-test, so it proves little.", stacklevel=3
        )
    logits = Witness.logits(plan)
    places = [logits.offset(plan, int(end)) if logits else 0 for end in ends]
    period = next(n for n in range(1, len(places) + 1) if places[n:] == places[:-n])
    fields = {
        "name": name,
        "NAME": name.upper(),
        "mark": MARK,
        "timed": timed,
        "stretch": _stretch(model),
        "logits": rows.shape[1] - model.output_size,
        "seed": seed,
        "expected": _checksum(rows, ends),
        "reference": reference,
        "places": ", ".join(map(str, places[:period])),
        "fingerprint": fingerprint(code_of(generate(plan)), plan.part),
        "other_core": OTHER_CORE,
        "instruction_set": _OTHER_SETS.get(plan.part.core, 1 + list(Isa).index(plan.target.isa)),
        "mhz": math.ceil(plan.part.mhz),
        "stride": plan.stride,
    }
    head, *tail = files[f"{name}.h"].rpartition("#ifdef __cplusplus")
    header = "".join([head, filled("self_test.h", fields), *tail])
    return files | {f"{name}.h": header, f"{name}_self_test.c": filled("self_test.c", fields)}


def _expected_rows(plan: Plan, ends: np.ndarray, seed: int) -> tuple[np.ndarray, str]:
    """For each decision, its output and then its last column of logits; and whose they are."""
    model = plan.source
    reference = "deltalab's NumPy reference"
    if model.carries_state:
        signal = _signal(model, np.arange(ends[-1]), seed)
        results = ends_of(model, run_over_stream(model, signal, plan.stride))
    else:
        windows = _signal(model, ends[:, None] + np.arange(-model.window, 0), seed)
        results, reference = reference_of(model, windows)
    if model.logits is None or results.logits is None:
        return results.outputs, reference
    last_column = results.logits[:, -model.layers[model.logits].features :]
    return np.hstack([results.outputs, last_column]), reference


def _stretch(model: Model) -> int:
    return max(2, min(model.window // 2, 64))


def _mix(x):  # type: ignore[no-untyped-def]  # for numbers and arrays alike
    x = x & 0xFFFFFFFF
    x = (x ^ x >> 16) * 0x9E3779B1 & 0xFFFFFFFF
    x = (x ^ x >> 15) * 0x85EBCA6B & 0xFFFFFFFF
    return x ^ x >> 13


def _signal(model: Model, samples: np.ndarray, seed: int) -> np.ndarray:
    """The frames that the C's signal_at gives."""
    sample = samples[..., None].astype(np.int64)
    stretch = _mix(seed + sample // _stretch(model))
    channel = _mix(stretch + np.arange(model.frame_size))
    phase = (sample * (1 + (channel >> 8 & 255) // (1 + (channel >> 16 & 15))) + channel) & 255
    wave = np.minimum(phase, 255 - phase) - 64
    noise = (_mix(channel + sample) & 127) - 64
    swing = np.trunc((2 * wave + noise) * (1 << (stretch & 3)) / 8)
    centre = np.where(stretch & 4, model.input.zero_point, 0) + (channel >> 26) - 32
    return np.clip(centre + swing, -128, 127).astype(np.int8)


def _checksum(rows: np.ndarray, ends: np.ndarray) -> int:
    total = 0
    for row, end in zip(rows.view(np.uint8).tolist(), ends.tolist(), strict=True):
        total += end - 1
        for byte in row:
            total = _mix(total + 1 + byte)
    return total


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
    match = _LINE.search(line)
    if not match:
        raise Refused(
            "This is not a whole line from the self-test: paste all of it, from 'self-test' to "
            "'cycles'."
        )
    result = BoardResult(match[1] == "ok", match[2], *map(int, match.groups()[2:]))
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
