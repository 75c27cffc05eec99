"""The C functions of each layer: where its columns are, and how they are computed."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from deltalab.kernels import text
from deltalab.kernels.constants import Constants
from deltalab.model.graph import Read
from deltalab.plan.plan import Action, Folding, Plan, Ring, Run, Store


def step_name(plan: Plan, run: Run) -> str:
    name = f"{plan.model.layers[run.layer].name}_{run.action}{'_oldest' if run.read else ''}"
    return f"{name}_{run.first}" if run in plan.spelled else name


def _takes_columns(plan: Plan, run: Run) -> bool:
    """A step that always does the same columns has them as constants, which compile tighter."""
    others = plan.steps[run.layer, run.action, run.read]
    return any(other.edges or other.columns != run.columns for other in others)


def step_call(plan: Plan, run: Run) -> str:
    if run in plan.spelled or not _takes_columns(plan, run):
        return f"{step_name(plan, run)}(s);"
    end = f"s->wait ? {run.while_waiting.end} : {run.end}" if run.edges else run.end
    return f"{step_name(plan, run)}(s, {run.first}, {end});"


def _slot_offset(name: str, ring: Ring, place: str, most: int, size: int) -> tuple[int, str]:
    """Ring.slot in C, times `size`, for a place of at most `most`. It is a term for text.linear."""
    unsigned = "(uint32_t)i" if place == "i" else f"(uint32_t)({place})"
    if ring.slots == 1:
        slot = "0"
    elif ring.advance % ring.slots and most <= ring.slots:
        slot = f"dl_ahead(s->{name}_head, {unsigned}, {ring.slots})"
    elif ring.advance % ring.slots:
        slot = f"dl_around(s->{name}_head, {unsigned}, {ring.slots}, {most})"
    else:
        slot = f"dl_wrapped({unsigned}, {ring.slots}, {most})" if most >= ring.slots else place
    if ring.phases > 1:
        slot = text.linear((ring.slots, f"s->phase_of_{ring.phases}"), (slot != "0", slot))
    return 0 if slot == "0" else size, slot if size == 1 else text.grouped(slot)


class LayerWriter:
    """Writes one layer's functions. It is the CallSite at which the layer's kernel is called."""

    def __init__(self, plan: Plan, index: int, constants: Constants) -> None:
        self.plan = plan
        self.index = index
        self.constants = constants
        self.kernels = plan.kernels
        self.layers = plan.model.layers
        self.layer = self.layers[index]
        self.name = self.layer.name
        self.state = f"{constants.prefix}_state *s"
        self.out = f"{self.name}_at(s, i)"
        self.first_real = self._first_real(index)
        self.first_edge = plan.geometry[index].shared.stop

    def functions(self) -> Iterator[str]:
        yield self._accessor()
        if self.index not in self.kernels:  # the input
            return
        kernel = self.kernels[self.index]
        kernel.define(self)
        is_fold = self.index in self.plan.folds
        if is_fold:
            yield self._totals_accessor()
        for runs in (runs for key, runs in self.plan.steps.items() if key[0] == self.index):
            run = runs[0]
            body = self._fold(run) if is_fold else kernel.call(self)
            if run in self.plan.spelled:
                yield from self._spelled_out(runs, body)
            elif _takes_columns(self.plan, run):
                yield self._step(run, body, ", int first, int end")
            else:
                if re.search(r"\bend\b", "\n".join(body)):
                    body.insert(0, f"int first = {run.first}, end = {run.end};")
                yield self._step(run, body)

    def _step(self, run: Run, body: list[str], parameters: str = "") -> str:
        signature = f"DL_CALLED void {step_name(self.plan, run)}({self.state}{parameters})"
        return text.function(signature, self.kernels[self.index].enter(self.index) + body)

    def _spelled_out(self, runs: list[Run], body: list[str]) -> Iterator[str]:
        """A copy of `body` for each call of the kernel, in which every column is a constant."""
        name = step_name(self.plan, runs[0]).rpartition("_")[0]
        loops = re.sub(r"DL_ROLLED(?=\s+for)", "DL_SPELLED", "\n".join(body))
        body = loops.replace("DL_ROLLED", "DL_TWICE").splitlines()  # what is left goes over a pair
        yield text.function(f"DL_INLINE void {name}({self.state}, int first, int end)", body)
        most = self.kernels[self.index].columns_at_once
        for run in runs:
            calls = [f"{name}(s, {i}, {min(i + most, run.end)});" for i in run.columns[::most]]
            yield self._step(run, calls)

    def _accessor(self) -> str:
        def address(store: Store) -> str:
            place = text.linear((1, "i"), (-store.columns.start, ""))
            slot = _slot_offset(
                self.name, store.ring, place, len(store.columns) - 1, self.layer.features
            )
            base = f"s->{self.name}_ring" if store.is_kept else "s->scratch"
            return f"return {text.linear((1, base), (store.scratch_offset, ''), slot)};"

        stores = self.plan.stores[self.index]
        body = ["(void)i;"] if len(stores) == stores[0].ring.slots == 1 else []
        for store, following in pairwise(stores):
            body += text.block(f"if (i < {following.columns.start})", [address(store)])
        body.append(address(stores[-1]))
        plural = "s" if self.layer.columns > 1 else ""
        about = f"{self.name}: {self.layer.columns} column{plural} of {self.layer.features} bytes"
        signature = f"DL_INLINE int8_t *{self.name}_at({self.state}, int i)"
        return text.function(f"/* {about} */\n{signature}", body)

    def _outside(self, read: Read, column: str) -> list[str]:
        """The conditions under which a tap, on that column of the source, is padding."""
        runs = self.plan.steps[self.index, Action.COMPUTE, 0]
        end = self.layers[read.source].columns
        taps = read.taps(np.array([edge for run in runs for edge in (run.first, run.end - 1)]))
        conditions = [f"{column} >= {end}"] if taps.max() >= end else []
        if self.index in self.plan.streamed and read.pad > 0:  # the stream's start is padded
            return [f"{column} < {self._first_real(read.source)}", *conditions]
        return [f"{column} < 0", *conditions] if taps.min() < 0 else conditions

    def tap(self, read: Read, tap: str = "") -> str:
        source = self.layers[read.source]
        column = text.linear(
            (read.stride, "i"), (read.dilation if tap else 0, tap), (-read.pad, "")
        )
        outside = self._outside(read, column)
        if not outside:
            return f"{source.name}_at(s, {column})"
        padding = "NULL"
        if read.fill is not None:
            padding = f"(const int8_t *){self.constants.padding(read.fill, source.features)}"
        if not self.plan.stores[read.source]:
            return padding
        return f"{' || '.join(outside)} ? {padding} : {source.name}_at(s, {column})"

    def pads(self, read: Read) -> bool:
        return bool(self._outside(read, "i"))

    def taps(self, read: Read) -> list[str]:
        if read.kernel == 1:
            return [f"const int8_t *taps[1] = {{{self.tap(read)}}};"]
        fill = [f"taps[j] = {self.tap(read, 'j')};"]
        loop = text.block(f"for (int j = 0; j < {read.kernel}; j++)", fill)
        loop = ["DL_UNROLL", *loop] if read.kernel <= text.MOST_UNROLLED else loop
        return [f"const int8_t *taps[{read.kernel}];", *loop]

    def _first_real(self, index: int) -> str:
        return text.linear((self.plan.streamed.get(index, 0), "(int)s->warmup"))

    def _totals_accessor(self) -> str:
        ring = self.plan.folds[self.index].totals
        totals = self.plan.fold_kernel(self.index).totals
        slot = _slot_offset(self.name, ring, "ahead", ring.slots - 1, totals.length)
        body = ["(void)ahead;"] if ring.slots == 1 else []
        body.append(f"return {text.linear((1, f's->{totals.name}'), slot)};")
        signature = (
            f"DL_INLINE int{8 * totals.item_bytes}_t *{totals.name}({self.state}, int ahead)"
        )
        return text.function(
            f"/* The totals of this window, or of a later one. */\n{signature}", body
        )

    def _fold(self, run: Run) -> list[str]:
        kernel = self.plan.fold_kernel(self.index)
        fold = self.plan.folds[self.index]
        totals = f"{self.name}_totals(s, 0)"
        edges = f"s->{self.name}_totals + {fold.totals.size * kernel.totals.length}"
        out = f"{self.name}_at(s, 0)"
        match run.action:
            case Action.CLEAR:
                return [kernel.clear(totals)]
            case Action.COMPUTE if fold.edges_apart:
                return [kernel.merge(edges, totals), kernel.finish(edges, out), kernel.clear(edges)]
            case Action.COMPUTE:
                return [kernel.finish(totals, out)]
            case Action.ADD_EDGE:
                return self._take(run, edges)
            case Action.SPREAD:
                oldest = text.linear((fold.shared.start, ""), (fold.advance, "ahead"))
                later = [
                    f"const int oldest = {oldest}; /* that window's first shared column */",
                    "first = first > oldest ? first : oldest;",
                    *self._take(run, f"{self.name}_totals(s, ahead)", fold.advance),
                ]
                return text.block(
                    f"for (int ahead = 0; ahead < {fold.totals.slots}; ahead++)", later
                )
            case Action.REMOVE:
                return text.block("if (s->warmup)", ["return;"]) + self._take(run, totals)
        if fold.mode is not Folding.SLIDE:
            return self._take(run, totals)
        phases = fold.totals.phases
        rounds = "s->warmup" if phases == 1 else f"((s->warmup + {phases - 1}) / {phases})"
        oldest = text.linear((fold.shared.start, ""), (fold.advance, f"(int){rounds}"))
        too_old = f"if (s->warmup && first < {oldest}) /* in no real window */"
        return text.block(too_old, [f"first = {oldest};"]) + self._take(run, totals)

    def _take(self, run: Run, totals: str, advance: int = 0) -> list[str]:
        """With an `advance`, the totals are those of the window that is `ahead`."""
        kernel = self.plan.fold_kernel(self.index)
        read = self.layer.reads[run.read]
        tap = text.linear((1, "i"), (read.pad, ""), (-advance, "ahead"))
        return [
            f"int{8 * kernel.totals.item_bytes}_t *totals = {totals};",
            *kernel.take(
                self.layers[read.source].name, tap, -1 if run.action is Action.REMOVE else 1
            ),
        ]
