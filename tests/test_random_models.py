"""Properties that hold for any model: random layers, shapes, zero points and strides."""

import numpy as np
import pytest
from random_models import random_model
from support import assert_parity, floor_macs

import deltalab as dl
from deltalab.cores.devices import usual_device
from deltalab.measurement.measure import measure_plan
from deltalab.plan.search import VARIANTS

pytestmark = pytest.mark.usefixtures("shortcuts")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("seeds")))


def case(seed):
    model, random = random_model(seed), np.random.default_rng(seed)
    return model, int(random.choice([1, 1, 2, 3, 4, 7, model.window, model.window + 5])), random


def test_any_plan_is_exact_and_within_its_ram(seed):
    model, stride, random = case(seed)
    others = [dl.make_plan(model, stride, variant=variant) for variant in VARIANTS]
    core = ["M4", "M4", "M4", "M3", "M0+"][seed % 5]
    front = dl.plan_front(model, stride, device=usual_device(core) if seed % 2 else None)
    plan = random.choice(others if seed % 4 == 0 else front)
    assert_parity(dl.check_parity(plan, core=core))
    measured = measure_plan(plan, core)
    assert measured.static_ram_bytes == plan.state_bytes
    assert measured.ram_bytes <= plan.ram_bytes


@pytest.mark.parametrize("long_schedule", [69, 219])
def test_a_long_schedule_keeps_within_the_stack_on_the_m0(long_schedule):
    model, stride, random = case(long_schedule)
    plan = random.choice(dl.plan_front(model, stride))
    assert len(plan.runs) >= 20
    assert measure_plan(plan, "M0+").ram_bytes <= plan.ram_bytes


def test_sharing_is_complete(seed):
    """All that is above the floor is edges which an earlier window happened to have too."""
    model, stride, _ = case(seed)
    macs = dl.make_plan(model, stride).macs_per_decision
    assert macs <= model.macs
    assert macs <= 1.02 * floor_macs(model, stride, share_edges=False)
