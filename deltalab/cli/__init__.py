"""The command line. Exit status: 0, 1 for broken parity, 2 for input that is refused.

Running out of memory or disk is 2 as well, a bug is 3, Ctrl-C is 130, and SIGTERM 143.
"""

import argparse
import contextlib
import io
import mmap
import os
import signal
import sys
import tempfile
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np

import deltalab as dl
from deltalab.answer.commands import as_flag
from deltalab.answer.export import NoParity
from deltalab.cli import planned, recorded
from deltalab.cli.lab import open_lab
from deltalab.cli.options import command, show
from deltalab.interrupts import terminate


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


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["lab"] and words[1:] not in (["-h"], ["--help"]):
        named = len(words) > 1 and not words[1].startswith("-")
        open_lab(Path(words[1] if named else "deltalab-notebooks"), words[1 + named :])
        return 0
    arguments = _parser().parse_args(words)
    if _lacks_memory():
        raise MemoryError
    np.ones((128, 128)) @ np.ones((128, 128))  # BLAS exits with 1 if it finds no room later
    with warnings.catch_warnings(), contextlib.ExitStack() as undo:
        # All temporary folders go in one, since a signal can strike just as one is being made.
        undo.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
        tempfile.tempdir = undo.enter_context(tempfile.TemporaryDirectory())
        undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, terminate))
        warnings.showwarning = lambda message, *_: show(f"warning: {message}", file=sys.stderr)
        return arguments.run(arguments)


def _drop_unwritten_output() -> None:
    """Python would try to write it again as it ends, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _lacks_memory() -> bool:
    """Threads, libraries and the emulator each fail in their own way, so ask the system."""
    try:
        mmap.mmap(-1, 2**28).close()
    except OSError:
        return True
    return False


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status, said = _dispatch(list(sys.argv[1:] if argv is None else argv)), ""
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has had enough, as with head
        status, said = 0, ""
    except KeyboardInterrupt:
        status, said = 130, ""
    except dl.Refused as why:
        status, said = 1 if isinstance(why, NoParity) else 2, why.worded(as_flag)
    except MemoryError:
        status, said = 2, "Out of memory: use a shorter window, fewer channels or less data."
    except OSError as error:
        status, said = 2, f"The system stopped the command: {error}."
    except Exception as error:
        status, said = 3, f"This is a bug in deltalab.\n{traceback.format_exc().rstrip()}"
        if _lacks_memory():
            status, said = 2, f"Out of memory or address space ({error})."
    _drop_unwritten_output()
    if said:
        with contextlib.suppress(OSError):  # standard error may be on the full disk too
            print(f"deltalab: {said}", file=sys.stderr)
    return status
