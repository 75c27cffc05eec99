"""Layers that only move bytes."""

from collections.abc import Sequence

import numpy as np

from deltalab.kernels import text
from deltalab.kernels.constants import CArray
from deltalab.kernels.kernel import CallSite, Kernel
from deltalab.model.graph import Read
from deltalab.model.ops import Gather

FEW_PIECES = 4  # take less flash as statements than as a table with its loop
# A move is one byte's (column, tap, from, to). In a piece, each is the neighbour of the last.
NEIGHBOUR = (0, 0, 1, 1)
REPEAT = (0, 0, 0, 1)  # as in a broadcast


class GatherKernel(Kernel[Gather]):
    name = "copy"
    serves = Gather
    entry_cycles = 0

    def cycles(self, columns: range) -> float:
        pieces = 1 + np.count_nonzero(np.diff(self.op.index[0]) != 1)
        column = pieces * self.by_isa(16, 16, 26) + self.layer.features * self.by_isa(1, 1, 6)
        return len(columns) * float(column)

    def call(self, site: CallSite) -> list[str]:
        body = [f"int8_t *out = {site.out};"]
        index = self.op.index.astype(np.int64)
        sizes = [source.features for source in self.sources] + [len(self.op.constants)]
        for number, (read, size) in enumerate(zip([*self.layer.reads, None], sizes, strict=True)):
            count = size * (read.kernel if read else 1)
            columns, targets = np.nonzero((index >= 0) & (index < count))
            if len(columns):
                moves = np.column_stack([columns, *divmod(index[columns, targets], size), targets])
                body += self._copy(site, read, moves, f"{self.layer.name}_pieces_{number + 1}")
            index -= count
        return text.each_column(body)

    def _copy(self, site: CallSite, read: Read | None, moves: np.ndarray, name: str) -> list[str]:
        """As a few statements, or else as loops, or else from a table of pieces."""
        pieces = np.split(moves, _breaks(moves, NEIGHBOUR))
        columns = len(self.op.index)
        if columns == 1 and len(pieces) <= FEW_PIECES:
            return [line for piece in pieces for line in self._in_loops(site, read, piece)]
        if loops := self._in_loops(site, read, moves):
            return loops
        entries = tuple(text.braces(*piece[0, 1:], len(piece)) for piece in pieces)
        table = site.constants.table(name, CArray("dl_piece", entries))
        loop = f"for (int k = 0; k < {len(pieces)}; k++)"
        if columns > 1:
            starts = np.searchsorted([piece[0, 0] for piece in pieces], range(columns + 1))
            by_column = site.constants.array("int32_t", f"{name}_by_column", starts)
            loop = f"for (int k = {by_column}[i]; k < {by_column}[i + 1]; k++)"
        lengths = set(map(len, pieces))
        length = lengths.pop() if len(lengths) == 1 else "(int)p->count"
        copy = (
            f"dl_copy(out + p->to, {self._source(site, read, '(int)p->tap')} + p->from, {length});"
        )
        return text.block(loop, [f"const dl_piece *p = &{table}[k];", copy])

    def _in_loops(self, site: CallSite, read: Read | None, moves: np.ndarray) -> list[str]:
        """Nested loops, if the moves are a grid that takes in every column. Otherwise nothing."""
        call = "dl_copy({}, {}, 1);"
        total = len(moves)
        steps: dict[str, np.ndarray] = {}  # by the loop's counter, from the innermost
        loops: list[str] = []
        while len(moves) > 1:
            step = moves[1] - moves[0]
            breaks = _breaks(moves, step)
            count = min(breaks, default=len(moves))
            if len(moves) % count or (breaks % count).any():
                return []
            if step[0]:
                if count != len(self.op.index):
                    return []
                steps["i"] = step
            elif len(moves) == total and tuple(step) == NEIGHBOUR:
                call = f"dl_copy({{}}, {{}}, {count});"
            elif len(moves) == total and tuple(step) == REPEAT:
                call = f"dl_fill({{}}, *({{}}), {count});"
            else:
                counter = f"k{len(loops)}"
                steps[counter] = step
                loops.append(f"for (int {counter} = 0; {counter} < {count}; {counter}++)")
            moves = moves[::count]
        if len(self.op.index) > 1 and "i" not in steps:
            return []
        steps[""] = moves[0]
        _, taps, origins, targets = (
            zip(part, steps, strict=True) for part in np.transpose([*steps.values()])
        )
        source = self._source(site, read, text.grouped(text.linear(*taps)))
        lines = [call.format(text.linear((1, "out"), *targets), text.linear((1, source), *origins))]
        for loop in loops:
            lines = text.block(loop, lines)
        return lines

    def _source(self, site: CallSite, read: Read | None, tap: str) -> str:
        if read:
            address = site.tap(read, tap if read.kernel > 1 else "")
            return f"({address})" if "?" in address else address
        return site.constants.array("int8_t", f"{self.layer.name}_constants", self.op.constants)


def _breaks(moves: np.ndarray, step: Sequence[int]) -> np.ndarray:
    """The places of the moves that do not lie `step` after the one before."""
    return 1 + np.flatnonzero((np.diff(moves, axis=0) != step).any(axis=1))
