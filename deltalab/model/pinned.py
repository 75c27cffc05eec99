"""Output values that sit at a limit which calibration set, where the truth may lie far beyond."""

from collections.abc import Iterable

import numpy as np

from deltalab.errors import Refused, Setting
from deltalab.model.ends import Output
from deltalab.model.graph import Model
from deltalab.typed import shown

MUCH_PINNING = 0.05  # of a value's decisions, as for an input's clipping


def limited(model: Model, has_labels: bool = False) -> list[Output]:
    """The outputs whose lowest and highest byte mean that a value was cut off."""
    named = model.deciding if has_labels or model.metadata.classes else None
    return [
        output
        for output in model.outputs
        if model.metadata.spare_levels
        and not (output.are_classes or output.kind == "flags" or output is named)
    ]


def about_reach(model: Model, output: Output) -> str:
    low, high = map(shown, output.quantisation.real(np.array([-128, 127])))
    return f"Calibration limits the values of {name_of(model, output)} to between {low} and {high}."


def name_of(model: Model, output: Output) -> str:
    return f"output {model.outputs.index(output)}" if model.outputs[1:] else "the output"


def check_pinned(model: Model, blocks: Iterable[np.ndarray], has_labels: bool = False) -> None:
    """`blocks` hold a row of all output bytes for each decision. They are read only if need be."""
    if not (outputs := limited(model, has_labels)):
        return
    pinned = np.zeros((1, model.output_size))
    decisions = 0
    for rows in blocks:
        pinned += np.isin(rows, [-128, 127]).sum(axis=0)
        decisions += len(rows)
    for output in outputs:
        shares = output.by_value(output.of(pinned)).mean(axis=0) / decisions
        if shares.max() > MUCH_PINNING:
            raise Refused(
                f"{about_reach(model, output)} Its value {shares.argmax()} is pinned at a limit in "
                f"{shares.max():.0%} of the decisions, where the truth may lie far beyond: convert "
                "again with recordings like this one or, if its values are scores, with "
                f"{Setting('classes')}. To take it all the same, give "
                f"{Setting('allow_clipping', True)}."
            )
