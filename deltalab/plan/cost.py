"""An estimate of a plan's cycles on its target. Reported figures always come from emulation."""

import functools
from collections import defaultdict

from deltalab.cores import Isa
from deltalab.kernels.kernel import Kernel, by_isa
from deltalab.plan.plan import Action, Plan, Run

SCHEDULE = "schedule"  # what a profile calls the work outside the layers


@functools.lru_cache(maxsize=2**14)  # the plans that are compared have most runs in common
def cycles_of(kernel: Kernel, isa: Isa, first: int, end: int) -> float:
    return kernel.cycles(isa, first, end)


def estimate_cycles(plan: Plan) -> float:
    """Cycles for one decision."""
    return sum(estimate_by_layer(plan).values())


def estimate_by_layer(plan: Plan) -> dict[str, float]:
    model, cycles = plan.model, defaultdict[str, float](float)
    isa = plan.target.isa
    pushes, per_byte = min(plan.stride, model.window), by_isa(isa, 0.7, 0.7, 5)
    cycles[SCHEDULE] = 50 + 12 * plan.stride + pushes * by_isa(isa, 28, 28, 40)
    cycles[SCHEDULE] += per_byte * (pushes * model.frame_size + model.output_size)
    for run in plan.runs:
        cycles[SCHEDULE] += 5 * plan.repeats(run)
        own = plan.kernels[run.layer].entry_cycles + _run_cycles(plan, run)
        if run in plan.spelled:
            own -= min(own / 2, plan.kernels[run.layer].spelling(run.end - run.first)[0])
        cycles[model.layers[run.layer].name] += own * plan.repeats(run)
    return cycles


def _run_cycles(plan: Plan, run: Run) -> float:
    isa = plan.target.isa
    if run.action is Action.COMPUTE:
        merges = run.layer in plan.folds and plan.folds[run.layer].edges_apart
        merge = 4 * plan.fold_kernel(run.layer).clear_cycles(isa) if merges else 0
        return merge + cycles_of(plan.kernels[run.layer], isa, run.first, run.end)
    kernel = plan.fold_kernel(run.layer)
    if run.action is Action.CLEAR:
        return kernel.clear_cycles(isa)
    return kernel.take_cycles(isa, plan.columns_done(run), run.end - run.first)
