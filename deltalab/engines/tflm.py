"""The oracle: tflite-micro itself, on the file as the user gave it."""

import importlib.util
import math
import pickle
import signal
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from deltalab.formats import flatfile
from deltalab.interrupts import run_child
from deltalab.model.ends import Quantisation
from deltalab.model.graph import Model
from deltalab.model.window import Decisions, ends_of, run_layers

_WORKER = Path(__file__).with_name("tflm_worker.py")
MOST_KEPT = 1000  # tensors: tflite-micro keeps no more for reading afterwards


class Unavailable(Exception):
    """tflite-micro cannot judge this model here. The message says why."""


class Crashed(Unavailable):
    """It died, which unlike a refusal says nothing about the file."""


def run_tflm(model: Model, windows: np.ndarray, reset: bool = True) -> Decisions:
    """tflite-micro's decisions for int8 [windows, samples, frame size]."""
    origin = model.origin
    if importlib.util.find_spec("tflite_micro") is None:
        raise Unavailable("it is not installed, and has wheels for Linux on x86-64 only")
    if origin.tflm_obstacle:
        raise Unavailable(origin.tflm_obstacle)
    shape = origin.input_shape
    axis = origin.time_axis
    graph = flatfile.read(origin.content)
    kind = graph.tensors[graph.inputs[0]].type
    if kind != "int8":
        windows = model.input.real(windows) if kind == "float32" else windows.view(np.uint8) ^ 128
    windows = windows.reshape(len(windows), shape[axis], *shape[:axis], *shape[axis + 1 :])
    arena = 2**20 + sum(512 + 8 * math.prod(t.shape) for t in graph.tensors)
    tensors = [output.tensor for output in model.outputs]
    activations = sum(t.data is None and t.type != "none" for t in graph.tensors)
    ends_only = activations > MOST_KEPT and tensors == list(graph.outputs)
    has_logits = model.logits is not None and origin.logits_tensor is not None and not ends_only
    inner = [origin.logits_tensor] if has_logits else []
    ends = [] if ends_only else [*tensors, *inner], len(graph.outputs)
    job = origin.content, arena, np.moveaxis(windows, 1, axis + 1), ends, not reset
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result")
        worker = [sys.executable, "-P", str(_WORKER), str(result)]
        done = run_child(worker, pickle.dumps(job))
        messages = done.stderr.decode(errors="replace").strip().splitlines() or ["no message"]
        if done.returncode == 1 and messages[-1].startswith("RuntimeError"):
            reason = messages[-1] if messages[0].startswith("Traceback") else messages[0]
            raise Unavailable(f"it refuses the file ({reason.strip()})")
        if done.returncode or not result.exists():
            cause = signal.strsignal(-done.returncode) if done.returncode < 0 else messages[-1]
            raise Crashed(f"it crashed ({cause})")
        results = pickle.loads(result.read_bytes())
    outputs = np.hstack(
        [*map(_as_int8, results, (output.quantisation for output in model.outputs))]
    )
    return Decisions(outputs, results[-1] if inner else None)


def reference_of(model: Model, windows: np.ndarray) -> tuple[Decisions, str]:
    """tflite-micro's decisions where it can judge, or else NumPy's; and whose they are."""
    in_numpy = ends_of(model, run_layers(model, windows))
    try:
        judged = run_tflm(model, windows)
    except Unavailable:
        return in_numpy, "the NumPy window"
    return replace(
        in_numpy, outputs=judged.outputs
    ) if judged.logits is None else judged, "tflite-micro"


def _as_int8(values: np.ndarray, quantisation: Quantisation) -> np.ndarray:
    if values.dtype == np.float32:
        return (np.round(quantisation.steps(values)) + quantisation.zero_point).astype(np.int8)
    return (values ^ 128).view(np.int8) if values.dtype == np.uint8 else values
