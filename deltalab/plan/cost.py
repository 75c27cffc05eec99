"""An estimate of a plan's cycles on its target. Reported figures always come from emulation."""

import functools
from math import ceil

from deltalab.kernels.dot import DotKernel
from deltalab.kernels.kernel import Kernel
from deltalab.plan.plan import Action, Plan, Run

SCHEDULE = "schedule"  # what a profile calls the work outside the layers
ENTRY_BYTES = 45  # of code that a run brings into the cache, for each cycle of its entry
CALL_CYCLES = 120  # for one more call of a routine, with the wait for its code
STALLS_PER_BYTE = 1 / 8  # loads of weights from flash do not overlap with those of inputs


@functools.lru_cache(maxsize=2**14)  # the plans that are compared have most runs in common
def cycles_of(kernel: Kernel, columns: range) -> float:
    return kernel.cycles(columns)


def estimate_cycles(plan: Plan) -> float:
    """Cycles for one decision."""
    model = plan.model
    by_isa = next(iter(plan.kernels.values())).by_isa
    pushes = min(plan.stride, model.window)
    cycles = 50 + 12 * plan.stride + pushes * by_isa(28, 28, 40)
    cycles += (pushes * model.frame_size + model.output_size) * by_isa(0.7, 0.7, 5)
    for run in plan.runs:
        kernel = plan.kernels[run.layer]
        work = kernel.entry_cycles * (1 + ENTRY_BYTES * kernel.fetch_waits) + _run_cycles(plan, run)
        if run in plan.spelled:
            work -= min(work / 2, len(run.columns) * spelling_gain(kernel))
        cycles += (5 + work) * plan.repeats(run)
    if plan.device and plan.flash.wait_states:
        cycles += sum(weight_waits(plan, *item) for item in plan.dot_kernels.items())
    return cycles


def spelling_gain(kernel: Kernel) -> float:
    """Cycles that a column saves by having code of its own."""
    saved, code = kernel.spelling()
    return saved - code * kernel.spelled_fetches * kernel.fetch_waits


def weight_waits(plan: Plan, index: int, kernel: DotKernel) -> float:
    """What a decision loses on the plan's part, against weights in RAM that is theirs for good."""
    flash = plan.flash
    runs = plan.steps[index, Action.COMPUTE, 0]
    passes = sum(kernel.passes(run.columns) * plan.repeats(run) for run in runs)
    bursts = plan.bursts[index]
    misses = passes
    if kernel.table_bytes <= flash.data_cache:
        misses = min(bursts, passes) if plan.table_bytes > flash.data_cache else 0
    per_byte = flash.wait_states / flash.line
    stalls = passes * STALLS_PER_BYTE if plan.target.overlaps_loads else 0
    cycles = max(0, kernel.table_bytes - kernel.ram_bytes) * (misses * per_byte + stalls)
    if kernel.borrows:
        copying = kernel.ram_bytes * (per_byte + kernel.by_isa(0.7, 0.7, 1.1))
        cycles += bursts * (CALL_CYCLES + copying)
    if kernel.is_split:
        cycles += passes * (CALL_CYCLES + kernel.by_isa(0, 0, 3.3 * kernel.depth))
    return cycles


def _run_cycles(plan: Plan, run: Run) -> float:
    if run.layer not in plan.folds:
        return cycles_of(plan.kernels[run.layer], run.columns)
    kernel = plan.fold_kernel(run.layer)
    if run.action is Action.CLEAR:
        return kernel.clear_cycles()
    if run.action is Action.COMPUTE:
        merge = 4 * kernel.clear_cycles() if plan.folds[run.layer].edges_apart else 0
        return merge + kernel.cycles(run.columns)
    count = len(run.columns)
    windows = plan.columns_done(run) / count  # that each column goes to
    return windows * kernel.take_cycles(count, ceil(count / kernel.columns_per_call))
