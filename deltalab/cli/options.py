"""The options that several commands share."""

import argparse
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

import deltalab as dl
from deltalab import typed
from deltalab.errors import printable
from deltalab.examples import path_of

Arguments = argparse.Namespace
Add = Callable[..., Any]  # adds an argument to one command


def command(commands: Any, name: str, run: Callable[[Arguments], int] | None, about: str) -> Add:
    parser = commands.add_parser(name, help=about, description=about)
    parser.set_defaults(run=run, carry_state=False)
    return parser.add_argument


def add_layout(add: Add) -> None:
    add("--time-axis", type=int, metavar="A", help="the input's axis that is time")
    add("--frame-size", type=int, metavar="N", help="values in one sample of a flat input")


def add_model(add: Add) -> None:
    shipped = ", ".join(dl.SHIPPED)
    add("model", help=f"an int8 .tflite file, also as C or zipped, or one of {shipped}")
    add_layout(add)


def add_plan(add: Add) -> None:
    add_model(add)
    add("--stride", type=int, default=1, metavar="N", help="samples between decisions")
    add("--carry-state", action="store_true", help="never restart a recurrence: another function")
    add("--ram-budget", type=typed.size, metavar="BYTES", help="for state, scratch and stack")


def model_of(arguments: Arguments, path: str) -> dl.Model:
    if path in dl.SHIPPED and not Path(path).exists():
        path = str(path_of(path))
    model = dl.load(path, arguments.time_axis, arguments.frame_size)
    return dl.carry_state(model) if arguments.carry_state else model


def options_for(function: Callable[..., Any], arguments: Arguments) -> dict[str, Any]:
    """Each option has a parameter of its name."""
    parameters = inspect.signature(function).parameters
    return {name: value for name, value in vars(arguments).items() if name in parameters}


def say(*notes: object) -> None:
    for note in notes:
        print(f"note: {printable(str(note))}", file=sys.stderr)


def show(*texts: object, file: TextIO | None = None) -> None:
    """Several lines, which may hold a file's own text."""
    for text in texts:
        print(*map(printable, str(text).split("\n")), sep="\n", file=file)
