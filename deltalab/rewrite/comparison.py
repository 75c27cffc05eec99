"""How closely a model follows the one that it was made of, output by output and class by class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deltalab.errors import Refused, Setting
from deltalab.formats import flatfile
from deltalab.lower.importer import load
from deltalab.model.ends import Output
from deltalab.model.graph import Model
from deltalab.rewrite.labels import Classes, checked_classes, share_matched, truth_of
from deltalab.typed import listed, shown

FEW = 10  # decisions of a class, too few to judge it by
FEW_WINDOWS = 100
_ONLY = "the output"
MOST_CHANNELS = 12  # of a signal; more are features, of which some may well be idle
ERROR_PER_DISAGREEMENT = 2.5  # an error of a quarter of the spread turns about a tenth of all signs


class Kept(NamedTuple):
    share: float  # of the original's decisions for a class, which the new model makes too
    name: str
    decisions: int

    @property
    def is_lost(self) -> bool:
        return self.share < 0.5 and self.decisions >= FEW


@dataclass(frozen=True)
class OutputComparison:
    name: str
    error: float  # the RMS difference, as a share of the original's standard deviation
    means: tuple[float, float]
    agreement: float | None  # None for what is no class
    classes: tuple[Kept, ...]  # the worst first
    lost: tuple[int, ...]  # places in it whose values have all but gone
    by_error: bool  # whether its size counts, and not only its class
    worst: str = ""  # about a value whose own error is far larger

    @property
    def closeness(self) -> float:
        by_size = 1 - self.error / ERROR_PER_DISAGREEMENT if self.by_error else 1
        return min(by_size, 1 if self.agreement is None else self.agreement)

    def faults(self, least: float) -> list[str]:
        where = "" if self.name == _ONLY else f"in {self.name}, "
        found = [
            f"{where}{kept.name} keeps {kept.share:.0%} of its {kept.decisions:,} decisions"
            for kept in self.classes
            if kept.is_lost
        ]
        if self.lost:
            places = listed([*map(str, self.lost)])
            found.append(f"{self.name} loses its values at {places}, counting from 0")
        if self.agreement is not None and self.agreement < least:
            found.append(f"{self.agreement:.1%} of the decisions of {self.name} agree")
        elif self.closeness < least:
            found.append(self.about_error())
        return found

    def about_error(self) -> str:
        said = f"{self.name} has an error of {self.error:.1%} of its spread"
        moved = ", and its mean goes from {} to {}".format(*map(shown, self.means))
        return (said + moved if self.by_error else said) + self.worst

    def __str__(self) -> str:
        said = self.about_error()
        if self.agreement is None:
            return f"{said[0].upper()}{said[1:]}."
        each = [f"{kept.name} {kept.share:.1%} of {kept.decisions:,}" for kept in self.classes]
        return f"{self.agreement:.1%} of the decisions agree, and {said}. Kept: {listed(each)}."


@dataclass(frozen=True, repr=False)
class Comparison:
    decisions: int
    outputs: tuple[OutputComparison, ...]  # the worst first
    accuracy: tuple[float, float] | None  # of the original, and of the new model
    about_labels: str
    classes: tuple[str, ...]  # their names, where those are known
    cautions: tuple[str, ...]  # why the recording proves little

    @property
    def agreement(self) -> float:
        """That of the worst output. One that is no class counts by its error."""
        each = (o.closeness if o.agreement is None else o.agreement for o in self.outputs)
        return max(0, min(each))

    @property
    def error(self) -> float:
        return max(each.error for each in self.outputs)

    def faults(self, least: float) -> list[str]:
        """What is lost, if the agreement must be `least`."""
        return [fault for each in self.outputs for fault in each.faults(least)]

    def __repr__(self) -> str:
        lines = [f"Against the original, on {self.decisions:,} windows:", *map(str, self.outputs)]
        if self.accuracy:
            before, after = self.accuracy
            lines.append(
                f"Accuracy is {before:.1%} before, and {after:.1%} after. {self.about_labels}"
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
    (own, names), accuracy, about = checked_classes(model, classes), None, ""

    def decided_by(output: Output) -> np.ndarray:
        values = expected[model.outputs.index(output)].reshape(len(rows), -1)
        return values.argmax(axis=1) if output.size > 1 else (values[:, 0] > output.threshold) * 1

    if labels is not None:
        others = [each for each in model.outputs if each.kind == "scores" and _is_vector(each)]
        heads = [own] if names else [own, *others]
        own = max(heads, key=lambda each: share_matched(labels, decided_by(each)))
        decided = decided_by(own)
        truth, about, names = truth_of(own, names, labels, decided, bool(classes))
        accuracy = float(np.mean(decided == truth)), float(np.mean(own.top(rows) == truth))
        about = f"A window counts as its middle sample's label. {about}".strip()
        if not names and own is not model.deciding:  # names keep the choice in the file
            names = tuple(map(str, range(own.classes)))
    found = []
    for number, (output, old) in enumerate(zip(model.outputs, expected, strict=True)):
        name = f"output {number}" if len(expected) > 1 else _ONLY
        are_classes = output is own and (bool(names) or labels is not None)
        found.append(_compare(output, name, old, rows, names if are_classes else None))
    cautions = [
        f"The original always decided the same in {each.name}, so the agreement proves little: "
        "give a recording with every class in it."
        for each in found
        if len(each.classes) == 1
    ]
    if len(rows) < max(FEW_WINDOWS, FEW * overlap):
        cautions.append("So few separate windows prove little: give a longer recording.")
    if accuracy and accuracy[0] < 1.5 / own.classes < 0.75:
        cautions.append(
            "The original is hardly better than chance here: check the recording's columns and "
            "units, the input's layout, and the classes' order."
        )
    found.sort(key=lambda each: (not each.faults(0), each.closeness))
    return Comparison(len(rows), tuple(found), accuracy, about, names, tuple(cautions))


def _compare(
    output: Output, name: str, old: np.ndarray, rows: np.ndarray, names: Sequence[str] | None
) -> OutputComparison:
    """`names` is None unless the output is known to stand for classes."""
    new = output.real(rows).astype(float)
    old = old.reshape(new.shape).astype(float)
    error = np.sqrt(np.mean((new - old) ** 2)) / (old.std() or np.abs(old).max() or 1)
    channels = _by_channel(old, output), _by_channel(new, output)
    means, lost = (float(old.mean()), float(new.mean())), _lost(*channels, output)
    could_be_a_logit = output.size == 1 and old.min() < 0 < old.max()
    # Logits have both signs, and probabilities stay below 1.
    may_be_values = _is_vector(output) and names is None
    if are_measures := may_be_values and old.min() > 0 and old.max() > 1.001:
        error = _own_errors(*channels).max()
    errors, worst = _own_errors(*channels), ""
    is_no_class = are_measures or (output.kind == "values" and not could_be_a_logit)
    is_signed = may_be_values and old.min() < 0 < old.max()  # logits, or a regression
    if (is_no_class or is_signed) and errors.max() > max(0.1, 2 * error):
        worst = f" (the value at {errors.argmax()} alone has {errors.max():.0%} of its own)"
    if is_no_class:
        return OutputComparison(name, float(error), means, None, (), lost, True, worst)
    if output.kind == "scores":
        before, after = old.argmax(axis=1 + output.axis), new.argmax(axis=1 + output.axis)
        labels = [f"class {n}" for n in range(output.shape[output.axis])]
    else:
        before, after = (old > output.threshold) * 1, (new > output.threshold) * 1
        labels = ["no", "yes"]
        if 1 < output.size <= 64:  # the yes of each flag is a class
            places = np.arange(1, output.size + 1).reshape(output.shape)
            before, after = before * places, after * places
            labels = ["no", *(f"flag {n}" for n in range(output.size))]
    if names and len(names) == len(labels) and not all(map(str.isdecimal, names)):
        labels = [f"class {n} ({each[:40]!r})" for n, each in enumerate(names)]
    counts = np.bincount(before.ravel())
    same = np.bincount(before[before == after], minlength=len(counts))
    kept = sorted(
        Kept(same[n] / counts[n], labels[n], int(counts[n])) for n in np.flatnonzero(counts)
    )
    agreement = float(np.mean(before == after))
    # Outputs that are no probabilities, and of which one is always the largest, may be values.
    by_error = output.kind == "values" or bool(len(kept) == 1 < np.abs(old).max())
    return OutputComparison(
        name, float(error), means, agreement, tuple(kept), lost, by_error, worst
    )


def _own_errors(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Each value's, as a share of its own spread or, if it never changes, of its size."""
    spreads = np.where(np.ptp(old, axis=0) > 0, old.std(axis=0), np.abs(old[0]))
    return np.sqrt(np.mean((new - old) ** 2, axis=0)) / np.where(spreads > 0, spreads, 1)


def _is_vector(output: Output) -> bool:
    return max(output.shape, default=1) == output.size <= 64


def _by_channel(values: np.ndarray, output: Output) -> np.ndarray:
    """As [samples, channels]. Those are a vector's values, or a waveform's shortest axis."""
    sizes = [size for size in output.shape if size > 1]
    is_waveform = len(sizes) > 1 and output.kind == "values" and min(sizes) <= MOST_CHANNELS
    if not sizes or not (is_waveform or _is_vector(output)):
        return values.reshape(-1, 1)
    return np.moveaxis(values, 1 + output.shape.index(min(sizes)), -1).reshape(-1, min(sizes))


def _lost(old: np.ndarray, new: np.ndarray, output: Output) -> tuple[int, ...]:
    """The channels whose variation and size both vanish in a few levels."""
    error, size = (np.sqrt(np.mean(each**2, axis=0)) for each in (new - old, old))
    flat = np.ptp(new, axis=0) < 3.5 * output.quantisation.scale
    lost = flat & (error > old.std(axis=0) / 4) & (error > size / 5) & (error > 0.02)
    return tuple(np.flatnonzero(lost).tolist())


def judged(model: Model, found: Comparison, least: float, accept_loss: bool, cause: str) -> Model:
    """The model with its classes' names. If it loses too much, it is refused or must say so."""
    said = replace(model.metadata, classes=found.classes)
    if faults := found.faults(least):
        loss = f"On {found.decisions:,} windows against the original, {'; '.join(faults[:6])}."
        if not accept_loss:
            way_out = " To take it all the same, give ", Setting("accept_loss", True), "."
            raise Refused(f"The new model differs too much. {loss}{cause}", *way_out)
        said = replace(said, loss=f"{said.loss} This model was made with a loss. {loss}".strip())
    if said == model.metadata:
        return model
    content = flatfile.write(replace(flatfile.read(model.origin.content), metadata=said))
    flat = len(model.origin.input_shape) == 2 and model.origin.time_axis == 0
    axis, frame_size = (None, model.frame_size) if flat else (model.origin.time_axis, None)
    return load(content, axis, frame_size, model.name)
