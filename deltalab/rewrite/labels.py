"""Which of a model's classes each of a recording's labels stands for."""

from collections.abc import Sequence

import numpy as np

from deltalab import typed
from deltalab.errors import Refused, Setting
from deltalab.model.graph import Model
from deltalab.recordings.sheet import listed, number_in

Classes = Sequence[str] | None
MOST_UNKNOWN = 20  # labels beyond the model's classes, such as "rest", which it always gets wrong


def checked_classes(model: Model, classes: Classes) -> tuple[str, ...]:
    """Those given, or else the model's own."""
    count = max(2, model.deciding.size)
    names = tuple(str(name).strip() for name in typed.names(classes) or ())
    if names and (len(names) != count or len({*names}) < count):
        raise Refused(
            f"The model has {count} classes: give that many names in ", Setting("classes"), "."
        )
    return names or model.metadata.classes


def truth_of(
    model: Model, labels: np.ndarray, decided: np.ndarray, classes: Classes = None
) -> tuple[np.ndarray, str, tuple[str, ...]]:
    """For each label the class that should win, how that was found, and the classes' names.

    Labels are those names, or numbers. Failing both, each gets a class by what was `decided`.
    """
    output, known = model.deciding, checked_classes(model, classes)
    if output.size > 1 and (output.kind == "values" or max(output.shape) < output.size):
        raise Refused("The model has an output for each step, and labels need one for each window.")
    found, which = np.unique(np.asarray(labels, str), return_inverse=True)
    names, count = found.tolist(), max(2, output.size)
    shown = listed([repr(name[:40]) for name in names])
    if "" in names:
        raise Refused("A sample of the recording has no label: fill it in.")
    others = listed([repr(name[:40]) for name in names if name not in known])
    if not others or (not classes and any(n in known and not n.isdecimal() for n in names)):
        own = np.array([known.index(name) if name in known else count for name in names])
        about = others and f"The model has no class for {others}, so those count as wrong."
        return own[which], about, known
    numbers = [*map(number_in, names)]
    if {*numbers} <= {*range(count)}:
        return np.array(numbers, int)[which], "Labels count from 0.", known
    if classes:
        raise Refused(f"The classes must hold all of the recording's labels: {shown}.")
    if len(names) > count + MOST_UNKNOWN:
        raise Refused(
            f"The recording has {len(names)} labels ({shown}), and the model {count} classes: "
            "name the column that holds its classes."
        )
    together = np.zeros((len(names), count))
    np.add.at(together, (which, decided), 1)
    outputs = _matched(together.copy())
    pairs = (
        f"{name[:40]!r} {at if at < count else 'none'}"
        for name, at in zip(names, outputs, strict=True)
    )
    matched = together[range(count), outputs] if len(names) == count else np.zeros(1)
    if matched.all() and matched.sum() > 0.7 * len(labels):
        known = known or tuple(found[np.argsort(outputs)].tolist())
    about = (
        f"Labels were matched to classes by the model's own decisions ({', '.join(pairs)}), which "
        "may flatter it: name the classes in order to be sure."
    )
    return outputs[which], about, known


def _matched(together: np.ndarray) -> np.ndarray:
    """A class for each label: the pairs that coincide most often are taken first."""
    outputs = together.shape[1] + np.arange(len(together))  # those left over match no class
    for _ in range(min(together.shape)):
        label, output = np.unravel_index(together.argmax(), together.shape)
        outputs[label] = output
        together[label], together[:, output] = -1, -1
    return outputs
