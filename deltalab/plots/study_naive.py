"""The stream that anyone would write first, to show where it silently goes wrong."""

from dataclasses import dataclass

import numpy as np

from deltalab.engines.stream import Stream
from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Model
from deltalab.model.window import run_layer, run_layers, windows_of
from deltalab.plan.carry import carry_state, run_over_stream
from deltalab.plan.plan import Plan
from deltalab.plan.search import make_plan


@dataclass(frozen=True, eq=False)
class Trial:
    """Outputs, a row for each decision: of each window alone, of the naive stream, of the plan."""

    plan: Plan
    truth: np.ndarray
    naive: np.ndarray
    exact: np.ndarray

    def wrong(self, outputs: np.ndarray) -> int:
        return int((outputs != self.truth).any(axis=1).sum())

    def flipped(self, outputs: np.ndarray) -> int:
        """Decisions in which another class wins."""
        return int((outputs.argmax(axis=1) != self.truth.argmax(axis=1)).sum())


def try_naive(model: Model, signal: np.ndarray, stride: int = 1) -> Trial:
    model.check_signal(signal)
    plan = make_plan(model, stride)
    truth = run_layers(model, windows_of(signal, model.window, stride))
    naive, exact = naive_outputs(model, signal, stride), Stream(plan).run(signal).outputs
    return Trial(plan, truth[-1].reshape(naive.shape), naive, exact)


def naive_outputs(model: Model, signal: np.ndarray, stride: int = 1) -> np.ndarray:
    """Each layer computes only its newest columns, and never looks at an old one again."""
    if any(layer.op.recurrent_state for layer in model.layers):
        outputs = run_over_stream(carry_state(model), signal, stride)[-1]
        return outputs.reshape(len(outputs), -1)
    spacings, rows = [found.spacing for found in geometry_of(model)], []
    previous: list[np.ndarray] = []
    for decision, window in enumerate(windows_of(signal, model.window, stride)):
        tensors = [window[None]]
        for index, layer in enumerate(model.layers[1:], 1):
            tensor = run_layer(layer, tensors)
            if previous and layer.columns > 1:
                now, before = (k * stride // spacings[index] for k in (decision, decision - 1))
                old = previous[index][:, now - before :]
                tensor = np.concatenate([old, tensor[:, old.shape[1] :]], axis=1)
            tensors.append(tensor)
        previous = tensors
        rows.append(tensors[-1].ravel())
    return np.array(rows)
