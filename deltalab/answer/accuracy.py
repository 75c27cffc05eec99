"""How often a model's decisions are a recording's labels."""

from dataclasses import dataclass

import numpy as np

from deltalab.engines.compiled import run_in_blocks
from deltalab.plan.plan import Plan
from deltalab.rewrite.labels import Classes, check_labels, checked_classes, truth_of


@dataclass(frozen=True, repr=False)
class Accuracy:
    overall: float
    by_label: dict[str, tuple[float, int]]  # the share that is right, of so many decisions
    about: str  # how labels became classes

    def __repr__(self) -> str:
        count = sum(decisions for _, decisions in self.by_label.values())
        first = (
            f"Accuracy: {self.overall:.1%} of {count:,} decisions, against the label of each "
            f"window's middle sample. {self.about}"
        )
        rows = (
            f"  {label[:40]!r}: {share:.1%} of {decisions:,}"
            for label, (share, decisions) in self.by_label.items()
        )
        return "\n".join([first.strip(), *rows])


def accuracy(
    plan: Plan, signal: np.ndarray, labels: np.ndarray, classes: Classes = None
) -> Accuracy:
    """On an int8 signal with a label for each sample. `classes` are the outputs' names."""
    check_labels(labels, signal)
    output, names = checked_classes(plan.model, classes)
    blocks = [(firsts, output.top(rows)) for firsts, rows in run_in_blocks(plan, signal)]
    firsts, decided = map(np.concatenate, zip(*blocks, strict=True))
    middles = np.asarray(labels, str)[firsts + plan.model.window // 2]
    truth, about, _ = truth_of(output, names, middles, decided, bool(classes))
    right = decided == truth
    by_label = {
        label: (float(right[middles == label].mean()), int(np.sum(middles == label)))
        for label in dict.fromkeys(middles.tolist())
    }
    return Accuracy(float(right.mean()), by_label, about)
