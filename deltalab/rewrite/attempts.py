"""Forms of one float graph in int8, of which the plainest that does as well as any is kept."""

import math
from dataclasses import dataclass, replace

import numpy as np

from deltalab.errors import Refused
from deltalab.formats import flatfile
from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import Graph
from deltalab.lower.ends import Ranges, last_steps, whole_of
from deltalab.lower.importer import load
from deltalab.lower.tables import rounded
from deltalab.model.ends import Quantisation
from deltalab.model.graph import Model
from deltalab.model.metadata import Metadata
from deltalab.model.window import CHUNK_WORK, run_layers
from deltalab.recordings.reader import quantise
from deltalab.rewrite import litert
from deltalab.rewrite.channels import with_input_ranges
from deltalab.rewrite.comparison import Comparison
from deltalab.rewrite.normalisation import steadied
from deltalab.rewrite.quantiser import quantised

SOME = 200  # windows that are enough to choose by
SMALL_ERROR = 0.025  # of the outputs' spread: so little that no other form is tried
CLEARLY_LESS = 0.7  # of the error: what another must reach, for it costs cycles or the int8 input
_UNLIKE = "whose values differ too much in size for one int8 scale"


def _some(windows: np.ndarray, count: int = SOME) -> np.ndarray:
    return windows[:: -(-len(windows) // count)]


def _ranged(windows: np.ndarray, ranges: Ranges | None) -> np.ndarray:
    return windows * ranges[0] + ranges[1] if ranges else windows


@dataclass(frozen=True, eq=False)
class Attempt:
    floats: Graph
    integers: Graph  # with the same numbers for its activations
    ranges: Ranges | None
    model: Model

    def bytes_of(self, windows: np.ndarray) -> np.ndarray:
        own = self.model.input
        return np.clip(rounded(own.steps(windows)) + own.zero_point, -128, 127).astype(np.int8)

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
        ends = (start, *self.floats.outputs)
        errors = {
            at: _error(old[at], new[at], self.integers.tensors[at], at in ends) for at in tensors
        }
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
                f"{largest[wild[0]]:.3g} where {usual[wild[0]]:.3g} is usual: cut such outliers."
            )
        if any(each.lost for each in comparison.outputs):
            last = ", ".join(op.name for op in last_steps(self.floats) if op)
            return f" The error arises in {last}, {_UNLIKE}: give each an output of its own."
        if max(errors.values()) < 0.05:
            return (
                " No layer is far off: the original's decisions are too close for a byte to tell."
            )
        return f" The error arises in {max(growth, key=growth.__getitem__)}, {_UNLIKE}."


def _error(old: np.ndarray, new: np.ndarray, tensor: flatfile.Tensor, is_an_end: bool) -> float:
    """A channel's usual error beside its spread. Inner ones that hardly vary count for less."""
    depth = math.prod(tensor.shape[-1:])
    own = Quantisation(float(tensor.scale), tensor.zero_point)
    old = old.reshape(-1, depth).clip(own.real(np.array(-128)), own.real(np.array(127)))
    errors, spreads = (
        np.mean((own.real(new).reshape(old.shape) - old) ** 2, axis=0),
        old.var(axis=0),
    )
    if not is_an_end:
        spreads = np.maximum(spreads, np.median(spreads))
    return float(np.sqrt(np.minimum(errors, spreads) / np.where(spreads > 0, spreads, 1)).mean())


def best_attempt(graph: Graph, seen: np.ndarray, only_top: bool, name: str) -> Attempt:
    """With `only_top`, the first output is scores of which only the largest matters."""
    values = litert.values_of(graph, graph.outputs, seen)
    outputs = [values[at].reshape(len(seen), -1) for at in graph.outputs]
    extremes = np.hstack([each[:, :16].argmax(axis=0) for each in outputs])  # as at a rare event
    chosen = np.union1d(_some(np.arange(len(seen))), extremes)

    def attempt(floats: Graph, ranges: Ranges | None) -> tuple[float, Attempt]:
        integers = quantised(floats, _ranged(seen, ranges), only_top)
        found = Attempt(floats, integers, ranges, _loaded(integers, ranges, graph.metadata, name))
        rows, errors = found.run(seen[chosen]), []
        for output, old in zip(found.model.outputs, outputs, strict=True):
            held = np.maximum(old[chosen], output.quantisation.real(np.array(-128)))
            differences = output.real(rows).ravel() - held.ravel()
            errors.append(np.sqrt(np.mean(differences**2)) / (old.std() or 1))
        return float(np.mean(errors)), found

    error, best = attempt(graph, None)
    for floats, ranges in filter(None, [(graph, None), with_input_ranges(graph, seen)]):
        for form in dict.fromkeys([floats, steadied(floats, _ranged(seen[chosen], ranges))]):
            must_change = ranges and not best.takes(seen)
            if form is not graph and (error > SMALL_ERROR or must_change):
                own, found = attempt(form, ranges)
                if own < CLEARLY_LESS * error or (must_change and found.takes(seen)):
                    error, best = own, found
    return best


def _loaded(integers: Graph, ranges: Ranges | None, metadata: Metadata, name: str) -> Model:
    out = Editor(integers)
    out.operators += integers.operators
    whole = whole_of(out.pruned(integers.inputs[0], integers.outputs), ranges)
    try:
        return load(flatfile.write(replace(whole, metadata=metadata)), time_axis=1, name=name)
    except Refused as why:
        raise Refused("The model has no int8 form that deltalab can run. ", *why.args) from None
