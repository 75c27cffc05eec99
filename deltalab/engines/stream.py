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
        self.plan = plan
        self.layers = plan.model.layers
        self.state = np.zeros(plan.state_bytes, np.int8)
        self.totals = {
            index: np.tile(self._empty_totals(index), (fold.sets, 1))
            for index, fold in plan.folds.items()
        }
        self.recurrent: dict[int, State] = {}
        self.period = 0
        self.wait = plan.warmup  # periods until a decision
        self.sample = plan.warmup * plan.period  # the next one's place in the window
        # Told of everything computed: the layer, its columns and their bytes.
        self.watch: Callable[[int, np.ndarray, np.ndarray], None] | None = None

    @property
    def warmup(self) -> int:
        return max(0, self.plan.warmup - self.period)

    def push(self, frame: np.ndarray) -> np.ndarray | None:
        """Take one sample. Gives the output if it completes a decision's window."""
        plan = self.plan
        deciding = self.wait == 0
        if self.sample >= 0:
            self.write(0, np.array([self.sample]), frame[None])
        for run in plan.runs_by_sample.get(self.sample, ()):
            if run.always or deciding:
                step = self._fold if run.layer in plan.folds else self._compute
                step(run if deciding else run.while_waiting)
        self.sample += 1
        if self.sample < plan.model.window:
            return None
        output = None
        if deciding:
            output = self.read(-1, np.arange(self.layers[-1].columns)).ravel()
            self.wait = plan.stride // plan.period
        self.wait -= 1
        self.period += 1
        self.sample -= plan.period
        return output

    def addresses(self, layer: int, columns: np.ndarray) -> np.ndarray:
        """Where the bytes of some columns of the current window are in the state."""
        starts = self.plan.starts(layer, self.period, columns)
        return starts[..., None] + np.arange(self.layers[layer].features)

    def read(self, layer: int, columns: np.ndarray) -> np.ndarray:
        return self.state[self.addresses(layer, columns)]

    def write(self, layer: int, columns: np.ndarray, values: np.ndarray) -> None:
        places = self.addresses(layer, columns)
        self.state[places] = values
        if self.watch:
            self.watch(layer, columns, self.state[places])

    def first_real(self, layer: int) -> int:
        """Of a layer that runs over the whole stream, earlier columns are from before it began."""
        return self.warmup * self.plan.streamed.get(layer, 0)

    def taps(self, read: Read, columns: np.ndarray, start: int = 0) -> np.ndarray:
        """Columns before `start` are padding."""
        source = self.layers[read.source]
        places = read.taps(columns if read.stride else columns[:1])
        inside = (places >= start) & (places < source.columns)
        fill = LEFT_OUT if read.fill is None else read.fill
        taps = np.full((1, *places.shape, source.features), fill, np.int16)
        if inside.any():
            taps[0, inside] = self.read(read.source, places[inside])
        return taps

    def _compute(self, run: Run) -> None:
        layer = self.layers[run.layer]
        if isinstance(layer.op, Recurrence):
            return self._recur(run, layer.op)
        columns = np.array(run.columns)
        streams = run.layer in self.plan.streamed
        taps = [
            self.taps(
                read, columns, self.first_real(read.source) if streams and read.pad > 0 else 0
            )
            for read in layer.reads
        ]
        return self.write(run.layer, columns, layer.op.apply(taps, columns)[0])

    def _recur(self, run: Run, op: Recurrence) -> None:
        columns = np.arange(max(run.first, self.first_real(run.layer)), run.end)
        if not len(columns):
            return
        restarts = not op.carried and (op.backward or run.first == 0)
        state = op.start() if restarts else self.recurrent.get(run.layer, op.start())
        states = op.states(self.taps(self.layers[run.layer].reads[0], columns)[:, :, 0], state)
        self.write(run.layer, columns, np.concatenate([state.hidden for state in states]))
        if run.always or not op.carried:  # a carried state does not go on from an edge
            self.recurrent[run.layer] = states[-1 - run.edges]

    def _fold(self, run: Run) -> None:
        fold = self.plan.folds[run.layer]
        sets = self.totals[run.layer]
        totals = sets[fold.totals.slot(self.period, 0)]
        if run.action is Action.CLEAR:
            totals[:] = self._empty_totals(run.layer)
        elif run.action is Action.COMPUTE:
            if fold.edges_apart:
                totals = totals + sets[-1]
                sets[-1] = 0
            op = self._fold_op(run.layer)
            count = self.layers[run.layer].reads[0].kernel * op.across.kernel
            self.write(run.layer, np.arange(1), op.finish(totals[None, None, None], count)[0])
        elif run.action is Action.SPREAD:
            for ahead in range(fold.totals.slots):
                self._take(run, fold.shared.start + ahead * fold.advance, ahead)
        elif fold.mode is not Folding.SLIDE or not self.warmup:
            self._take(run)
        elif run.action is Action.ADD:
            self._take(run, fold.oldest_real(self.warmup))

    def _take(self, run: Run, oldest: int = 0, ahead: int = 0) -> None:
        """Fold columns from `oldest` on into the totals of the window `ahead` rounds from now."""
        columns = np.arange(max(run.first, oldest), run.end)
        if not len(columns):
            return
        fold = self.plan.folds[run.layer]
        read = self.layers[run.layer].reads[run.read]
        slot = -1 if run.action is Action.ADD_EDGE else fold.totals.slot(self.period, ahead)
        totals = self.totals[run.layer][slot]
        taps = self.read(read.source, columns).astype(np.int16)[None, None]
        first_tap = columns[0] + read.pad - ahead * fold.advance
        sign = -1 if run.action is Action.REMOVE else 1
        totals[:] = self._fold_op(run.layer).take(totals, taps, first_tap, sign)

    def _fold_op(self, layer: int) -> Conv | Pool:
        return cast(Conv | Pool, self.layers[layer].op)

    def _empty_totals(self, layer: int) -> np.ndarray:
        return self._fold_op(layer).empty_totals(self.layers[layer].features)

    def run(self, signal: np.ndarray, only: Container[int] | None = None) -> Decisions:
        """Push a whole signal. `only` names the decisions to make; the rest just feed the rings."""
        plan = self.plan
        outputs = []
        decision = 0
        for count, frame in enumerate(signal, 1):
            if self.wait == 0 and only is not None and decision not in only:
                self.wait = plan.stride // plan.period
            if (output := self.push(frame)) is not None:
                outputs.append(output)
            if count == plan.model.window + decision * plan.stride:
                decision += 1
        return Decisions(np.array(outputs, np.int8).reshape(-1, plan.model.output_size))
