"""Upsampling, attention, layer norm and log-softmax, with settings that converters seldom write."""

import numpy as np
import pytest
from support import assert_parity, floor_macs

import deltalab as dl
from deltalab import builder as b
from deltalab.verify.signals import varied_signal

pytestmark = pytest.mark.usefixtures("shortcuts")


def transposed(filters, kernels, strides, same):
    def step(draft, x):
        _, *sizes, channels = draft.shape(x)
        extra = 0 if same else np.maximum(np.subtract(kernels, strides), 0)
        shape = (1, *(np.multiply(sizes, strides) + extra).tolist(), filters)
        weights, bias = draft.weights(x, (filters, *kernels, channels))
        options = {"Padding": int(not same), "StrideH": strides[0], "StrideW": strides[1]}
        inputs = [draft.integers(shape), weights, x, bias]
        return draft.apply("TRANSPOSE_CONV", inputs, shape, draft.fresh(), **options)

    return step


def resize(sizes, **options):
    def step(draft, x):
        shape = 1, *sizes, draft.shape(x)[3]
        inputs = [x, draft.integers(sizes)]
        return draft.apply("RESIZE_NEAREST_NEIGHBOR", inputs, shape, **options)

    return step


def check(layers, window, frame, seed, core=None):
    model = b.build(layers, window, frame, seed)
    assert_parity(dl.check_parity(dl.make_plan(model, 1 + seed % 4), core=core))
    return model


@pytest.mark.parametrize("seed", range(8))
def test_transposed_convolutions(seed):
    random = np.random.default_rng(seed)
    kernels, strides = random.integers(1, [[7, 4], [5, 3]]).tolist()
    if seed % 2:
        kernels[1] = strides[1] = 1
    up = transposed(3, kernels, strides, same=random.random() < 0.6)
    layers = [b.conv(4, 2, (strides[0], 1)), up, b.activation("tanh"), b.conv(2, 3, padding="same")]
    check(layers, 24, (1 if seed % 2 else 3, 2), seed, "M4" if seed < 2 else None)


@pytest.mark.parametrize("seed", range(6))
def test_resizing(seed):
    sizes = np.random.default_rng(seed).integers(1, [60, 9]).tolist()
    options = [{}, {"AlignCorners": True}, {"HalfPixelCenters": True}][seed % 3]
    check([b.conv(3, 2), resize(sizes, **options)], 22, (5, 2), seed)


@pytest.mark.parametrize("up", [resize([64, 1]), transposed(4, (4, 1), (4, 1), True)])
def test_a_u_net_shares_its_columns(up):
    low = b.chain(b.max_pool(4), b.conv(4, 3, padding="same"), up)
    tail = [b.depthwise(3, padding="same"), b.dense(3), b.softmax()]
    model = check(
        [b.conv(4, 1), b.residual(low), b.concatenate(b.chain(), low), *tail], 64, 2, 3, "M4"
    )
    assert dl.make_plan(model, 4).macs_per_decision == floor_macs(model, 4) < model.macs / 2


@pytest.mark.parametrize("seed", range(8))
def test_matrix_products(seed):
    flip_a, flip_b, constant = seed & 1, seed >> 1 & 1, [None, 0, 1][seed % 3]

    def product(draft, x):
        shapes = [(1, 2, 6, 4), (1, 2, 4, 6)] if seed < 7 else [(1, 2, 1, 24), (1, 2, 24, 1)]
        operands = []
        for at, (shape, flip) in enumerate(zip(shapes, (flip_a, flip_b), strict=True)):
            shape = (*shape[:2], *shape[:1:-1]) if flip else shape
            own = draft.recast(b.dense(4)(draft, x), *shape)
            operands.append(draft.bytes((1, *shape[2:]), (0.01, 5)) if at == constant else own)
        shape, options = (1, 2, shapes[0][2], shapes[1][3]), {"AdjX": flip_a, "AdjY": flip_b}
        return draft.apply("BATCH_MATMUL", operands, shape, (0.1, 3), **options)

    check([product], 12, 3, seed, "M4" if seed > 4 else None)


def rescaled(scale, zero_point):
    """Gives the input another quantisation."""

    def step(draft, x):
        draft.tensor(draft.shape(x), (scale, zero_point))
        draft.tensors[x] = draft.tensors.pop()
        return x

    return step


@pytest.mark.parametrize(
    ("scale", "depth"), [(0.002, 300), (0.03, 40), (0.11, 5), (0.9, 2), (20, 3)]
)
def test_log_softmax(scale, depth):
    def log_softmax(draft, x):
        return draft.apply("LOG_SOFTMAX", [x], None, (1 / 16, 127))

    model = b.build([rescaled(scale, 3), log_softmax], 4, depth)
    assert_parity(dl.check_parity(dl.make_plan(model), varied_signal(model, 6000 // depth)))


@pytest.mark.parametrize(("scale", "output"), [(0.01, 0.04), (3e-5, 0.3), (2.0, 0.001)])
def test_rsqrt_of_every_byte(scale, output):
    layers = [rescaled(scale, -128), lambda d, x: d.apply("RSQRT", [x], None, (output, -128))]
    signal = np.arange(-128, 128, dtype=np.int8).reshape(-1, 4)
    assert_parity(dl.check_parity(dl.make_plan(b.build(layers, 2, 4)), signal, core=None))


@pytest.mark.parametrize("axis", [1, 3])
def test_a_mean_at_the_tiny_scale_of_a_layer_norm(axis):
    def mean(draft, x):
        shape = [1 if at == axis else size for at, size in enumerate(draft.shape(x))]
        inputs = [x, draft.integers([axis])]
        return draft.apply("MEAN", inputs, shape, (8e-9, 2), KeepDims=True)

    check([rescaled(0.7, 1), mean], 24, 24, 0, "M4")
