"""The C functions of each layer: where its columns are, and how they are computed."""

import re

from deltalab.kernels import text
from deltalab.kernels.constants import Constants
from deltalab.model.graph import Layer, Read
from deltalab.plan.plan import Action, Folding, Plan, Ring, Run, Store


def step_name(plan: Plan, run: Run) -> str:
    name = f"{plan.model.layers[run.layer].name}_{run.action}{'_oldest' if run.read else ''}"
    return f"{name}_{run.first}" if run in plan.spelled else name


def _takes_columns(plan: Plan, run: Run) -> bool:
    """A step that always does the same columns has them as constants, which compile tighter."""
    others = plan.steps[run.layer, run.action, run.read]
    return any(other.edges or (other.first, other.end) != (run.first, run.end) for other in others)


def step_call(plan: Plan, run: Run) -> str:
    if run in plan.spelled or not _takes_columns(plan, run):
        return f"{step_name(plan, run)}(s);"
    end = f"s->wait ? {run.while_waiting.end} : {run.end}" if run.edges else run.end
    return f"{step_name(plan, run)}(s, {run.first}, {end});"


def slot(name: str, ring: Ring, index: str, most: int) -> str:
    """Ring.slot in C, for an index of at most `most`."""
    if ring.slots == 1:
        within = "0"
    elif ring.advance % ring.slots and most <= ring.slots:
        within = f"dl_ahead(s->{name}_head, (uint32_t)({index}), {ring.slots})"
    elif ring.advance % ring.slots:
        within = f"dl_around(s->{name}_head, (uint32_t)({index}), {ring.slots}, {most})"
    else:
        wrapped = f"dl_wrapped((uint32_t)({index}), {ring.slots}, {most})"
        within = wrapped if most >= ring.slots else index
    within = within.replace("(uint32_t)(i)", "(uint32_t)i")
    phase = (ring.slots * (ring.phases > 1), f"s->phase_of_{ring.phases}")
    return text.linear(phase, (within != "0", within))


def _scaled(size: int, index: str) -> tuple[int, str]:
    return size * (index != "0"), f"({index})" if " " in index and size != 1 else index


class LayerWriter:
    """Writes one layer's functions. It is the CallSite at which the layer's kernel is called."""

    def __init__(self, plan: Plan, index: int, constants: Constants) -> None:
        self.plan, self.index, self.constants, self.kernels = plan, index, constants, plan.kernels
        self.layer: Layer = plan.model.layers[index]
        self.name, self.state = self.layer.name, f"{constants.prefix}_state *s"
        self.out = f"{self.name}_at(s, i)"

    def functions(self) -> list[str]:
        found = [self._accessor()]
        if self.index in self.plan.folds:
            found.append(self._totals_accessor())
        for runs in (runs for key, runs in self.plan.steps.items() if key[0] == self.index):
            run, kernel = runs[0], self.kernels[self.index]
            body = self._fold(run) if self.index in self.plan.folds else kernel.call(self)
            if run in self.plan.spelled:
                found += self._spelled_out(runs, body)
                continue
            columns = ", int first, int end" if _takes_columns(self.plan, run) else ""
            if not columns and any(re.search(r"\bend\b", line) for line in body):
                body.insert(0, f"int first = {run.first}, end = {run.end};")
            signature = f"DL_CALLED void {step_name(self.plan, run)}({self.state}{columns})"
            found.append(text.function("", signature, body))
        return found

    def _spelled_out(self, runs: list[Run], body: list[str]) -> list[str]:
        """A copy of `body` for each call of the kernel, in which every column is a constant."""
        name = step_name(self.plan, runs[0]).rpartition("_")[0]
        loops = re.sub(r"DL_ROLLED(?=\s+for)", "DL_SPELLED", "\n".join(body))
        body = loops.replace("DL_ROLLED", "DL_TWICE").splitlines()  # what is left goes over a pair
        found = [
            text.function("", f"DL_INLINE void {name}({self.state}, int first, int end)", body)
        ]
        most = self.kernels[self.index].columns_at_once
        for run in runs:
            starts = range(run.first, run.end, most)
            calls = [f"{name}(s, {at}, {min(at + most, run.end)});" for at in starts]
            signature = f"DL_CALLED void {step_name(self.plan, run)}({self.state})"
            found.append(text.function("", signature, calls))
        return found

    def _accessor(self) -> str:
        def address(store: Store) -> str:
            index = text.linear((1, "i"), (-store.columns.start, ""))
            kept = store.scratch_offset is None
            at = slot(self.name, store.ring, index, len(store.columns) - 1)
            base = f"s->{self.name}_ring" if kept else "s->scratch"
            offset = (store.scratch_offset or 0, "")
            return f"return {text.linear((1, base), offset, _scaled(self.layer.features, at))};"

        stores = self.plan.stores[self.index]
        body = []
        for store, following in zip(stores, stores[1:], strict=False):  # noqa: RUF007
            body += text.block(f"if (i < {following.columns.start})", [address(store)])
        body.append(address(stores[-1]))
        if len(stores) == 1 and stores[0].ring.slots == 1:
            body.insert(0, "(void)i;")
        plural = "s" if self.layer.columns > 1 else ""
        about = f"{self.name}: {self.layer.columns} column{plural} of {self.layer.features} bytes"
        return text.function(about, f"DL_INLINE int8_t *{self.name}_at({self.state}, int i)", body)

    def _outside(self, read: Read, at: str) -> list[str]:
        """The conditions under which the tap `at` of some column of this plan is padding."""
        runs, columns = self.plan.steps[self.index, Action.COMPUTE, 0], self._source(read).columns
        lowest = min(run.first for run in runs) * read.stride - read.pad
        highest = (max(run.end for run in runs) - 1) * read.stride - read.pad + read.reach
        conditions = [f"{at} >= {columns}"] if highest >= columns else []
        if self.index in self.plan.streamed and read.pad > 0:  # the stream's start is padded
            return [f"{at} < {self._first_real(read.source)}", *conditions]
        return [f"{at} < 0", *conditions] if lowest < 0 else conditions

    def _source(self, read: Read) -> Layer:
        return self.plan.model.layers[read.source]

    def tap(self, read: Read, tap: str = "") -> str:
        source = self._source(read)
        at = text.linear((read.stride, "i"), (read.dilation * bool(tap), tap), (-read.pad, ""))
        outside = self._outside(read, at)
        if not outside:
            return f"{source.name}_at(s, {at})"
        padding = "NULL"
        if read.fill is not None:
            padding = f"(const int8_t *){self.constants.padding(read.fill, source.features)}"
        if not self.plan.stores[read.source]:
            return padding
        return f"{' || '.join(outside)} ? {padding} : {source.name}_at(s, {at})"

    def pads(self, read: Read) -> bool:
        return bool(self._outside(read, "i"))

    def taps(self, read: Read) -> list[str]:
        if read.kernel == 1:
            return [f"const int8_t *taps[1] = {{{self.tap(read)}}};"]
        fill = [f"taps[j] = {self.tap(read, 'j')};"]
        loop = text.block(f"for (int j = 0; j < {read.kernel}; j++)", fill)
        loop = ["DL_UNROLL", *loop] if read.kernel <= 8 else loop
        return [f"const int8_t *taps[{read.kernel}];", *loop]

    def each_column(self, body: list[str]) -> list[str]:
        return ["DL_ROLLED", *text.block(text.EACH_COLUMN, body)]

    @property
    def first_real(self) -> str:
        return self._first_real(self.index)

    @property
    def first_edge(self) -> int:
        return self.plan.geometry[self.index].shared.stop

    def _first_real(self, layer: int) -> str:
        return text.linear((self.plan.streamed[layer], "(int)s->warmup"))

    def _totals_accessor(self) -> str:
        ring, totals = self.plan.folds[self.index].totals, self.plan.fold_kernel(self.index).totals
        kind = f"int{8 * totals.item_bytes}_t"
        at = _scaled(totals.length, slot(self.name, ring, "ahead", ring.slots - 1))
        body = ["(void)ahead;"] if ring.slots == 1 else []
        body.append(f"return {text.linear((1, f's->{self.name}_totals'), at)};")
        signature = f"DL_INLINE {kind} *{self.name}_totals({self.state}, int ahead)"
        return text.function("The totals of this window, or of a later one.", signature, body)

    def _fold(self, run: Run) -> list[str]:
        kernel, fold = self.plan.fold_kernel(self.index), self.plan.folds[self.index]
        totals = f"{self.name}_totals(s, 0)"
        if run.action is Action.CLEAR:
            return kernel.clear(self, totals)
        edges = f"s->{self.name}_totals + {fold.totals.size * kernel.totals.length}"
        out = f"{self.name}_at(s, 0)"
        if run.action is Action.COMPUTE and fold.edges_apart:
            merge = kernel.merge(self, edges, totals)
            return [*merge, *kernel.finish(self, edges, out), *kernel.clear(self, edges)]
        if run.action is Action.COMPUTE:
            return kernel.finish(self, totals, out)
        if run.action is Action.ADD_EDGE:
            return self._take(run, edges)
        if run.action is Action.SPREAD:
            oldest = text.linear((fold.shared.start, ""), (fold.advance, "ahead"))
            later = [
                f"const int oldest = {oldest}; /* that window's first shared column */",
                "first = first > oldest ? first : oldest;",
                *self._take(run, f"{self.name}_totals(s, ahead)", fold.advance),
            ]
            return text.block(f"for (int ahead = 0; ahead < {fold.totals.slots}; ahead++)", later)
        guard: list[str] = []
        if fold.mode is Folding.SLIDE and run.action is Action.REMOVE:
            guard = text.block("if (s->warmup)", ["return;"])
        elif fold.mode is Folding.SLIDE:
            phases = fold.totals.phases
            rounds = "s->warmup" if phases == 1 else f"((s->warmup + {phases - 1}) / {phases})"
            oldest = text.linear((fold.shared.start, ""), (fold.advance, f"(int){rounds}"))
            guard = text.block(
                f"if (s->warmup && first < {oldest}) /* in no real window */",
                [f"first = {oldest};"],
            )
        return [*guard, *self._take(run, totals)]

    def _take(self, run: Run, totals: str, advance: int = 0) -> list[str]:
        """With an `advance`, the totals are those of the window that is `ahead`."""
        kernel, read = self.plan.fold_kernel(self.index), self.layer.reads[run.read]
        source = self.plan.model.layers[read.source].name
        tap = text.linear((1, "i"), (read.pad, ""), (-advance, "ahead"))
        return [
            f"int{8 * kernel.totals.item_bytes}_t *totals = {totals};",
            *kernel.take(self, source, tap, -1 if run.action is Action.REMOVE else 1),
        ]
