"""The public names, each of which refuses an argument of the wrong kind."""

# ruff: noqa: F401
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from types import UnionType
from typing import Any, get_args, get_origin

from deltalab import __all__, builder
from deltalab.answer.accuracy import accuracy
from deltalab.answer.export import export
from deltalab.answer.joined import read_recordings
from deltalab.answer.report import report
from deltalab.answer.unpad import compare, unpad
from deltalab.conversion.convert import convert
from deltalab.cores.devices import Device, devices
from deltalab.engines.compiled import run
from deltalab.errors import Refused
from deltalab.examples import SHIPPED, circuit, shipped, workout
from deltalab.lower.importer import load
from deltalab.measurement.assumptions import Assumptions
from deltalab.measurement.case import measure, sweep
from deltalab.measurement.cmsis import Baseline, measure_cmsis, recorded_cmsis
from deltalab.measurement.functions import compile_c, time_function
from deltalab.measurement.measure import Measurement
from deltalab.measurement.verdict import judge
from deltalab.model.graph import Model
from deltalab.model.window import run_layer
from deltalab.plan.carry import carry_state
from deltalab.plan.explain import layer_rows
from deltalab.plan.plan import Plan
from deltalab.plan.search import make_plan, plan_front
from deltalab.recordings.quantising import quantise
from deltalab.recordings.reader import read_labels, read_recording
from deltalab.verify.parity import check_parity

# What an argument of each type is, and where to get one.
_TYPES: dict[Any, str] = {
    Model: "a model, not {}: get it from dl.load(path) or dl.shipped(name)",
    Plan: "a plan, not {}: get it from dl.make_plan",
    Measurement: "a measurement, not {}: get it from dl.measure",
    Assumptions: "dl.Assumptions, not {}",
    Device: "a device's name, not {}: see dl.devices()",
    os.PathLike: "a path, not {}",
    Iterable: "a list, not {}",
}


def _guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """Refuses anything else where one of those types belongs, such as a model's name."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*arguments: Any, **named: Any) -> Any:
        for name, value in signature.bind(*arguments, **named).arguments.items():
            hint = signature.parameters[name].annotation
            options = get_args(hint) if isinstance(hint, UnionType) else [hint]
            types = tuple(get_origin(option) or option for option in options)
            wanted = next((_TYPES[kind] for kind in types if kind in _TYPES), None)
            if wanted and not isinstance(value, types):
                given = repr(value[:60]) if isinstance(value, str) else type(value).__name__
                raise Refused(f"As {name}, dl.{function.__name__} takes {wanted.format(given)}.")
        return function(*arguments, **named)

    return checked


for _name in __all__:
    if inspect.isfunction(globals()[_name]):
        globals()[_name] = _guarded(globals()[_name])

if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    from deltalab.answer.pages import show_in_notebooks

    show_in_notebooks(_shell)
