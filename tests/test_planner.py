import re

import pytest
from support import COMPILERS, assert_parity, floor_macs

import deltalab as dl
from deltalab import builder as b
from deltalab.plan.cost import estimate_cycles
from deltalab.plan.explain import advice, layer_rows

pytestmark = pytest.mark.usefixtures("shortcuts")

# The least work at strides 1, 2, 3, 4, 8, 32 and 128, counted elsewhere for a head of six classes.
FLOORS = {
    "watch_valid": [8352, 16512, 24672, 32832, 65472, 261312, 960832],
    "watch_same": [92192, 100352, 108512, 116672, 149312, 345152, 1044672],
    "watch_pooled": [8352, 8832, 24672, 12352, 24512, 97472, 336192],
    "watch_tcn": [164736, 174528, 184320, 194112, 233280, 468288, 1253568],
}
SEVENTH_CLASS = 32


@pytest.mark.parametrize("name", FLOORS)
def test_plans_and_the_hash_count_reach_the_floor(name):
    model = dl.shipped(name)
    for stride, floor in zip((1, 2, 3, 4, 8, 32, 128), FLOORS[name], strict=True):
        assert floor_macs(model, stride) == floor + SEVENTH_CLASS
        assert dl.make_plan(model, stride).macs_per_decision == floor + SEVENTH_CLASS


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    ("name", "stride", "budget", "cycles", "ram"),
    [
        ("watch_valid", 1, None, 13_500, 5120),
        ("watch_valid", 8, None, 85_000, 5120),
        ("watch_valid", 128, None, 1_200_000, 2048),
        ("watch_same", 1, None, 80_000, 15_200),
        ("watch_same", 1, 12_000, 96_000, 12_000),
        ("watch_pooled", 4, None, 19_500, 2048),
        ("watch_tcn", 1, None, 140_000, 21_000),
        ("watch_tcn", 1, 18_000, 160_000, 18_000),
        ("watch_valid", 8, 3072, 98_000, 3072),
        ("watch_valid", 1, 2560, 26_000, 2560),
    ],
)
def test_cycles_and_ram_do_not_regress(name, stride, budget, cycles, ram, compiler):
    model = dl.shipped(name)
    found = dl.measure(model, stride, budget, compiler=compiler)
    assert found.cycles <= cycles and found.ram_bytes <= ram
    assert name != "watch_valid" or found.flash_bytes < 20_000
    assert found.cycles / stride <= found.worst_push <= 1.01 * found.cycles
    plan = dl.make_plan(model, stride, budget)
    assert estimate_cycles(plan) == pytest.approx(found.cycles, rel=0.06)
    assert_parity(dl.check_parity(plan, compiler=compiler))


@pytest.mark.parametrize("name", dl.SHIPPED)
@pytest.mark.parametrize("stride", [127, 133])
def test_never_much_slower_than_a_window(name, stride):
    model = dl.shipped(name)
    cycles = dl.measure(model, stride).cycles
    assert cycles <= 1.05 * dl.measure(model, stride, variant="tuned window").cycles
    if name != "watch_gru":  # the baseline has no recurrences
        assert cycles < dl.recorded_cmsis(model).measurement.cycles / 2


@pytest.mark.parametrize("name", dl.SHIPPED)
def test_the_front_is_what_budgets_choose(name):
    model = dl.shipped(name)
    front = dl.plan_front(model, 2)
    rams, cycles = [p.ram_bytes for p in front], [estimate_cycles(p) for p in front]
    assert len(front) > 1 and rams == sorted(set(rams)) and cycles == sorted(cycles, reverse=True)
    assert front[-1].strategy == dl.make_plan(model, 2).strategy
    for plan in front[:: len(front) // 3 + 1]:
        assert dl.make_plan(model, 2, plan.ram_bytes).strategy == plan.strategy


def test_every_plan_on_a_front_can_be_measured():
    """Clang once kept a counter on the stack for each word of the smallest plan's last taps."""
    layers = [b.conv(16, 5, stride=2), b.conv(32, 5, stride=2), b.conv(32, 5), b.global_mean()]
    model = b.build([*layers, b.dense(7), b.softmax()], window=128, frame=6)
    for plan in dl.plan_front(model, 8)[:4]:
        assert dl.measure(model, 8, plan.ram_bytes).ram_bytes <= plan.ram_bytes


def test_a_stack_beyond_the_allowance_is_refused_with_a_budget_that_holds(monkeypatch):
    monkeypatch.setattr("deltalab.plan.plan.FRAME_BYTES", 40)
    model = b.build([b.conv(8, 3), b.conv(8, 3), b.global_mean()], window=19)
    with pytest.raises(dl.Refused, match="more stack") as refusal:
        dl.measure(model, 2, dl.plan_front(model, 2)[0].ram_bytes)
    budget = int(re.search(r"ram_budget=(\d+)", str(refusal.value))[1])
    assert dl.measure(model, 2, budget).ram_bytes <= budget


def test_a_budget_that_is_too_small_names_the_smallest_that_fits():
    model = dl.shipped("watch_same")
    with pytest.raises(dl.Refused, match="smallest budget") as refusal:
        dl.make_plan(model, 1, 500)
    least = int(re.search(r"ram_budget=(\d+)", str(refusal.value))[1])
    assert dl.measure(model, 1, least).ram_bytes <= least
    with pytest.raises(dl.Refused):
        dl.make_plan(model, 1, least - 1)


@pytest.mark.parametrize("value", [0, -1, 1.5, float("nan"), "lots", True, 10**30])
def test_strides_and_budgets_are_positive_whole_numbers(value):
    with pytest.raises(dl.Refused, match="stride"):
        dl.make_plan(dl.shipped(), value)
    with pytest.raises(dl.Refused, match="budget"):
        dl.make_plan(dl.shipped(), 1, value)


def test_rows_count_each_kind_of_column():
    rows = {row.name: row for row in layer_rows(dl.make_plan(dl.shipped("watch_same")))}
    last = rows["conv_3"]
    assert (last.receptive_field, last.shared, last.edge, last.computed) == (13, 116, 12, 13)
    edge_sums = 4 * (1 + 13 * 32)
    assert (last.ring_bytes, last.macs) == (116 * 32 + edge_sums, 13 * 5120)


@pytest.mark.parametrize(
    ("model", "stride", "words"),
    [
        ("watch_same", 1, "from conv_1 on, makes edges that no window shares: 91% of the MACs"),
        ("watch_tcn", 1, "Padding, from conv_1"),
        ("watch_pooled", 3, "layers' own 4, so up to 4 phases"),
        ("watch_valid", 200, "do not overlap"),
        ([b.conv(8, 3), b.gate(b.global_mean(), b.dense(8))], 1, "mul_1 needs the whole window"),
        ([b.lstm(4)], 1, "lstm_1 restarts in each window"),
        ([b.conv(8, 3), b.flatten(), b.dense(9)], 1, "From dense_1 on"),
    ],
)
def test_advice_names_what_limits_the_gain(model, stride, words):
    model = dl.shipped(model) if isinstance(model, str) else b.build(model, window=32)
    assert words in " ".join(advice(dl.make_plan(model, stride)))


def test_advice_names_no_edge_or_phase_that_is_not_computed():
    causal = b.build([b.conv(8, 3, padding="causal")] * 2 + [b.crop(-1), b.dense(3)], window=32)
    assert not any("Padding" in each for each in advice(dl.make_plan(causal)))
    pooled = dl.make_plan(dl.shipped("watch_pooled"), 127)
    assert not any("phases" in each for each in advice(pooled))


@pytest.mark.parametrize(
    "layers",
    [[b.pad(2, 0), b.dense(4)], [b.conv(4, 3, dilation=4, padding="causal")]],
    ids=["columns of padding alone", "edges that read only padding and shared columns"],
)
def test_the_two_kinds_of_edge_that_are_recomputed_although_they_recur(layers):
    model = b.build([*layers, b.global_mean()], window=24)
    macs = dl.make_plan(model).macs_per_decision
    assert floor_macs(model, 1) < macs == floor_macs(model, 1, share_edges=False)


def with_dead_channels(layer, dead, bias=-5):
    def step(draft, x):
        out = layer(draft, x)
        _, weights, biases = draft.operators[-1].inputs
        draft.tensors[weights].data[dead], draft.tensors[biases].data[dead] = 0, bias
        return out

    return step


@pytest.mark.parametrize(
    ("between", "bias", "left"),
    [
        ([b.conv(8, (3, 3), padding="same")], -5, 16),
        ([b.max_pool((2, 2), padding="same"), b.average_pool((3, 1), 1, "causal")], -5, 16),
        ([b.flatten()], -5, 16),
        ([b.global_mean()], -5, 16),
        ([], 9999, 32),
        ([b.activation("logistic")], -5, 32),
        ([b.residual(b.conv(32, 1))], -5, 32),
    ],
    ids=["conv", "pools", "flatten", "mean", "constant", "not zero later", "two readers"],
)
def test_dead_channels_are_left_out_where_they_add_nothing(between, bias, left):
    first = with_dead_channels(b.conv(32, (3, 3), padding="same"), slice(3, 24), bias)
    plan = dl.make_plan(b.build([first, *between, b.dense(5)], window=12, frame=(4, 3)), 2)
    assert plan.model.layers[1].features == 4 * left
    assert any("zero for every input" in line for line in advice(plan)) == (left < 32)
    assert_parity(dl.check_parity(plan))
