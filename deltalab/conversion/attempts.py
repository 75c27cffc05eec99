"""Forms of one float graph in int8, of which the plainest that does as well as any is kept."""

import math
from collections.abc import Set
from dataclasses import replace

import numpy as np

from deltalab.conversion import litert
from deltalab.conversion.channels import with_input_ranges
from deltalab.conversion.normalisation import steadied
from deltalab.conversion.quantiser import quantised
from deltalab.errors import Refused
from deltalab.formats import flatfile
from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import Graph
from deltalab.lower.ends import Ranges, last_steps, whole_of
from deltalab.lower.importer import load
from deltalab.model.ends import Quantisation
from deltalab.model.window import CHUNK_WORK, run_layers
from deltalab.recordings.quantising import quantise
from deltalab.rewrite.comparison import Comparison
from deltalab.typed import shown

SOME = 200  # windows that are enough to choose by
SMALL_ERROR = 0.025  # of the outputs' spread: so little that nothing costly is tried
# What is tried in turn: above which error, and the share of the error that it must get under.
# Steadying costs cycles, and ranges cost the int8 input.
_TRIALS = [
    ({"steadied"}, SMALL_ERROR, 0.7),
    ({"ranged"}, SMALL_ERROR, 0.7),
    ({"ranged", "steadied"}, SMALL_ERROR, 0.7),
    ({"ranged"}, SMALL_ERROR * 2, 0.9),
]
_UNLIKE = "whose values differ too much in size for one int8 scale"


def _some(windows: np.ndarray, count: int = SOME) -> np.ndarray:
    return windows[:: -(-len(windows) // count)]


def _ranged(windows: np.ndarray, ranges: Ranges | None) -> np.ndarray:
    return windows * ranges[0] + ranges[1] if ranges else windows


class Attempt:
    def __init__(self, floats: Graph, ranges: Ranges | None, seen: np.ndarray, form: Set[str]):
        self.floats, self.ranges, self.form = floats, ranges, form
        # Its activations have the same numbers as those in float.
        self.integers = quantised(floats, _ranged(seen, ranges), "top" in form, "trimmed" in form)
        out = Editor(self.integers)
        out.operators += self.integers.operators
        whole = whole_of(out.pruned(floats.inputs[0], floats.outputs), ranges)
        try:
            self.model = load(flatfile.write(replace(whole, metadata=floats.metadata)), 1)
        except Refused as why:
            raise Refused("The model has no int8 form that deltalab can run. ", *why.args) from None

    def bytes_of(self, windows: np.ndarray) -> np.ndarray:
        signal = quantise(
            windows.reshape(-1, self.model.frame_size), self.model, allow_clipping=True
        )
        return signal.reshape(windows.shape)

    def takes(self, windows: np.ndarray) -> bool:
        """Whether a recording of them would be read, with no channels lost in a level or two."""
        try:
            quantise(windows.reshape(-1, self.model.frame_size), self.model)
        except Refused:
            return False
        return True

    def run(self, windows: np.ndarray) -> np.ndarray:
        """A row of output bytes for each window of real values."""
        step = max(1, CHUNK_WORK // sum(x.columns * x.features for x in self.model.layers))
        parts = (self.bytes_of(windows[at : at + step]) for at in range(0, len(windows), step))
        return np.concatenate(
            [run_layers(self.model, part)[-1].reshape(len(part), -1) for part in parts]
        )

    def cause(self, windows: np.ndarray, comparison: Comparison) -> str:
        """Where the error grows most, from a layer's inputs to its output."""
        start, some = self.floats.inputs[0], _some(windows, 64)
        tensors = [start, *(op.outputs[0] for op in self.integers.operators if op.name)]
        old = litert.values_of(self.floats, tensors, _ranged(some, self.ranges))
        new = litert.values_of(whole_of(self.integers), tensors, self.bytes_of(some))
        ends, own = (start, *self.floats.outputs), self.integers.tensors
        errors = {at: _error(old[at], new[at], own[at], at in ends) for at in tensors}
        growth = {"the input": errors[start]}
        for op in self.integers.operators:
            before = max(errors.get(at, 0) for at in op.inputs)
            errors.setdefault(op.outputs[0], before)
            growth[op.name] = growth.get(op.name, 0) + errors[op.outputs[0]] - before
        sizes = np.abs(windows - np.median(some, axis=(0, 1)))
        usual, largest = np.quantile(_some(sizes), 0.9, axis=(0, 1)), sizes.max(axis=(0, 1))
        steps = np.abs(self.model.input.steps(usual) - self.model.input.steps(0 * usual))
        if (wild := np.flatnonzero((largest > 30 * usual) & (usual > 0) & (steps < 8))).size:
            return (
                f" The error arises in the recording, whose channel {wild[0]} strays by "
                f"{shown(largest[wild[0]])} where {shown(usual[wild[0]])} is usual: cut outliers."
            )
        if any(each.lost for each in comparison.outputs):
            last = ", ".join(op.name for op in last_steps(self.floats) if op)
            return (
                f" The error arises in {last}, {_UNLIKE}: let the model give values of like size, "
                "and scale them in your own code."
            )
        if max(errors.values()) < 0.05:
            return (
                " No layer is far off: the original's decisions are too close to keep. If its "
                f"outputs are no classes, only their error counts, which is {comparison.error:.1%}."
            )
        return f" The error arises in {max(growth, key=growth.__getitem__)}, {_UNLIKE}."


def _error(old: np.ndarray, new: np.ndarray, tensor: flatfile.Tensor, is_an_end: bool) -> float:
    """A channel's usual error beside its spread. Inner ones that hardly vary count for less."""
    depth = math.prod(tensor.shape[-1:])
    own = Quantisation(float(tensor.scale), tensor.zero_point)
    old = old.reshape(-1, depth).clip(own.real(np.array(-128)), own.real(np.array(127)))
    errors = np.mean((own.real(new).reshape(old.shape) - old) ** 2, axis=0)
    spreads = old.var(axis=0)
    if not is_an_end:
        spreads = np.maximum(spreads, np.median(spreads))
    return float(np.sqrt(np.minimum(errors, spreads) / np.where(spreads > 0, spreads, 1)).mean())


def best_attempt(graph: Graph, seen: np.ndarray) -> Attempt:
    values = litert.values_of(graph, graph.outputs, seen)
    outputs = [values[at].reshape(len(seen), -1) for at in graph.outputs]
    extremes = np.hstack([each[:, :16].argmax(axis=0) for each in outputs])  # as at a rare event
    chosen = np.union1d(_some(np.arange(len(seen))), extremes)

    def error_of(found: Attempt) -> float:
        rows, errors = found.run(seen[chosen]), []
        for output, old in zip(found.model.outputs, outputs, strict=True):
            held = np.maximum(old[chosen], output.quantisation.real(np.array(-128)))
            differences = output.real(rows).ravel() - held.ravel()
            errors.append(np.sqrt(np.mean(differences**2)) / (old.std() or 1))
        return float(np.mean(errors))

    def attempt(form: Set[str]) -> Attempt | None:
        """None if a part of the form changes nothing."""
        floats, ranges = graph, None
        if "ranged" in form:
            if not (found := with_input_ranges(graph, seen)):
                return None
            floats, ranges = found
        for part, change, some in (("steadied", steadied, seen[chosen]),):
            if part in form:
                before, floats = floats, change(floats, _ranged(some, ranges))
                if floats is before:
                    return None
        return Attempt(floats, ranges, seen, form)

    best, tried = Attempt(graph, None, seen, set()), list[Set[str]]()
    error = error_of(best)
    for more, above, share in _TRIALS:
        must_change = "ranged" in more and not best.takes(seen)
        if (form := best.form | more) not in tried and (error > above or must_change):
            tried.append(form)
            if found := attempt(form):
                own = error_of(found)
                if own < share * error or (must_change and found.takes(seen)):
                    error, best = own, found
    return best
