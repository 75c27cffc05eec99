"""Cases from other projects' bug reports."""

from dataclasses import replace

import numpy as np
import pytest
from support import RoundedOnce, assert_parity

import deltalab as dl
from deltalab import builder as b
from deltalab.builder import Draft
from deltalab.engines.compiled import Emulated
from deltalab.formats import flatfile
from deltalab.model.fixedpoint import Scale
from deltalab.model.window import run_layers, windows_of
from deltalab.verify.signals import varied_signal


def made(step, shape=(1, 12, 1, 4), quantised=(0.05, 0)):
    draft = Draft(0)
    output = step(draft, draft.tensor(shape, quantised))
    return dl.load(flatfile.write(draft.graph(output)), time_axis=1)


def dense_of(weights, scales, bias, output):
    def step(draft, x):
        matrix = draft.tensor(weights.shape, (scales, 0), data=weights.astype(np.int8))
        products = np.float32(scales) * draft.tensors[x].scale
        offsets = draft.tensor([len(bias)], (products, 0), "int32", data=np.int32(bias))
        shape = (draft.shape(x)[1], len(weights))
        return draft.apply("FULLY_CONNECTED", [x, matrix, offsets], shape, output)

    return step


def exact(model, signal=None, stride=1):
    parity = dl.check_parity(dl.make_plan(model, stride), signal)
    assert_parity(parity)
    return parity.outputs["emulated M4"]


def test_causal_convolution_with_zero_point_minus_128_on_its_first_decision():
    model = made(b.conv(8, 5, padding="causal"), quantised=(0.02, -128))
    assert len(exact(model, varied_signal(model, model.window))) == 1


def test_same_max_pooling_on_negative_input():
    model = made(b.max_pool(3, 1, "same"))
    signal = np.random.default_rng(0).integers(-128, -1, (40, 4)).astype(np.int8)
    assert exact(model, signal).max() < 0


@pytest.mark.parametrize("stride", [1, 2, 5])
def test_residual_with_a_crop(stride):
    model = made(b.residual(b.conv(4, 3)))
    assert [read.pad for read in model.layers[-1].reads] == [-2, 0]
    exact(model, stride=stride)


def test_dense_scales_are_multiplied_in_double_precision():
    """In single precision their product is off by enough to move a step by some inputs."""
    source, weight, output = np.float32([0.05317, 1.82e-5, 0.9]).tolist()
    step_at = round(100.5 * output / (source * weight))
    dense = dense_of(np.ones((1, 1)), [weight], [step_at], (output, 0))
    signal = np.arange(-128, 128, dtype=np.int8)[:, None]
    assert set(exact(made(dense, (1, 4, 1), (source, 0)), signal).flat) == {100, 101}


def test_dense_rows_with_scales_100_times_apart():
    weights = np.array([[100, -90, 30, 7]] * 2)
    outputs = exact(made(dense_of(weights, [0.01, 0.0001], [5, 5], (0.06, 0))))
    assert np.ptp(outputs[:, 0].astype(int)) > 30 * np.ptp(outputs[:, 1].astype(int)) > 0


def test_two_roundings():
    scale = Scale(np.array([1583594044]), np.array([-9]))
    assert scale(7984) == 12
    assert RoundedOnce(scale.multiplier, scale.shift)(7984) == 11
    model = made(dense_of(np.zeros((8, 4)), [0.01], [7984] * 8, (1, 0)))
    layer = model.layers[1]
    op = replace(layer.op, output=replace(layer.op.output, scale=scale))
    plan = dl.make_plan(replace(model, layers=(model.layers[0], replace(layer, op=op))))
    for core in ("M4", "M0+"):
        assert (Emulated(plan, core).run(varied_signal(model, 13)).outputs == 12).all()


@pytest.mark.parametrize("stride", [1, 4])
def test_weights_of_minus_128(stride):
    weights = np.full((10, 4), -128)
    weights[3] = 127
    assert np.ptp(exact(made(dense_of(weights, [0.01], [0] * 10, (0.3, 0))), stride=stride) * 1.0)


def test_sums_too_large_for_the_packed_kernel():
    weights = np.full((8, 600), 127) * np.array([1, -1] * 4)[:, None]
    model = made(dense_of(weights, [0.01], [0] * 8, (40, 0)), shape=(1, 2, 1, 600))
    signal = np.repeat(np.int8([[-128], [127], [-128], [3]]), 600, axis=1)
    assert np.abs(exact(model, signal).astype(int)).max() > 100


def test_mean_with_unequal_scales_and_negative_sums():
    model = made(b.global_mean(), quantised=(0.05, 40))
    assert model.input.scale != model.output.scale
    signal = np.random.default_rng(0).integers(-60, 30, (200, 4)).astype(np.int8)
    assert (exact(model, signal) < model.output.zero_point).all()


@pytest.mark.parametrize("head", [b.global_mean(), b.global_max(), b.flatten()])
@pytest.mark.parametrize("stride", [1, 5])
def test_second_stream_after_init_on_dirty_state(head, stride):
    model = b.build([b.conv(8, 3, padding="same"), b.max_pool(2), head, b.dense(3)], window=24)
    emulated = Emulated(dl.make_plan(model, stride))
    emulated.machine.write(emulated.state, b"\x5a" * emulated.plan.state_bytes)
    for seed in (1, 2):
        signal = varied_signal(model, 61, seed)
        expected = run_layers(model, windows_of(signal, 24, stride))[-1][:, 0]
        assert (emulated.run(signal).outputs == expected).all()
