"""What to try next. Each step is emulated before it is offered."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from deltalab.errors import Command, Refused, Setting
from deltalab.lower.importer import load
from deltalab.measurement.case import Case, in_parallel
from deltalab.measurement.verdict import Verdict
from deltalab.plan.carry import carry_state
from deltalab.plan.explain import NOTABLE_EDGES, edge_share, grid_of
from deltalab.plan.search import nearest_multiple
from deltalab.rewrite.unpadding import without_padding

LEAST_GAIN = 1.1  # less is within the estimate's error
MOST_STEPS = 3


@dataclass(frozen=True, eq=False)
class NextStep:
    about: str
    case: Case
    changes: tuple[Setting, ...]
    verdict: Verdict
    gain: float  # how many times as low the CPU's load is

    @property
    def exact(self) -> bool:
        """Whether it is still the same function."""
        return not any(isinstance(change, Command) for change in self.changes)


Idea = tuple[str, Case] | tuple[str, Case, Command] | None


def next_steps(case: Case, verdict: Verdict) -> list[NextStep]:
    """Each fits and keeps up. Exact steps come first, and then those with the lowest load."""

    def tried(think: Callable[[Case, Verdict], Idea]) -> NextStep | None:
        try:
            if not (idea := think(case, verdict)):
                return None
            about, other, *commands = idea
            outcome = replace(other.verdict, slowdown=verdict.slowdown)
        except Refused:  # such as a budget that nothing fits
            return None
        gain = _cycles_per_value(verdict) / _cycles_per_value(outcome)
        if outcome.obstacles or (gain < LEAST_GAIN and verdict.fits and not verdict.is_too_slow):
            return None
        settings = [setting for setting in _settings(other) if setting not in _settings(case)]
        return NextStep(about, other, (*commands, *settings), outcome, gain)

    ideas = _lined_up, _budgeted, _keeping_up, _in_smaller_frames, _unpadded, _carried
    steps = {step.changes: step for step in in_parallel(tried, ideas) if step}.values()
    return sorted(steps, key=lambda step: (not step.exact, -step.gain))[:MOST_STEPS]


def _cycles_per_value(verdict: Verdict) -> float:
    """The load, but for a factor that no step changes."""
    return verdict.cycles / verdict.measurement.stride / verdict.measurement.frame_size


def _settings(case: Case) -> list[Setting]:
    return [
        Setting("frame_size", case.model.frame_size),
        Setting("stride", case.stride),
        Setting("ram_budget", case.ram_budget),
        Setting("sample_rate", case.assumptions.sample_rate),
    ]


def _lined_up(case: Case, _: Verdict) -> Idea:
    grid = grid_of(case.plan.model)
    if case.stride % grid == 0:
        return None
    stride = nearest_multiple(case.stride, grid)
    return f"Stride {stride} lines up with the layers' own", replace(case, stride=stride)


def _within_free_ram(case: Case, verdict: Verdict) -> Case:
    """With just the budget that the fastest plan in the free RAM takes."""
    for _ in range(3):  # a slower plan can need a longer queue
        room = verdict.measurement.static_ram_bytes + verdict.free_ram
        room += min(verdict.measurement.stack_bytes, case.plan.stack_bytes)
        case = replace(case, ram_budget=replace(case, ram_budget=room).plan.ram_bytes)
        verdict = replace(case.verdict, slowdown=verdict.slowdown)
        if verdict.free_ram >= 0:
            break
    return case


def _budgeted(case: Case, verdict: Verdict) -> Idea:
    running = verdict.measurement.decision.on(verdict.device.flash(0))
    limited = case.ram_budget is not None or verdict.estimated_cycles > LEAST_GAIN * running
    if verdict.free_ram >= 0 and not limited:
        return None
    other = _within_free_ram(case, verdict)
    if verdict.free_ram < 0:
        does = "fits"
    elif any(kernel.in_ram for kernel in other.plan.kernels.values()):
        does = "keeps weights in RAM"
    else:
        does = "keeps more columns"
    return f"A RAM budget of {other.ram_budget:,} B {does}", other


def _keeping_up(case: Case, verdict: Verdict) -> Idea:
    if not verdict.is_too_slow:
        return None
    base = case if verdict.free_ram >= 0 else _within_free_ram(case, verdict)
    grid = grid_of(case.plan.model)
    window = case.model.window
    strides = sorted({min(grid << n, window) for n in range(window.bit_length() + 1)})
    for stride in (stride for stride in strides if stride > case.stride):
        other = replace(base, stride=stride)
        if not replace(other.verdict, slowdown=verdict.slowdown).obstacles:
            reuses = other.per_window.cycles >= LEAST_GAIN * other.verdict.cycles
            return f"Stride {stride} keeps up{'' if reuses else ', as per window would'}", other
    return None


def _in_smaller_frames(case: Case, _: Verdict) -> Idea:
    """Where the first layer takes a frame apart, as for raw sound, no column may be shared."""
    model = case.model
    first = model.layers[1]
    given = case.assumptions
    count, left_over = divmod(model.frame_size, first.features)
    if left_over or first.columns != count * model.window or count == 1 or given.frame_cycles:
        return None
    other = load(model.origin.content, frame_size=first.features, name=model.name)
    other = carry_state(other) if model.carries_state else other
    rate = given.sample_rate and given.sample_rate * count
    given = replace(given, sample_rate=rate)
    about = f"Frames of {first.features} give the same decisions, and share their columns"
    return about, replace(case, model=other, stride=count * case.stride, assumptions=given)


def _unpadded(case: Case, _: Verdict) -> Idea:
    widened = edge_share(case.plan) >= NOTABLE_EDGES and without_padding(case.model)
    if not widened or case.model.carries_state:
        return None
    delay = f"decides {widened.after} samples later" if widened.after else "adds no delay"
    about = f"Unpadding makes another model, which {delay}"
    return about, replace(case, model=widened.model), Command("unpad")


def _carried(case: Case, verdict: Verdict) -> Idea:
    if case.model.carries_state:
        return None
    if lined_up := _lined_up(case, verdict):  # a carried state needs that
        case = lined_up[1]
    about = "Carrying the state makes another function, which may react later"
    return about, replace(case, model=carry_state(case.model)), Command("carry_state")
