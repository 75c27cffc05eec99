"""How closely a model follows the one that it was made of.

Classes are judged by their decisions, and any other value by its own error against its own
spread. A vector that may be either must pass both tests.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deltalab.errors import Refused, Setting
from deltalab.formats import flatfile
from deltalab.lower.importer import load
from deltalab.model.ends import Output
from deltalab.model.graph import Model
from deltalab.model.pinned import name_of
from deltalab.rewrite.labels import Classes, checked_classes, truth_of
from deltalab.typed import listed, shown

FEW = 10  # decisions of a class, too few to judge it by
LEAST_KEPT = 0.5  # of a class's decisions: with less, it is more often missed than made
FEW_WINDOWS = 100  # with fewer, one window is over a point of agreement
MOST_FLAGS = 64  # more are a mask, whose places are no classes of their own
NEAR_CHANCE = 1.5  # times the accuracy of guessing
ERROR_PER_DISAGREEMENT = 2.5  # an error of a quarter of the spread turns about a tenth of all signs


class Kept(NamedTuple):
    share: float  # of the original's decisions for a class, which the new model makes too
    name: str
    decisions: int


@dataclass(frozen=True, eq=False)
class OutputComparison:
    name: str
    are_classes: bool
    errors: np.ndarray  # each value's RMS difference over its spread; classes have one for all
    about_error: str
    agreement: float  # of the top class, or 1 - error / ERROR_PER_DISAGREEMENT if there is none
    classes: list[Kept]  # the worst first

    def faults(self, least: float) -> list[str]:
        faults = [
            f"in {self.name}, {name} keeps {share:.0%} of its {decisions:,} decisions"
            for share, name, decisions in self.classes
            if share < LEAST_KEPT and decisions >= FEW
        ]
        if self.classes and self.agreement < least:
            faults.append(f"{self.agreement:.1%} of the decisions of {self.name} agree")
        lost = np.flatnonzero(self.errors > (1 - least) * ERROR_PER_DISAGREEMENT)
        if len(lost) and not self.are_classes:
            faults.append(self.about_error)
            if len(lost) > 1:
                faults.append(f"it loses its values {listed(lost.tolist())}")
        return faults

    def __str__(self) -> str:
        if not self.classes:
            return f"{self.about_error.capitalize()}."
        shares = [f"{kept.name} {kept.share:.1%} of {kept.decisions:,}" for kept in self.classes]
        agree = f"{self.agreement:.1%} of the decisions agree"
        return f"{agree}, and {self.about_error}. Kept: {listed(shares)}."


@dataclass(frozen=True, repr=False)
class Comparison:
    decisions: int
    outputs: list[OutputComparison]  # the worst first
    accuracy: tuple[float, float] | None  # of the original, and of the new model
    about_labels: str
    classes: tuple[str, ...]  # their names, where those are known
    cautions: list[str]  # why the recording proves little
    measure: str = "Accuracy"

    @property
    def agreement(self) -> float:
        """That of the worst output. One that has no classes counts by its error."""
        return min(output.agreement for output in self.outputs)

    @property
    def error(self) -> float:
        return max(float(output.errors.max()) for output in self.outputs)

    def __repr__(self) -> str:
        lines = [f"Against the original, on {self.decisions:,} windows:", *map(str, self.outputs)]
        if self.accuracy:
            before, after = self.accuracy
            lines.append(
                f"{self.measure} is {before:.1%} before, and {after:.1%} after. A window "
                f"counts as its middle sample's label. {self.about_labels}".strip()
            )
        return "\n".join([*lines, *(f"Warning: {caution}" for caution in self.cautions)])


def compare_outputs(
    model: Model,
    expected: Sequence[np.ndarray],
    rows: np.ndarray,
    labels: np.ndarray | None = None,
    classes: Classes = None,
    overlap: float = 1,
) -> Comparison:
    """The original's real outputs against the model's bytes: a row and a label for each window.

    `overlap` is the number of those windows that each sample is in.
    """
    deciding, names = checked_classes(model, classes)
    accuracy = None
    about_labels = ""
    cautions = []
    if labels is not None:
        fitting = model.output_with(len(set(labels)))
        deciding = fitting if fitting.kind == "scores" and not names else deciding
        values = expected[model.outputs.index(deciding)].reshape(len(rows), -1)
        decided = values.argmax(axis=1)
        if deciding.size == 1:
            decided = np.where(values[:, 0] > deciding.threshold, 1, 0)
        truth, about_labels, names = truth_of(deciding, names, labels, decided, bool(classes))
        accuracy = float(np.mean(decided == truth)), float(np.mean(deciding.top(rows) == truth))
        if not names and not (deciding.are_classes and deciding is model.deciding):
            names = tuple(map(str, range(deciding.classes)))  # so that the file keeps the choice
        if accuracy[0] < NEAR_CHANCE / deciding.classes and deciding.classes > 2:
            cautions.append(
                "The original is hardly better than chance here: check the recording's columns "
                "and units, the input's layout, and the classes' order."
            )
    outputs = [
        _compare(output, name_of(model, output), old, rows, names if output is deciding else ())
        for output, old in zip(model.outputs, expected, strict=True)
    ]
    cautions += [
        f"The original always decided the same in {output.name}, so the agreement proves little: "
        "give a recording with every class in it."
        for output in outputs
        if len(output.classes) == 1
    ]
    if len(rows) < max(FEW_WINDOWS, FEW * overlap):
        cautions.append("So few separate windows prove little: give a longer recording.")
    outputs.sort(key=lambda output: output.agreement)
    return Comparison(len(rows), outputs, accuracy, about_labels, names, cautions)


def _compare(
    output: Output, name: str, old: np.ndarray, rows: np.ndarray, names: Sequence[str]
) -> OutputComparison:
    new = output.real(rows).astype(float)
    old = old.reshape(new.shape).astype(float)
    are_classes = output.are_classes or bool(names)
    if are_classes:  # a score far below the others counts as the lowest that a byte holds
        pair = np.reshape([old.clip(output.quantisation.real(np.array(-128))), new], (2, -1, 1))
    else:
        pair = np.array([output.by_value(old), output.by_value(new)])
    errors = relative_errors(*pair)
    worst = errors.argmax()
    which = f"value {worst} of {name}" if len(errors) > 1 else name
    about_error = f"{which} has an error of {errors[worst]:.1%} of its spread"
    if not are_classes:
        means = map(shown, pair[..., worst].mean(axis=1))
        about_error += f", in steps of {shown(output.quantisation.scale)}"
        about_error += ", and its mean goes from {} to {}".format(*means)
    agreement = max(0, 1 - errors[worst] / ERROR_PER_DISAGREEMENT)
    kept = []
    if are_classes or output.kind == "scores":
        kept = _kept(output, old, new, names)
        shares, _, counts = zip(*kept, strict=True)
        agreement = np.average(shares, weights=counts)
    return OutputComparison(name, are_classes, errors, about_error, float(agreement), kept)


def relative_errors(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Each column's RMS difference, over its spread or, if it never changes, over its size."""
    spreads = np.where(np.ptp(old, axis=0) > 0, old.std(axis=0), np.abs(old[0]))
    return np.sqrt(np.mean((new - old) ** 2, axis=0)) / np.where(spreads > 0, spreads, 1)


def _kept(output: Output, old: np.ndarray, new: np.ndarray, names: Sequence[str]) -> list[Kept]:
    both = np.array([old, new])
    titles = ["no", "yes"]
    if output.kind == "scores":
        before, after = both.argmax(axis=2 + output.axis)
        titles = [f"class {number}" for number in range(output.classes)]
    elif 1 < output.size <= MOST_FLAGS:  # the yes of each flag is a class
        numbers = np.arange(1, output.size + 1).reshape(output.shape)
        before, after = np.where(both > output.threshold, numbers, 0)
        titles = ["no", *(f"flag {number}" for number in range(output.size))]
    else:
        before, after = np.where(both > output.threshold, 1, 0)
    if len(names) == len(titles) and not all(map(str.isdecimal, names)):
        titles = [f"class {number} ({name[:40]!r})" for number, name in enumerate(names)]
    return sorted(
        Kept(np.mean(after[before == number] == number), titles[number], count)
        for number, count in zip(*np.unique_counts(before), strict=True)
    )


def judged(
    model: Model, comparison: Comparison, least: float, accept_loss: bool, cause: Callable[[], str]
) -> Model:
    """The model with its classes' names. If it loses too much, it is refused or must say so."""
    metadata = replace(model.metadata, classes=comparison.classes)
    if failed := [output for output in comparison.outputs if output.faults(least)]:
        faults = [fault for output in failed for fault in output.faults(least)]
        loss = f"On {comparison.decisions:,} windows against the original, {'; '.join(faults[:6])}."
        if not accept_loss:
            if_classes = (
                f"If {failed[0].name} stands for classes, name them with {Setting('classes')}, and "
                "only its decisions count. "
            )
            raise Refused(
                f"The new model differs too much. {loss} {cause()} "
                f"{'' if failed[0].are_classes else if_classes}To take it all the same, give "
                f"{Setting('accept_loss', True)}."
            )
        loss = f"{metadata.loss} This model was made with a loss. {loss}"
        metadata = replace(metadata, loss=loss.strip())
    origin = model.origin
    content = flatfile.write(replace(flatfile.read(origin.content), metadata=metadata))
    if len(origin.input_shape) == 2 and origin.time_axis == 0:
        return load(content, None, model.frame_size, model.name)
    return load(content, origin.time_axis, None, model.name)
