"""Which of a model's classes each of a recording's labels stands for."""

from collections.abc import Sequence

import numpy as np

from deltalab import typed
from deltalab.errors import Refused, Setting
from deltalab.model.ends import Output
from deltalab.model.graph import Model
from deltalab.typed import listed, number_in

Classes = Sequence[str] | None
MOST_UNKNOWN = 20  # labels beyond the model's classes, such as "rest", which it always gets wrong
CLEAR_MATCH = 0.7  # of the windows: with fewer, the labels are not kept as the classes' names


def class_names(classes: Classes) -> tuple[str, ...]:
    return tuple(str(name).strip() for name in typed.names(classes) or ())


def check_labels(labels: np.ndarray | None, signal: np.ndarray) -> None:
    if labels is not None and len(labels) != len(signal):
        raise Refused(f"There are {len(labels)} labels for {len(signal)} samples: give one each.")


def checked_classes(model: Model, classes: Classes) -> tuple[Output, tuple[str, ...]]:
    """The output that decides, and its classes' names: those given, or else the model's own."""
    given = class_names(classes)
    names = given or model.metadata.classes
    output = model.output_with(len(names))
    if given and not len({*given}) == len(given) == output.classes:
        counts = " or ".join(str(output.classes) for output in model.outputs)
        raise Refused(
            f"The model has {counts} classes: give that many names in {Setting('classes')}."
        )
    return output, names


def truth_of(
    output: Output, known: tuple[str, ...], labels: np.ndarray, decided: np.ndarray, given: bool
) -> tuple[np.ndarray, str, tuple[str, ...]]:
    """For each label the class that should win, how that was found, and the classes' names.

    Labels are the `known` names, which the user may have `given`, or numbers. Failing both, each
    gets a class by what was `decided`.
    """
    if output.size > 1 and (output.kind == "values" or max(output.shape) < output.size):
        raise Refused("The model has an output for each step, and labels need one for each window.")
    names, which = (part.tolist() for part in np.unique_inverse(np.asarray(labels, str)))
    count = max(2, output.size)
    shown = listed([repr(name[:40]) for name in names])
    if "" in names:
        raise Refused("A sample of the recording has no label: fill it in.")
    others = listed([repr(name[:40]) for name in names if name not in known])
    if not others or (not given and any(n in known and not n.isdecimal() for n in names)):
        outputs = np.array([known.index(name) if name in known else count for name in names])
        about = others and f"The model has no class for {others}, so those count as wrong."
        return outputs[which], about, known
    numbers = [*map(number_in, names)]
    if {*numbers} <= {*range(count)}:
        return np.array(numbers, int)[which], "Labels count from 0.", known
    if given:
        raise Refused(f"The classes must hold all of the recording's labels: {shown}.")
    if len(names) > count + MOST_UNKNOWN:
        raise Refused(
            f"The recording has {len(names)} labels ({shown}), and the model {count} classes: "
            "name the column that holds its classes."
        )
    together = np.zeros((len(names), count))
    np.add.at(together, (which, decided), 1)
    outputs = _matched(together)
    pairs = (
        f"{name[:40]!r} {number if number < count else 'none'}"
        for name, number in zip(names, outputs, strict=True)
    )
    matched = together[range(count), outputs] if len(names) == count else np.zeros(1)
    is_clear = matched.all() and matched.sum() > CLEAR_MATCH * len(labels)
    if is_clear and all(map(str.isdecimal, known)):
        known = tuple(names[label] for label in np.argsort(outputs))
    about = (
        f"Labels were matched to classes by the model's own decisions ({', '.join(pairs)}), which "
        "may flatter it: name the classes in order to be sure."
    )
    return outputs[which], about, known


def _matched(together: np.ndarray) -> np.ndarray:
    """A class for each label: the pairs that coincide most often are taken first."""
    together = together.copy()
    outputs = together.shape[1] + np.arange(len(together))  # those left over match no class
    for _ in range(min(together.shape)):
        label, output = np.unravel_index(together.argmax(), together.shape)
        outputs[label] = output
        together[label] = together[:, output] = -1
    return outputs
