"""A question as one value, and the one path that plans, measures and judges it."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Generic, TypeVar

from tqdm import tqdm

from deltalab.cores import Target
from deltalab.cores.devices import Device, chosen, usual_device
from deltalab.emulate import toolchain
from deltalab.errors import Refused, spelling
from deltalab.measurement.assumptions import Assumptions
from deltalab.measurement.cache import cached
from deltalab.measurement.measure import Measurement, from_json, measure_plan
from deltalab.measurement.verdict import Verdict, judge
from deltalab.model.graph import Model
from deltalab.plan.carry import restarted
from deltalab.plan.plan import Plan, Variant
from deltalab.plan.search import budget_of, make_plan

Value = TypeVar("Value")


class _Once(Generic[Value]):
    """Like cached_property, whose one lock in Python 3.11 would keep all other cases waiting."""

    def __init__(self, find: Callable[[Any], Value]) -> None:
        self.find = find

    def __get__(self, case: "Case", _: type) -> Value:
        return vars(case).setdefault(self.find.__name__, self.find(case))


@dataclass(frozen=True, eq=False)
class Case:
    """Without a device, figures are for the core's usual one, and the plan need not fit that."""

    model: Model
    stride: int = 1
    ram_budget: int | str | None = None
    device: str | Device | None = None
    variant: str = Variant.TUNED_DELTA
    compiler: str = "clang"
    assumptions: Assumptions = field(default_factory=Assumptions)
    core: str | Target | None = None

    @_Once
    def plan(self) -> Plan:
        settings = self.stride, self.ram_budget, self.variant, self.core, self.device
        return make_plan(self.model, *settings)

    @_Once
    def measurement(self) -> Measurement:
        named, target = chosen(self.device, self.core)
        part, budget = named or usual_device(target.name), budget_of(self.ram_budget)
        # A part changes a plan through these alone, so that alike parts share their figures.
        room = named and (named.ram_bytes, named.bank_bytes, named.mhz)
        flash = (named or budget) and part.flash()
        planned = self.stride, budget, str(self.variant), room, flash
        request = *planned, target, toolchain.version(self.compiler)

        def compute() -> dict[str, object]:
            return asdict(measure_plan(self.plan, target, self.compiler))

        return replace(from_json(cached(self.model, request, compute)), device=part)

    @_Once
    def verdict(self) -> Verdict:
        return judge(self.measurement, assumptions=self.assumptions)

    @_Once
    def per_window(self) -> Verdict:
        """The baseline: the same tuned kernels on each window alone.

        It may keep weights in what a budget leaves, as the stream does, but need not fit in it.
        """
        alone = replace(self, model=restarted(self.model), variant=Variant.TUNED_WINDOW)
        try:
            return alone.verdict
        except Refused:
            return replace(alone, ram_budget=None).verdict


def measure(
    model: Model,
    stride: int = 1,
    ram_budget: int | str | None = None,
    variant: str = Variant.TUNED_DELTA,
    core: str | Target | None = None,
    compiler: str = "clang",
    device: str | Device | None = None,
) -> Measurement:
    """Compile and emulate what make_plan gives. Results are cached on disk."""
    return Case(model, stride, ram_budget, device, variant, compiler, core=core).measurement


def sweep(
    model: Model,
    strides: Iterable[int],
    variant: str = Variant.TUNED_DELTA,
    core: str | None = None,
    compiler: str = "clang",
    device: str | Device | None = None,
    ram_budget: int | str | None = None,
) -> list[Measurement]:
    """`measure` at each stride."""
    cases = [Case(model, h, ram_budget, device, variant, compiler, core=core) for h in strides]
    return in_parallel(lambda case: case.measurement, cases, progress=True)


def in_parallel(work: Callable[[Any], Any], jobs: Sequence[Any], progress: bool = False) -> list:
    """Threads suffice, since the compiler and the emulator do most of the work."""
    threads = min(8, (os.cpu_count() or 1) + 1)
    pool = ThreadPoolExecutor(threads, initializer=spelling.set, initargs=(spelling.get(),))
    try:
        hidden = None if progress else True  # None shows the bar in a terminal only
        return list(tqdm(pool.map(work, jobs), total=len(jobs), delay=1, disable=hidden))
    finally:
        pool.shutdown(cancel_futures=True)
