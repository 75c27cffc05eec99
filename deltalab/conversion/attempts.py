"""Forms of one float graph in int8, of which the plainest that does as well as any is kept."""

from collections.abc import Iterator
from dataclasses import replace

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
from deltalab.formats.flatfile import Graph
from deltalab.lower.importer import load
from deltalab.lower.shell import Ranges, whole_of
from deltalab.model.graph import Model
from deltalab.model.pinned import check_pinned, limited
from deltalab.model.window import CHUNK_WORK, run_layers, windows_of
from deltalab.recordings.quantising import quantise
from deltalab.rewrite.comparison import compare_outputs

SMALL_ERROR = 0.025  # of the outputs' spread: so little that nothing costly is tried
WORTH_IT = 0.7  # of the error: steadying costs cycles, and ranges cost the int8 input
# An output spans this much more at each end, which roundings do not reach. So its end bytes mean
# that a value went beyond all that calibration met, and never a limit of the model's own.
SPARE = 1 / 64
WIDE_SPARE = 1 / 8  # where they do


def ranged(windows: np.ndarray, ranges: Ranges | None) -> np.ndarray:
    return windows * ranges[0] + ranges[1] if ranges else windows


class Attempt:
    def __init__(
        self, floats: Graph, ranges: Ranges | None, windows: Windows, spare: float = SPARE
    ) -> None:
        self.floats = floats
        self.ranges = ranges
        self.windows = windows
        # Its activations have the same numbers as those in float.
        self.integers = Quantiser(Spans(floats, ranged(windows.seen, ranges), spare)).run()
        out = Editor(self.integers)
        out.operators += self.integers.operators
        whole = whole_of(out.pruned(floats.inputs[0], floats.outputs), ranges)
        try:
            self.model = load(flatfile.write(replace(whole, metadata=floats.metadata)), 1)
        except Refused as why:
            raise Refused(f"The model has no int8 form that deltalab can run. {why}") from None

    def bytes_of(self, windows: np.ndarray) -> np.ndarray:
        samples = windows.reshape(-1, self.model.frame_size)
        return quantise(samples, self.model, allow_clipping=True).reshape(windows.shape)

    def run(self, windows: np.ndarray) -> np.ndarray:
        """A row of output bytes for each window of real values."""
        step = max(1, CHUNK_WORK // sum(x.columns * x.features for x in self.model.layers))
        parts = map(self.bytes_of, np.split(windows, range(step, len(windows), step)))
        rows = [run_layers(self.model, part)[-1].reshape(len(part), -1) for part in parts]
        return np.concatenate(rows)

    def refusal(self, model: Model) -> Refused | None:
        """What running the model would say of a calibration recording."""
        for name, values, _ in self.windows.signals:
            try:
                quantise(values, model)
                check_pinned(model, map(self.run, [some_of(windows_of(values, model.window, 1))]))
            except Refused as why:
                return Refused(f"The new model would refuse its own {name!r}. {why}")
        return None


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
        if form := with_input_ranges(graph, windows.seen):
            yield form
            floats, ranges = form
            if steady := steadied(floats, ranged(some, ranges)):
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
