"""Delta inference in NumPy: a plan, run sample by sample on the same rings as the C."""

from collections.abc import Callable, Container
from typing import cast

import numpy as np

from deltalab.model.graph import Read
from deltalab.model.ops import LEFT_OUT, Conv, Pool
from deltalab.model.recurrence import Recurrence, State
from deltalab.model.window import Decisions
from deltalab.plan.plan import Action, Folding, Plan, Run


class Stream:
    """Push samples in; a decision comes out after each window."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.layers = plan, plan.model.layers
        self.state = np.zeros(plan.state_bytes, np.int8)
        self.totals = {
            at: np.tile(self._fold_op(at).empty_totals(self.layers[at].features), (fold.sets, 1))
            for at, fold in plan.folds.items()
        }
        self.recurrent: dict[int, State] = {}
        self.period, self.wait = 0, plan.warmup
        self.sample = plan.warmup * plan.period
        # Told of everything computed: the layer, its columns and their bytes.
        self.watch: Callable[[int, np.ndarray, np.ndarray], None] | None = None

    @property
    def warmup(self) -> int:
        return max(0, self.plan.warmup - self.period)

    def push(self, frame: np.ndarray) -> np.ndarray | None:
        """Take one sample. Gives the output if it completes a decision's window."""
        plan, sample, deciding = self.plan, self.sample, self.wait == 0
        self.sample += 1
        if sample >= 0:
            self.write(0, np.array([sample]), frame[None])
        for run in plan.runs_by_sample.get(sample, ()):
            if run.always or deciding:
                step = self._fold if run.layer in plan.folds else self._compute
                step(run if deciding else run.while_waiting)
        if self.sample < plan.model.window:
            return None
        last = len(self.layers) - 1
        output = self.read(last, np.arange(self.layers[last].columns)).ravel() if deciding else None
        self.wait = (plan.stride // plan.period if deciding else self.wait) - 1
        self.period, self.sample = self.period + 1, self.sample - plan.period
        return output

    def addresses(self, layer: int, columns: np.ndarray) -> np.ndarray:
        """Where the bytes of some columns of the current window are in the state."""
        starts = self.plan.starts(layer, self.period, columns)
        return starts[..., None] + np.arange(self.layers[layer].features)

    def read(self, layer: int, columns: np.ndarray) -> np.ndarray:
        return self.state[self.addresses(layer, columns)]

    def write(self, layer: int, columns: np.ndarray, values: np.ndarray) -> None:
        self.state[places := self.addresses(layer, columns)] = values
        if self.watch:
            self.watch(layer, columns, self.state[places])

    def first_real(self, layer: int) -> int:
        """Of a layer that runs over the whole stream, earlier columns are from before it began."""
        return self.warmup * self.plan.streamed.get(layer, 0)

    def taps(self, read: Read, columns: np.ndarray, start: int = 0) -> np.ndarray:
        """Columns before `start` are padding."""
        at = read.taps(columns if read.stride else columns[:1])
        inside = (at >= start) & (at < self.layers[read.source].columns)
        fill = LEFT_OUT if read.fill is None else read.fill
        taps = np.full((1, *at.shape, self.layers[read.source].features), fill, np.int16)
        if inside.any():
            taps[0, inside] = self.read(read.source, at[inside])
        return taps

    def _compute(self, run: Run) -> None:
        layer, columns = self.layers[run.layer], np.arange(run.first, run.end)
        if isinstance(layer.op, Recurrence):
            self._recur(run, layer.op)
            return
        taps = []
        for read in layer.reads:
            pads_stream = read.pad > 0 and run.layer in self.plan.streamed
            taps.append(
                self.taps(read, columns, self.first_real(read.source) if pads_stream else 0)
            )
        self.write(run.layer, columns, layer.op.apply(taps, columns)[0])

    def _recur(self, run: Run, op: Recurrence) -> None:
        layer = self.layers[run.layer]
        columns = np.arange(max(run.first, self.first_real(run.layer)), run.end)
        if not len(columns):
            return
        restarts = not op.carried and (op.backward or run.first == 0)
        state = op.start() if restarts else self.recurrent.get(run.layer, op.start())
        states = op.states(self.taps(layer.reads[0], columns)[:, :, 0], state)
        self.write(run.layer, columns, np.concatenate([each.hidden for each in states]))
        if run.always or not op.carried:  # a carried state does not go on from an edge
            self.recurrent[run.layer] = states[-1 - run.edges]

    def _fold(self, run: Run) -> None:
        layer, fold = self.layers[run.layer], self.plan.folds[run.layer]
        op, sets = self._fold_op(run.layer), self.totals[run.layer]
        totals = sets[fold.totals.slot(self.period, 0)]
        if run.action is Action.CLEAR:
            totals[:] = op.empty_totals(layer.features)
        elif run.action is Action.COMPUTE:
            if fold.edges_apart:
                totals, sets[-1] = totals + sets[-1], 0
            values = op.finish(totals[None, None, None], layer.reads[0].kernel * op.across.kernel)
            self.write(run.layer, np.arange(1), values[0])
        elif run.action is Action.SPREAD:
            for ahead in range(fold.totals.slots):
                self._take(run, max(run.first, fold.shared.start + ahead * fold.advance), ahead)
        elif fold.mode is not Folding.SLIDE or not self.warmup:
            self._take(run, run.first, 0)
        elif run.action is Action.ADD:
            self._take(run, max(run.first, fold.oldest_real(self.warmup)), 0)

    def _take(self, run: Run, first: int, ahead: int) -> None:
        """Fold columns into the totals of the window that ends `ahead` rounds from now."""
        if first >= run.end:
            return
        layer, fold = self.layers[run.layer], self.plan.folds[run.layer]
        op, read = self._fold_op(run.layer), layer.reads[run.read]
        slot = -1 if run.action is Action.ADD_EDGE else fold.totals.slot(self.period, ahead)
        totals = self.totals[run.layer][slot]
        taps = self.read(read.source, np.arange(first, run.end)).astype(np.int16)[None, None]
        sign = -1 if run.action is Action.REMOVE else 1
        totals[:] = op.take(totals, taps, first + read.pad - ahead * fold.advance, sign)

    def _fold_op(self, layer: int) -> Conv | Pool:
        return cast(Conv | Pool, self.layers[layer].op)

    def run(self, signal: np.ndarray, only: Container[int] | None = None) -> Decisions:
        """Push a whole signal. `only` names the decisions to make; the rest just feed the rings."""
        outputs, decision = [], 0
        window, stride = self.plan.model.window, self.plan.stride
        for count, frame in enumerate(signal, 1):
            skipped = self.wait == 0 and only is not None and decision not in only
            if skipped:
                self.wait = stride // self.plan.period
            output = self.push(frame)
            if output is not None:
                outputs.append(output)
            decision += count == window + decision * stride
        return Decisions(np.array(outputs, np.int8).reshape(-1, self.plan.model.output_size))
