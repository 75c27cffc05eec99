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
    carried = replace(_with_carried(model, True), notes=(*model.notes, CARRIED_NOTE))
    geometry = geometry_of(carried)
    streamed = sorted(streamed_layers(carried))
    period = math.lcm(*(geometry[index].spacing for index in streamed))
    for index in streamed:
        layer = carried.layers[index]
        shared = geometry[index].shared
        spacing = geometry[index].spacing
        if layer.op.backward:
            why = "runs backward in time"
        elif len(shared) * spacing < period or layer.columns == 1 < model.window:
            why = "needs the whole window before a recurrence"
        elif shared[-1] * spacing >= model.window:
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
    return _with_carried(model, False) if model.carries_state else model


def _with_carried(model: Model, carried: bool) -> Model:
    layers = tuple(
        replace(x, op=replace(x.op, carried=carried)) if isinstance(x.op, Recurrence) else x
        for x in model.layers
    )
    return replace(model, layers=layers)


def period_of(model: Model) -> int:
    """Samples in a step of the carried state, of which a stride is a multiple. 1 without any."""
    return math.lcm(*(geometry_of(model)[index].spacing for index in _carried_layers(model)))


def _carried_layers(model: Model) -> list[int]:
    return [index for index, layer in enumerate(model.layers) if layer.op.carried]


def streamed_layers(model: Model) -> set[int]:
    """The carried recurrences and all that feeds them."""
    return {feeder for index in _carried_layers(model) for feeder in ancestors(model.layers, index)}


def run_over_stream(model: Model, signal: np.ndarray, stride: int) -> list[np.ndarray]:
    """Every layer's tensor for every decision, with the recurrences run once over the signal."""
    tensors = [windows_of(signal, model.window, stride)]
    streams = [signal[None]]  # the same layers as one long window
    decisions = len(tensors[0])
    streamed = streamed_layers(model)
    for index, layer in enumerate(model.layers[1:], 1):
        geometry = geometry_of(model)[index]
        op = layer.op
        if not isinstance(op, Recurrence):
            long = replace(
                layer, columns=layer.columns + (decisions - 1) * stride // geometry.spacing
            )
            streams.append(run_layer(long, streams) if index in streamed else streams[0])
            tensors.append(run_layer(layer, tensors))
            continue
        source = layer.reads[0].source
        states = op.states(streams[source], op.start())
        hidden, memory = map(np.concatenate, zip(*states, strict=True))
        streams.append(hidden[None].astype(np.int8))
        advance = stride // geometry.spacing
        tensors.append(windows_of(streams[-1][0], layer.columns, advance).copy())
        # Columns that see padding at a window's end go on from the state before them.
        first_edge = geometry.shared.stop
        last = first_edge - 1 + np.arange(decisions) * advance
        edges = op.states(tensors[source][:, first_edge:], State(hidden[last], memory[last]))
        for column, state in enumerate(edges, first_edge):
            tensors[-1][:, column] = state.hidden
    return tensors
