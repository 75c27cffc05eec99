"""The command line. Exit status: 0, 1 for broken parity, 2 for input that is refused.

Running out of memory or disk is 2 as well, a bug is 3, and a signal 128 more than its number.
"""

import contextlib
import contextvars
import io
import os
import sys
import traceback
from collections.abc import Sequence

from deltalab.errors import NoParity, Refused
from deltalab.interrupts import held_back
from deltalab.limits import lacks_memory


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    status, message = contextvars.copy_context().run(_outcome, words)
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again as it ends, and complain
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if message:
        with contextlib.suppress(OSError):  # standard error may be on the full disk too
            print(f"deltalab: {message}", file=sys.stderr)
    return status


def _outcome(words: list[str]) -> tuple[int, str]:
    try:
        with held_back():  # an interrupted import can fail in any way
            from deltalab.cli.dispatch import dispatch

        status = dispatch(words)
        sys.stdout.flush()
        return status, ""
    except BrokenPipeError:  # the reader has had enough, as with head
        return 0, ""
    except KeyboardInterrupt:
        return 130, ""
    except Refused as why:
        return 1 if isinstance(why, NoParity) else 2, str(why)
    except MemoryError:
        return 2, "Out of memory: use a shorter window, fewer channels or less data."
    except OSError as error:
        return 2, f"The system stopped the command: {error}."
    except Exception as error:
        if lacks_memory():
            return 2, f"Out of memory or address space ({error})."
        return 3, f"This is a bug in deltalab.\n{traceback.format_exc().rstrip()}"
