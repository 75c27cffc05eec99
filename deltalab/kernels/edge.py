"""A convolution whose edges keep the sums of their taps on shared columns."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.conv import PairKernel
from deltalab.kernels.dot import group_channels, loop_cycles
from deltalab.kernels.filter import OutputMode, word_table
from deltalab.kernels.kernel import Array, CallSite, Steady, Workspace
from deltalab.model.ops import Across, Conv

BIAS = -1  # in the place of a set of sums


class Job(NamedTuple):
    """Adds some taps of one column, or of two, to sets of sums. edge.h describes their ring."""

    at: int  # the column whose run does it
    column: int
    taps: range
    starts: list[int]
    ends: list[int]  # none, if the sums become the columns
    slots: tuple[tuple[int, int], ...] = ()  # for each column: tap 0's, and the first tap to widen


class EdgeKernel(PairKernel):
    name = "convolution, edges keep sums"
    header = "edge.h"
    serves = Conv
    straight = 0

    def applies(self) -> bool:
        if not (self.steady and self.steady.runs and self.read.stride == 1):
            return False
        shape = self.op.across == Across() and self.op.inputs % 4 == self.outputs % 4 == 0
        fits = shape and super().applies() and self.skips and not self.offset
        return fits and _sets_of(self.jobs) > 0

    def _taps_before(self, column: int, limit: int) -> int:
        """How many of a column's taps lie before the source's column `limit`."""
        return len(range(column - self.read.pad, limit, self.read.dilation)[: self.read.kernel])

    def _left(self, steady: Steady, pairs: list[range]) -> list[Job]:
        """A column keeps the sums of its last taps, one for each count of them that a pair uses."""
        size, jobs, sets, done, start = self.read.kernel, [], 0, 0, BIAS
        firsts = {pair: min(self._taps_before(pair[-1], 0), size - 1) for pair in pairs}
        ends = {p: max(self._taps_before(p[0], steady.oldest_tap), firsts[p] + 1) for p in pairs}
        for end in sorted(set(ends.values()), reverse=True):
            own = [pair for pair in pairs if ends[pair] == end]
            builds_on = self.read.dilation == 1  # otherwise a set would wait long for its turn
            top, place = (pairs if builds_on else own)[-1][-1], sets - own[0][0]
            for pair in own:
                starts = [place + column if end < size else BIAS for column in pair]
                jobs.append(Job(pair[0], pair[0], range(firsts[pair], end), starts, []))
            if end < size:
                taps, sets = range(end, size - done), place + top + 1
                jobs.append(Job(steady.column, top + 1, taps, [start], [sets - 1]))
                done, start = (size - end, sets - 1) if builds_on else (0, BIAS)
        return jobs

    def _right(self, steady: Steady, pairs: list[range], place: int) -> list[Job]:
        """A column has one sum, which grows by its first taps as they become shared."""
        new, jobs, done = steady.column, list[Job](), 0
        unshared = new - self.read.pad + self.read.reach + 1
        for pair in reversed(pairs):
            a, b, sets = pair[0], pair[-1], [place + column - new for column in pair]
            end, own = max(self._taps_before(a, self.sources[0].columns), 1), []
            shared = min(self._taps_before(b, unshared), end - 1) if b > new else done
            if shared > done:
                start = sets[-1] if done else BIAS
                own.append(Job(new, b, range(done, shared), [start], sets[-1:]))
            done, starts = shared, sets if shared else [BIAS] * len(pair)
            # A tap that is shared for the first column only is done with the second's, and kept.
            is_split = done < min(self._taps_before(a, unshared), end - 1)
            if is_split and a < b < dict(steady.runs)[new]:
                spare = max(sets[1] + 1, _sets_of(jobs))
                own.append(Job(new, a, range(done, done + 1), starts, [sets[0], spare]))
                done, starts = done + 1, [sets[0], spare]
            jobs = [*own, Job(a, a, range(done, end), starts, []), *jobs]
        return jobs

    @cached_property
    def jobs(self) -> list[Job]:
        steady = self.steady
        assert steady
        pairs = [
            range(max(first, at), at + 2)
            for first, end in steady.runs
            for at in range(first - (end - first) % 2, end, 2)
        ]
        left = self._left(steady, [pair for pair in pairs if pair[0] < steady.column])
        right = [pair for pair in pairs if pair[0] >= steady.column]
        jobs = left + self._right(steady, right, _sets_of(left))
        jobs.sort(key=lambda job: (job.at, not job.ends))
        return [job for run in steady.runs for job in self._in_the_patch(jobs, range(*run))]

    def _in_the_patch(self, jobs: list[Job], run: range) -> Iterator[Job]:
        """Without dilation, neighbours overlap there, and a run widens most columns only once."""
        size, dilation, held = self.read.kernel, self.read.dilation, dict[int, int]()
        for job in (job for job in jobs if job.at in run):
            for k in range(len(job.starts)):
                slot = (job.column - run.start) % (size + 1) + k if dilation == 1 else k * size
                own = {slot + j: job.column + k + j * dilation for j in job.taps}
                new = [at - slot for at in own if held.get(at) != own[at] or dilation > 1]
                job = job._replace(slots=(*job.slots, (slot, min(new, default=job.taps.stop))))
                held |= own
            yield job

    @property
    def workspace(self) -> Workspace:
        return Workspace(patch=2 * self.depth + self.tap_size * (self.read.dilation == 1))

    @property
    def state(self) -> list[Array]:
        assert self.steady
        words = self.steady.phases * (1 + _sets_of(self.jobs) * self.outputs)
        return [Array(f"{self.layer.name}_edge_sums", 4, words), *super().state]

    def spelling(self, columns: int) -> tuple[float, float]:
        return 0, math.inf

    def cycles(self, isa: Isa, first: int, end: int) -> float:
        if isa is not Isa.DSP or self.mode is None:
            return super().cycles(isa, first, end) + 10
        cycles = 20.0
        for job in (job for job in self.jobs if first <= job.at < end):
            count, widened = len(job.slots), sum(job.taps.stop - new for _, new in job.slots)
            group = loop_cycles(len(job.taps) * self.tap_size, 8 + 11 * count, 7) + 5 + 15 * count
            group += 0 if job.ends else 13 + 4 * count * self.mode.cycles
            cycles += 80 + self.outputs // 4 * group + widened * (25 + self.widen_cycles(isa, 1))
        return cycles

    def call(self, site: CallSite) -> list[str]:
        """Jobs that differ only in their columns share a loop."""
        assert self.steady
        about, name = self.filter(site), self.layer.name
        groups = np.arange(self.outputs).reshape(-1, 4)
        biases = word_table([group_channels(self.rows, own, False)[0] for own in groups])
        body = [
            *text.array("uint32_t", "biases", biases.items).splitlines(),
            f"const dl_edge e = {{{self.steady.own_part(self.state[0])}, {_sets_of(self.jobs)}}};",
            "int i;",
            *text.block(f"if (first == {self.steady.column})", ["dl_edge_turn(e);"]),
        ]
        site.constants.definitions.append(f"DL_EDGE_WIDEN({name}_widen, {about})")
        texts = [(job.at - 2 * n, self._job(site, job), job.at) for n, job in enumerate(self.jobs)]
        for (_, lines), same in groupby(texts, lambda each: each[:2]):
            ats = [at for *_, at in same]
            body += ["DL_ROLLED", *text.block(f"DL_EACH_JOB({ats[0]}, {ats[-1]})", lines)]
        return text.if_dsp(body, super().call(site))

    def _job(self, site: CallSite, job: Job) -> list[str]:
        assert self.mode is not None
        about, size, is_band = self.filter(site), self.tap_size, self.read.dilation == 1
        spacing = size if is_band else self.pair_spacing(site)
        patch, lines = text.linear((1, "s->patch"), (job.slots[0][0] * size, "")), []

        def sums(place: int) -> str:
            at = text.linear((1, "at"), (place - job.at, ""))
            return "biases" if place == BIAS else f"dl_edge_set({about}, e, {at})"

        for k, (_, new) in enumerate(job.slots):
            entry = text.linear((1, patch), (k * spacing, ""), (size, "j"))
            widen = f"{self.layer.name}_widen({entry}, {site.tap(self.read, 'j')});"
            loop = text.block(f"for (int j = {new}; j < {job.taps.stop}; j++)", [widen])
            lines += [f"i = {text.linear((1, 'at'), (job.column + k - job.at, ''))};"]
            if new < job.taps.stop:
                lines += ["DL_UNROLL" if is_band else "DL_ROLLED", *loop]
            lines += [f"int8_t *const out_{k} = {sums(job.ends[k]) if job.ends else site.out};"]
        traits = 2 * spacing * k, OutputMode.TOTALS if job.ends else self.mode
        routine = site.constants.routine(["edge.S"], "edge", *traits)
        taps = f"{patch}, {job.taps.start}, {job.taps.stop}, {k + 1}, {int(bool(job.ends))}"
        places = f"{sums(job.starts[0])}, {sums(job.starts[k])}, out_0, out_{k}"
        return [*lines, f"dl_edge_job({about}, {routine}, {self.weights}, {taps}, {places});"]

    def routines(self, site: CallSite, mode: OutputMode) -> text.Fields:
        return {}


def _sets_of(jobs: list[Job]) -> int:
    return 1 + max((end for job in jobs for end in job.ends), default=-1)
