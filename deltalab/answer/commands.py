"""Settings and cases as the command line spells them."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict

from deltalab.answer.steps import NextStep
from deltalab.cores.devices import device_named
from deltalab.errors import Command, Setting
from deltalab.measurement.case import Case
from deltalab.plan.search import budget_of

_PLANNING = "stride", "carry_state", "ram_budget", "device"
_JUDGING = "compiler", "sample_rate", "reserved_ram", "reserved_flash", "frame_cycles", "sensor_ua"
_CONVERT = "deltalab convert FILE --calibrate RECORDING --out NEW.tflite"


def as_flag(setting: Setting) -> str:
    name = setting.name.replace("_", "-")
    value = setting.value
    if isinstance(setting, Command):
        return _CONVERT if name == "convert" else f"deltalab {name}"
    if value is None or isinstance(value, bool):
        return f"--no-{name}" if value is False else f"--{name}"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"--{name}{'=' if text.startswith('-') else ' '}{shlex.quote(text)}"


def _command(
    verb: str, source: Sequence[str], case: Case, names: Sequence[str], **more: object
) -> str:
    """`source` is the words that name the model. Defaults are left out."""
    given = asdict(case.assumptions) | {
        "stride": case.stride,
        "carry_state": case.model.carries_state,
        "ram_budget": budget_of(case.ram_budget),
        "device": case.device and device_named(case.device).name,
        "compiler": None if case.compiler == "clang" else case.compiler,
    }
    values = {name: given[name] for name in names if given[name]} | more
    flags = (as_flag(Setting(name, value)) for name, value in values.items())
    path = f"./{source[0]}" if source[0].startswith("-") else source[0]
    return " ".join([shlex.join(["deltalab", verb, path, *source[1:]]), *flags])


def export_command(case: Case, source: Sequence[str]) -> str:
    """Only a board can time a core with no table."""
    timing = {} if case.verdict.time_known else {"package": True}
    return _command("export", source, case, _PLANNING, out="exported", **timing)


def step_command(step: NextStep, source: Sequence[str], **more: object) -> str:
    case = step.case
    if Command("unpad") in step.changes:
        return _command("unpad", source, case, ["stride"], out=f"{case.model.name}.tflite", **more)
    if Setting("frame_size", case.model.frame_size) in step.changes:
        source = [source[0], "--frame-size", str(case.model.frame_size)]
    return _command("report", source, case, _PLANNING + _JUDGING)


def price_command(step: NextStep, source: Sequence[str]) -> str | None:
    """What says how far a step's decisions are from the exact ones, on the user's recording."""
    if Command("carry_state") in step.changes:
        return _command("run", [*source, "RECORDING"], step.case, ["stride", "carry_state"])
    return None if step.exact else step_command(step, source, recording="RECORDING")
