"""Runs independent jobs side by side, and tells of their progress."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

from tqdm import tqdm

Job = TypeVar("Job")
Result = TypeVar("Result")
# Told the jobs done and the jobs in all. Without one, the work gets a bar.
listener = ContextVar[Callable[[int, int], None] | None]("listener", default=None)
bar_for: Callable[..., Any] = functools.partial(tqdm, delay=1)  # a notebook sets its own


def in_parallel(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Threads suffice, since the compiler and the emulator do most of the work."""
    pool, results, tell = ThreadPoolExecutor(min(8, (os.cpu_count() or 1) + 1)), [], listener.get()
    try:
        with nullcontext() if tell or not jobs else bar_for(total=len(jobs)) as bar:
            for result in pool.map(work, jobs):
                results.append(result)
                if tell:
                    tell(len(results), len(jobs))
                elif bar is not None:
                    bar.update()
    finally:
        pool.shutdown(cancel_futures=True)
    return results
