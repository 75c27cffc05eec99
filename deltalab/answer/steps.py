"""What to try next. Each step is emulated before it is offered."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from deltalab.errors import Command, Refused, Setting
from deltalab.lower.importer import load
from deltalab.measurement.case import Case, in_parallel
from deltalab.measurement.verdict import Verdict
from deltalab.plan.carry import carry_state
from deltalab.plan.explain import edge_share, grid_of
from deltalab.plan.search import nearest_multiple
from deltalab.rewrite.unpadding import without_padding

LEAST_GAIN = 1.1
MOST_STEPS = 3


@dataclass(frozen=True, eq=False)
class Step:
    about: str
    case: Case
    changes: tuple[Setting, ...]
    verdict: Verdict
    gain: float  # how many times as fast a decision is

    @property
    def exact(self) -> bool:
        """Whether it is still the same function."""
        return not any(isinstance(change, Command) for change in self.changes)


Idea = tuple[str, Case] | tuple[str, Case, Command] | None


def next_steps(case: Case, verdict: Verdict) -> list[Step]:
    """Exact steps first; then those that leave fewer obstacles; then the fastest."""
    obstacles = len(replace(verdict, board=None, slowdown=verdict.board_ratio).obstacles)

    def tried(think: Callable[[Case, Verdict], Idea]) -> Step | None:
        try:
            idea = think(case, verdict)
            if idea is None:
                return None
            about, other, *commands = idea
            found = replace(other.verdict, slowdown=verdict.board_ratio)
        except Refused:  # such as a budget that nothing fits
            return None
        gain, left = verdict.cycles / found.cycles, len(found.obstacles)
        gains = min(gain, gain * other.stride / case.stride) >= LEAST_GAIN  # for each sample too
        if left > obstacles or (left == obstacles and not gains):
            return None
        settings = [each for each in _settings(other) if each not in _settings(case)]
        return Step(about, other, (*commands, *settings), found, gain)

    ideas = _lined_up, _budgeted, _keeping_up, _in_smaller_frames, _unpadded, _carried
    steps = {step.changes: step for step in in_parallel(tried, ideas) if step}.values()
    ranked = sorted(steps, key=lambda s: (not s.exact, len(s.verdict.obstacles), -s.gain))
    return ranked[:MOST_STEPS]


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
        if (verdict := case.verdict).free_ram >= 0:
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
    elif any(kernel.resident for kernel in other.plan.kernels.values()):
        does = "keeps weights in RAM"
    else:
        does = "keeps more columns"
    return f"A RAM budget of {other.ram_budget:,} B {does}", other


def _keeping_up(case: Case, verdict: Verdict) -> Idea:
    if not verdict.rate_known or verdict.load.worst <= 1:
        return None
    base = case if verdict.free_ram >= 0 else _within_free_ram(case, verdict)
    grid, window = grid_of(case.plan.model), case.model.window
    strides = sorted({min(grid << n, window) for n in range(window.bit_length() + 1)})
    for stride in (stride for stride in strides if stride > case.stride):
        other = replace(base, stride=stride)
        if replace(other.verdict, slowdown=verdict.board_ratio).load.worst <= 1:
            reuses = other.per_window.cycles >= LEAST_GAIN * other.verdict.cycles
            return f"Stride {stride} keeps up{'' if reuses else ', as per window would'}", other
    return None


def _in_smaller_frames(case: Case, _: Verdict) -> Idea:
    """Where the first layer takes a frame apart, as for raw sound, no column may be shared."""
    model, first, given = case.model, case.model.layers[1], case.assumptions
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
    found = edge_share(case.plan) >= 0.1 and without_padding(case.model)
    if not found or case.model.carries_state:
        return None
    about = f"Unpadding makes another model, with a window of {found.model.window}"
    return about, replace(case, model=found.model), Command("unpad")


def _carried(case: Case, verdict: Verdict) -> Idea:
    if case.model.carries_state:
        return None
    if lined_up := _lined_up(case, verdict):  # a carried state needs that
        case = lined_up[1]
    about = "Carrying the state makes another function, to try on a recording"
    return about, replace(case, model=carry_state(case.model)), Command("carry_state")
