"""A device's flash, and the cycles that a program waits for it. See docs/timing.md."""

from dataclasses import dataclass

LINES = 4, 8, 16, 32  # bytes: the widths of flash that the meter counts for
CODE_GRAIN = 8  # bytes
CODE_BYTES_PER_CYCLE = 3  # that the kernels run through
CALL_BYTES = 1024  # of a kernel with its caller, which a cache of that size loses between calls
ALL_CODE_BYTES = 8192  # about all that a decision runs


@dataclass(frozen=True)
class Flash:
    wait_states: int
    line: int = 8  # bytes that one read brings
    data_cache: int = 0  # bytes; the last line read is at hand even without one
    code_cache: int = 0

    @property
    def fetch_waits(self) -> float:
        """Cycles that a call waits for each byte that a kernel's code grows by.

        With no cache a loop waits as long as straight code, and a large one holds all the code.
        """
        if not 0 < self.code_cache < ALL_CODE_BYTES:
            return 0
        behind = min(self.wait_states, self.wait_states + 1 - self.line / CODE_BYTES_PER_CYCLE)
        return max(0, behind) / self.line * min(1, CALL_BYTES / self.code_cache)


@dataclass(frozen=True)
class Misses:
    """Reads of flash that miss. Entry n of each list is for a cache of 2^n lines."""

    loads: list[list[float]]  # for each of LINES
    fetches: list[float]  # of grains of code
    jumps: list[float]  # to a grain, in a cache that holds only what was jumped to

    def waits(self, flash: Flash, cycles: float) -> float:
        """The cycles that `flash` adds to those of a program."""
        loads = _for_cache(self.loads[LINES.index(flash.line)], flash.data_cache // flash.line)
        grains = max(flash.code_cache, flash.line) // CODE_GRAIN
        lines = _for_cache(self.fetches, grains) * CODE_GRAIN / flash.line
        # The next line is fetched while this one runs, so only the difference is lost.
        running = cycles / max(1, self.fetches[0]) * flash.line / CODE_GRAIN
        behind = min(flash.wait_states, max(0, flash.wait_states + 1 - running))
        return flash.wait_states * (loads + _for_cache(self.jumps, grains)) + behind * lines


def _for_cache(misses: list[float], lines: int) -> float:
    """A size between two powers of two counts as the smaller."""
    return misses[min(max(1, int(lines)).bit_length(), len(misses)) - 1]
