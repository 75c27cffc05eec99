"""Unpadding a model, with what that gains and what it changes."""

import math
from dataclasses import dataclass

import numpy as np

from deltalab.answer.labels import Classes, class_numbers
from deltalab.engines.compiled import run
from deltalab.errors import Refused
from deltalab.measurement.measure import Measurement, measure
from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Model
from deltalab.plan.explain import whole_window_layer
from deltalab.plan.search import make_plan
from deltalab.rewrite.outcomes import decisions_of, in_real_units
from deltalab.rewrite.unpadding import without_padding

LEAST_GAIN = 1.1  # below this, a model with a whole-window layer is left as it is
MOST_VALUES = 2 * 10**7  # of the outputs compared


@dataclass(frozen=True)
class Comparison:
    decisions: int
    agreement: float
    accuracy: tuple[float, float] | None  # of the original, and of the unpadded model
    about_labels: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Unpadding:
    original: Model
    model: Model  # its save() writes the new file
    before: int  # samples added to the window
    after: int
    costs: tuple[Measurement, Measurement]  # of the original, and of the unpadded model
    comparison: Comparison | None

    @property
    def receptive_field(self) -> int:
        """Samples that a column sees, at most, before the head."""
        pairs = zip(self.model.layers, geometry_of(self.model), strict=True)
        return max(found.field for layer, found in pairs if layer.columns > 1 and not found.whole)

    @property
    def warning(self) -> str:
        field, window = self.receptive_field, self.original.window
        risk = "so that risk is high" if 2 * field >= window else "and the risk grows with that"
        return (
            f"A model may have learned from its padding. This one's receptive field is {field} "
            f"samples for a window of {window}, {risk}. Validate it on your own data."
        )

    def lines(self) -> list[str]:
        old, new = self.costs
        delay = (
            f"each decision comes {self.after} samples later" if self.after else "there is no delay"
        )
        lines = [
            "The unpadded model is another function: the same weights, on real samples where the "
            "original read padding. Parity is against its own file.",
            f"The window grows from {self.original.window} to {self.model.window} samples, "
            f"{self.before} before and {self.after} after, so {delay}.",
            f"At stride {old.stride} on the {old.core}, emulated: {new.cycles:,.0f} cycles per "
            f"decision instead of {old.cycles:,.0f}, and {new.ram_bytes:,} B of RAM instead of "
            f"{old.ram_bytes:,}.",
        ]
        if layer := whole_window_layer(self.model):
            lines.append(f"From {layer} on it needs the whole window, and any padding there stays.")
        if found := self.comparison:
            lines.append(
                f"{found.agreement:.1%} of {found.decisions:,} decisions agree with the original's."
            )
            if found.accuracy:
                lines.append(
                    "Accuracy is {:.1%} for the original, and {:.1%} unpadded. ".format(
                        *found.accuracy
                    )
                    + found.about_labels
                )
        return [*lines, f"Warning: {self.warning}"]

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def unpad(
    model: Model,
    signal: np.ndarray | None = None,
    labels: np.ndarray | None = None,
    classes: Classes = None,
    stride: int | None = None,
) -> Unpadding:
    """Another model, which reads real samples where `model` read padding along time.

    The two are compared on an int8 `signal`, and against its `labels`, one for each sample.
    Cycles are for `stride`, by default the smallest that lines up with the layers' own.
    """
    if labels is not None and signal is None:
        raise Refused("Labels need the recording that they belong to: give --recording.")
    found, obstacle = without_padding(model), whole_window_layer(model)
    if found is None and obstacle:
        raise Refused(
            f"There is nothing to remove: no padding along time comes before {obstacle}, which "
            "needs the whole window."
        )
    if found is None:
        raise Refused("There is nothing to remove: no decision depends on padding along time.")
    if stride is None:
        spacings = (each.spacing for each in geometry_of(found.model) if len(each.shared) > 1)
        stride = math.lcm(*spacings)
    costs = measure(model, stride), measure(found.model, stride)
    obstacle = obstacle or whole_window_layer(found.model)
    if obstacle and costs[0].cycles < LEAST_GAIN * costs[1].cycles:
        raise Refused(
            f"Unpadding gains next to nothing ({costs[1].cycles:,.0f} cycles instead of "
            f"{costs[0].cycles:,.0f} at stride {stride}, emulated): {obstacle} needs the whole "
            "window, so all that follows it is recomputed for each decision."
        )
    comparison = None
    if signal is not None:
        comparison = _compare(model, found.model, found.before, signal, labels, classes)
    return Unpadding(model, *found, costs, comparison)


def _compare(
    old: Model,
    new: Model,
    before: int,
    signal: np.ndarray,
    labels: np.ndarray | None,
    classes: Classes,
) -> Comparison:
    """Each new window is held against the old one that it was widened from."""
    new.check_signal(signal)
    truth = None if labels is None else class_numbers(old, signal, labels, classes)
    stride = 1 + len(signal) * max(old.output_size, old.macs // 3000) // MOST_VALUES
    later = run(make_plan(new, stride), signal)
    earlier = run(make_plan(old, stride), signal[before:])[: len(later)]
    outputs = [in_real_units(old, rows) for rows in (earlier, later)]
    both = [decisions_of(each, like=outputs[0]) for each in outputs]
    agreement = float(np.mean(both[0] == both[1]))
    if truth is None:
        return Comparison(len(later), agreement, None)
    middles = truth.numbers[before + old.window // 2 :: stride][: len(later)]
    first, second = (float(np.mean(each.ravel() == middles)) for each in both)
    about = f"A window counts as its middle sample's label. {truth.about}"
    return Comparison(len(later), agreement, (first, second), about.strip())
