"""Reads the command line, and runs its command so that it leaves nothing behind."""

import argparse
import contextlib
import signal
import sys
import tempfile
import warnings
from pathlib import Path
from typing import NoReturn

import numpy as np

import deltalab as dl
from deltalab.answer.commands import as_flag
from deltalab.cli import planned, recorded
from deltalab.cli.lab import open_lab
from deltalab.cli.options import command, show
from deltalab.errors import spelling
from deltalab.interrupts import TERMINATING, terminate
from deltalab.limits import lacks_memory


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise dl.Refused(f"{message} (see {self.prog} --help)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="deltalab", description=dl.__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    lab = command(commands, "lab", None, "open the notebooks; further options go to JupyterLab")
    lab("folder", nargs="?", help="where your copies live (default: deltalab-notebooks)")
    planned.add_commands(commands)
    recorded.add_commands(commands)
    return parser


def dispatch(words: list[str]) -> int:
    spelling.set(as_flag)
    if words[:1] == ["lab"] and words[1:] not in (["-h"], ["--help"]):
        named = len(words) > 1 and not words[1].startswith("-")
        open_lab(Path(words[1] if named else "deltalab-notebooks"), words[1 + named :])
        return 0
    arguments = _parser().parse_args(words)
    if lacks_memory():
        raise MemoryError
    np.ones((128, 128)) @ np.ones((128, 128))  # BLAS exits with 1 if it finds no room later
    with warnings.catch_warnings(), contextlib.ExitStack() as undo:
        # All temporary folders go in one, since a signal can strike just as one is being made.
        undo.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
        tempfile.tempdir = undo.enter_context(tempfile.TemporaryDirectory())
        for kind in TERMINATING:
            if signal.getsignal(kind) is not signal.SIG_IGN:  # as under nohup
                undo.callback(signal.signal, kind, signal.signal(kind, terminate))
        warnings.showwarning = lambda message, *_: show(f"warning: {message}", file=sys.stderr)
        return arguments.run(arguments)
