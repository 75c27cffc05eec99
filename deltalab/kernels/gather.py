"""Layers that only move bytes."""

from dataclasses import replace

import numpy as np

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.kernel import CallSite, Kernel, by_isa
from deltalab.model.graph import Read
from deltalab.model.ops import Gather

FEW_PIECES = 4


class GatherKernel(Kernel[Gather]):
    """Copies stretches of bytes: line by line if they are few, otherwise from a table."""

    header, serves = "gather.h", Gather
    entry_cycles = 0

    def cycles(self, isa: Isa, first: int, end: int) -> float:
        pieces = 1 + np.count_nonzero(np.diff(self.op.index[0]) != 1)
        each = pieces * by_isa(isa, 16, 16, 26) + self.layer.features * by_isa(isa, 1, 1, 6)
        return (end - first) * float(each)

    def call(self, site: CallSite) -> list[str]:
        body, start = [f"int8_t *out = {site.out};"], 0
        sizes = [source.features for source in self.sources] + [len(self.op.constants)]
        for number, (read, size) in enumerate(zip([*self.layer.reads, None], sizes, strict=True)):
            count = size * (read.kernel if read else 1)
            pieces = [_pieces(row, start, count, size) for row in self.op.index]
            start += count
            if len(pieces) == 1 and len(pieces[0]) <= FEW_PIECES:
                body += [self._copy(site, read, *piece) for piece in pieces[0]]
            elif any(pieces):
                body += self._copy_from_table(site, read, pieces, number)
        return site.each_column(body)

    def _constants(self, site: CallSite) -> str:
        items = text.numbers(self.op.constants)
        return site.constants.array("int8_t", f"{self.layer.name}_constants", items)

    def _copy(
        self, site: CallSite, read: Read | None, tap: int, begin: int, to: int, size: int
    ) -> str:
        if read:
            source = site.tap(replace(read, kernel=1, pad=read.pad - tap * read.dilation))
        else:
            source = self._constants(site)
        origin = f"({source})" if "?" in source and begin else source
        ends = [text.linear((1, base), (at, "")) for base, at in (("out", to), (origin, begin))]
        return f"dl_copy({ends[0]}, {ends[1]}, {size});"

    def _copy_from_table(
        self, site: CallSite, read: Read | None, pieces: list[list[tuple[int, ...]]], number: int
    ) -> list[str]:
        source = (
            site.tap(read, "(int)p->tap" if read.kernel > 1 else "")
            if read
            else self._constants(site)
        )
        name = f"{self.layer.name}_pieces_{number + 1}"
        items = [text.braces(*piece) for row in pieces for piece in row]
        table = site.constants.array("dl_piece", name, items)
        first, end = "0", str(len(items))
        if len(pieces) > 1:
            firsts = text.numbers(np.cumsum([0, *map(len, pieces)]))
            rows = site.constants.array("int32_t", f"{name}_by_column", firsts)
            first, end = f"{rows}[i]", f"{rows}[i + 1]"
        counts = {piece[3] for row in pieces for piece in row}
        count = counts.pop() if len(counts) == 1 else "(int)p->count"
        loop = [
            f"const dl_piece *p = &{table}[k];",
            f"const int8_t *in = {source};",
            f"dl_copy(out + p->to, in + p->from, {count});",
        ]
        return text.block(f"for (int k = {first}; k < {end}; k++)", loop)


def _pieces(row: np.ndarray, start: int, count: int, size: int) -> list[tuple[int, ...]]:
    """The (tap, from, to, length) stretches of an index row within one read's bytes."""
    to = np.flatnonzero((row >= start) & (row < start + count))
    if not len(to):
        return []
    tap, begin = divmod(row[to].astype(np.int64) - start, size)
    joined = (np.diff(to) == 1) & (np.diff(tap) == 0) & (np.diff(begin) == 1)
    firsts = np.flatnonzero(np.append(True, ~joined))
    lengths = np.diff(np.append(firsts, len(to)))
    return list(map(tuple, np.stack([tap[firsts], begin[firsts], to[firsts], lengths], 1).tolist()))
