"""The command line. Exit status: 0, 1 for broken parity, 2 for input that is refused.

Running out of memory or disk is 2 as well, a bug is 3, and Ctrl-C is 130.
"""

import argparse
import contextlib
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import deltalab as dl
from deltalab.cli import planned, recorded
from deltalab.cli.lab import open_lab
from deltalab.cli.options import as_flag, command
from deltalab.verify.export import NoParity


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
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
        return arguments.run(arguments)


def _drop_unwritten_output() -> None:
    """Python would try to write it again as it ends, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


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
    except Exception:
        status, said = 3, f"This is a bug in deltalab.\n{traceback.format_exc().rstrip()}"
    _drop_unwritten_output()
    if said:
        with contextlib.suppress(OSError):  # standard error may be on the full disk too
            print(f"deltalab: {said}", file=sys.stderr)
    return status
