"""The largest inputs that deltalab takes."""

import math
import mmap
from collections.abc import Iterable
from pathlib import Path

from deltalab.errors import Refused

MODEL_BYTES = 32 * 2**20
PACKED_BYTES = 8 * MODEL_BYTES  # a C source or a zip archive, also when unzipped
OPERATORS = 10_000
WINDOW = 65_536
ELEMENTS = 100_000_000
RECORDING_BYTES = 2**30
LINE = 2**16  # characters in a recording's line
WORKING_BYTES = 2**28  # of memory, that any command may need
UPLOAD_BYTES = 100 * 2**20
# Jupyter drops a larger message without a word, so an upload must arrive in order to be refused.
MESSAGE_BYTES = 2**31


def check_shape(shape: Iterable[int]) -> tuple[int, ...]:
    """Call this before allocating anything of that shape."""
    sizes = tuple(map(int, shape))
    if math.prod(map(abs, sizes)) > ELEMENTS:
        raise Refused(
            f"A tensor of shape {list(sizes)} is over the limit of {ELEMENTS:,} elements: "
            "use a shorter window or fewer channels."
        )
    return sizes


def check_operators(count: int) -> None:
    if count > OPERATORS:
        raise Refused(
            f"The model has {count:,} operators, over the limit of {OPERATORS:,}: "
            "if it unrolls a recurrence, export it without unrolling."
        )


def check_file(path: Path, most: int, way_out: str) -> None:
    if not path.is_file():
        raise Refused(f"{str(path)!r} is not a file: check the path.")
    if (size := path.stat().st_size) > most:
        raise Refused(f"{path.name!r} has {size:,} bytes, over the limit of {most:,}: {way_out}.")


def lacks_memory() -> bool:
    """Threads, libraries and the emulator each fail in their own way, so ask the system."""
    try:
        mmap.mmap(-1, WORKING_BYTES).close()
    except OSError:
        return True
    return False
