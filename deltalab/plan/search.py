"""Makes plans: the four variants, the fastest within a RAM budget, and the whole front."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace

from deltalab import typed
from deltalab.cores import Target
from deltalab.cores.devices import Device, chosen
from deltalab.errors import Refused, Setting, whole_number
from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Model
from deltalab.model.ops import Chain
from deltalab.plan.carry import period_of
from deltalab.plan.cost import estimate_cycles
from deltalab.plan.derive import Request, plans_of, with_cheapest_kernels
from deltalab.plan.equivalents import simplified, sliding_folds
from deltalab.plan.plan import Folding, Plan, Strategy, Variant
from deltalab.plan.tuning import spelled_out, with_weights_in_ram

VARIANTS = tuple(Variant)
MAX_STRIDE = 100_000
MAX_CUTS = 6  # each costs planning time, and their neighbours give nearly the same plans
TIE = 1.01  # plans this close in cycles count as equally fast, and the smallest wins
WIDE_TIE = 1.015  # the same, for a plan that is much smaller
MUCH_SMALLER = 0.9  # a tenth of the RAM is worth that further half percent
WORTH_SUMS = 1.05  # times as fast, for edges' sums to earn their RAM, or its growth's fourth root
WIDE_KERNELS_RAM = 1.04  # the most by which kernels for many columns may raise a plan's RAM
SLOWER = 2  # than the planner's estimate, at most, on a part with its wait states
# What tuning for a part may add to the RAM where no budget says: the larger of the two.
TUNING_BYTES = 1024
TUNING_SHARE = 0.15
TUNING_STACK = 64  # of that, for the further calls' stack
TUNING_TIE = 1.003  # within that RAM, only a gain that hardly shows is let go

Estimates = dict[Plan, float]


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
    It is tuned for that device's flash, in what the budget leaves, or else in a little more RAM.
    """
    part, target = chosen(device, target)
    request = _request(model, stride, target)
    budget = budget_of(ram_budget)
    if variant not in VARIANTS:
        raise Refused(f"There is no variant {variant!r}: choose from {', '.join(VARIANTS)}.")
    delta = variant == Variant.TUNED_DELTA
    for plan in _front(request) if delta else [_baseline(request, Variant(variant))]:
        if plan.ram_bytes <= min(budget or math.inf, room_on(part, plan)):
            break
    if budget and plan.ram_bytes > budget:
        raise Refused(
            f"No exact plan for {model.name} at stride {stride} fits in {budget:,} B of RAM: the "
            f"smallest budget that does is {Setting('ram_budget', plan.ram_bytes)}."
        )
    return replace(_tuned(plan, part, budget, delta), ram_budget=budget)


def plan_front(
    model: Model,
    stride: int = 1,
    target: str | Target | None = None,
    device: str | Device | None = None,
) -> list[Plan]:
    """Every plan that some budget would choose, from the smallest and slowest to the fastest."""
    part, target = chosen(device, target)
    smallest, *others = list(_front(_request(model, stride, target)))[::-1]
    front = [smallest, *(plan for plan in others if plan.ram_bytes <= room_on(part, plan))]
    if part:
        front = [*(_tuned(plan, part, plan.ram_bytes) for plan in front), _tuned(front[-1], part)]
    by_size = {plan.ram_bytes: plan for plan in front}
    return [by_size[size] for size in sorted(by_size)]


def _tuned(plan: Plan, part: Device | None, budget: int | None = None, delta: bool = True) -> Plan:
    """A plan with the same trades, whose bursts, code and weights suit the part's flash."""
    if not (part or budget):
        return plan
    spare = max(TUNING_BYTES, TUNING_SHARE * (plan.ram_bytes - plan.stack_bytes)) - TUNING_STACK
    limit = int(min(budget or plan.ram_bytes + spare, room_on(part, plan)))
    plan = replace(plan, device=part)
    if not (plan.strategy.tuned and plan.flash.wait_states):
        return plan
    if not part:  # a budget alone goes to the weights, as on the core's usual part
        return with_weights_in_ram(plan, limit)
    if delta:
        request = Request(plan.source, plan.target, plan.stride, plan.period, part)
        rivals = list(_estimated(request, replace(plan.strategy, burst=0)))
    else:
        rivals = [with_cheapest_kernels(plan)]
    options: list[Plan] = []
    for rival in [rival for rival in rivals if rival.ram_bytes <= limit] or [plan]:
        borrowing = with_weights_in_ram(rival, limit, borrows=True)
        options += rival, with_weights_in_ram(rival, limit), with_weights_in_ram(borrowing, limit)
    return _smallest_within(TUNING_TIE, {option: estimate_cycles(option) for option in options})


def budget_of(given: int | str | None) -> int | None:
    return None if given is None else whole_number("RAM budget", typed.size(given), 2**40)


def room_on(part: Device | None, plan: Plan) -> float:
    """Beside the output, and the samples that may queue up during a decision's work."""
    if part is None:
        return math.inf
    model = plan.model
    seconds = SLOWER * estimate_cycles(plan) / part.mhz / 1e6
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
            f"multiple of {period}, not {stride}: the nearest is "
            f"{Setting('stride', nearest_multiple(stride, period))}."
        )
    return Request(model, target, stride, period)


def _baseline(request: Request, variant: Variant) -> Plan:
    window = request.model.window
    carries = request.model.carries_state
    if variant is Variant.PLAIN_DELTA:
        strategy = Strategy(Folding.SLIDE, tuned=False)
        request = request if carries else request._replace(period=1)
    elif carries:
        raise Refused("A carried state has no per-window form: use a delta variant.")
    else:
        strategy = Strategy(keep="input", tuned=variant is Variant.TUNED_WINDOW)
    return next(plans_of(request, strategy, [window]))


def _front(request: Request) -> Iterator[Plan]:
    """The fastest plan that reuses every column, then each time the fastest of the smaller ones."""
    model = simplified(request.model)
    foldings = list(Folding) if sliding_folds(model) else [Folding.RESCAN]
    strategies = [Strategy(folding) for folding in foldings]
    if any(isinstance(layer.op, Chain) for layer in model.layers):
        strategies += [Strategy(folding, chains=False) for folding in foldings]
    cycles = _estimated(request, *strategies)
    plan = _without_budget(cycles)
    keeping = spelled_out(with_cheapest_kernels(plan, edge_sums=True))
    growth = keeping.ram_bytes / plan.ram_bytes
    if growth > 1 and max(WORTH_SUMS, growth**0.25) * estimate_cycles(keeping) < cycles[plan]:
        yield keeping
    yield plan
    if not model.carries_state:
        cycles = cycles | _estimated(request, *_trades(model, foldings))
    while cycles := {rival: cycles[rival] for rival in cycles if rival.ram_bytes < plan.ram_bytes}:
        yield (plan := _fastest(cycles))


@functools.lru_cache(maxsize=16)  # a front is walked again for each budget
def _estimated(request: Request, *strategies: Strategy) -> Estimates:
    # Bursts from the whole window down to single samples; 3s suit pools of three.
    window = request.model.window
    sizes = {window, *(2**n for n in range(window.bit_length())), 6, 12}
    bursts = sorted((size for size in sizes if size <= window), reverse=True)
    plans = (spelled_out(plan) for s in strategies for plan in plans_of(request, s, bursts))
    return {plan: estimate_cycles(plan) for plan in plans}


def _without_budget(cycles: Estimates) -> Plan:
    """Columns go in pairs wherever they can, and in larger lots only for little more RAM."""
    cycles = {plan: cycles[plan] for plan in cycles if plan.strategy.most_columns > 1}
    narrow = {plan: cycles[plan] for plan in cycles if plan.most_columns <= 2}
    room = WIDE_KERNELS_RAM * _fastest(narrow).ram_bytes
    return _fastest(narrow | {plan: cycles[plan] for plan in cycles if plan.ram_bytes <= room})


def _fastest(cycles: Estimates) -> Plan:
    plan = _smallest_within(TIE, cycles)
    smaller = _smallest_within(WIDE_TIE, cycles)
    return smaller if smaller.ram_bytes < MUCH_SMALLER * plan.ram_bytes else plan


def _smallest_within(tie: float, cycles: Estimates) -> Plan:
    limit = tie * min(cycles.values())
    tied = (plan for plan in cycles if cycles[plan] <= limit)
    return min(tied, key=lambda plan: (plan.ram_bytes, cycles[plan]))


def _trades(model: Model, foldings: list[Folding]) -> Iterator[Strategy]:
    """Strategies that recompute columns to save RAM."""
    folds = sliding_folds(model)
    for cut in _cuts(model):
        name = model.layers[cut].name
        for folding in foldings:
            yield Strategy(folding, keep=name)
            if folding is not Folding.RESCAN and cut < model.layers[folds[-1]].reads[0].source:
                yield Strategy(folding, twin=name)
                yield Strategy(folding, keep=name, twin=name)


def _cuts(model: Model) -> list[int]:
    """Where to stop keeping rings: the input, and the narrowest layer of each stretch."""
    layers = enumerate(geometry_of(model))
    streamed = [index for index, layer in layers if index and len(layer.shared) > 1]
    step = max(1, math.ceil(len(streamed) / MAX_CUTS))
    stretches = [streamed[start : start + step] for start in range(0, len(streamed), step)]
    sizes = [layer.columns * layer.features for layer in model.layers]
    return [0, *(min(stretch, key=sizes.__getitem__) for stretch in stretches)]
