"""The benchmark: tuned delta against its baselines, with the speedup split into its causes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from deltalab.measurement.cmsis import Baseline, recorded_cmsis
from deltalab.measurement.jobs import in_parallel
from deltalab.measurement.measure import Measurement, measure
from deltalab.model.graph import Model
from deltalab.plan.plan import Variant
from deltalab.plan.search import make_plan
from deltalab.verify.parity import check_parity


@dataclass(frozen=True)
class Result:
    model: str
    parity: bool
    delta: Measurement
    tuned_window: float  # cycles
    baseline: float  # cycles for one window
    baseline_name: str

    @property
    def from_reuse(self) -> float:
        return self.tuned_window / self.delta.cycles

    @property
    def from_kernels(self) -> float:
        return self.baseline / self.tuned_window


def benchmark(
    models: Sequence[Model],
    strides: Sequence[int] | None = None,
    ram_budget: int | None = None,
    core: str = "M4",
    compiler: str = "clang",
    cmsis: Callable[[Model, str], Baseline | None] = recorded_cmsis,
) -> list[Result]:
    """At strides 1, 8 and the window by default. Without CMSIS-NN, the baseline is plain C."""

    def baseline(model: Model) -> tuple[float, str]:
        if found := cmsis(model, core):
            label = found.origin.partition(":")[0] + ("" if found.parity else ", NO PARITY")
            return found.measurement.cycles, f"CMSIS-NN, {label}"
        plain = Variant.PLAIN_WINDOW
        return measure(model, 1, None, plain, core, compiler).cycles, plain

    def result(job: tuple[Model, int]) -> Result:
        model, stride = job
        return Result(
            model.name,
            check_parity(make_plan(model, stride, ram_budget, target=core), compiler=compiler).ok,
            measure(model, stride, ram_budget, Variant.TUNED_DELTA, core, compiler),
            measure(model, stride, None, Variant.TUNED_WINDOW, core, compiler).cycles,
            *baselines[model],
        )

    baselines = dict(zip(models, in_parallel(baseline, models), strict=True))
    return in_parallel(result, [(m, h) for m in models for h in strides or (1, 8, m.window)])
