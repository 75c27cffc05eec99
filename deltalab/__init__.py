"""Bit-exact delta inference of int8 models on Cortex-M."""

import os
import sys

# Idle BLAS threads would spin on the cores that the emulator and the compiler need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

from deltalab import builder
from deltalab.answer.report import report
from deltalab.answer.unpad import unpad
from deltalab.cores.devices import devices
from deltalab.engines.compiled import run
from deltalab.errors import Refused
from deltalab.examples import SHIPPED, shipped, workout
from deltalab.lower.importer import load
from deltalab.measurement.cmsis import Baseline, measure_cmsis, recorded_cmsis
from deltalab.measurement.energy import Assumptions
from deltalab.measurement.functions import compile_c, time_function
from deltalab.measurement.measure import measure
from deltalab.measurement.sweep import sweep
from deltalab.measurement.verdict import judge
from deltalab.model.graph import Model
from deltalab.plan.carry import carry_state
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
    "compile_c",
    "convert",
    "devices",
    "export",
    "judge",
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
    "shipped",
    "sweep",
    "time_function",
    "unpad",
    "workout",
]

if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    from deltalab.plots.notebook import set_up as _set_up

    _set_up(_shell)
