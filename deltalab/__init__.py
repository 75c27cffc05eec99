"""Bit-exact delta inference of int8 models on Cortex-M."""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any

# Idle BLAS threads would spin on the cores that the emulator and the compiler need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

from deltalab import builder
from deltalab.answer.report import report
from deltalab.answer.unpad import compare, unpad
from deltalab.cores.devices import devices
from deltalab.engines.compiled import run
from deltalab.errors import Refused
from deltalab.examples import SHIPPED, circuit, shipped, workout
from deltalab.lower.importer import load
from deltalab.measurement.assumptions import Assumptions
from deltalab.measurement.case import measure, sweep
from deltalab.measurement.cmsis import Baseline, measure_cmsis, recorded_cmsis
from deltalab.measurement.functions import compile_c, time_function
from deltalab.measurement.verdict import judge
from deltalab.model.graph import Model
from deltalab.model.window import run_layer
from deltalab.plan.carry import carry_state
from deltalab.plan.explain import layer_rows
from deltalab.plan.plan import Plan
from deltalab.plan.search import make_plan, plan_front
from deltalab.recordings.reader import quantise, read_labels, read_recording
from deltalab.rewrite.convert import convert
from deltalab.verify.export import export
from deltalab.verify.parity import check_parity

__all__ = [
    "SHIPPED",
    "Assumptions",
    "Baseline",
    "Model",
    "Plan",
    "Refused",
    "builder",
    "carry_state",
    "check_parity",
    "circuit",
    "compare",
    "compile_c",
    "convert",
    "devices",
    "export",
    "judge",
    "layer_rows",
    "load",
    "make_plan",
    "measure",
    "measure_cmsis",
    "plan_front",
    "quantise",
    "read_labels",
    "read_recording",
    "recorded_cmsis",
    "report",
    "run",
    "run_layer",
    "shipped",
    "sweep",
    "time_function",
    "unpad",
    "workout",
]


def _guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """Refuses anything else where a model or a plan belongs, such as a model's name."""
    signature = inspect.signature(function)
    ways = {"model": (Model, "dl.load(path) or dl.shipped(name)"), "plan": (Plan, "dl.make_plan")}

    @functools.wraps(function)
    def checked(*arguments: Any, **named: Any) -> Any:
        given = signature.bind(*arguments, **named).arguments
        for name, (kind, way) in ways.items():
            default = signature.parameters[name].default if name in given else None
            if (value := given.get(name)) is not default and not isinstance(value, kind):
                raise Refused(f"This takes a {name}, not {value!r:.60}: get it from {way}.")
        return function(*arguments, **named)

    return checked


globals().update({n: _guarded(globals()[n]) for n in __all__ if inspect.isfunction(globals()[n])})

if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    from deltalab.answer.pages import show_in_notebooks

    show_in_notebooks(_shell)
