"""Settings and cases as the command line spells them."""

import shlex
from collections.abc import Sequence
from dataclasses import fields

from deltalab.answer.steps import Step
from deltalab.cores.devices import device_named
from deltalab.errors import Command, Setting
from deltalab.measurement.assumptions import Assumptions
from deltalab.measurement.case import Case
from deltalab.plan.search import budget_of

_PLANNING = "stride", "carry_state", "ram_budget", "device"
_JUDGING = "compiler", "sample_rate", "reserved_ram", "reserved_flash", "frame_cycles", "sensor_ua"
_CONVERT = "deltalab convert FILE --calibrate RECORDING --out NEW.tflite"


def as_flag(setting: Setting) -> str:
    name, value = setting.name.replace("_", "-"), setting.value
    if isinstance(setting, Command):
        return _CONVERT if name == "convert" else f"deltalab {name}"
    if value is None or isinstance(value, bool):
        return f"--no-{name}" if value is False else f"--{name}"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"--{name} {shlex.quote(text)}"


def _command(
    verb: str, source: Sequence[str], case: Case, names: Sequence[str], **more: str
) -> str:
    """`source` is the words that name the model. Defaults are left out."""
    given = {each.name: getattr(case.assumptions, each.name) for each in fields(Assumptions)} | {
        "stride": case.stride,
        "carry_state": case.model.carries_state,
        "ram_budget": budget_of(case.ram_budget),
        "device": case.device and device_named(case.device).name,
        "compiler": None if case.compiler == "clang" else case.compiler,
    }
    values = {name: given[name] for name in names if given[name]} | more
    flags = (as_flag(Setting(name, value)) for name, value in values.items())
    return " ".join(["deltalab", verb, shlex.join(source), *flags])


def export_command(case: Case, source: Sequence[str]) -> str:
    return _command("export", source, case, _PLANNING, out="exported")


def step_command(step: Step, source: Sequence[str]) -> str:
    if Command("unpad") in step.changes:
        return _command(
            "unpad", source, step.case, ["stride"], out=f"{step.case.model.name}.tflite"
        )
    if Setting("frame_size", frame := step.case.model.frame_size) in step.changes:
        source = [source[0], "--frame-size", str(frame)]
    return _command("report", source, step.case, _PLANNING + _JUDGING)
