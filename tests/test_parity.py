"""The parity check passes what is right, and locates what is wrong."""

from dataclasses import replace

import numpy as np
import pytest
from support import assert_parity, needs_tflm, rounding_once

import deltalab as dl
from deltalab import builder as b
from deltalab.engines import tflm
from deltalab.engines.compiled import Emulated
from deltalab.engines.stream import Stream
from deltalab.model.window import run_layers, windows_of
from deltalab.plan.carry import run_over_stream
from deltalab.verify import parity as parity_module
from deltalab.verify.signals import varied_signal


@pytest.mark.parametrize("name", dl.SHIPPED)
def test_shipped_models_on_the_recording(name):
    model = dl.shipped(name)
    parity = dl.check_parity(dl.make_plan(model, 30), dl.workout(model))
    assert_parity(parity)
    assert len(parity.decisions) == parity.possible == 171
    truth = (parity.decisions * 30 + 64) // 750
    assert (parity.outputs["emulated M4"].argmax(axis=1) == truth).mean() > 0.75


def planted(plan, change):
    layers = tuple(map(change, plan.model.layers))
    return replace(plan, model=replace(plan.model, layers=layers))


def padded_with_0(layer):
    return replace(layer, reads=tuple(replace(read, fill=0) for read in layer.reads))


class OffByOne(Stream):
    def read(self, layer, columns):
        return super().read(layer, columns - (layer == 1))


class WrongPhase(Stream):
    def read(self, layer, columns):
        slip = any(store.ring.phases > 1 for store in self.plan.stores[layer])
        self.period -= slip
        values = super().read(layer, columns)
        self.period += slip
        return values


@pytest.mark.parametrize(
    ("stream", "name", "stride", "layer"),
    [
        (OffByOne, "watch_valid", 1, "conv_2"),
        (lambda plan: Stream(planted(plan, padded_with_0)), "watch_same", 1, "conv_1"),
        (WrongPhase, "watch_pooled", 3, "conv_2"),
    ],
)
def test_planted_faults_are_located(stream, name, stride, layer, monkeypatch):
    monkeypatch.setattr(parity_module, "Stream", stream)
    parity = dl.check_parity(dl.make_plan(dl.shipped(name), stride), core=None)
    found = parity.mismatches["NumPy delta"]
    assert not parity.ok and parity.mismatches.get("NumPy window") is None
    assert (found.decision, found.layer, found.column) == (0, layer, 0)
    assert f"decision 0, layer {layer}, column 0" in repr(parity)


def test_single_rounding_is_located_where_it_first_matters():
    model = b.build([b.conv(16, 5), b.global_mean()], window=16)
    signal = varied_signal(model, 400)
    op, windows = model.layers[1].op, windows_of(signal, 16, 1)
    sums = op.products(windows_of(signal, 5, 1)[None].astype(np.int16))[0, :, 0] + op.bias
    scale = op.output.scale
    once = np.floor(sums * (scale.multiplier * 2.0 ** (scale.shift - 31)) + 0.5)
    first = np.argwhere(np.clip(once - 128, -128, 127) != op.output(sums))[0, 0]
    found = dl.check_parity(planted(dl.make_plan(model), rounding_once), signal, None)
    where = found.mismatches["NumPy delta"]
    assert (where.layer, where.decision + where.column) == ("conv_1", first)
    assert where.decision == max(0, first - 11) < len(windows)


def test_a_fault_in_the_c_is_caught_before_a_saturated_softmax(monkeypatch):
    class Damaged(Emulated):
        def start(self):
            super().start()
            self.machine.write(self.state + self.plan.offsets["mean_1_totals"], b"\x40\x01" * 32)

    monkeypatch.setattr(parity_module, "Emulated", Damaged)
    found = dl.check_parity(dl.make_plan(dl.shipped()), dl.workout()[:140])
    assert (found.outputs["emulated M4"] == found.outputs["NumPy window"]).all()
    assert found.mismatches["emulated M4"].layer == "dense_1"


@pytest.mark.parametrize("core", ["M4", "M3"])
def test_following_addresses_changes_no_byte(core):
    model = b.build([b.conv(8, 3), b.lstm(4), b.global_mean(), b.dense(3), b.softmax()], window=9)
    signal = varied_signal(model, 40)
    traced = Emulated(dl.make_plan(model), core, strict=True).run(signal).outputs
    assert (traced == run_layers(model, windows_of(signal, 9, 1))[-1][:, 0]).all()


def test_outputs_that_never_change_are_flagged():
    found = dl.check_parity(dl.make_plan(dl.shipped()), np.zeros((140, 6), np.int8), None)
    assert "never changed" in found.warnings[0]


def test_where_the_output_never_changes_an_inner_tensor_is_checked(monkeypatch):
    def saturated(draft, x):
        out = b.dense(3)(draft, x)
        draft.tensors[draft.operators[-1].inputs[2]].data[:] = 10**6
        return out

    plan = dl.make_plan(b.build([b.conv(8, 3), b.global_mean(), saturated], window=12))
    found = dl.check_parity(plan)
    assert found.ok and found.mismatches["emulated M4, mean_1"] is None

    class Damaged(Emulated):
        def start(self):
            super().start()
            self.machine.write(self.state + plan.offsets["mean_1_totals"], b"\x40\x01" * 8)

    monkeypatch.setattr(parity_module, "Emulated", Damaged)
    assert not dl.check_parity(plan).ok


def test_another_signal_is_found_where_the_first_moves_nothing(monkeypatch):
    model = b.build([b.conv(4, 3)], window=8)
    signals = np.zeros((24, 6), np.int8), np.ones((24, 6), np.int8), varied_signal(model, 24)
    monkeypatch.setattr(parity_module, "trial_signals", lambda *_: iter(signals))
    found = dl.check_parity(dl.make_plan(model), core=None)
    assert found.ok and np.ptp(found.outputs["NumPy window"].astype(int), axis=0).any()


def test_without_tflm_the_recorded_outputs_judge(monkeypatch):
    def absent(*_):
        raise tflm.Unavailable("it is not installed")

    monkeypatch.setattr(parity_module, "run_tflm", absent)
    for name in dl.SHIPPED:
        found = dl.check_parity(dl.make_plan(dl.shipped(name), 64), core=None)
        assert found.ok and "recorded outputs of tflite-micro" in found.against
    built = dl.check_parity(dl.make_plan(b.build([b.conv(4, 3)], window=8)), core=None)
    assert built.against == "the NumPy window"


@needs_tflm
def test_tflm_judges_a_model_with_more_tensors_than_it_can_keep():
    model = b.build([b.conv(2, 1), *[b.pad(1, 0), b.crop(1)] * 520, b.softmax()], window=4)
    assert dl.check_parity(dl.make_plan(model), core=None).against == "tflite-micro"


@needs_tflm
@pytest.mark.parametrize(
    ("worker", "words"),
    [
        ("import os; os.abort()", "it crashed (Abort"),
        ("raise MemoryError", "it crashed (MemoryError)"),
        ("pass", "it crashed (no message)"),
        ("raise RuntimeError('no such operator')", "it refuses the file"),
    ],
)
def test_a_crash_of_tflm_is_not_a_refusal(worker, words, tmp_path, monkeypatch):
    (tmp_path / "worker.py").write_text(worker)
    monkeypatch.setattr(tflm, "_WORKER", tmp_path / "worker.py")
    found = dl.check_parity(dl.make_plan(b.build([b.conv(4, 3)], window=8)), core=None)
    assert words in found.warnings[0]
    assert ("crashed" in found.against) == ("crashed" in words)


RECURRENT = [b.conv(4, 3, stride=2), b.lstm(8), b.lstm(5), b.global_mean(), b.dense(3)]


@pytest.mark.parametrize("stride", [2, 6, 20, 26])
def test_carried_state_takes_one_step_for_each_column(stride):
    model = dl.carry_state(b.build(RECURRENT, window=20))
    plan = dl.make_plan(model, stride)
    found = dl.check_parity(plan)
    assert found.ok and "whole stream" in found.against
    steps = sum(layer.op.macs for layer in model.layers[:-1])
    assert plan.macs_per_decision == stride // 2 * steps + model.layers[-1].op.macs
    assert "different function" in model.notes[-1]


@needs_tflm
def test_the_whole_stream_reference_is_tflm_without_resets():
    model = b.build([b.lstm(8), b.dense(3)], window=10)
    signal = varied_signal(model, 80)
    ours = run_over_stream(dl.carry_state(model), signal, 10)[-1].reshape(8, -1)
    windows = windows_of(signal, 10, 10)
    assert (ours == tflm.run_tflm(model, windows, reset=False).outputs).all()
    assert (ours != run_layers(model, windows)[-1].reshape(8, -1)).any()


def test_carrying_is_refused_where_it_has_no_meaning():
    with pytest.raises(dl.Refused, match="no recurrent layer"):
        dl.carry_state(dl.shipped())
    with pytest.raises(dl.Refused, match=r"multiple of 2.*stride=2\."):
        dl.make_plan(dl.carry_state(b.build(RECURRENT, window=20)), 3)
