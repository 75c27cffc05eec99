"""Bit-exact delta inference of int8 models on Cortex-M."""

# ruff: noqa: F405
import os
from typing import TYPE_CHECKING, Any

# Idle BLAS threads would spin on the cores that the emulator and the compiler need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

if TYPE_CHECKING:
    from deltalab.interface import *  # noqa: F403

__all__ = [
    "SHIPPED",
    "Assumptions",
    "Baseline",
    "Model",
    "Plan",
    "Refused",
    "accuracy",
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
    "read_recordings",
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


def __getattr__(name: str) -> Any:
    """The rest is loaded on first use, so that the command line can take Ctrl-C before that."""
    if name not in __all__:
        raise AttributeError(f"module 'deltalab' has no attribute {name!r}")
    from deltalab import interface

    return getattr(interface, name)


def __dir__() -> list[str]:
    return __all__
