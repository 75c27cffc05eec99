"""How soon, and how reliably, a stream of decisions reports a change of activity."""

from dataclasses import dataclass

import numpy as np

from deltalab.engines.compiled import run
from deltalab.model.graph import Model
from deltalab.plan.search import make_plan
from deltalab.rewrite.outcomes import decisions_of, in_real_units

PHASES = 8  # a change can fall anywhere between two decisions, so several starts are pooled
NOTHING = -1  # the report before the first majority


@dataclass(frozen=True)
class Reaction:
    """Delays run from an activity's first sample to the first report of it, in seconds."""

    votes: int  # decisions in a vote
    accuracy: float  # the share of the time in which the report is right
    median: float  # infinite if most changes are missed
    worst: float  # of those that were not missed
    missed: float  # the share of changes that were not reported before the next
    false_alarms: float  # in a minute


@dataclass(frozen=True, eq=False)
class Track:
    """A model's class for every window of a signal. Those at any stride are among them."""

    decided: np.ndarray
    truth: np.ndarray  # for each sample
    rate: float  # Hz

    @classmethod
    def of(cls, model: Model, signal: np.ndarray, truth: np.ndarray, rate: float) -> "Track":
        outputs = in_real_units(model, run(make_plan(model, 1), signal))
        return cls(decisions_of(outputs).ravel(), truth, rate)

    @property
    def window(self) -> int:
        return len(self.truth) - len(self.decided) + 1

    @property
    def changes(self) -> np.ndarray:
        """The first sample of each activity that starts after the first window."""
        starts = np.flatnonzero(np.diff(self.truth)) + 1
        return starts[starts >= self.window]

    def votes(self, stride: int, vote: float) -> int:
        """The odd number of decisions that comes nearest to `vote` seconds."""
        return int(vote * self.rate / stride) // 2 * 2 + 1

    def reports(self, stride: int, vote: float, phase: int = 0) -> np.ndarray:
        """For each sample, the class that last had a majority of the votes."""
        decided, votes = self.decided[phase::stride], self.votes(stride, vote)
        winners = np.full(len(self.truth), NOTHING)
        moments = winners[self.window - 1 + phase :: stride]
        for candidate in np.unique(decided):
            counts = np.cumsum(decided == candidate)
            counts[votes:] = counts[votes:] - counts[:-votes]
            moments[2 * counts > votes] = candidate
        latest = np.maximum.accumulate(np.where(winners != NOTHING, np.arange(len(winners)), 0))
        return winners[latest]

    def react(self, stride: int, vote: float) -> Reaction:
        phases = np.unique(np.arange(PHASES) * min(stride, len(self.decided)) // PHASES)
        runs = [self.reports(stride, vote, phase) for phase in phases]
        delays = np.concatenate([self._delays(reports) for reports in runs]) / self.rate
        caught, votes = delays[np.isfinite(delays)], self.votes(stride, vote)
        memory = self.window + (votes - 1) * stride
        alarms = np.mean([self._false_alarms(reports, memory) for reports in runs])
        return Reaction(
            votes=votes,
            accuracy=float(
                np.mean([(reports == self.truth)[self.window - 1 :] for reports in runs])
            ),
            median=float(np.median(delays)),
            worst=float(caught.max()) if len(caught) else np.inf,
            missed=1 - len(caught) / len(delays),
            false_alarms=float(alarms / (len(self.decided) / self.rate / 60)),
        )

    def _delays(self, reports: np.ndarray) -> np.ndarray:
        right = np.append(np.flatnonzero(reports == self.truth), len(reports))
        starts = self.changes
        first = right[np.searchsorted(right, starts)]
        return np.where(first < np.append(starts[1:], len(reports)), first - starts, np.inf)

    def _false_alarms(self, reports: np.ndarray, memory: int) -> int:
        """Switches to a class that none of the samples behind the vote had."""
        switches = np.flatnonzero(np.diff(reports)) + 1
        return sum(
            reports[at] not in self.truth[max(0, at + 1 - memory) : at + 1] for at in switches
        )
