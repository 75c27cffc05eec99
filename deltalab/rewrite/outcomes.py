"""What a model decides, for comparing it with another."""

import math

import numpy as np

from deltalab.formats import flatfile
from deltalab.model.graph import Model
from deltalab.model.window import CHUNK_WORK, run_layers, work_of


def output_shape(model: Model) -> tuple[int, ...]:
    graph = flatfile.read(model.origin.content)
    shape = graph.tensors[graph.outputs[0]].shape
    return shape if math.prod(shape) == model.output_size else (model.output_size,)


def in_real_units(model: Model, outputs: np.ndarray) -> np.ndarray:
    """A row of output bytes for each window, as [windows, *the output's shape]."""
    centred = outputs.astype(np.float32) - model.output.zero_point
    return model.output.scale * centred.reshape(len(outputs), *output_shape(model))


def real_outputs(model: Model, windows: np.ndarray) -> np.ndarray:
    step = max(1, CHUNK_WORK // work_of(model))
    parts = [run_layers(model, windows[at : at + step])[-1] for at in range(0, len(windows), step)]
    return in_real_units(model, np.concatenate(parts))


def decisions_of(outputs: np.ndarray, like: np.ndarray | None = None) -> np.ndarray:
    """The largest class for [windows, ...]; of several axes, the shortest holds the classes.

    A single output is a yes above 0.5 if it is a probability, as `like` shows, and else above 0.
    """
    sizes = [size if size > 1 else np.inf for size in outputs.shape[1:]]
    if np.isfinite(sizes).any():
        return outputs.argmax(axis=1 + int(np.argmin(sizes)))
    like = outputs if like is None else like
    return (outputs > (0.5 if like.min() >= 0 and like.max() <= 1 else 0)).astype(int)
