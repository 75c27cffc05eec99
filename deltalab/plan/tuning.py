"""What makes a plan faster without changing its work: code for each column, and weights in RAM."""

from dataclasses import replace

from deltalab.cores import Isa
from deltalab.plan.cost import estimate_cycles, spelling_gain, weight_waits
from deltalab.plan.plan import Action, Plan, Run

SPELLED_BYTES = 8192  # of flash at most, so that a small model stays small
WORTH_SPELLING = 0.02  # of the cycles, to be saved by that many bytes


def spelled_out(plan: Plan) -> Plan:
    """Where finding the columns takes much of the time, each gets code with its own constants."""
    if plan.target.isa is not Isa.DSP:
        return plan
    least_gain = WORTH_SPELLING * estimate_cycles(plan) / SPELLED_BYTES  # for each byte
    candidates = []
    for (index, action, _), runs in plan.steps.items():
        kernel = plan.kernels[index]
        columns = sum(len(run.columns) for run in runs)
        gain = spelling_gain(kernel)
        code = kernel.spelling()[1]
        is_plain = action is not Action.SPREAD and not kernel.op.recurrent_state
        if is_plain and columns > 1 and gain > least_gain * code:
            candidates.append((code / gain, columns * code, runs))
    spelled = frozenset[Run]()
    room = SPELLED_BYTES
    for _, code, runs in sorted(candidates):
        if code <= room:
            spelled = spelled.union(runs)
            room -= code
    return replace(plan, spelled=spelled)


def with_weights_in_ram(plan: Plan, limit: int, borrows: bool = False) -> Plan:
    """Within `limit` bytes of RAM in all. The weights that wait longest for each byte come first.

    They are there for good or, if they borrow the room, for each burst. Either must save more than
    it costs. Splitting a layer costs cycles at zero wait states, so it is only for a named part.
    """
    room = limit - plan.ram_bytes
    kernels = plan.dot_kernels
    waits = {index: weight_waits(plan, index, kernel) for index, kernel in kernels.items()}
    for index in sorted(kernels, key=lambda index: -waits[index] / kernels[index].table_bytes):
        moved = kernels[index].moved_to_ram(room, borrows)
        if (plan.device or not moved.is_split) and weight_waits(plan, index, moved) < waits[index]:
            kernels[index] = moved
            room -= 0 if borrows else moved.ram_bytes
    return replace(plan, kernels=plan.kernels | kernels)
