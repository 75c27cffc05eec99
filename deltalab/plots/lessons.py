"""What lets a notebook's lesson go on with any model."""

import re
import warnings

import numpy as np

from deltalab.answer.page import Page, Table
from deltalab.codegen.layers import step_name
from deltalab.codegen.source import generate
from deltalab.examples import shipped, workout
from deltalab.model.graph import Model
from deltalab.model.ops import Conv, Pool, Softmax
from deltalab.plan.plan import Plan
from deltalab.verify.parity import Parity
from deltalab.verify.signals import varied_signal


def recording(model: Model) -> np.ndarray:
    """The shipped workout as the model's input bytes, or a test signal if it cannot take that."""
    if model.frame_size == shipped().frame_size and model.window <= 1024:
        with warnings.catch_warnings(action="ignore"):  # other models may clip it, which is no harm
            return workout(model)
    print(f"The shipped recording does not suit {model.name}, so this is a test signal.")
    return varied_signal(model, max(5000, 4 * model.window))


def _obstacle(model: Model) -> str | None:
    body = [layer for layer in model.layers[1:] if not isinstance(layer.op, Softmax)]
    for at, layer in enumerate(body):
        op, source = layer.op, model.layers[at]
        if [read.source for read in layer.reads] != [at]:
            return f"{layer.name} is on a branch"
        read, is_head = layer.reads[0], at == len(body) - 2
        if is_head and not (isinstance(op, Pool) and op.kind == "sum" and op.across.width == 1):
            return f"{layer.name} is no mean over the window"
        if not is_head and not (isinstance(op, Conv) and op.weights.shape[-1] == source.features):
            return f"{layer.name} is no plain convolution"
        if read.pad > 0:
            return f"{layer.name} is padded"
        if read.dilation > 1 or layer.columns != source.columns - read.reach:
            return f"{layer.name} skips columns"
    return None if len(body) > 2 and body[-2].columns == 1 else "the head is another"


def simple(model: Model) -> Model:
    """The model, if it is unpadded convolutions, a mean and a dense layer. Or else one that is."""
    if obstacle := _obstacle(model):
        print(
            "Deriving by hand needs plain, unpadded convolutions, then a mean and a dense layer. "
            f"In {model.name}, {obstacle} (notebook 3 tells what that changes), so the next cells "
            f"use {shipped().name}. From 'The plan' on, it is {model.name} again."
        )
        return shipped()
    return model


def classifier(model: Model) -> Model:
    """The model, if the shipped labels can be held against it. Or else one for which they can."""
    if (model.frame_size, model.output_size) == (shipped().frame_size, shipped().output_size):
        return model
    print(
        f"The shipped labels need {shipped().frame_size} channels and {shipped().output_size} "
        f"classes, which {model.name} does not have, so this is watch_same. Notebook 7 takes your "
        "own labelled recording."
    )
    return shipped("watch_same")


def c_function(plan: Plan, name: str, most: int = 24) -> None:
    """Prints a function of the plan's C, cut to `most` lines."""
    source = generate(plan)["model.c"]
    found = re.search(rf"^\w.*\b{name}\(.*[^;]\n(.+\n)*?}}", source, re.MULTILINE)
    lines = found[0].splitlines() if found else [f"/* This plan's C has no {name}. */"]
    cut = [f"    /* {len(lines) - most} more lines */", "}"]
    print(*(lines if len(lines) <= most + 2 else lines[: most - 1] + cut), sep="\n")


def busiest_step(plan: Plan) -> str:
    """The name of the C function with the most MACs."""
    runs = max(plan.steps.values(), key=lambda runs: sum(map(plan.macs_of, runs)))
    return step_name(plan, runs[0])


def faults_page(found: dict[str, Parity]) -> Page:
    """What the check made of each planted fault, and what the outputs alone would have shown."""
    rows, hidden = [], []
    for fault, parity in found.items():
        changed = (parity.outputs["NumPy delta"] != parity.outputs["NumPy window"]).any(axis=1)
        mismatch = parity.mismatches["NumPy delta"]
        rows.append((fault, mismatch or "does not apply", f"{changed.sum()} of {len(changed)}"))
        hidden += [repr(fault)] * bool(mismatch and not changed.any())
    moral = (
        f"Comparing final outputs alone would have missed {' and '.join(hidden)}."
        if hidden
        else "Here every fault that applies also changed an output. On other stretches it may not."
    )
    idle = [parity.warnings[0] for parity in found.values() if parity.ok]
    return Page(Table(("fault", "found", "outputs changed"), rows), *idle, moral)
