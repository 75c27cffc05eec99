"""The C functions of each layer: where its columns are, and how they are computed."""

import numpy as np

from deltalab.codegen import text
from deltalab.codegen.constants import Constants
from deltalab.model.graph import Layer, Read
from deltalab.model.lstm import Lstm
from deltalab.model.ops import Across, Binary, Conv, Gather, Pool, Softmax, Table, Weighted
from deltalab.plan.plan import Action, Plan, Ring, Run, Store
from deltalab.plan.state import fold_taps, runs_as_conv, total_bytes, total_count

EACH_COLUMN = "for (int i = first; i < end; i++)"


def step_name(plan: Plan, run: Run) -> str:
    return f"{plan.model.layers[run.layer].name}_{run.action}{'_oldest' * run.read}"


def _takes_columns(plan: Plan, run: Run) -> bool:
    """A step that always does the same columns has them as constants, which compile tighter."""
    others = plan.steps[run.layer, run.action, run.read]
    return any((other.first, other.end) != (run.first, run.end) for other in others)


def step_call(plan: Plan, run: Run) -> str:
    columns = f", {run.first}, {run.end}" * _takes_columns(plan, run)
    return f"{step_name(plan, run)}(s{columns});"


def slot(name: str, ring: Ring, index: str, wraps: bool = True) -> str:
    """Ring.slot in C."""
    if ring.slots == 1:
        within = "0"
    elif ring.advance % ring.slots:
        within = f"(s->{name}_head + (uint32_t)({index})) % {ring.slots}"
    else:
        within = f"(uint32_t)({index}) % {ring.slots}" if wraps else index
    within = within.replace("(uint32_t)(i)", "(uint32_t)i")
    phase = (ring.slots * (ring.phases > 1), f"s->phase_of_{ring.phases}")
    return text.linear(phase, (within != "0", within))


def _scaled(size: int, index: str) -> tuple[int, str]:
    return size * (index != "0"), f"({index})" if " " in index and size != 1 else index


class LayerWriter:
    """Writes one layer's functions, and notes the constants and kernel headers that they need."""

    def __init__(self, plan: Plan, index: int, constants: Constants, headers: set[str]) -> None:
        self.plan, self.index, self.constants, self.headers = plan, index, constants, headers
        self.layer: Layer = plan.model.layers[index]
        self.name, self.state = self.layer.name, f"{constants.prefix}_state *s"
        self.out = f"{self.name}_at(s, i)"

    def functions(self) -> list[str]:
        found = [self._accessor()]
        if self.index in self.plan.folds:
            found.append(self._totals_accessor())
        for run, *_ in (runs for key, runs in self.plan.steps.items() if key[0] == self.index):
            body = self._fold(run) if self.index in self.plan.folds else self._compute()
            columns = ", int first, int end" * _takes_columns(self.plan, run)
            if not columns and any("< end;" in line for line in body):
                body.insert(0, f"int first = {run.first}, end = {run.end};")
            signature = f"DL_CALLED void {step_name(self.plan, run)}({self.state}{columns})"
            found.append(text.function("", signature, body))
        return found

    def _accessor(self) -> str:
        def address(store: Store) -> str:
            index = text.linear((1, "i"), (-store.columns.start, ""))
            kept = store.scratch_offset is None
            at = slot(self.name, store.ring, index, kept or store.ring.slots < len(store.columns))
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
        plural = "s" * (self.layer.columns > 1)
        about = f"{self.name}: {self.layer.columns} column{plural} of {self.layer.features} bytes"
        return text.function(about, f"DL_INLINE int8_t *{self.name}_at({self.state}, int i)", body)

    def _tap(self, read: Read, tap: str = "") -> str:
        """The address of a tap of column i, or of the padding."""
        source = self.plan.model.layers[read.source]
        at = text.linear((read.stride, "i"), (read.dilation * bool(tap), tap), (-read.pad, ""))
        runs = self.plan.steps[self.index, Action.COMPUTE, 0]
        lowest = min(run.first for run in runs) * read.stride - read.pad
        highest = (max(run.end for run in runs) - 1) * read.stride - read.pad + read.reach
        outside = [f"{at} < 0"] * (lowest < 0)
        outside += [f"{at} >= {source.columns}"] * (highest >= source.columns)
        if not outside:
            return f"{source.name}_at(s, {at})"
        padding = "NULL"
        if read.fill is not None:
            padding = f"(const int8_t *){self.constants.padding(read.fill, source.features)}"
        if not self.plan.stores[read.source]:
            return padding
        return f"{' || '.join(outside)} ? {padding} : {source.name}_at(s, {at})"

    def _taps(self) -> list[str]:
        read = self.layer.reads[0]
        if read.kernel == 1:
            return [f"const int8_t *taps[1] = {{{self._tap(read)}}};"]
        fill = [f"taps[j] = {self._tap(read, 'j')};"]
        loop = text.block(f"for (int j = 0; j < {read.kernel}; j++)", fill)
        return [f"const int8_t *taps[{read.kernel}];", *["DL_UNROLL"] * (read.kernel <= 8), *loop]

    def _each_column(self, body: list[str]) -> list[str]:
        run = self.plan.steps[self.index, Action.COMPUTE, 0][0]
        if _takes_columns(self.plan, run):
            return text.block(EACH_COLUMN, body)
        if run.end - run.first > 1:
            return text.block(f"for (int i = {run.first}; i < {run.end}; i++)", body)
        return [f"const int i = {run.first};", *body]

    def _compute(self) -> list[str]:
        layer, op, constants = self.layer, self.layer.op, self.constants
        if isinstance(op, Weighted):
            return self._weighted(op)
        if isinstance(op, Lstm):
            return self._lstm(op)
        if isinstance(op, Gather):
            return self._gather(op)
        if isinstance(op, Pool):
            self.headers.add("pool.h")
            totals = "s->sums" if total_bytes(layer) == 4 else "s->patch"
            call = f"dl_pool_column({constants.pool(layer, op)}, taps, {self.out}, {totals});"
            return self._each_column([*self._taps(), call])
        body = [f"const int8_t *in = {self._tap(layer.reads[0])};"]
        if isinstance(op, Softmax):
            self.headers.add("softmax.h")
            last = min(255, int(np.flatnonzero(op.exponentials)[-1]) + 1)
            items = text.numbers(op.exponentials[: last + 1])
            table = constants.array("int32_t", f"{self.name}_exponentials", items)
            rows = layer.features // op.depth
            call = f"dl_softmax_rows({table}, {last}, in, {self.out}, {rows}, {op.depth});"
            return self._each_column([*body, call])
        self.headers.add("elementwise.h")
        if isinstance(op, Table):
            table = constants.array("int8_t", f"{self.name}_table", text.numbers(op.values))
            body.append(f"dl_table({table}, in, {self.out}, {layer.features});")
        else:
            assert isinstance(op, Binary)
            if op.constant is None:
                other = self._tap(layer.reads[1])
            else:
                other = constants.array("int8_t", f"{self.name}_operand", text.numbers(op.constant))
            body.append(f"const int8_t *other = {other};")
            body.append(f"dl_elementwise({constants.binary(layer, op)}, in, other, {self.out});")
        return self._each_column(body)

    def _weighted(self, op: Weighted) -> list[str]:
        weights, body = self.constants.filter(self.name, op, self.index), self._taps()
        if isinstance(op, Conv) and op.wide:
            self.headers.add("lstm.h")
            body.append(f"dl_project({weights}, taps[0], {self.out}, s->sums, s->patch);")
        elif not runs_as_conv(op):
            self.headers.add("depthwise.h")
            if op.across == Across():
                body.append(f"dl_depthwise_position({weights}, taps, {self.out});")
            else:
                body.append(f"const int8_t *pixels[{op.weights[0].size}];")
                body.append(f"dl_depthwise({weights}, taps, pixels, {self.out});")
        else:
            self.headers.add("conv.h")
            if self.index in self.plan.paired:
                body.append(f"waiting = dl_conv({weights}, taps, {self.out}, s->patch, waiting);")
                flush = f"dl_conv_flush({weights}, s->patch, waiting);"
                return ["int8_t *waiting = NULL;", *self._each_column(body), flush]
            body.append(f"dl_conv({weights}, taps, {self.out}, s->patch, NULL);")
        return self._each_column(body)

    def _lstm(self, op: Lstm) -> list[str]:
        self.headers.add("lstm.h")
        lstm = self.constants.lstm(self.layer, op, self.index)
        state = f"s->{self.name}_hidden, s->{self.name}_cell"
        step = [
            f"const int8_t *projection = {self._tap(self.layer.reads[0])};",
            f"dl_lstm_step({lstm}, projection, {self.out}, {state}, s->sums, s->patch);",
        ]
        if op.carried:
            advance = self.plan.stores[self.index][0].ring.advance
            real = text.linear((advance, "(int)s->warmup"))
            guard = f"if (i >= {real}) /* earlier columns are from before the first sample */"
            return self._each_column(text.block(guard, step))
        start = text.block("if (i == 0)", [f"dl_lstm_start({lstm}, {state});"])
        return self._each_column([*start, *step])

    def _gather(self, op: Gather) -> list[str]:
        """Copies stretches of bytes: line by line if they are few, otherwise from a table."""
        self.headers.add("gather.h")
        body, start = [f"int8_t *out = {self.out};"], 0
        for number, read in enumerate([*self.layer.reads, None]):
            size = self.plan.model.layers[read.source].features if read else len(op.constants)
            count = size * (read.kernel if read else 1)
            pieces = [_pieces(row, start, count, size) for row in op.index]
            start += count
            if not any(pieces):
                continue
            if read is None:
                items = text.numbers(op.constants)
                source = self.constants.array("int8_t", f"{self.name}_constants", items)
            if len(pieces) == 1 and len(pieces[0]) <= 4:
                for tap, begin, to, length in pieces[0]:
                    if read:
                        shifted = read.pad - tap * read.dilation
                        source = self._tap(Read(read.source, 1, read.stride, 1, shifted, read.fill))
                    origin = f"({source})" if "?" in source and begin else source
                    ends = [
                        text.linear((1, p), (at, "")) for p, at in (("out", to), (origin, begin))
                    ]
                    body.append(f"dl_copy({ends[0]}, {ends[1]}, {length});")
                continue
            name = f"{self.name}_pieces_{number + 1}"
            items = [text.braces(*piece) for row in pieces for piece in row]
            table = self.constants.array("dl_piece", name, items)
            bounds = ["0", str(len(items))]
            if len(pieces) > 1:
                firsts = text.numbers(np.cumsum([0, *map(len, pieces)]))
                rows = self.constants.array("int32_t", f"{name}_by_column", firsts)
                bounds = [f"{rows}[i]", f"{rows}[i + 1]"]
            loop = [
                f"const dl_piece *p = &{table}[k];",
                f"const int8_t *in = {self._tap(read, '(int)p->tap') if read else source};",
                "dl_copy(out + p->to, in + p->from, (int)p->count);",
            ]
            body += text.block(f"for (int k = {bounds[0]}; k < {bounds[1]}; k++)", loop)
        return self._each_column(body)

    def _totals_accessor(self) -> str:
        ring, kind = self.plan.folds[self.index].totals, f"int{8 * total_bytes(self.layer)}_t"
        at = _scaled(total_count(self.layer), slot(self.name, ring, "ahead"))
        body = ["(void)ahead;"] * (ring.slots == 1)
        body.append(f"return {text.linear((1, f's->{self.name}_totals'), at)};")
        signature = f"DL_INLINE {kind} *{self.name}_totals({self.state}, int ahead)"
        return text.function("The totals of this window, or of a later one.", signature, body)

    def _fold(self, run: Run) -> list[str]:
        layer, op, fold = self.layer, self.layer.op, self.plan.folds[self.index]
        assert isinstance(op, Pool | Conv)
        self.headers.add("pool.h" if isinstance(op, Pool) else "accumulate.h")
        if isinstance(op, Pool):
            about = self.constants.pool(layer, op)
        else:
            about = self.constants.filter(self.name, op, self.index)
        totals = f"{self.name}_totals(s, 0)"
        if run.action is Action.CLEAR:
            if isinstance(op, Pool):
                return [f"dl_pool_clear({about}, {totals});"]
            return [f"dl_fill({totals}, 0, {4 * len(op.weights)});"]
        if run.action is Action.COMPUTE:
            out, count = f"{self.name}_at(s, 0)", layer.reads[0].kernel * op.across.kernel
            if isinstance(op, Pool):
                return [f"dl_pool_finish({about}, {totals}, {count}, {out});"]
            return [f"dl_accumulate_finish({about}, {totals}, {out});"]
        if run.action is Action.SPREAD:
            oldest = text.linear((fold.shared.start, ""), (fold.advance, "ahead"))
            later = [
                f"const int oldest = {oldest}; /* that window's first shared column */",
                "first = first > oldest ? first : oldest;",
                *self._take(run, about, "ahead"),
            ]
            return text.block(f"for (int ahead = 0; ahead < {fold.totals.slots}; ahead++)", later)
        guard: list[str] = []
        if fold.mode == "slide" and run.action is Action.REMOVE:
            guard = text.block("if (s->warmup)", ["return;"])
        elif fold.mode == "slide":
            phases = fold.totals.phases
            rounds = "s->warmup" if phases == 1 else f"((s->warmup + {phases - 1}) / {phases})"
            oldest = text.linear((fold.shared.start, ""), (fold.advance, f"(int){rounds}"))
            guard = text.block(
                f"if (s->warmup && first < {oldest}) /* in no real window */",
                [f"first = {oldest};"],
            )
        return [*guard, *self._take(run, about, "0")]

    def _take(self, run: Run, about: str, ahead: str) -> list[str]:
        op, read = self.layer.op, self.layer.reads[run.read]
        source = self.plan.model.layers[read.source].name
        totals = f"int{8 * total_bytes(self.layer)}_t *totals = {self.name}_totals(s, {ahead});"
        if not isinstance(op, Conv):
            sign = -1 if run.action is Action.REMOVE else 1
            call = f"dl_pool_take_column({about}, totals, {source}_at(s, i), {sign});"
            return [totals, *text.block(EACH_COLUMN, [call])]
        most, advance = fold_taps(op), self.plan.folds[self.index].advance
        tap = text.linear((1, "i"), (read.pad, ""), (-advance * (ahead != "0"), ahead))
        body = [
            f"const int count = end - i < {most} ? end - i : {most};",
            f"const int8_t *taps[{most}];",
            *text.block("for (int j = 0; j < count; j++)", [f"taps[j] = {source}_at(s, i + j);"]),
            f"dl_accumulate({about}, taps, {tap}, count, totals, s->patch);",
        ]
        return [totals, *text.block(f"for (int i = first; i < end; i += {most})", body)]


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
