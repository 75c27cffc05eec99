"""Each kernel is chosen when it should be, is exact, and costs what it says."""

import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from random_models import Recipes, WildDraft, grouped, with_constant
from support import COMPILERS, assert_parity, corpus_paths, load_from_corpus

import deltalab as dl
from deltalab import builder as b
from deltalab.codegen.source import generate
from deltalab.cores import M4
from deltalab.emulate.toolchain import cross_compile
from deltalab.engines.compiled import Emulated
from deltalab.formats import flatfile
from deltalab.kernels.band import BandKernel
from deltalab.kernels.depthwise import DepthwiseKernel
from deltalab.kernels.dot import DotKernel
from deltalab.kernels.edge import EdgeKernel
from deltalab.kernels.line import lines_of
from deltalab.kernels.slide import SlideKernel
from deltalab.kernels.strip import StripKernel
from deltalab.kernels.zipped import ZippedKernel
from deltalab.measurement.measure import measure_plan
from deltalab.model.fixedpoint import Requantiser, Scale
from deltalab.model.graph import Layer, Read
from deltalab.model.ops import Gather, Weighted
from deltalab.model.window import run_layers, windows_of
from deltalab.plan.cost import estimate_cycles
from deltalab.plan.derive import kernels_for, with_cheapest_kernels
from deltalab.plan.tuning import SPELLED_BYTES
from deltalab.verify.signals import varied_signal

pytestmark = pytest.mark.usefixtures("shortcuts")
CORES = ["M4", "M3", "M0+"]
BATCH_NORM = [with_constant(kind, lambda shape: shape[3:]) for kind in ("MUL", "ADD")]


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("seeds") // 3))
    if "path" in metafunc.fixturenames:
        paths = corpus_paths(metafunc.config) if metafunc.config.getoption("everything") else []
        paths = [path for path in paths if path.parent.name in ("yardstick", "public")]
        metafunc.parametrize("path", paths, ids=lambda path: path.stem)


def kernel_names(plan):
    return [type(kernel).__name__.removesuffix("Kernel") for kernel in plan.kernels.values()]


def any_compiler(seed):
    return "gcc" if seed % 3 == 1 and shutil.which("arm-none-eabi-gcc") else "clang"


def as_kernel(kind, kernel):
    return kind(kernel.layer, kernel.op, *setting_of(kernel))


def setting_of(kernel):
    return kernel.sources, kernel.tuned, kernel.steady, kernel.isa, kernel.fetch_waits


def anywhere(kernel, pick):
    """With rounds of any length, and none, some or all of its weights in RAM, in either way."""
    kernel = replace(kernel, fetch_waits=pick(0, 0.3, 3))
    if not isinstance(kernel, DotKernel):
        return kernel
    room = int(kernel.table_bytes * pick(0, 0.4, 0.6, 0.99, 2))
    moved = kernel.moved_to_ram(room, borrows=pick(False, True))
    return moved if moved.in_ram else kernel


def assert_equals_numpy(plan, core="M4"):
    """For models that were changed after loading, so that their file no longer describes them."""
    model = plan.source
    signal = varied_signal(model, model.window + 5 * plan.stride)
    expected = run_layers(model, windows_of(signal, model.window, plan.stride))[-1]
    assert (Emulated(plan, core).run(signal).outputs == expected.reshape(6, -1)).all()


def minus_128(op):
    weights = op.weights.copy()
    weights[0].flat[0] = -128
    weights[-1 if len(weights) == 1 else 1].flat[0] = -128
    return replace(op, weights=weights)


def amplifying(op):
    """Channel 0 reads one input, with a shift of 1."""
    weights, bias = op.weights.copy(), op.bias.copy()
    weights[0], bias[0] = 0, 0
    weights[0].flat[0] = 1
    multiplier, shift, _ = np.broadcast_arrays(
        op.output.scale.multiplier, op.output.scale.shift, bias
    )
    scale = Scale(multiplier, np.append(1, shift[1:]))
    return replace(op, weights=weights, bias=bias, output=replace(op.output, scale=scale))


def planted(model, change):
    """The model with `change` in each layer with weights, in turn."""
    for at, layer in enumerate(model.layers):
        if isinstance(layer.op, Weighted):
            changed = replace(layer, op=change(layer.op))
            yield replace(model, layers=(*model.layers[:at], changed, *model.layers[at + 1 :]))


@pytest.mark.parametrize(
    ("layers", "frame", "stride", "target", "names"),
    [
        ([b.conv(8, 3)], 8, 1, "M4", ["Conv"]),
        ([b.conv(32, 4, activation="relu6")], 30, 1, "M4", ["Ahead"]),
        ([b.max_pool(2), b.conv(24, 7, activation=None)], 16, 2, "M4", ["Pool", "Ahead"]),
        ([b.max_pool(3), b.conv(24, 5)], 16, 1, "M4", ["Pool", "Ahead"]),
        ([b.conv(32, 4, dilation=2)], 30, 1, "M4", ["Conv"]),
        ([b.conv(9, 3, dilation=2)], 8, 8, "M4", ["Pair"]),
        ([b.conv(16, 5, padding="same")], 14, 10, "M4", ["Slide"]),
        ([b.conv(8, 3)], 8, 8, "M3", ["Conv"]),
        ([b.depthwise(5)], 8, 1, "M4", ["Depthwise"]),
        ([b.conv(32, 5, padding="same")], 16, 1, "M4", ["Edge"]),
        ([b.conv(32, 3, padding="causal")] * 2, 32, 1, "M4", ["Ahead", "Ahead"]),
        ([b.conv(32, 5, stride=2, dilation=2, padding="same")], 32, 16, "M4", ["Slide"]),
        ([b.conv(7, (3, 3), stride=(1, 2), padding="same")], (13, 1), 1, "M4", ["Strip"]),
        ([b.depthwise((3, 3), padding="same")], (11, 6), 2, "M4", ["Strip"]),
        ([b.depthwise((2, 3), stride=(1, 2), padding="same")], (9, 3), 1, "M4", ["Strip"]),
        ([grouped(3, 5, kernel=3, padding="same")], 4, 1, "M4", ["Conv", "Conv"]),
        ([grouped(2, 9, kernel=(2, 3), padding="same")], (4, 2), 2, "M0+", ["Conv", "Conv"]),
        ([b.conv(8, 5)], 3, 8, "M4", ["Band"]),
        ([b.conv(8, 5, padding="same")], 1, 8, "M0+", ["Band"]),
        ([b.conv(4, (3, 3), padding="same")], (21, 4), 1, "M4", ["Band"]),
        (BATCH_NORM, 11, 1, "M4", ["Binary"]),
        ([b.gate()], 7, 1, "M4", ["Table"]),
    ],
)
def test_the_cheapest_kernel_is_chosen_and_exact(layers, frame, stride, target, names):
    plan = dl.make_plan(b.build([*layers, b.global_mean()], 24, frame), stride, target=target)
    assert kernel_names(plan) == [*names, "PoolFold"]
    assert_parity(dl.check_parity(plan, core=target))


@pytest.mark.parametrize(
    ("layer", "frame", "stride"),
    [
        (b.conv(8, 14, activation=None), 6, 24),
        (b.conv(32, 6, padding="same", activation=None), 22, 12),
        (b.conv(32, 4, padding="causal"), 32, 16),
    ],
)
def test_a_band_beats_sliding_pairs_over_a_long_run(layer, frame, stride):
    band = dl.make_plan(b.build([layer, b.global_mean()], 24, frame), stride)
    slide = replace(band, kernels=band.kernels | {1: as_kernel(SlideKernel, band.kernels[1])})
    assert measure_plan(band, M4).cycles < measure_plan(slide, M4).cycles
    assert_parity(dl.check_parity(band))
    assert_parity(dl.check_parity(slide))


def test_any_kernel_that_applies_is_exact(seed):
    """The cheapest is not enough: small random models would never take most of them."""
    random = np.random.default_rng(seed)
    recipes = Recipes(random, wide=seed % 3 == 0)
    pick, layers = recipes.pick, []
    for _ in range(3):
        shape = {"kernel": recipes.pair(1, 2, 3, 3) if recipes.wide else pick(1, 2, 3, 4, 5, 8)}
        shape |= {"stride": recipes.pair(1, 1, 1, 2), "activation": pick(None, "relu", "relu6")}
        shape |= {"padding": "same" if recipes.wide else pick("valid", "valid", "same", "causal")}
        layers.append(pick(*[b.conv(pick(4, 8, 16, 24), **shape)] * 2, b.depthwise(**shape)))
    draft, width = WildDraft(seed), pick(4, 7, 12) if recipes.wide else 1
    source = draft.tensor((1, 16 if recipes.wide else 64, width, pick(2, 6, 8)), draft.fresh())
    output = b.chain(*layers, b.flatten(), b.dense(pick(1, 3, 6, 9)))(draft, source)
    model = dl.load(flatfile.write(draft.graph(output)), time_axis=1)
    plan = dl.make_plan(model, pick(1, 1, 2, 4, 7))
    kernels = {
        at: anywhere(pick(*kernels_for(at in plan.folds, k.layer, *setting_of(k))), pick)
        for at, k in plan.kernels.items()
    }
    core = pick("M4", "M4", "M4", "M33", "M3", "M0+")
    assert_parity(dl.check_parity(replace(plan, kernels=kernels), core=core, quick=True))


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("taps", [1, 2, 3, 4, 7, 10, 13])
def test_zipped_columns_are_exact_for_every_length_of_run(taps, stride):
    """Each layer has one column fewer than the last, so that every remainder occurs."""
    activations = [None, "relu", "relu6"] * 2
    layers = [b.depthwise(taps, stride=stride, padding="same", activation=x) for x in activations]
    crops = [b.crop(stride * n) for n in range(6)]
    model = b.build(
        [b.concatenate(*(b.chain(*own, b.flatten()) for own in zip(crops, layers, strict=True)))],
        24,
        8,
    )
    plan = dl.make_plan(model, variant="tuned window")
    kernels = {
        at: as_kernel(ZippedKernel, k) if isinstance(k, DepthwiseKernel) else k
        for at, k in plan.kernels.items()
    }
    assert [type(k) for k in kernels.values() if k.applies()].count(ZippedKernel) == 6
    assert_parity(dl.check_parity(replace(plan, kernels=kernels), quick=True))


def test_bands_are_exact_at_their_ends(seed):
    """Odd and even counts of positions, several bands in a run, padding, and any depth."""
    random, wide = np.random.default_rng(seed), seed % 3 > 0
    pick, layers, draft = Recipes(random, wide).pick, [], WildDraft(seed)
    for _ in range(3):
        kernel = pick(2, 3, 3, 4, 5, 7)
        stride = pick(1, 1, kernel - 1)
        shape = ((pick(1, 2, 3), kernel), (1, stride)) if wide else (kernel, stride)
        options = {"padding": pick("same", "valid"), "activation": pick(None, "relu", "relu6")}
        layers.append(b.conv(pick(4, 8, 12, 4 if wide else 5), *shape, **options))
    shape = 1, 6 if wide else pick(23, 40), pick(16, 21, 44) if wide else 1, pick(1, 2, 3, 4, 5, 8)
    branches = b.concatenate(*(b.chain(layer, b.flatten()) for layer in layers))
    output = branches(draft, draft.tensor(shape, draft.fresh()))
    model = dl.load(flatfile.write(draft.graph(output)), time_axis=1)
    plan = dl.make_plan(model, pick(1, 3, 11))
    bands = {at: as_kernel(BandKernel, k) for at, k in plan.kernels.items() if k.op.macs}
    bands = {at: anywhere(kernel, pick) for at, kernel in bands.items() if kernel.applies()}
    assert bands
    assert_equals_numpy(replace(plan, kernels=plan.kernels | bands), pick("M4", "M4", *CORES))


def test_a_line_equals_the_two_roundings_for_every_sum(seed):
    random, found = np.random.default_rng(seed), 0
    for _ in range(30):
        bits, zero = int(random.integers(1, 9)), int(random.choice([-128, -128, -7, 126]))
        multiplier = random.choice([2**30, 2**31 - 1, *random.integers(2**30, 2**31, 6)], 2)
        scale = Scale(multiplier, -bits - random.choice([1, 1, 2, 4, 9], 2))
        output = Requantiser(scale, zero, zero, int(random.integers(zero + 1, 128)))
        reach = random.choice([3, 900, 70_000], 2)
        if lines := lines_of(output, reach, bits):
            sums = np.clip(np.arange(-reach.max(), reach.max() + 1)[:, None], -reach, reach)
            line = ((sums + lines.lift) * lines.slope >> 32) + lines.intercept >> bits
            assert (np.clip(line, output.low, output.high) == output(sums)).all()
            found += 1
    assert found >= 10


def test_strips_are_exact_for_every_shape(seed):
    pick, layers, draft = Recipes(np.random.default_rng(seed), wide=True).pick, [], WildDraft(seed)
    channels = pick(1, 3, 4)
    for kernel, stride in product((1, 2, 3), (1, 2)):
        options = {"padding": pick("same", "same", "valid"), "activation": pick(None, "relu")}
        shape = {"kernel": (pick(1, 2, 3, 4), kernel), "stride": (1, stride), **options}
        layers.append(b.conv(5, **shape) if channels == 1 else b.depthwise(**shape))
    branches = b.concatenate(*(b.chain(layer, b.flatten()) for layer in layers))
    output = branches(draft, draft.tensor((1, 5, 3 + seed % 13, channels), draft.fresh()))
    plan = dl.make_plan(dl.load(flatfile.write(draft.graph(output)), time_axis=1))
    strips = {at: as_kernel(StripKernel, k) for at, k in plan.kernels.items() if k.op.macs}
    strips = {at: kernel for at, kernel in strips.items() if kernel.applies()}
    assert strips
    assert_equals_numpy(replace(plan, kernels=plan.kernels | strips))


def test_kept_edge_sums_are_exact_from_the_first_decision(seed):
    """Odd edges, rings that barely fill, phases, columns that nothing reads, and twins."""
    pick, draft = Recipes(np.random.default_rng(seed), wide=False).pick, WildDraft(seed)
    layers = [b.max_pool(2)] if seed % 4 == 3 else []
    for dilation in (pick(1, 1, 2, 3), pick(1, 1, 3, 4), pick(1, 1, 2, 5)):
        options = {"activation": pick(None, "relu", "relu6"), "dilation": dilation}
        taps = pick(2, 3, 4) if dilation > 1 else pick(2, 3, 4, 5, 6, 7, 9)
        layers.append(b.conv(pick(12, 16, 36), taps, padding=pick("causal", "same"), **options))
    head = pick(b.chain(), b.chain(), b.crop(1, -1), b.crop(pick(0, 1), None, pick(2, 3)))
    stride = pick(1, len(layers) - 2)
    shape = 1, (len(layers) - 2) * pick(41, 48), 1, pick(8, 12, 16)
    layers += [head, pick(b.global_mean(), b.flatten())]
    output = b.chain(*layers)(draft, draft.tensor(shape, draft.fresh()))
    plans = []
    for plan in dl.plan_front(dl.load(flatfile.write(draft.graph(output)), time_axis=1), stride):
        keeping = with_cheapest_kernels(plan, edge_sums=True)
        edges = {at: as_kernel(EdgeKernel, k) for at, k in keeping.kernels.items() if k.op.macs}
        edges = {at: anywhere(k, pick) for at, k in edges.items() if k.applies()}
        if edges:
            spelled = frozenset(run for run in plan.spelled if run.layer not in edges)
            plans.append(replace(plan, kernels=plan.kernels | edges, spelled=spelled))
    if not plans:
        pytest.skip("no plan of this model may keep sums")
    core = pick("M4", "M4", "M4", "M33", *CORES)
    assert_parity(dl.check_parity(pick(*plans), core=core, compiler=any_compiler(seed), quick=True))


@pytest.mark.parametrize("number", range(4))
def test_two_pairs_of_neighbours_share_a_patch(number):
    """Runs of every length, and ends that leave out many taps."""
    pick, draft = Recipes(np.random.default_rng(number), wide=False).pick, WildDraft(number)
    branches = []
    for crop in range(4):
        step, padding = pick(1, 1, 2), pick("same", "causal", "valid")
        shape = {"stride": step, "dilation": step, "activation": pick(None, "relu")}
        conv = b.conv(pick(4, 48), pick(2, 5, 6, 9), padding=padding, **shape)
        branches.append(b.chain(b.crop(crop), conv, b.flatten()))
    source = draft.tensor((1, 24, 1, pick(2, 6, 10, 12, 16)), draft.fresh())
    model = dl.load(
        flatfile.write(draft.graph(b.concatenate(*branches)(draft, source))), time_axis=1
    )
    plan = dl.make_plan(model, pick(3, 5, 24))
    slides = {at: as_kernel(SlideKernel, k) for at, k in plan.kernels.items() if k.op.macs}
    slides = {
        at: anywhere(k, pick) for at, k in slides.items() if k.applies() and k.columns_at_once == 4
    }
    assert slides
    plan = replace(plan, kernels=plan.kernels | slides)
    assert_parity(dl.check_parity(plan, compiler=any_compiler(number), quick=True))


@pytest.mark.parametrize("number", range(4))
def test_bytewise_layers_are_exact_for_any_count_of_words(number):
    pick, draft = Recipes(np.random.default_rng(number), wide=False).pick, WildDraft(number)
    branches = []
    for channels in (pick(4, 7, 9, 12), pick(16, 20, 27, 32), pick(36, 40, 48, 64)):
        conv, pool = (
            b.conv(channels, 1, activation=pick(None, "relu")),
            pick(b.max_pool, b.average_pool),
        )
        layers = b.residual(conv), b.gate(conv), b.chain(*BATCH_NORM)
        last = pool(pick(2, 3, 4), padding=pick("valid", "same"))
        branches += [b.chain(conv, pick(*layers), last, b.flatten())]
    output = b.concatenate(*branches)(draft, draft.tensor((1, 13, 1, 4), draft.fresh()))
    plan = dl.make_plan(dl.load(flatfile.write(draft.graph(output)), time_axis=1), pick(1, 13))
    core = pick("M4", "M4", *CORES)
    assert_parity(dl.check_parity(plan, core=core, compiler=any_compiler(number), quick=True))


@pytest.mark.parametrize("shift", [-1, -2, -12, -13])
def test_halves_go_away_from_zero_at_any_shift(shift):
    """Each channel's sums lie around one tie, up to the furthest from the zero point."""
    model = b.build([b.conv(16, 1, activation=None)], window=64, frame=2)
    conv, levels = model.layers[1], np.array([0, 1, 2, 3, 100, 200, 253, 254] * 2)
    weights, scale = np.resize([1, 0], (16, 1, 1, 2)), Scale(np.array([2**30]), np.array([shift]))
    for zero, sign in ((127, -1), (-127, 1)):
        output = replace(conv.op.output, scale=scale, zero_point=zero)
        bias = sign * (2 * levels + 1 << -shift) + np.repeat([-2, 0], 8)
        op = replace(conv.op, weights=weights, bias=bias, output=output)
        plan = dl.make_plan(replace(model, layers=(model.layers[0], replace(conv, op=op))), 64)
        assert plan.kernels[1].rows.nudged == (shift in (-2, -12))
        assert_equals_numpy(plan)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_both_edges_of_an_undilated_layer_keep_sums(compiler):
    plan = dl.make_plan(b.build([*[b.conv(32, 5, padding="same")] * 2, b.global_mean()], 128, 16))
    fewer = with_cheapest_kernels(plan, edge_sums=False)
    cycles = measure_plan(plan, M4, compiler).cycles
    assert cycles < 0.8 * measure_plan(fewer, M4, compiler).cycles
    assert cross_compile(generate(plan), "M4", compiler, ["-Wall", "-Wextra", "-Werror"])
    assert estimate_cycles(plan) == pytest.approx(cycles, rel=0.1)


def test_edge_sums_are_kept_only_where_the_budget_has_room():
    layers = [b.conv(32, 3, dilation=2**n, padding="causal") for n in range(4)]
    model = b.build([*layers, b.global_mean()], 64, 4)
    fast = dl.make_plan(model)
    small = dl.make_plan(model, ram_budget=fast.ram_bytes - 1)
    assert "Edge" in kernel_names(fast) and "Edge" not in kernel_names(small)
    assert measure_plan(fast, M4).cycles < 0.9 * measure_plan(small, M4).cycles
    assert_parity(dl.check_parity(fast))


@pytest.mark.parametrize("activation", [None, "relu", "relu6"])
def test_the_m0_takes_every_depth_and_saturates(activation):
    layers = [b.conv(4 + taps % 6, taps, activation=activation) for taps in (*range(1, 19), 33)]
    model = b.build([b.concatenate(*layers)], window=34, frame=1)
    louder = [
        replace(
            x, op=replace(x.op, bias=x.op.bias + np.resize([2**29, 0, -(2**29), 0, 0], x.features))
        )
        if x.op.macs and at % 3 == 0
        else x
        for at, x in enumerate(model.layers)
    ]
    assert_equals_numpy(dl.make_plan(replace(model, layers=tuple(louder)), target="M0+"), "M0+")


@pytest.mark.parametrize("window", [64, 3000])
def test_the_m0_finds_a_column_in_a_short_ring_without_dividing(window):
    model = b.build([b.conv(4, 3), b.conv(4, 3), b.global_mean()], window, 3)
    plan = dl.make_plan(model, window, target="M0+")
    emulated = Emulated(plan, "M0+")
    assert "dl_wrapped" in generate(plan)["model.c"]
    assert not [name for name in emulated.machine.symbols if "div" in name]
    assert_equals_numpy(plan, "M0+")


def test_small_layers_get_code_for_each_column_within_a_bound():
    layers = [b.conv(8, 3, dilation=2**n, padding="causal") for n in range(4)]
    plan = dl.make_plan(b.build([*layers, b.global_mean()], 64, 3))
    spelled, looped = (measure_plan(p, M4) for p in (plan, replace(plan, spelled=frozenset())))
    assert spelled.cycles < 0.97 * looped.cycles and spelled.ram_bytes <= plan.ram_bytes
    assert spelled.flash_bytes < looped.flash_bytes + SPELLED_BYTES
    assert_parity(dl.check_parity(plan))


def test_pixels_that_nothing_reads_are_not_computed():
    model = b.build([b.conv(4, (3, 3)), b.conv(4, (1, 2)), b.max_pool((1, 2))], 3, (10, 1))
    plan = dl.make_plan(model)
    assert [layer.features for layer in plan.model.layers] == [10, 7 * 4, 6 * 4, 3 * 4]
    assert_parity(dl.check_parity(plan))


@pytest.mark.parametrize("number", range(8))
def test_a_regular_move_is_a_loop_and_any_other_a_table(number):
    """Three axes in any order, forwards, backwards or repeated, and then two bytes swapped."""
    random, model = np.random.default_rng(number), b.build([b.max_pool(1)], 6, 20)
    grid = np.arange(120).reshape(6, 4, 5)[:: random.choice([1, -1]), :: random.choice([1, 2])]
    grid = grid.transpose(random.permutation(3)).repeat(7 if number > 5 else 1, axis=2)
    index = grid.reshape(1 if number % 2 else len(grid), -1)
    for regular in (True, False):
        op = Gather(index, np.zeros(0, np.int8))
        layer = Layer("gather_1", op, (Read(0, kernel=6, stride=0),), *index.shape)
        plan = dl.make_plan(replace(model, layers=(model.layers[0], layer)))
        assert_equals_numpy(plan)
        assert not regular or "dl_piece" not in generate(plan)["model.c"]
        index = index.copy()
        index.flat[[7, 31]] = index.flat[[31, 7]]


def test_kernels_for_many_columns_are_taken_where_they_cost_little_ram():
    layers = [b.conv(64, 1), b.depthwise(9, padding="same"), b.conv(32, 1), b.global_mean()]
    long_rings, short_rings = (dl.make_plan(b.build(layers, window, 32), 8) for window in (200, 40))
    assert "Zipped" in kernel_names(long_rings) and "Zipped" not in kernel_names(short_rings)


def test_a_grouped_convolution_pays_for_its_own_weights_only():
    model = b.build([grouped(8, 8, kernel=9)], window=9, frame=4)
    assert model.layers[-1].op.macs == 64 * 9 * 2


@pytest.mark.parametrize(
    ("inputs", "output", "kind"),
    [(0.5, 2**-20, "DL_LINEAR"), (2**-22, 0.9, "DL_ADD")],
    ids=["the mean of two bytes has ties", "each operand is rounded coarsely"],
)
def test_an_add_is_one_line_only_where_that_is_exact(inputs, output, kind):
    model = b.build([b.residual(b.conv(8, 1))], window=4, frame=8)
    add = model.layers[-1]
    output = replace(add.op.output, scale=Scale.of(output))
    changed = replace(add, op=replace(add.op, scales=(Scale.of(inputs),) * 2, output=output))
    plan = dl.make_plan(replace(model, layers=(*model.layers[:-1], changed)))
    assert kind in generate(plan)["model_weights.h"]
    assert_equals_numpy(plan)


def test_neighbours_at_the_ends_leave_out_the_taps_that_are_padding_for_both():
    def cycles(padding, window):
        model = b.build([b.conv(32, 9, padding=padding)], window, 32)
        plan = dl.make_plan(model, variant="tuned window")
        slide = as_kernel(SlideKernel, plan.kernels[1])
        return measure_plan(replace(plan, kernels={1: slide}), M4).cycles

    assert cycles("same", 8) < 0.87 * cycles("valid", 16)  # 6 of the 36 taps of four pairs


def test_taps_in_the_padding_are_not_multiplied():
    """The window is shorter than the kernel's reach, so two taps in three are padding."""
    cycles = [
        dl.measure(b.build([b.conv(32, 3, dilation=8, padding=padding)], window, 32), 100).cycles
        for padding, window in (("causal", 8), ("valid", 24))
    ]
    assert cycles[0] < 0.5 * cycles[1]


@pytest.mark.parametrize("change", [minus_128, amplifying])
def test_no_cliffs(change):
    layers = [b.conv(16, 3, padding="same"), b.depthwise(3), b.conv(24, 3), b.flatten(), b.dense(5)]
    model = b.build(layers, window=24, frame=8)
    usual = dl.measure(model, 2).cycles
    for changed in planted(model, change):
        plan = dl.make_plan(changed, 2)
        cycles = measure_plan(plan, M4).cycles
        assert cycles < 1.1 * usual and estimate_cycles(plan) == pytest.approx(cycles, rel=0.1)
        assert_equals_numpy(plan)


def test_a_very_long_sum_is_as_fast_as_a_short_one():
    found = dl.measure(b.build([b.conv(32, 40), b.global_mean()], window=48, frame=128))
    assert found.cycles / found.macs < 1.35


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("name", dl.SHIPPED)
def test_the_estimate_is_close_on_every_core(name, core):
    model = dl.shipped(name)
    cycles = dl.measure(model, 4, core=core).cycles
    assert estimate_cycles(dl.make_plan(model, 4, target=core)) == pytest.approx(cycles, rel=0.1)


@pytest.mark.parametrize("core", CORES)
def test_the_estimate_is_close_for_other_peoples_models(path, core):
    model = load_from_corpus(path)
    changed = [list(planted(model, change)) for change in (minus_128, amplifying)]
    for each in (model, *(one for own in changed for one in own[:: len(own) // 6 + 1])):
        plan = dl.make_plan(each, target=core)
        assert estimate_cycles(plan) == pytest.approx(measure_plan(plan, core).cycles, rel=0.1)


def test_room_in_a_budget_goes_to_weights_where_flash_is_slow():
    model, device = dl.shipped(), dl.devices()["STM32L476RG"]
    plain = dl.make_plan(model, 1, 20_000, device=replace(device, wait_states=0))
    assert plain.ram_bytes == dl.make_plan(model, 1).ram_bytes
    cycles = [dl.judge(measure_plan(plain, M4), device).estimated_cycles]
    for budget in (plain.ram_bytes, 10_000, 20_000):
        plan = dl.make_plan(model, 1, budget, device=device)
        measured = measure_plan(plan, M4)
        assert measured.ram_bytes <= plan.ram_bytes <= budget
        cycles.append(dl.judge(measured, device).estimated_cycles)
    assert cycles == sorted(cycles, reverse=True) and cycles[-1] < 0.8 * cycles[0]
    for core in ("M4", "M0+"):
        assert_parity(dl.check_parity(plan, core=core))


def test_without_a_named_part_a_budget_costs_no_emulated_cycles():
    model = dl.shipped("watch_tcn")
    plain, roomy = dl.measure(model, 8), dl.measure(model, 8, 22_000)
    assert roomy.ram_bytes > plain.ram_bytes and roomy.cycles < 1.005 * plain.cycles
    assert dl.judge(roomy).estimated_cycles < dl.judge(plain).estimated_cycles


@pytest.mark.parametrize(
    ("name", "stride", "variant", "device", "most"),
    [
        ("watch_valid", 1, "tuned delta", "STM32L476RG", 0.99),
        ("watch_valid", 8, "tuned delta", "STM32L476RG", 0.96),
        ("watch_tcn", 1, "tuned delta", "STM32L476RG", 0.93),
        ("watch_gru", 4, "tuned delta", "STM32L476RG", 0.97),
        ("watch_pooled", 8, "tuned window", "STM32L476RG", 0.95),
        ("watch_pooled", 8, "tuned delta", "STM32F103C8", 1),
        ("watch_pooled", 8, "tuned delta", "STM32G0B1", 1),
    ],
)
def test_a_named_part_gets_a_faster_plan_for_little_more_ram(name, stride, variant, device, most):
    model, part = dl.shipped(name), dl.devices()[device]
    general = dl.measure(model, stride, variant=variant, core=part.core)
    plan = dl.make_plan(model, stride, variant=variant, device=part)
    tuned = measure_plan(plan, part.core)
    assert tuned.decision.on(part.flash()) < most * general.decision.on(part.flash())
    growth = tuned.static_ram_bytes - general.static_ram_bytes
    assert growth <= max(1024, 0.15 * general.ram_bytes)
    assert_parity(dl.check_parity(plan, core=part.core, quick=True))


def test_layers_take_turns_in_ram_where_a_burst_reads_their_weights_often():
    model = b.build([*[b.conv(16, 3, padding="same")] * 4, b.global_mean()], 64, 16)
    plan = dl.make_plan(model, variant="tuned window", device="STM32L476RG")
    assert sum(kernel.borrows for kernel in plan.kernels.values()) == 4
    general = dl.measure(model, variant="tuned window").decision.on(plan.flash)
    assert measure_plan(plan, M4).decision.on(plan.flash) < 0.85 * general
    for core in CORES:
        assert_parity(dl.check_parity(plan, core=core, quick=True))


@pytest.mark.parametrize(("dilation", "activation"), [(1, None), (1, "relu"), (2, None)])
def test_a_group_of_channels_fits_a_cache_of_1_kb(dilation, activation):
    """Each call then fetches its code once, where otherwise each group would."""
    conv = b.conv(32, 3, dilation=dilation, activation=activation)
    found = dl.measure(b.build([conv, b.global_mean()], 40, 32), 8)
    flash = replace(dl.devices()["STM32L476RG"].flash(), code_cache=1024)
    assert found.decision.on(flash) < 1.1 * found.decision.on(replace(flash, code_cache=4096))


def test_long_kernels_on_one_channel_take_no_band():
    conv = b.conv(8, (10, 8), (2, 2), padding="same")
    plan = dl.make_plan(b.build([conv, b.flatten(), b.dense(4)], 49, (40, 1)), 16)
    banded = replace(plan, kernels=plan.kernels | {1: as_kernel(BandKernel, plan.kernels[1])})
    assert measure_plan(plan, M4).cycles < 0.95 * measure_plan(banded, M4).cycles
