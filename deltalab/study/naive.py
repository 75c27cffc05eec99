"""The stream that anyone would write first, to show where it silently goes wrong."""

import numpy as np

from deltalab.model.graph import Model
from deltalab.model.lstm import Lstm
from deltalab.model.window import run_layer, run_layers, windows_of
from deltalab.plan.carry import carry_state, run_over_stream
from deltalab.plan.geometry import geometry_of


def window_outputs(model: Model, signal: np.ndarray, stride: int = 1) -> np.ndarray:
    """The model on each window alone: a row for each decision."""
    model.check_signal(signal)
    outputs = run_layers(model, windows_of(signal, model.window, stride))[-1]
    return outputs.reshape(len(outputs), -1)


def naive_outputs(model: Model, signal: np.ndarray, stride: int = 1) -> np.ndarray:
    """Each layer computes only its newest columns, and never looks at an old one again."""
    model.check_signal(signal)
    if any(isinstance(layer.op, Lstm) for layer in model.layers):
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
