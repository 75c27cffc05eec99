"""Forms of one float graph in int8, of which the plainest that does as well as any is kept."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from deltalab.conversion import litert
from deltalab.conversion.calibration import Windows, some_of
from deltalab.conversion.channels import with_input_ranges
from deltalab.conversion.normalisation import steadied
from deltalab.conversion.quantiser import Quantiser
from deltalab.conversion.spans import Spans
from deltalab.errors import Refused
from deltalab.formats import flatfile
from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import Graph, Operator
from deltalab.formats.loop import SUM_SCALE, cell_of
from deltalab.lower.importer import load
from deltalab.lower.shell import Ranges, whole_of
from deltalab.model.ends import Quantisation
from deltalab.model.graph import Model
from deltalab.model.pinned import check_pinned, limited
from deltalab.model.window import CHUNK_WORK, run_layers, windows_of
from deltalab.recordings.quantising import quantise
from deltalab.rewrite.comparison import compare_outputs, relative_errors
from deltalab.typed import shown

SMALL_ERROR = 0.025  # of the outputs' spread: so little that nothing costly is tried
WORTH_IT = 0.7  # of the error: steadying costs cycles, and ranges cost the int8 input
# An output spans this much more at each end, which roundings do not reach. So its end bytes mean
# that a value went beyond all that calibration met, and never a limit of the model's own.
SPARE = 1 / 64
WIDE_SPARE = 1 / 8  # where they do
LARGEST_CELL = 2**15 * SUM_SCALE


def _ranged(windows: np.ndarray, ranges: Ranges | None) -> np.ndarray:
    return windows * ranges[0] + ranges[1] if ranges else windows


class Attempt:
    def __init__(
        self, floats: Graph, ranges: Ranges | None, windows: Windows, spare: float = SPARE
    ) -> None:
        self.floats = floats
        self.ranges = ranges
        self.windows = windows
        # Its activations have the same numbers as those in float.
        self.integers = Quantiser(Spans(floats, _ranged(windows.seen, ranges), spare)).run()
        out = Editor(self.integers)
        out.operators += self.integers.operators
        whole = whole_of(out.pruned(floats.inputs[0], floats.outputs), ranges)
        try:
            self.model = load(flatfile.write(replace(whole, metadata=floats.metadata)), 1)
        except Refused as why:
            raise Refused("The model has no int8 form that deltalab can run. ", *why.args) from None

    def _bytes_of(self, windows: np.ndarray) -> np.ndarray:
        samples = windows.reshape(-1, self.model.frame_size)
        return quantise(samples, self.model, allow_clipping=True).reshape(windows.shape)

    def run(self, windows: np.ndarray) -> np.ndarray:
        """A row of output bytes for each window of real values."""
        step = max(1, CHUNK_WORK // sum(x.columns * x.features for x in self.model.layers))
        parts = map(self._bytes_of, np.split(windows, range(step, len(windows), step)))
        rows = [run_layers(self.model, part)[-1].reshape(len(part), -1) for part in parts]
        return np.concatenate(rows)

    def refusal(self, model: Model) -> Refused | None:
        """What running the model would say of a calibration recording."""
        for name, values, _ in self.windows.signals:
            try:
                quantise(values, model)
                check_pinned(model, map(self.run, [some_of(windows_of(values, model.window, 1))]))
            except Refused as why:
                return Refused(f"The new model would refuse its own {name!r}. ", *why.args)
        return None

    def weakest_layer(self) -> str:
        """Where the error grows most, from a layer's inputs to its output."""
        (start,) = self.floats.inputs
        some = some_of(self.windows.seen)
        some = some[np.abs(some).max(axis=(1, 2)).argsort()]
        steps = [op for op in self.integers.operators if op.name]
        tensors = [start, *(op.outputs[0] for op in steps)]
        old = litert.values_of(self.floats, tensors, _ranged(some, self.ranges))
        new = litert.values_of(whole_of(self.integers), tensors, self._bytes_of(some))
        errors = {x: _error(old[x], new[x], self.integers.tensors[x]) for x in tensors}
        low, high = map(shown, (self.windows.seen.min(), self.windows.seen.max()))
        growth = Counter({f"the input, whose values run from {low} to {high}": errors[start]})
        for op in self.integers.operators:
            before = max(errors.get(x, 0) for x in op.inputs)
            growth[op.name] += errors.setdefault(op.outputs[0], before) - before
        layer = growth.most_common()[0][0]
        loops = (op for op in self.floats.operators if op.bodies and op.name == layer)
        cell = max((self._largest_cell(op, _ranged(some, self.ranges)) for op in loops), default=0)
        if cell > LARGEST_CELL:
            layer += f", whose cell state reaches {shown(cell)} where int16 holds {LARGEST_CELL:g}"
        return f"The error grows most in {layer}."

    def _largest_cell(self, loop: Operator, windows: np.ndarray) -> float:
        """An LSTM's cell state at any step, from the float loop's inputs and outputs."""
        cell = cell_of(self.floats, loop)
        if not cell or cell.kind != "lstm":
            return 0
        ends = litert.values_of(self.floats, [loop.inputs[1], loop.outputs[0]], windows)
        hidden, memory = cell[2:4]
        largest = 0
        for sums, output in zip(*(values.swapaxes(0, 1) for values in ends.values()), strict=True):
            gates = sums + hidden @ cell.recurrent.weights.T + cell.recurrent.bias
            admit, keep, new, _ = np.split(gates, 4, axis=-1)
            memory = _sigmoid(keep) * memory + _sigmoid(admit) * np.tanh(new)
            hidden = output
            largest = max(largest, np.abs(memory).max())
        return largest


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(x / 2)) / 2


def _error(old: np.ndarray, new: np.ndarray, tensor: flatfile.Tensor) -> Any:
    """The mean of its channels'. What its readers cannot tell apart is cut off, and no error.

    The calmer half of the windows also counts on its own, since an outlier swells the spread.
    """
    real = Quantisation(float(tensor.scale), tensor.zero_point).real
    both = np.reshape([old.clip(*real(np.array([-128, 127]))), real(new)], (2, -1, old.shape[-1]))
    calm = both[:, : 1 + both.shape[1] // 2]
    return max(relative_errors(*part).clip(0, 1).mean() for part in (both, calm))


def best_attempt(graph: Graph, windows: Windows) -> Attempt:
    some = some_of(windows.seen)
    values = litert.values_of(graph, graph.outputs, some)
    expected = [values[y] for y in graph.outputs]

    unlimited = replace(graph.metadata, spare_levels=False)  # the outputs' limits come last

    def error_of(attempt: Attempt) -> float:
        if attempt.refusal(replace(attempt.model, metadata=unlimited)):
            return np.inf
        return compare_outputs(attempt.model, expected, attempt.run(some)).error

    def other_forms() -> Iterator[tuple[Graph, Ranges | None]]:
        if steady := steadied(graph, some):
            yield steady, None
        if ranged := with_input_ranges(graph, windows.seen):
            yield ranged
            floats, ranges = ranged
            if steady := steadied(floats, _ranged(some, ranges)):
                yield steady, ranges

    best = Attempt(graph, None, windows)
    least = error_of(best)
    forms = other_forms()
    while least > SMALL_ERROR and (form := next(forms, None)):
        attempt = Attempt(*form, windows)
        if (error := error_of(attempt)) < WORTH_IT * least:
            best = attempt
            least = error
    if limited(best.model) and best.refusal(best.model):
        return Attempt(best.floats, best.ranges, windows, WIDE_SPARE)
    return best
