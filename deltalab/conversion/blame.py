"""Finds the layer that loses most in int8, and says why only where that is certain."""

from collections import Counter
from typing import Any

import numpy as np

from deltalab.conversion import litert
from deltalab.conversion.attempts import Attempt, ranged
from deltalab.conversion.calibration import some_of
from deltalab.formats.flatfile import Graph, Operator, Tensor
from deltalab.formats.loop import SUM_SCALE, cell_of
from deltalab.lower.shell import whole_of
from deltalab.model.ends import Quantisation
from deltalab.rewrite.comparison import relative_errors
from deltalab.typed import shown

LARGEST_CELL = 2**15 * SUM_SCALE


def weakest_layer(attempt: Attempt) -> str:
    """Where the error grows most, from a layer's inputs to its output."""
    seen = attempt.windows.seen
    some = np.array(sorted(some_of(seen), key=np.ptp))
    floats = attempt.floats
    integers = attempt.integers
    tensors = [*floats.inputs, *(op.outputs[0] for op in integers.operators if op.name)]
    old = litert.values_of(floats, tensors, inputs := ranged(some, attempt.ranges))
    new = litert.values_of(whole_of(integers), tensors, attempt.bytes_of(some))
    errors = {x: _error(old[x], new[x], integers.tensors[x]) for x in tensors}
    span = f"from {shown(seen.min())} to {shown(seen.max())}"
    growth = Counter({f"the input, whose values run {span}": errors[tensors[0]]})
    for op in integers.operators:
        before = max(errors.get(x, 0) for x in op.inputs)
        growth[op.name] += errors.setdefault(op.outputs[0], before) - before
    layer = growth.most_common()[0][0]
    cell = max(
        _largest_cell(floats, op, inputs) if op.name == layer else 0 for op in floats.operators
    )
    if cell > LARGEST_CELL:
        layer += f", whose cell state reaches {shown(cell)} where int16 holds {LARGEST_CELL:g}"
    return f"The error grows most in {layer}."


def _error(old: np.ndarray, new: np.ndarray, tensor: Tensor) -> Any:
    """The mean of its channels'. What its readers cannot tell apart is cut off, and no error.

    The calmer half of the windows also counts on its own, since an outlier swells the spread.
    """
    real = Quantisation(float(tensor.scale), tensor.zero_point).real
    both = np.reshape([old.clip(*real(np.array([-128, 127]))), real(new)], (2, -1, *old.shape[-1:]))
    calm = both[:, : 1 + both.shape[1] // 2]
    return max(relative_errors(*part).clip(0, 1).mean() for part in (both, calm))


def _largest_cell(graph: Graph, loop: Operator, windows: np.ndarray) -> float:
    """An LSTM's cell state at any step, from the float loop's inputs and outputs. Otherwise 0."""
    cell = cell_of(graph, loop)
    if not cell or cell.kind != "lstm":
        return 0
    ends = litert.values_of(graph, [loop.inputs[1], loop.outputs[0]], windows)
    hidden = cell.hidden
    memory = cell.memory
    largest = 0
    for sums, output in zip(*(values.swapaxes(0, 1) for values in ends.values()), strict=True):
        gates = np.split(sums + hidden @ cell.recurrent.weights.T + cell.recurrent.bias, 4, -1)
        admit, keep = (1 + np.tanh(np.divide(gates[:2], 2))) / 2  # their sigmoids
        memory = keep * memory + admit * np.tanh(gates[2])
        hidden = output
        largest = max(largest, np.abs(memory).max())
    return largest
