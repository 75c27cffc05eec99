"""Makes plans: the four variants, the fastest within a RAM budget, and the whole front."""

import functools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from deltalab import typed
from deltalab.cores import Isa, Target
from deltalab.cores.devices import Device, chosen
from deltalab.errors import Refused, Setting, whole_number
from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Model
from deltalab.plan.carry import period_of
from deltalab.plan.cost import estimate_cycles
from deltalab.plan.derive import Request, plans_of, with_cheapest_kernels
from deltalab.plan.equivalents import simplified, sliding_folds
from deltalab.plan.plan import Action, Folding, Plan, Run, Strategy, Variant

VARIANTS = tuple(Variant)
MAX_STRIDE = 100_000
MAX_CUTS = 6
TIE = 1.01  # plans this close in cycles count as equally fast, and the smallest wins
WIDE_TIE = 1.015  # the same, for a plan that saves a tenth of the RAM
WORTH_SUMS = 1.05  # times as fast, for edges' sums to earn their RAM; more if it is much
WIDE_KERNELS_RAM = 1.04  # the most by which kernels for many columns may raise a plan's RAM
SLOWER = 2  # than the planner's estimate, at most, on a part with its wait states

SPELLED_BYTES = 8192  # of flash at most for unrolling, which must save a fiftieth of the cycles


def make_plan(
    model: Model,
    stride: int = 1,
    ram_budget: int | str | None = None,
    variant: str = Variant.TUNED_DELTA,
    target: str | Target | None = None,
    device: str | Device | None = None,
) -> Plan:
    """The plan for one of VARIANTS. Tuned delta takes the fastest that fits `ram_budget` bytes.

    If a `device` is named it fits that too, or else is the smallest, which `export` refuses.
    Where flash has wait states, the room left in a budget goes to weights.
    """
    part, target = chosen(device, target)
    request, budget = _request(model, stride, target), budget_of(ram_budget)
    if variant not in VARIANTS:
        raise Refused(f"There is no variant {variant!r}: choose from {', '.join(VARIANTS)}.")
    delta = variant == Variant.TUNED_DELTA
    for plan in _front(request) if delta else [_baseline(request, Variant(variant))]:
        if plan.ram_bytes <= (room := min(budget or math.inf, room_on(part, plan))):
            break
    if budget and plan.ram_bytes > budget:
        raise Refused(
            f"No exact plan for {model.name} at stride {stride} fits in {budget:,} B of RAM: "
            "the smallest budget that does is ",
            Setting("ram_budget", plan.ram_bytes),
            ".",
        )
    plan = replace(plan, ram_budget=budget, device=part)
    return _with_weights_in_ram(plan, int(room)) if budget else plan


def plan_front(
    model: Model,
    stride: int = 1,
    target: str | Target | None = None,
    device: str | Device | None = None,
) -> list[Plan]:
    """Every plan that some budget would choose, from the smallest and slowest to the fastest."""
    part, target = chosen(device, target)
    smallest, *others = list(_front(_request(model, stride, target)))[::-1]
    fitting = [plan for plan in others if plan.ram_bytes <= room_on(part, plan)]
    return [replace(plan, device=part) for plan in (smallest, *fitting)]


def budget_of(given: int | str | None) -> int | None:
    return None if given is None else whole_number("RAM budget", typed.size(given), 2**40)


def room_on(part: Device | None, plan: Plan) -> float:
    """Beside the output, and the samples that may queue up during a decision's work."""
    if part is None:
        return math.inf
    model, seconds = plan.model, SLOWER * estimate_cycles(plan) / part.mhz / 1e6
    waiting = min(plan.stride, math.ceil(seconds * (model.metadata.sample_rate or 0)))
    queue = waiting * model.frame_size if waiting > 1 else 0
    return min(part.ram_bytes - model.output_size - queue, part.bank_bytes)


def nearest_multiple(stride: int, grid: int) -> int:
    """Of two that are equally near, the smaller."""
    return max(1, (2 * stride + grid - 1) // (2 * grid)) * grid


def _request(model: Model, stride: int, target: Target) -> Request:
    """A carried state takes a step for each of its columns, however rare the decisions are."""
    stride = whole_number("stride", stride, MAX_STRIDE)
    period = period_of(model) if model.carries_state else stride
    if stride % period:
        raise Refused(
            f"The carried state takes a step every {period} samples, so the stride must be a "
            f"multiple of {period}, not {stride}: the nearest is ",
            Setting("stride", nearest_multiple(stride, period)),
            ".",
        )
    return Request(model, target, stride, period)


def _baseline(request: Request, variant: Variant) -> Plan:
    window, carries = request.model.window, request.model.carries_state
    if variant is Variant.PLAIN_DELTA:
        strategy = Strategy(window, Folding.SLIDE, most_columns=1, tuned=False)
        request = request if carries else request._replace(period=1)
    elif carries:
        raise Refused("A carried state has no per-window form: use a delta variant.")
    else:
        tuned = variant is Variant.TUNED_WINDOW
        strategy = Strategy(window, keep="input", tuned=tuned)
    return next(plans_of(request, strategy, [window]))


def _front(request: Request) -> Iterator[Plan]:
    """The fastest plan that reuses every column, then each time the fastest of the smaller ones."""
    model = simplified(request.model)
    foldings = list(Folding) if sliding_folds(model) else [Folding.RESCAN]
    cycles = _estimated(request, *(Strategy(0, folding) for folding in foldings))
    plan = _without_budget(
        {each: own for each, own in cycles.items() if each.strategy.most_columns > 1}
    )
    spelled = _spelled_out(plan, cycles[plan])
    keeping = with_cheapest_kernels(plan, edge_sums=True)
    if keeping.ram_bytes > plan.ram_bytes:
        keeping = _spelled_out(keeping, cycles[plan])
        worth = max(WORTH_SUMS, (keeping.ram_bytes / plan.ram_bytes) ** 0.25)
        if worth * estimate_cycles(keeping) < estimate_cycles(spelled):
            yield keeping
    yield spelled
    cycles = cycles | _estimated(
        request, *(() if model.carries_state else _trades(model, foldings))
    )
    while cycles := {each: own for each, own in cycles.items() if each.ram_bytes < plan.ram_bytes}:
        plan = _fastest(cycles)
        yield _spelled_out(plan, cycles[plan])


def _spelled_out(plan: Plan, cycles: float) -> Plan:
    """Where finding the columns takes much of the time, each gets code with its own constants."""
    found, spelled = [], frozenset[Run]()
    room = SPELLED_BYTES if plan.target.isa is Isa.DSP else 0.0
    for (layer, action, _), runs in plan.steps.items():
        columns = sum(len(run.columns) for run in runs)
        saved, code = (columns * part for part in plan.kernels[layer].spelling())
        is_plain = action is not Action.SPREAD and not plan.model.layers[layer].op.recurrent_state
        if is_plain and columns > 1 and saved > cycles * code / SPELLED_BYTES / 50:
            found.append((code / saved, code, runs))
    for _, code, runs in sorted(found):
        if code <= room:
            spelled, room = spelled.union(runs), room - code
    return replace(plan, spelled=spelled)


@functools.lru_cache(maxsize=8)  # a front is walked again for each budget
def _estimated(request: Request, *strategies: Strategy) -> dict[Plan, float]:
    # Bursts from the whole window down to single samples; 3s suit pools of three.
    window = request.model.window
    sizes = {window, *(2**n for n in range(window.bit_length())), 6, 12}
    bursts = sorted((size for size in sizes if size <= window), reverse=True)
    plans = (plan for strategy in strategies for plan in plans_of(request, strategy, bursts))
    return {plan: estimate_cycles(plan) for plan in plans}


def _without_budget(cycles: dict[Plan, float]) -> Plan:
    narrow = {plan: own for plan, own in cycles.items() if plan.most_columns <= 2}
    room = WIDE_KERNELS_RAM * _fastest(narrow).ram_bytes
    return _fastest(narrow | {plan: own for plan, own in cycles.items() if plan.ram_bytes <= room})


def _fastest(cycles: dict[Plan, float]) -> Plan:
    def smallest(tie: float) -> Plan:
        limit = tie * min(cycles.values())
        return min(
            (p for p in cycles if cycles[p] <= limit), key=lambda p: (p.ram_bytes, cycles[p])
        )

    plan, smaller = smallest(TIE), smallest(WIDE_TIE)
    return smaller if smaller.ram_bytes < 0.9 * plan.ram_bytes else plan


def _trades(model: Model, foldings: list[Folding]) -> list[Strategy]:
    """Strategies that recompute columns to save RAM."""
    strategies, folds = [], sliding_folds(model)
    for cut in _cuts(model):
        name = model.layers[cut].name
        for folding in foldings:
            strategies.append(Strategy(0, folding, keep=name))
            if folding is not Folding.RESCAN and cut < model.layers[folds[-1]].reads[0].source:
                strategies.append(Strategy(0, folding, twin=name))
                strategies.append(Strategy(0, folding, keep=name, twin=name))
    return strategies


def _cuts(model: Model) -> list[int]:
    """Where to stop keeping rings: the input, and the narrowest layer of each stretch."""
    geometry = geometry_of(model)
    streamed = [index for index, found in enumerate(geometry) if len(found.shared) > 1][1:]
    step = max(1, -(-len(streamed) // MAX_CUTS))
    stretches = [streamed[start : start + step] for start in range(0, len(streamed), step)]
    sizes = [layer.columns * layer.features for layer in model.layers]
    return [0, *(min(stretch, key=sizes.__getitem__) for stretch in stretches)]


def _with_weights_in_ram(plan: Plan, budget: int) -> Plan:
    """Layers whose weights are read most often come first, and of those the largest."""
    if not (plan.part.flash().wait_states and plan.strategy.tuned):
        return plan
    macs, kernels, room = Counter[int](), dict(plan.kernels), budget - plan.ram_bytes
    for run in plan.runs:
        macs[run.layer] += plan.macs_of(run)
    sizes = {at: kernel.weight_bytes for at, kernel in kernels.items() if kernel.weight_bytes}
    for at in sorted(sizes, key=lambda at: (-round(macs[at] / sizes[at]), -sizes[at])):
        if sizes[at] <= room:
            kernels[at], room = replace(kernels[at], resident=True), room - sizes[at]
    return replace(plan, kernels=kernels)
