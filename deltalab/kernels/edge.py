"""A convolution whose edges keep the sums of their taps on shared columns.

Here five taps read a source that has two edge columns (e) at each end of its shared ones (s).
A tap is padding and left out (.), added for each decision (+), or already in a set of sums (k).

    source     . . e e s s s s   ...   s s s s s e e . .
    column 0   . . + + k               k k k k +           column 27, the new shared one
           1     . + + + k               k k k k +                28
           2       + + k k k               k k k + +              29
           3         + + k k k               k k + + .            30
                                               k + + . .          31

In the next period every column lies one place further left, and its sets move with it.

On the left, a column is an edge after it has been shared, and has ever fewer shared taps. So as it
comes in, it leaves one set for each count of last taps that it will have. On the right, a column is
an edge before it is shared, and has ever more. So it has one set, which grows by its first taps.
The run of the new shared column does both. Edges go in pairs, which share each load of a weight,
so on the left both add the taps that either must.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from deltalab.kernels import text
from deltalab.kernels.conv import PairKernel
from deltalab.kernels.dot import loop_cycles
from deltalab.kernels.filter import OutputMode, word_table
from deltalab.kernels.kernel import Array, CallSite, Steady
from deltalab.model.ops import Conv

BIAS = -1  # in the place of a set of sums


class Job(NamedTuple):
    """Adds some taps of one column, or of two, to sets of sums. edge.h describes their ring."""

    due: int  # the column whose run does it
    column: int
    taps: range
    from_sets: list[int]  # one for each column
    to_sets: list[int]  # none, if the sums become the columns
    slots: tuple[tuple[int, int], ...] = ()  # for each column: tap 0's, and the first tap to widen


class EdgeKernel(PairKernel):
    name = "convolution, edges keep sums"
    serves = Conv
    straight = 0
    entry_cycles = 50
    most_steps = 7

    def applies(self) -> bool:
        if not (self.steady and self.steady.runs and self.read.stride == 1):
            return False
        shape = not self.has_second_axis and self.op.inputs % 4 == self.outputs % 4 == 0
        fits = shape and super().applies() and self.skips and not self.offset
        return fits and _sets_of(self.jobs) > 0

    def _taps_before(self, column: int, limit: int) -> int:
        """How many of a column's taps lie before the source's column `limit`."""
        return len(range(column - self.read.pad, limit, self.read.dilation)[: self.read.kernel])

    def _left(self, steady: Steady, pairs: list[range]) -> list[Job]:
        all_taps = self.read.kernel
        added = {}  # the taps that each pair adds for a decision
        for pair in pairs:
            first = min(self._taps_before(pair[-1], 0), all_taps - 1)
            first_kept = self._taps_before(pair[0], steady.oldest_tap)
            added[pair] = range(first, max(first_kept, first + 1))
        # A set builds on the one with fewer taps. With dilation, it would wait long for its turn.
        builds_on = self.read.dilation == 1
        base_set = BIAS
        base_tap = all_taps  # the first that it holds
        jobs: list[Job] = []
        for first_kept, group in groupby(pairs, lambda pair: added[pair].stop):
            alike = list(group)
            if first_kept == all_taps:
                jobs += [Job(p[0], p[0], added[p], [BIAS] * len(p), []) for p in alike]
                continue
            origin = _sets_of(jobs) - alike[0][0]  # column c has the set origin + c
            jobs += [Job(p[0], p[0], added[p], [origin + c for c in p], []) for p in alike]
            incoming = (pairs if builds_on else alike)[-1].stop
            new_set = origin + incoming - 1  # the ring has turned already
            taps = range(first_kept, base_tap)
            jobs.append(Job(steady.column, incoming, taps, [base_set], [new_set]))
            if builds_on:
                base_set = new_set
                base_tap = first_kept
        return jobs

    def _right(self, steady: Steady, pairs: list[range], first_set: int) -> list[Job]:
        new = steady.column
        new_run = next(run for run in steady.runs if new in run)
        first_unshared = new - self.read.pad + self.read.reach + 1  # of the source
        kept = 0  # taps in the set of the column that moves into this pair
        jobs: list[Job] = []
        for pair in reversed(pairs):
            left, right = pair[0], pair[-1]
            sets = [first_set + column - new for column in pair]
            end = max(self._taps_before(left, self.sources[0].columns), 1)
            growing = []
            if right > new:
                shared = min(self._taps_before(right, first_unshared), end - 1)
                if shared > kept:
                    start = sets[-1] if kept else BIAS
                    growing.append(Job(new, right, range(kept, shared), [start], sets[-1:]))
                kept = shared
            starts = sets if kept else [BIAS] * len(pair)
            # A tap that is shared for the left column only is done with the right's, and kept.
            is_split = kept < min(self._taps_before(left, first_unshared), end - 1)
            if is_split and left < right < new_run.stop:
                both = [sets[0], max(sets[1] + 1, _sets_of(jobs))]  # the right one's is spare
                growing.append(Job(new, left, range(kept, kept + 1), starts, both))
                kept += 1
                starts = both
            jobs = [*growing, Job(left, left, range(kept, end), starts, []), *jobs]
        return jobs

    @cached_property
    def jobs(self) -> list[Job]:
        steady = self.steady
        assert steady
        pairs = [  # in a run of odd length, the first column is alone
            range(max(run.start, last - 1), last + 1)
            for run in steady.runs
            for last in run[::-2][::-1]
        ]
        left = self._left(steady, [pair for pair in pairs if pair[0] < steady.column])
        right = [pair for pair in pairs if pair[0] >= steady.column]
        jobs = left + self._right(steady, right, _sets_of(left))
        jobs.sort(key=lambda job: (job.due, not job.to_sets))
        return [job for run in steady.runs for job in self._in_the_patch(jobs, run)]

    def _in_the_patch(self, jobs: list[Job], run: range) -> Iterator[Job]:
        """Without dilation, neighbours overlap there, and a run widens most columns only once."""
        taps = self.read.kernel
        held: dict[int, int] = {}  # by slot: the column whose tap 0 it would be
        for job in (job for job in jobs if job.due in run):
            for k in range(len(job.from_sets)):
                slot = k * taps
                missing = list(job.taps)
                if self.read.dilation == 1:
                    slot = (job.column - run.start) % (taps + 1) + k
                    missing = [j for j in job.taps if held.get(slot + j) != job.column + k + j]
                    held |= {slot + j: job.column + k + j for j in job.taps}
                job = job._replace(slots=(*job.slots, (slot, min(missing, default=job.taps.stop))))
            yield job

    @property
    def patch_size(self) -> int:
        return 2 * self.depth + (self.tap_size if self.read.dilation == 1 else 0)

    @property
    def state(self) -> list[Array]:
        assert self.steady
        words = self.steady.phases * (1 + _sets_of(self.jobs) * self.outputs)
        return [Array(f"{self.layer.name}_edge_sums", 4, words), *super().state]

    def spelling(self) -> tuple[float, int]:
        return 0, 0

    def cycles(self, columns: range) -> float:
        if not self.on_dsp:
            return super().cycles(columns) + 10
        return sum(self._job_cycles(job) for job in self.jobs if job.due in columns)

    def passes(self, columns: range) -> float:
        return sum(len(job.taps) for job in self.jobs if job.due in columns) / self.read.kernel

    def _job_cycles(self, job: Job) -> float:
        count = len(job.slots)
        group = loop_cycles(len(job.taps) * self.tap_size, 8 + 11 * count, 7) + 5 + 15 * count
        if not job.to_sets:
            group += 13 + 4 * count * self.mode.cycles
        widened = sum(job.taps.stop - first for _, first in job.slots)
        return 80 + self.outputs // 4 * group + widened * (25 + self.widen_cycles)

    def call(self, site: CallSite) -> list[str]:
        """Jobs that differ only in their columns, two apart, share a loop."""
        assert self.steady
        groups = np.arange(self.outputs).reshape(-1, 4)
        biases = word_table(self.group_entry(group)[0] for group in groups)
        body = [
            *text.array("uint32_t", "biases", biases.items).splitlines(),
            f"const dl_edge e = {{{self.steady.part_of(self.state[0])}, {_sets_of(self.jobs)}}};",
            "int i;",
            *text.block(f"if (first == {self.steady.column})", ["dl_edge_turn(e);"]),
        ]
        site.constants.definitions.append(f"DL_EDGE_WIDEN({self.layer.name}_widen, {self.filter})")
        loops: list[tuple[list[str], list[int]]] = []
        for job in self.jobs:
            lines = self._job(site, job)
            if not loops or loops[-1][0] != lines or loops[-1][1][-1] != job.due - 2:
                loops.append((lines, []))
            loops[-1][1].append(job.due)
        for lines, dues in loops:
            body += text.rolled(f"DL_EACH_JOB({dues[0]}, {dues[-1]})", lines)
        return text.if_dsp(body, super().call(site))

    def _job(self, site: CallSite, job: Job) -> list[str]:
        def moving(place: int) -> str:
            """With the loop, whose `at` is where the job is due."""
            return text.linear((1, "at"), (place - job.due, ""))

        def sums(place: int) -> str:
            return "biases" if place == BIAS else f"dl_edge_set({self.filter}, e, {moving(place)})"

        overlaps = self.read.dilation == 1
        spacing = self.tap_size if overlaps else self.pair_spacing(site)
        patch = text.linear((1, "s->patch"), (job.slots[0][0] * self.tap_size, ""))
        lines = []
        for k, (_, first) in enumerate(job.slots):
            lines.append(f"i = {moving(job.column + k)};")
            entry = text.linear((1, patch), (k * spacing, ""), (self.tap_size, "j"))
            widen = f"{self.layer.name}_widen({entry}, {site.tap(self.read, 'j')});"
            if first < job.taps.stop:
                loop = f"for (int j = {first}; j < {job.taps.stop}; j++)"
                lines += text.rolled(loop, [widen], unrolled=overlaps)
            out = sums(job.to_sets[k]) if job.to_sets else site.out
            lines.append(f"int8_t *const out_{k} = {out};")
        mode = OutputMode.TOTALS if job.to_sets else self.mode
        steps = self.round_steps + (k == 0 or bool(job.to_sets))  # as dl_edge_round
        routine = site.constants.routine("edge.S", "edge", 2 * spacing * k, mode, steps)
        taps = f"{patch}, {job.taps.start}, {job.taps.stop}, {k + 1}, {int(bool(job.to_sets))}"
        places = f"{sums(job.from_sets[0])}, {sums(job.from_sets[k])}, out_0, out_{k}"
        return [*lines, f"dl_edge_job({self.filter}, {routine}, {self.ram}, {taps}, {places});"]

    def routines(self, site: CallSite) -> text.Fields:
        return {}


def _sets_of(jobs: list[Job]) -> int:
    return 1 + max((place for job in jobs for place in job.to_sets), default=-1)
