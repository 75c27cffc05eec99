"""The carried-state form of a model with recurrences, and its reference.

Each recurrence, with all that feeds it, runs over the stream from its first sample up to the
window's last. That costs one step per column, but is another function than the model on a window.
"""

import math
from dataclasses import replace

import numpy as np

from deltalab.errors import Refused
from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Model
from deltalab.model.reachable import ancestors
from deltalab.model.recurrence import Recurrence, State
from deltalab.model.window import run_layer, windows_of

CARRIED_NOTE = (
    "The recurrent state is carried from window to window. That is a different function from the "
    "model on each window alone: it equals the model run over the whole stream."
)


def carry_state(model: Model) -> Model:
    """The model whose recurrences start once, at the first sample, and never again."""
    if not any(layer.op.recurrent_state for layer in model.layers):
        raise Refused(
            f"{model.name} has no recurrent layer whose state could be carried. If it unrolls one, "
            "as a loop over a cell does, export it as a whole GRU, LSTM or RNN layer."
        )
    layers = tuple(
        replace(x, op=replace(x.op, carried=True)) if isinstance(x.op, Recurrence) else x
        for x in model.layers
    )
    carried = replace(model, layers=layers, notes=(*model.notes, CARRIED_NOTE))
    geometry, streamed = geometry_of(carried), sorted(streamed_layers(carried))
    period = math.lcm(*(geometry[index].spacing for index in streamed))
    for index in streamed:
        layer, found = layers[index], geometry[index]
        if layer.op.backward:
            why = "runs backward in time"
        elif len(found.shared) * found.spacing < period or layer.columns == 1 < model.window:
            why = "needs the whole window before a recurrence"
        elif found.shared[-1] * found.spacing >= model.window:
            why = "has columns of padding alone"
        else:
            continue
        raise Refused(
            f"The state cannot be carried, because {layer.name} {why}. Use the exact per-window "
            "mode."
        )
    return carried


def restarted(model: Model) -> Model:
    """Undoes carry_state."""
    layers = list(model.layers)
    for at, layer in enumerate(layers):
        if isinstance(layer.op, Recurrence):
            layers[at] = replace(layer, op=replace(layer.op, carried=False))
    return replace(model, layers=tuple(layers)) if model.carries_state else model


def period_of(model: Model) -> int:
    """Samples in a step of the carried state, of which a stride is a multiple. 1 without any."""
    pairs = zip(model.layers, geometry_of(model), strict=True)
    return math.lcm(*(found.spacing for layer, found in pairs if layer.op.carried))


def streamed_layers(model: Model) -> set[int]:
    """The carried recurrences and all that feeds them."""
    carried = [index for index, layer in enumerate(model.layers) if layer.op.carried]
    return set().union(*(ancestors(model.layers, index) for index in carried))


def run_over_stream(model: Model, signal: np.ndarray, stride: int) -> list[np.ndarray]:
    """Every layer's tensor for every decision, with the recurrences run once over the signal."""
    streamed, geometry = streamed_layers(model), geometry_of(model)
    tensors = [windows_of(signal, model.window, stride)]
    long, travel = [signal[None]], (len(tensors[0]) - 1) * stride
    for index, layer in enumerate(model.layers[1:], 1):
        op, read, spacing = layer.op, layer.reads[0], geometry[index].spacing
        whole = replace(layer, columns=layer.columns + travel // spacing)
        if not isinstance(op, Recurrence):
            long.append(run_layer(whole, long) if index in streamed else long[0])
            tensors.append(run_layer(layer, tensors))
            continue
        states = op.states(long[read.source], op.start())
        hidden, memory = map(np.concatenate, zip(*states, strict=True))
        long.append(hidden[None].astype(np.int8))
        own = windows_of(long[-1][0], layer.columns, stride // spacing).copy()
        # Columns that see padding at a window's end go on from the state before them.
        shared = geometry[index].shared.stop
        last = shared - 1 + np.arange(len(own)) * (stride // spacing)
        edges = op.states(tensors[read.source][:, shared:], State(hidden[last], memory[last]))
        for column, state in enumerate(edges, shared):
            own[:, column] = state.hidden
        tensors.append(own)
    return tensors
