"""Unpadding a model, with what that gains and what it changes."""

from dataclasses import dataclass, replace

import numpy as np

from deltalab.engines.compiled import run
from deltalab.errors import Refused, Setting, whole_number
from deltalab.measurement.case import measure
from deltalab.measurement.measure import Measurement
from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Model
from deltalab.model.window import stretches_of
from deltalab.plan.carry import period_of
from deltalab.plan.explain import edge_share, grid_of, whole_window_layer
from deltalab.plan.plan import Variant
from deltalab.plan.search import MAX_STRIDE, make_plan
from deltalab.rewrite.comparison import Comparison, compare_outputs, judged
from deltalab.rewrite.labels import Classes, check_labels
from deltalab.rewrite.unpadding import without_padding

LEAST_GAIN = 1.1  # below this, a model with a whole-window layer is left as it is
LEAST_AGREEMENT = 0.8  # less than for converting, since another function is what was asked for
MOST_VALUES = 2 * 10**7  # of the outputs compared
MACS_PER_VALUE = 3000  # that take as long as comparing one
_LEARNED = "The original has learned from its padding."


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
        return _receptive_field(self.original, self.model)

    @property
    def warning(self) -> str:
        field = self.receptive_field
        window = self.original.window
        risk = "so that risk is high" if 2 * field >= window else "and the risk grows with that"
        before = f" before {layer}" if (layer := whole_window_layer(self.model)) else ""
        return (
            f"A model may have learned from its padding. This one's receptive field is {field} "
            f"samples{before} for a window of {window}, {risk}. Validate it on your own data."
        )

    def lines(self) -> list[str]:
        old, new = self.costs
        delay = (
            f"each decision comes {self.after} samples later" if self.after else "there is no delay"
        )
        whole = measure(self.original, old.stride, variant=Variant.TUNED_WINDOW).cycles
        lines = [
            "The unpadded model is another function: the same weights, on real samples where the "
            "original read padding. Parity is against its own file.",
            f"The window grows from {self.original.window} to {self.model.window} samples, "
            f"{self.before} before and {self.after} after, so {delay}.",
            f"At stride {old.stride} on the {old.core}, emulated: {new.cycles:,.0f} cycles per "
            f"decision instead of {old.cycles:,.0f}, and {new.ram_bytes:,} B of RAM instead of "
            f"{old.ram_bytes:,}. That is {whole / new.cycles:.1f} times as fast as the original "
            "per window.",
        ]
        if LEAST_GAIN * new.cycles > old.cycles:
            lines.append("There is nothing to gain at this stride, or under a tenth.")
        if layer := whole_window_layer(self.model):
            lines.append(f"From {layer} on it needs the whole window, and any padding there stays.")
        if self.comparison:
            lines += repr(self.comparison).splitlines()
        return [*lines, f"Warning: {self.warning}"]

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def _receptive_field(old: Model, new: Model) -> int:
    """Samples that a column sees, at most, before the head. The old window may cut that short."""
    body = {layer.name for layer in old.layers if layer.columns > 1 and layer.op.macs}
    pairs = zip(new.layers, geometry_of(new), strict=True)
    return max(g.field for x, g in pairs if (x.columns > 1 or x.name in body) and not g.whole)


def unpad(
    model: Model,
    signal: np.ndarray | None = None,
    labels: np.ndarray | None = None,
    classes: Classes = None,
    stride: int | None = None,
    accept_loss: bool = False,
) -> Unpadding:
    """Another model, which reads real samples where `model` read padding along time.

    The two are compared on an int8 `signal`, and against its `labels`, one for each sample.
    Cycles are for `stride`, by default the smallest that lines up with the layers' own.
    """
    if labels is not None and signal is None:
        raise Refused(f"Labels need the recording that they belong to: give {Setting('signal')}.")
    widened = without_padding(model)
    obstacle = whole_window_layer(model)
    if widened is None and obstacle:
        raise Refused(
            f"There is nothing to remove: no padding along time comes before {obstacle}, which "
            "needs the whole window."
        )
    if widened is None and edge_share(make_plan(model, grid_of(model))):
        raise Refused(
            "The model pads along time, but not by whole samples or not in a form that can be "
            f"removed. If it was converted with {Setting('frame_size')}, convert it without."
        )
    if widened is None:
        raise Refused("There is nothing to remove: no decision depends on padding along time.")
    new = widened.model
    comparison = None
    if signal is not None:
        comparison = compare(model, new, signal, labels, classes, widened.before)
        new = judged(new, comparison, LEAST_AGREEMENT, accept_loss, lambda: _LEARNED)
    stride = grid_of(new) if stride is None else stride
    costs = measure(model, stride), measure(new, stride)
    obstacle = obstacle or whole_window_layer(new)
    if obstacle and costs[0].cycles < LEAST_GAIN * costs[1].cycles:
        raise Refused(
            f"Unpadding gains next to nothing ({costs[1].cycles:,.0f} cycles instead of "
            f"{costs[0].cycles:,.0f} at stride {stride}, emulated): {obstacle} needs the whole "
            "window, so all that follows it is recomputed for each decision."
        )
    return Unpadding(model, new, widened.before, widened.after, costs, comparison)


def compare(
    old: Model,
    new: Model,
    signal: np.ndarray,
    labels: np.ndarray | None = None,
    classes: Classes = None,
    before: int = 0,
    stride: int | None = None,
) -> Comparison:
    """Two int8 models on one signal. A new window starts `before` samples ahead of its old one."""
    new.check_signal(signal)
    check_labels(labels, signal)
    stride = whole_number("stride", period_of(new) if stride is None else stride, MAX_STRIDE)
    work = len(signal) * max(old.output_size, old.macs // MACS_PER_VALUE)
    stride *= 1 + work // (stride * MOST_VALUES)
    old_plan, new_plan = (make_plan(model, stride) for model in (old, new))
    earlier = []
    later = []
    middles = []
    for part in stretches_of(signal, new.window):
        later.append(rows := run(new_plan, signal[part], allow_clipping=True))
        earlier.append(run(old_plan, signal[part][before:], allow_clipping=True)[: len(rows)])
        middles.append(part.start + before + old.window // 2 + stride * np.arange(len(rows)))
    expected = [output.real(np.concatenate(earlier)) for output in old.outputs]
    truth = None if labels is None else np.asarray(labels)[np.concatenate(middles)]
    outputs = (  # the new file may lack the old one's ARG_MAX
        replace(output, are_classes=original.are_classes)
        for output, original in zip(new.outputs, old.outputs, strict=True)
    )
    new = replace(new, outputs=tuple(outputs))
    rows = np.concatenate(later)
    return compare_outputs(new, expected, rows, truth, classes, new.window / stride)
