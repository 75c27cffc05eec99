"""The carried-state form of a model with a fused LSTM, and its reference.

It costs one step per sample, but is another function than the model on each window alone.
"""

from dataclasses import replace

import numpy as np

from deltalab.errors import Refused
from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Model
from deltalab.model.lstm import Lstm
from deltalab.model.window import run_layer, windows_of
from deltalab.plan.equivalents import ancestors

CARRIED_NOTE = (
    "The LSTM's state is carried from window to window. That is a different function from the "
    "model on each window alone: it equals the model run over the whole stream."
)


def carry_state(model: Model) -> Model:
    """The model whose LSTMs start once, at the first sample, and never again."""
    if not any(layer.op.recurrent_state for layer in model.layers):
        raise Refused(f"{model.name} has no fused LSTM whose state could be carried.")
    layers = tuple(
        replace(layer, op=replace(layer.op, carried=True)) if isinstance(layer.op, Lstm) else layer
        for layer in model.layers
    )
    carried = replace(model, layers=layers, notes=(*model.notes, CARRIED_NOTE))
    geometry = geometry_of(carried)
    for index in sorted(_streamed(carried)):
        columns = layers[index].columns
        if len(geometry[index].shared) < columns or columns == 1 < model.window:
            raise Refused(
                f"The state cannot be carried, because {layers[index].name} pads or needs the "
                "whole window before the LSTM. Use the exact per-window mode."
            )
    return carried


def _streamed(model: Model) -> set[int]:
    carried = [index for index, layer in enumerate(model.layers) if layer.op.carried]
    return set().union(*(ancestors(model, index) for index in carried))


def run_over_stream(model: Model, signal: np.ndarray, stride: int) -> list[np.ndarray]:
    """Every layer's tensor for every decision, with the LSTMs run once over the whole signal."""
    streamed, geometry = _streamed(model), geometry_of(model)
    decisions = (len(signal) - model.window) // stride + 1
    travel = (decisions - 1) * stride
    long = [signal[None]]
    tensors = [windows_of(signal, model.window, stride)]
    for index, layer in enumerate(model.layers[1:], 1):
        if index in streamed:
            spacing = geometry[index].spacing
            long.append(run_layer(replace(layer, columns=layer.columns + travel // spacing), long))
            tensors.append(windows_of(long[-1][0], layer.columns, stride // spacing))
        else:
            long.append(long[0])  # a placeholder: no streamed layer reads this one
            tensors.append(run_layer(layer, tensors))
    return tensors
