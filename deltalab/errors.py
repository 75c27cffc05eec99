"""What deltalab raises: a refusal of the user's input, or a fault of its own."""

import numbers
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Setting:
    """An argument that would help, by its name in Python, with the value if that is known."""

    name: str
    value: object = None

    def __str__(self) -> str:
        return spelling.get()(self)


@dataclass(frozen=True)
class Command(Setting):
    """A function to call first, such as convert."""


def _in_python(setting: Setting) -> str:
    if isinstance(setting, Command):
        return f"dl.{setting.name}"
    return f"{setting.name}={'...' if setting.value is None else repr(setting.value)}"


# The command line spells a setting as a flag, and a panel as one of its fields.
spelling = ContextVar[Callable[[Setting], str]]("spelling", default=_in_python)


def printable(text: str) -> str:
    """One line, without the escape codes that a file's text may hold."""
    return "".join(sign if sign.isprintable() else " " for sign in text)


class Refused(ValueError):
    """Input that deltalab cannot handle exactly. The message names the cause and the way out.

    A setting in it is spelled as the front end has it: f"Choose them with {Setting('columns')}."
    """

    def __str__(self) -> str:
        return printable(super().__str__())

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows: the sentence, where a traceback would bury it."""
        return [f"Refused: {self}"]


class NoParity(Refused):
    """The C and the reference differ."""


class Bug(Exception):
    """deltalab's own code failed, such as C that it generated. The input is not to blame."""


def whole_number(what: str, value: Any, most: int, least: int = 1) -> int:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_whole or not least <= value <= most:
        raise Refused(f"The {what} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def check_number(what: str, value: Any, zero: bool = False) -> None:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not 0 <= value < 1e15 or not (value or zero):
        least = "0 or more" if zero else "above 0"
        raise Refused(f"The {what} must be a number {least}, not {value!r}.")
