"""Which of a model's outputs each of a recording's labels stands for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deltalab.errors import Refused
from deltalab.examples import SHIPPED, exercises, shipped
from deltalab.model.graph import Model
from deltalab.model.window import windows_of
from deltalab.rewrite.outcomes import decisions_of, output_shape, real_outputs

Classes = Sequence[str] | None
MATCHING_WINDOWS = 500
MOST_UNKNOWN = 20  # labels beyond the model's classes, such as "rest", which it always gets wrong


class Truth(NamedTuple):
    numbers: np.ndarray  # for each sample, the output that should win
    about: str  # how names were matched to outputs, if that was a guess


def class_numbers(model: Model, signal: np.ndarray, labels: np.ndarray, classes: Classes) -> Truth:
    """Labels are the outputs' numbers, or names that `classes` lists in the outputs' order.

    Failing both, each name is matched to an output of its own, by what the model decides.
    """
    model.check_signal(signal)
    if len(labels) != len(signal):
        raise Refused(f"There are {len(labels)} labels for {len(signal)} samples: give one each.")
    if sum(size > 1 for size in output_shape(model)) > 1:
        raise Refused("The model has an output for each step, and labels need one for each window.")
    found, which = np.unique(np.asarray(labels, str), return_inverse=True)
    names, count = found.tolist(), max(2, model.output_size)
    if "" in names:
        first = int(np.argmin(which))
        raise Refused(f"Sample {first}, counting from 0, has no label: fill it in.")
    if (
        not classes
        and {*names} <= {*exercises()}
        and model.digest in {shipped(n).digest for n in SHIPPED}
    ):
        classes = exercises()
    if classes:
        known = [str(name).strip() for name in classes]
        if len(known) != count or not {*names} <= {*known}:
            raise Refused(
                f"The classes must be the model's {count}, in order, and hold all of the "
                f"recording's labels: {_listed(names)}."
            )
        return Truth(np.array([known.index(name) for name in names])[which], "")
    numbers = {text: n for n in range(count) for text in (f"{n}", f"{n}.0")}
    if {*names} <= {*numbers}:
        return Truth(np.array([numbers[name] for name in names])[which], "Labels count from 0.")
    if len(names) > count + MOST_UNKNOWN:
        raise Refused(
            f"The recording has {len(names)} labels ({_listed(names)}), and the model {count} "
            "classes: name the column that holds its classes."
        )
    outputs = _matched(model, signal, which, count)
    pairs = ", ".join(
        f"{name[:40]!r} {at if at < count else 'none'}"
        for name, at in zip(names, outputs, strict=True)
    )
    return Truth(
        outputs[which],
        f"Labels were matched to outputs by the model's own decisions ({pairs}), which may "
        "flatter it: name the classes in order to be sure.",
    )


def _listed(names: list[str]) -> str:
    return ", ".join([*(repr(name[:40]) for name in names[:12]), *["..."] * (len(names) > 12)])


def _matched(model: Model, signal: np.ndarray, which: np.ndarray, count: int) -> np.ndarray:
    """An output for each label: the pairs that coincide most often are taken first."""
    stride = 1 + len(signal) // MATCHING_WINDOWS
    decided = decisions_of(real_outputs(model, windows_of(signal, model.window, stride))).ravel()
    together = np.zeros((which.max() + 1, count))
    np.add.at(together, (which[model.window // 2 :: stride][: len(decided)], decided), 1)
    outputs = count + np.arange(len(together))  # those left over match no output
    for _ in range(min(together.shape)):
        label, output = np.unravel_index(together.argmax(), together.shape)
        outputs[label] = output
        together[label], together[:, output] = -1, -1
    return outputs
