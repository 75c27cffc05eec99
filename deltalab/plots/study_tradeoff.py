"""What a stride buys in detection delay, and what it costs in battery life."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from deltalab.answer.labels import Classes, class_numbers
from deltalab.cores.devices import DEFAULT_DEVICE, Device, device_named
from deltalab.errors import Refused, check_number, whole_number
from deltalab.measurement.cmsis import recorded_cmsis
from deltalab.measurement.energy import Assumptions
from deltalab.measurement.jobs import in_parallel
from deltalab.measurement.measure import Measurement, measure
from deltalab.measurement.verdict import judge
from deltalab.model.graph import Model
from deltalab.plan.plan import Variant
from deltalab.plan.search import MAX_STRIDE, make_plan
from deltalab.plots.study_detection import Reaction, Track
from deltalab.rewrite.unpadding import without_padding

MOST_MACS = 5 * 10**10  # for the decisions at stride 1; a longer recording is cut


class Way(StrEnum):
    CMSIS = "CMSIS-NN per window"
    WINDOW = "tuned per-window"  # stands in where CMSIS-NN was not recorded
    DELTA = "delta"
    UNPADDED = "unpadded delta"


@dataclass(frozen=True)
class Point:
    way: Way
    stride: int
    reaction: Reaction
    days: float  # of battery life: the geometric middle of the estimate's range
    keeps_up: bool


class StrideStudy:
    """A model on an int8 signal with a label for each sample, run in each of its `ways`."""

    def __init__(
        self,
        model: Model,
        signal: np.ndarray,
        labels: np.ndarray,
        classes: Classes = None,
        device: str | Device = DEFAULT_DEVICE,
        assumptions: Assumptions | None = None,
        spliced: bool = False,
    ) -> None:
        self.model, self.device, self.spliced = model, device_named(device), spliced
        self.assumptions = assumptions or Assumptions()
        self.rate = self.assumptions.sample_rate
        truth, self.about_labels = class_numbers(model, signal, labels, classes)
        most = max(4 * model.window, MOST_MACS // max(1, make_plan(model).macs_per_decision))
        self.cut, signal, truth = len(signal) > most, signal[:most], truth[:most]
        self._cmsis = recorded_cmsis(model, self.device.core)
        self.baseline = Way.CMSIS if self._cmsis else Way.WINDOW
        self.track = Track.of(model, signal, truth, self.rate)
        if not len(self.track.changes):
            raise Refused(
                "The label never changes after the first window, so there is no delay to measure: "
                "give a recording with several activities."
            )
        self._runs = dict.fromkeys([self.baseline, Way.DELTA], (model, self.track))
        if (found := without_padding(model)) and found.model.window <= self.track.changes[-1]:
            self._runs[Way.UNPADDED] = found.model, Track.of(found.model, signal, truth, self.rate)
        self._measured: dict[tuple[Way, int], Measurement] = {}

    def __repr__(self) -> str:
        kind = "spliced from separate recordings" if self.spliced else "as your recording has them"
        minutes = len(self.track.truth) / self.rate / 60
        return (
            f"{self.model.name} on {'the first ' * self.cut}{minutes:.1f} minutes with "
            f"{len(self.track.changes)} changes of activity, {kind}. {self.about_labels}"
        ).strip()

    @property
    def ways(self) -> list[Way]:
        return list(self._runs)

    @property
    def strides(self) -> list[int]:
        """The powers of two up to four windows."""
        return [2**n for n in range(min(4 * self.model.window, MAX_STRIDE).bit_length())]

    def _measure(self, way: Way, stride: int) -> Measurement:
        if self._cmsis and way is Way.CMSIS:  # a window costs the same at any stride
            return replace(self._cmsis.measurement, stride=stride)
        if (way, stride) not in self._measured:
            variant = Variant.TUNED_WINDOW if way is Way.WINDOW else Variant.TUNED_DELTA
            model, target = self._runs[way][0], self.device.target
            self._measured[way, stride] = measure(model, stride, None, variant, target)
        return self._measured[way, stride]

    def _battery(self, measurement: Measurement) -> tuple[float, bool]:
        verdict = judge(measurement, self.device, self.assumptions)
        return verdict.days, verdict.load.worst <= 1

    def point(self, way: Way, stride: int, vote: float) -> Point:
        """`vote` is the seconds of decisions of which a class needs a majority."""
        check_number("vote", vote, zero=True)
        reaction = self._runs[way][1].react(whole_number("stride", stride, MAX_STRIDE), vote)
        return Point(way, stride, reaction, *self._battery(self._measure(way, stride)))

    def points(self, strides: Sequence[int], vote: float) -> list[Point]:
        jobs = [(way, stride) for way in self.ways for stride in strides]
        in_parallel(
            lambda job: self._measure(*job),
            [job for job in jobs if job not in self._measured and job[0] is not Way.CMSIS],
        )
        return [self.point(way, stride, vote) for way, stride in jobs]

    def rival(self, point: Point, vote: float) -> Point:
        """Per window, at the smallest stride that keeps up and lasts as long as `point`."""
        window = self._measure(self.baseline, 1)

        def lasts(stride: int) -> bool:
            days, keeps_up = self._battery(replace(window, stride=stride))
            return keeps_up and days >= point.days

        stride = 1 + bisect.bisect(range(1, MAX_STRIDE), False, key=lasts)
        return self.point(self.baseline, stride, vote)
