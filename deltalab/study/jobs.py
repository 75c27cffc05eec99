"""Runs independent jobs side by side, and tells of their progress."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

from tqdm import tqdm

Job = TypeVar("Job")
Result = TypeVar("Result")
# Told the jobs done and the jobs in all. Without one, long work gets a bar on standard error.
listener = ContextVar[Callable[[int, int], None] | None]("listener", default=None)


def in_parallel(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Threads suffice, since the compiler and the emulator do most of the work."""
    pool, results, tell = ThreadPoolExecutor(min(8, (os.cpu_count() or 1) + 1)), [], listener.get()
    try:
        with tqdm(total=len(jobs), delay=1, disable=bool(tell)) as bar:
            for result in pool.map(work, jobs):
                results.append(result)
                bar.update()
                if tell:
                    tell(len(results), len(jobs))
    finally:
        pool.shutdown(cancel_futures=True)
    return results
