"""Stopping cleanly: no step left half done, and no child process left running."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from typing import Any

TERMINATING = [kind for kind in signal.Signals if kind.name in ("SIGTERM", "SIGHUP")]
stopping = threading.Event()  # once set, work in every thread ends at its next step
_children: set[subprocess.Popen] = set()


@contextlib.contextmanager
def held_back() -> Iterator[None]:
    """Signals that stop the program take effect at the end of the block."""
    main = threading.current_thread() is threading.main_thread()  # no other is interrupted
    held: list[int] = []
    before = {
        kind: signal.signal(kind, lambda number, _: held.append(number))
        for kind in (signal.SIGINT, *TERMINATING)
        if main and signal.getsignal(kind) is not None
    }
    try:
        yield
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)
        for number in held:
            signal.raise_signal(number)


def terminate(number: int, _: object) -> None:
    """A signal's handler. The stack unwinds, so that temporary folders are removed."""
    stopping.set()
    for child in list(_children):
        child.kill()
    # The exception can strike where a library holds a lock, for which other threads then wait.
    last_resort = threading.Timer(10, os._exit, [128 + number])
    last_resort.daemon = True
    last_resort.start()
    raise SystemExit(128 + number)


def check_not_stopping() -> None:
    if stopping.is_set():
        raise KeyboardInterrupt


def run_child(
    arguments: Sequence[str], given: bytes = b"", **options: Any
) -> subprocess.CompletedProcess[bytes]:
    """Like subprocess.run, but `terminate` ends it from any thread."""
    pipes: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with contextlib.ExitStack() as undo:
        with held_back():  # or a child just started would be lost
            child = undo.enter_context(subprocess.Popen(arguments, **pipes, **options))
            _children.add(child)
            undo.callback(_children.remove, child)
            undo.callback(child.kill)
        check_not_stopping()
        out, errors = child.communicate(given)
    check_not_stopping()
    return subprocess.CompletedProcess(arguments, child.returncode, out, errors)
