"""Float, hybrid and ONNX models become int8 files that are exact and close to the original."""

import ctypes
import importlib.util
import io
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import assert_parity
from test_onnx_nodes import onnx_file

import deltalab as dl
from deltalab import builder as b
from deltalab.assets import DATA
from deltalab.builder import Draft
from deltalab.cli import main
from deltalab.codegen.source import generate
from deltalab.emulate import toolchain
from deltalab.examples import WORKOUT
from deltalab.formats import flatfile
from deltalab.formats.editor import Editor
from deltalab.model.window import run_layers, windows_of

pytest.importorskip("ai_edge_litert")
onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.usefixtures("shortcuts", "few_windows")
FOLDER = Path(__file__).with_name("float_models")
FIELD = FOLDER / "field"


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


NOISE = npy(np.random.default_rng(0).normal(0, 1, (600, 3)))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.onnx")), ids=lambda path: path.stem)
def test_what_pytorch_exports(path):
    # The untrained resnet has a class of ten near ties, for which it is rightly refused.
    found = dl.convert(path, WORKOUT, classes=[*"abcdefg"], accept_loss="resnet" in path.stem)
    graph = flatfile.read(found.model.origin.content)
    source, target = (graph.tensors[at] for at in graph.inputs + graph.outputs)
    assert (source.shape, source.type, target.type) == ((1, 128, 6), "int8", "int8")
    assert found.comparison.error < 0.05 and found.comparison.decisions > 150
    assert_parity(dl.check_parity(dl.make_plan(found.model, 16), core=None))


def test_a_trained_model_agrees_and_costs_what_it_does_from_keras(monkeypatch):
    monkeypatch.undo()  # all as a user has it
    found = dl.convert(FOLDER / "pooled_script.onnx", WORKOUT)
    assert found.agreement >= 0.98 and not found.comparison.cautions
    assert found.comparison.decisions > 500 and not found.model.metadata.loss
    cycles = [dl.measure(model, 4).cycles for model in (found.model, dl.shipped("watch_pooled"))]
    assert cycles[0] == pytest.approx(cycles[1], rel=0.05)


@pytest.mark.parametrize("kind", ["float", "hybrid"])
def test_tflite_files(kind):
    found = dl.convert((FOLDER / f"flatten_dense__b1_{kind}.tflite").read_bytes(), NOISE)
    assert found.agreement > 0.95 and found.comparison.error < 0.05
    assert_parity(dl.check_parity(dl.make_plan(found.model, 5), core=None))


def test_a_recurrence_whose_first_state_is_always_zero():
    found = dl.convert(FOLDER / "gru_unroll__bN_float.tflite", NOISE)
    assert found.agreement > 0.95 and found.comparison.error < 0.1
    assert_parity(dl.check_parity(dl.make_plan(found.model, 9), core=None))


def test_channels_first_tflite_files_get_time_first():
    recording = npy(np.random.default_rng(0).normal(0, 1, (40, 64)))
    found = dl.convert(FOLDER / "flatten_dense__b1_float.tflite", recording, time_axis=2)
    model = dl.load(found.model.origin.content)
    assert (model.window, model.frame_size) == (3, 64) and found.comparison.error < 0.1


def test_an_outlier_shows_and_an_accepted_loss_stays_in_the_file():
    values = np.random.default_rng(0).normal(0, 1, (600, 3))
    values[5] = 3000
    arguments = FOLDER / "flatten_dense__b1_float.tflite", npy(values)
    with pytest.raises(dl.Refused, match=r"differs too much.*the input.*to 3,000.*accept_loss"):
        dl.convert(*arguments)
    model = dl.load(dl.convert(*arguments, accept_loss=True).model.origin.content)
    assert "% of the decisions" in model.metadata.loss and model.metadata.loss in model.notes


def test_refusals(monkeypatch):
    script = (FOLDER / "flat_script.onnx").read_bytes()
    for source, recording, words in [
        ((FOLDER / "resnet_dynamo.onnx").read_bytes(), WORKOUT, "keeps its weights in"),
        (script[:-500], WORKOUT, "truncated"),
        (script.replace(b"\x04Clip", b"\x04Clop"), WORKOUT, "'Clop' cannot be converted"),
        (script, NOISE, "3 are no time.* takes 6"),
        (script, npy(np.ones((100, 6))), "100 samples, and one window needs 128"),
        (script, [], "needs a recording"),
        (dl.shipped().origin.content, WORKOUT, "quantised already"),
    ]:
        with pytest.raises(dl.Refused, match=words):
            dl.convert(source, recording)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(dl.Refused, match=r"deltalab\[convert\].*pip install"):
        dl.convert(script, WORKOUT)


def test_the_command_overwrites_no_input_and_leaves_nothing_behind(tmp_path, capsys):
    for path in FOLDER.glob("resnet_dynamo.*"):
        shutil.copy(path, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    words = ["convert", str(tmp_path / "resnet_dynamo.onnx"), "--calibrate", str(WORKOUT)]
    words += ["--accept-loss", "--out"]
    for out in ("resnet_dynamo.onnx.data", "absent/new.tflite"):
        assert main([*words, str(tmp_path / out)]) == 2
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main([*words, str(tmp_path / "new.tflite")]) == 0
    assert "another model" in capsys.readouterr().out
    assert dl.load(tmp_path / "new.tflite").window == 128


def test_keras_upsamples_with_an_operator_that_tflm_lacks():
    out = Editor()
    x = out.apply("TILE", [out.tensor((1, 9, 1, 3)), out.integers([1, 1, 2, 1])], (1, 9, 2, 3))
    found = dl.convert(flatfile.write(out.pruned(0, [out.reshape(x, (1, 18, 3))])), NOISE)
    assert found.comparison.error < 0.03
    assert_parity(dl.check_parity(dl.make_plan(found.model, 3), core=None))


def test_a_dense_model_of_one_sample_needs_no_option():
    assert dl.convert(FIELD / "fake_quantised.tflite", NOISE).model.window == 1


def test_an_output_without_axes():
    net = onnx_file(("ReduceMax", [0], {"keepdims": 0}), ("Sigmoid", [1]), shape=(1, 3, 21))
    found = dl.convert(net, NOISE)
    assert found.model.output_size == 1 and found.agreement == 1
    assert "proves little" in found.comparison.cautions[0]
    assert_parity(dl.check_parity(dl.make_plan(found.model, 7), core=None))


def test_a_frame_size_finds_the_shorter_axis_to_be_time():
    net = onnx_file(("Tanh", [0]), shape=(1, 3, 21))
    values = np.sin(np.arange(2100)).reshape(-1, 21)
    model = dl.convert(net, npy(values), frame_size=21).model
    assert np.allclose(real_outputs(model, values[:3], 1)[0], np.tanh(values[:3]), atol=0.03)
    with pytest.raises(dl.Refused, match=r"time_axis.*frame_size.*takes 3 channels"):
        dl.convert(net, npy(np.ones((99, 2))))


def rows_of(model, values, stride):
    windows = windows_of(dl.quantise(values, model), model.window, stride)
    return run_layers(model, windows)[-1].reshape(len(windows), -1).copy()


def real_outputs(model, values, stride):
    return [output.real(rows_of(model, values, stride)) for output in model.outputs]


def in_onnxruntime(path, values, stride):
    session = onnxruntime.InferenceSession(path)
    windows = windows_of(values.astype(np.float32), 128, stride).swapaxes(1, 2)
    found = [session.run(None, {session.get_inputs()[0].name: each[None]}) for each in windows]
    return [np.stack(each) for each in zip(*found, strict=True)]


with np.load(DATA / "circuit.npz") as saved:
    CIRCUIT = saved["hundredths"][:6000] / 100
EARLY = np.arange(len(CIRCUIT)) % 750 < 500
DEGREES = np.repeat([1, 57.2958], 3)


@pytest.mark.parametrize(
    ("name", "units"),
    [
        ("degrees", DEGREES),
        ("instance_norm", 1),
        ("zscore", 1),
        ("two_heads_gelu", 1),
    ],
)
def test_trained_networks_keep_their_decisions_on_other_data(name, units):
    path, values = FIELD / f"{name}.onnx", CIRCUIT * units
    model = dl.convert(path, npy(values[EARLY])).model
    got, expected = real_outputs(model, values[~EARLY], 4), in_onnxruntime(path, values[~EARLY], 4)
    assert np.mean(got[0].argmax(axis=-1) == expected[0].argmax(axis=-1)) >= 0.97
    assert all(np.abs(a - b).mean() < 0.05 * b.std() for a, b in zip(got, expected, strict=True))
    assert bool(model.input.gains) == (name != "two_heads_gelu")
    assert_parity(dl.check_parity(dl.make_plan(model, 32), core=None))


def test_keras_normalises_unlike_channels_and_unpadding_keeps_their_ranges():
    found = dl.convert(FIELD / "keras_degrees.tflite", npy(CIRCUIT * DEGREES))
    new = dl.unpad(found.model, dl.quantise(CIRCUIT * DEGREES, found.model)).model
    assert found.agreement > 0.98 and new.input == found.model.input and new.input.gains
    assert_parity(dl.check_parity(dl.make_plan(new, 32), core=None))


@pytest.mark.parametrize(
    ("name", "units"), [("keras_layer_norm.tflite", 1), ("magnitudes.onnx", DEGREES)]
)
def test_a_norm_with_gains_and_features_joined_to_unlike_channels(name, units):
    found = dl.convert(FIELD / name, npy(CIRCUIT * units))
    assert found.agreement >= 0.97 and found.comparison.error < 0.05
    assert_parity(dl.check_parity(dl.make_plan(found.model, 32), core=None, quick=True))


SIZES = np.array([[1], [60], [0.5]])
UNLIKE = npy(np.random.default_rng(0).normal(0, SIZES.ravel(), (600, 3)))
TAPS = np.random.default_rng(0).normal(size=(4, 2, 3, 3))
ROWS = "Unsqueeze", [0, [1]]


@pytest.mark.parametrize(
    "nodes",
    [
        [
            ("ReduceMean", [0, [2]]),
            ("Sub", [0, 1]),
            ("Mul", [2, [[1], [-1], [1]] / SIZES]),
            ("Conv", [3, TAPS[:, 0]]),
        ],
        [
            ROWS,
            ("AveragePool", [1], {"kernel_shape": [1, 2]}),
            ("Conv", [2, TAPS[:2, :1, :1], [0.3, -0.3]]),
            ("Conv", [3, TAPS[:, :1] / SIZES], {"group": 2}),
        ],
        [ROWS, ("Conv", [1, TAPS[:2, :1, :1]]), ("Relu", [2]), ("Conv", [3, TAPS / SIZES])],
        [
            ("MatMul", [0, TAPS.reshape(-1, 3)[:21]]),
            ("Flatten", [1]),
            ("MatMul", [2, 1 / SIZES.repeat(3, 0)]),
        ],
    ],
    ids=["centred", "rows", "rectified rows", "dense over time"],
)
def test_unlike_channels_keep_their_ranges_until_weights_undo_them(nodes):
    found = dl.convert(onnx_file(*nodes, shape=(1, 3, 21)), UNLIKE)
    assert found.comparison.error < 0.04
    assert_parity(dl.check_parity(dl.make_plan(found.model, 7), core=None, quick=True))


def test_rows_keep_their_ranges_through_a_fused_relu():
    out, valid = Editor(), {"Padding": flatfile.VALID, "StrideH": 1, "StrideW": 1}
    first = out.tensor((1, 21, 3, 1)), *map(out.constant, (TAPS[:2, 0, :, :1, None], [0.3, -0.3]))
    rows = out.apply("CONV_2D", first, (1, 19, 3, 2), FusedActivationFunction=1, **valid)
    second = rows, *map(out.constant, (TAPS.transpose(0, 3, 2, 1) / SIZES, np.zeros(4)))
    end = out.apply("CONV_2D", second, (1, 17, 1, 4), **valid)
    assert dl.convert(flatfile.write(out.pruned(0, [end])), UNLIKE).comparison.error < 0.04


SWELLING = np.repeat([[2], [90], [128], [100], [115], [75]], 100, axis=0)
QUIET_AND_LOUD = npy(np.random.default_rng(0).integers(-SWELLING, SWELLING, (600, 3)) / 128)


def test_quiet_and_loud_windows_before_a_log():
    nodes = ("Mul", [0, 0]), ("AveragePool", [1], {"kernel_shape": [9]}), ("Log", [2])
    assert dl.convert(onnx_file(*nodes, shape=(1, 3, 21)), QUIET_AND_LOUD).comparison.error < 0.08


def test_an_output_gets_more_room_where_roundings_would_pin_it():
    nodes = ("Abs", [0]), ("ReduceMax", [1, [2]]), ("Div", [0, 2])
    model = dl.convert(onnx_file(*nodes, shape=(1, 3, 21)), QUIET_AND_LOUD).model
    rows = dl.run(dl.make_plan(model), dl.read_recording(QUIET_AND_LOUD, model))
    assert np.isin(rows, [-128, 127]).mean() < 0.05 and model.output.real(np.array(127)) > 1.2


def test_sound_is_calibrated_on_only_in_frames_that_are_asked_for():
    soundfile.write(file := io.BytesIO(), np.sin(np.arange(1600) / 9), 16000, format="WAV")
    net = onnx_file(("MatMul", [0, np.eye(8, 2)]), shape=(1, 8, 8))
    with pytest.raises(dl.Refused, match=r"raw sound.*features"):
        dl.convert(net, file.getvalue())
    assert dl.convert(net, file.getvalue(), frame_size=8).model.metadata.sample_rate == 2000


def test_a_converted_file_loads_as_it_was_calibrated_whatever_reshapes_follow():
    for shape, values in (((1, 16, 3), NOISE), ((1, 48), npy(np.sin(np.arange(600.0))[:, None]))):
        steps = ("Reshape", [0, np.int64([1, 4, 12])]), ("MatMul", [1, np.ones((12, 2))])
        model = dl.convert(onnx_file(*steps, shape=shape), values).model
        assert dl.load(model.origin.content).window == model.window == shape[1]


def log(step, clock="time (s)", unit="", size=1):
    values = np.load(io.BytesIO(NOISE)) * size
    header = ",".join([clock, *(axis + unit for axis in "xyz")])
    np.savetxt(
        text := io.BytesIO(),
        np.c_[np.arange(600) * step, values],
        "%.7f",
        ",",
        "\n",
        header,
        "",
        "",
    )
    return text.getvalue()


MIXING = onnx_file(("MatMul", [0, np.eye(3, 2)]), shape=(1, 8, 3))


@pytest.mark.parametrize("rate", [4, 12.5, 50, 16_000])
def test_the_new_model_has_the_rate_of_a_clock_with_a_unit_or_says_that_it_has_none(rate):
    conversion = dl.convert(MIXING, log(1 / rate))
    assert conversion.model.metadata.sample_rate == rate
    assert f"rate is {rate} Hz" in repr(conversion)
    conversion = dl.convert(MIXING, log(1 / rate, "time"))
    assert conversion.model.metadata.sample_rate is None
    assert re.search(r"has no rate.*give sample_rate", repr(conversion))
    for option in ("sample_rate", "recording_rate"):
        model = dl.convert(MIXING, log(1 / rate, "time"), **{option: rate}).model
        assert model.metadata.sample_rate == rate


@pytest.mark.parametrize("clock", ["time", "time (s)"])
def test_recordings_at_different_rates_are_refused_or_resampled(clock):
    logs = [log(0.25, clock), log(0.5, clock)]
    with pytest.raises(dl.Refused, match=r"different rates.*sample_rate"):
        dl.convert(MIXING, logs)
    assert "resampled to 4 Hz" in repr(dl.convert(MIXING, logs, sample_rate=4))


def test_the_new_model_has_the_units_that_are_stated_or_says_that_it_has_none():
    assert re.search(r"has no units.*give units", repr(dl.convert(MIXING, log(0.02))))
    assert dl.convert(MIXING, log(0.02), units="g").model.metadata.units == ("g",) * 3
    in_g = log(0.02, unit=" (g)")
    both = dl.convert(MIXING, [in_g, log(0.02, unit=" (mg)", size=1000)])
    assert "units are g, g, g" in repr(both)
    assert both.model.input.scale == pytest.approx(dl.convert(MIXING, in_g).model.input.scale)


def of_one_sample(weights, means, *more):
    product = "MatMul", [0, np.array(weights, float)]
    return onnx_file(product, ("Add", [1, np.array(means, float)]), *more, shape=(1, 1, 3))


@pytest.mark.parametrize(
    ("sizes", "means"),
    [([15, 0.3], [120, 37]), ([15, 0.3], [120, -8]), ([0.1, 0.001], [0.5, 0.02])],
    ids=["measures", "of both signs", "fractions"],
)
def test_each_value_is_held_against_its_own_spread_unless_it_is_a_score(sizes, means):
    net = of_one_sample(np.eye(3, 2) * sizes, means)
    with pytest.raises(dl.Refused, match=r"value 1 of the output has an error of \d+") as why:
        dl.convert(net, NOISE, time_axis=1)
    assert "classes=" in str(why.value)
    assert dl.convert(net, NOISE, time_axis=1, classes="a,b").agreement == 1


def test_a_vector_that_may_be_scores_must_also_keep_its_top_class():
    net = of_one_sample([[1, 1], [0.003, -0.003], [0, 0]], [0, 0])
    with pytest.raises(dl.Refused, match="of the decisions of the output agree"):
        dl.convert(net, NOISE, time_axis=1)
    assert dl.convert(net, NOISE, time_axis=1, accept_loss=True).comparison.error < 0.1


def test_a_softmax_that_is_reshaped_is_not_taken_for_flags_that_always_agree():
    nodes = ("Flatten", [0]), ("Softmax", [1]), ("Reshape", [2, [1, 3, 80]])
    with pytest.raises(dl.Refused, match="has an error of"):
        dl.convert(onnx_file(*nodes, shape=(1, 3, 80)), NOISE)


SUM = np.ones((3, 1))
CALM = np.random.default_rng(0).uniform(-1, 1, (900, 3)) * np.tile(np.eye(3), (300, 1))


def run_on(net, values, **options):
    """Calibrated where only one channel moves at a time, so that all together go further."""
    model = dl.load(dl.convert(net, npy(CALM), time_axis=1).model.origin.content)
    signal = dl.quantise(np.array(values, float), model)
    return model.output.real(dl.run(dl.make_plan(model), signal, **options))


@pytest.mark.parametrize(
    ("net", "sign"),
    [
        (of_one_sample(SUM, [0]), 1),
        (of_one_sample(SUM, [0]), -1),
        (of_one_sample(SUM, [1.2]), -1),
        (of_one_sample(SUM, [0], ("Relu", [2])), 1),
        (of_one_sample(SUM, [0], ("Softplus", [2])), 1),
        (of_one_sample(SUM, [0], ("Tanh", [2])), -1),
        (of_one_sample(SUM, [0], ("Mul", [2, 2])), -1),
    ],
    ids=["high", "low", "below zero", "relu", "softplus", "tanh", "square"],
)
def test_run_refuses_a_value_that_is_pinned_where_calibration_ended(net, sign):
    beyond = np.full((6, 3), 0.9 * sign)
    with pytest.raises(dl.Refused, match=r"between .* pinned .* 6% .*allow_clipping"):
        run_on(net, np.r_[beyond, CALM[:94]])
    assert len(run_on(net, np.r_[beyond, CALM[:94]], allow_clipping=True)) == 100
    assert len(run_on(net, np.r_[beyond, CALM[:194]])) == 200


@pytest.mark.parametrize(
    ("net", "sign", "limit"),
    [
        (of_one_sample(SUM, [0], ("Relu", [2])), -1, 0),
        (of_one_sample(SUM, [1.2], ("Relu", [2])), -1, 0),
        (of_one_sample(SUM, [0], ("Clip", [2, 0.0, 0.5])), 1, 0.5),
        (of_one_sample(5 * SUM, [0], ("Tanh", [2])), 1, 1),
        (of_one_sample(9 * SUM, [0], ("Sigmoid", [2])), 1, 1),
    ],
    ids=["relu", "relu that calibration never met", "clip", "tanh", "class"],
)
def test_a_limit_of_the_model_itself_is_no_clipping(net, sign, limit):
    assert np.allclose(run_on(net, np.full((20, 3), 0.9 * sign)), limit, atol=0.01)


def test_the_commands_state_a_ceiling_and_refuse_beyond_it(tmp_path, capsys):
    (net := tmp_path / "net.onnx").write_bytes(of_one_sample(SUM, [0], ("Abs", [2])))
    np.save(healthy := tmp_path / "healthy.npy", CALM)
    np.save(faulty := tmp_path / "faulty.npy", np.full((20, 3), 0.9))
    new = str(tmp_path / "new.tflite")
    assert (
        main(["convert", str(net), "--calibrate", str(healthy), "--time-axis=1", "--out", new]) == 0
    )
    assert re.search(r"between -0\.01\d+ and 1\.0", capsys.readouterr().out)
    assert main(["run", new, str(faulty)]) == 2
    assert not capsys.readouterr().out
    assert main(["run", new, str(faulty), "--allow-clipping"]) == 0
    assert main(["run", new, str(healthy)]) == 0


def test_no_model_is_written_that_would_refuse_one_of_its_own_recordings():
    recordings = [NOISE, npy(np.load(io.BytesIO(NOISE)) / 1000)]
    with pytest.raises(dl.Refused, match=r"refuse its own.*lost in a level or two"):
        dl.convert(MIXING, recordings, accept_loss=True)


def test_an_lstm_that_counts_is_told_of_its_cell_state():
    weights = (
        np.array([[[0], [0], [0], [4.0]]]),
        np.zeros((1, 4, 1)),
        np.repeat([[12.0, 0]], [3, 5], 1),
    )
    steps = "Transpose", [0], {"perm": [1, 0, 2]}
    net = onnx_file(steps, ("LSTM", [1, *weights], {"hidden_size": 1}), shape=(1, 120, 1))
    square = np.tile(np.repeat([1.0, -1], 60), 9)[:, None]
    with pytest.raises(dl.Refused, match=r"\(LSTM\), whose cell state reaches (59\.\d|60) "):
        dl.convert(net, npy(square))


def test_fake_quantisation_is_converted_as_loading_advises():
    with pytest.raises(dl.Refused, match=r"float model.*: run dl.convert"):
        dl.load(FIELD / "fake_quantised.tflite")
    assert dl.convert(FIELD / "fake_quantised.tflite", NOISE).agreement > 0.97


def test_a_waveform_that_loses_a_channel_is_refused():
    net = onnx_file(("Mul", [0, np.array([[1.0], [400], [1]])]), shape=(1, 3, 16))
    with pytest.raises(dl.Refused, match="loses its values 0, 2"):
        dl.convert(net, NOISE)


def test_a_square_image_needs_its_time_axis():
    net = onnx_file(("Conv", [0, TAPS[:, :1]]), ("GlobalMaxPool", [1]), shape=(1, 1, 6, 6))
    recording = npy(np.random.default_rng(0).normal(0, 1, (300, 6)))
    with pytest.raises(dl.Refused, match=r"square.*time_axis=2 or time_axis=3"):
        dl.convert(net, recording, accept_loss=True)
    assert dl.convert(net, recording, time_axis=3, accept_loss=True).comparison.error < 0.1


def test_the_classes_or_labels_choose_among_several_vectors():
    weights = np.random.default_rng(0).normal(size=(3, 6))
    heads = ("MatMul", [0, weights[:, :2]]), ("MatMul", [0, weights[:, 2:]])
    net = onnx_file(*heads, outputs=[1, 2], shape=(1, 1, 3))
    values = np.load(io.BytesIO(NOISE))
    labelled = npy(np.column_stack([values, (values @ weights[:, 2:]).argmax(axis=1)]))
    plain = dl.convert(net, NOISE, time_axis=1).model
    assert plain.deciding.size == 2 and "top class is that of output 0" in plain.notes[0]
    named = dl.convert(net, NOISE, time_axis=1, classes="a,b,c,d")
    numbered = dl.convert(net, labelled, time_axis=1, labels=3)
    assert numbered.comparison.accuracy[0] == 1
    for found in (named, numbered):
        assert dl.load(found.model.origin.content).deciding.size == 4


def test_labels_of_two_classes_do_not_move_the_top_class_to_a_flag():
    weights = np.array([[3.0, 0, 0, 0], [0, 3, 0, 0], [0, 0, 0, 0]])
    heads = ("MatMul", [0, weights]), ("MatMul", [0, np.array([[0], [0], [1.0]])]), ("Sigmoid", [2])
    values = np.random.default_rng(0).normal(3, 1, (600, 3)) - [0, 0, 3]
    labelled = npy(np.column_stack([values, values[:, :2].argmax(axis=1)]))
    net = onnx_file(*heads, outputs=[1, 3], shape=(1, 1, 3))
    found = dl.convert(net, labelled, time_axis=1, labels=3)
    assert found.comparison.accuracy[0] == 1


STEPS = "Conv", [0, TAPS[:3, 0, :, :2]]
PROBABILITIES = {
    "the last step's": [("Sigmoid", [1]), ("Slice", [2, [0, -1], [1, 99], [1, 2]])],
    "the largest": [("Sigmoid", [1]), ("Slice", [2, [0], [1], [1]]), ("GlobalMaxPool", [3])],
    "part of a softmax": [("Softmax", [1], {"axis": 1}), ("Slice", [2, [0, 0], [1, 1], [1, 2]])],
    "quantised": [
        ("Slice", [1, [0, 0], [1, 1], [1, 2]]),
        ("Sigmoid", [2]),
        ("QuantizeLinear", [3, np.float32(1 / 255), np.uint8(0)]),
        ("DequantizeLinear", [4, np.float32(1 / 255), np.uint8(0)]),
    ],
}


@pytest.mark.parametrize("ending", PROBABILITIES.values(), ids=PROBABILITIES)
def test_a_probability_is_a_yes_above_a_half_whatever_follows_it(ending):
    found = dl.convert(onnx_file(STEPS, *ending, shape=(1, 3, 4)), NOISE)
    rows = rows_of(found.model, np.load(io.BytesIO(NOISE)), 1)
    yes = found.model.output.real(rows[:, 0]) > 0.5
    assert np.array_equal(found.model.deciding.top(rows), yes) and 0 < yes.mean() < 1
    assert {each.name for each in found.comparison.outputs[0].classes} == {"no", "yes"}


@pytest.mark.parametrize("kind", ["Softmax", "ArgMax"])
def test_a_class_for_each_step_is_compared_and_the_last_is_the_top(kind):
    found = dl.convert(onnx_file(STEPS, (kind, [1], {"axis": 1}), shape=(1, 3, 9)), NOISE)
    assert len(found.comparison.outputs[0].classes) == 3 and found.agreement > 0.97
    model = dl.load(found.model.origin.content)
    rows = rows_of(model, np.load(io.BytesIO(NOISE)), 7)
    expected = rows.reshape(-1, 3, 8)[:, :, -1].argmax(axis=1)
    assert np.array_equal(model.deciding.top(rows), expected)
    files = generate(dl.make_plan(model))
    caller = '#include "model.h"\nint top(const int8_t *row) { return model_top(row); }'
    top = toolchain.host_library(files | {"top.c": caller}, "top.c").top
    assert [top(row.tobytes()) for row in rows] == expected.tolist()


def test_a_closing_argmax_becomes_the_top_class():
    model = dl.convert(FIELD / "argmax.onnx", npy(CIRCUIT[EARLY])).model
    rows = rows_of(model, CIRCUIT, 8)
    (expected,) = in_onnxruntime(FIELD / "argmax.onnx", CIRCUIT, 8)
    assert np.mean(model.deciding.top(rows) == expected.ravel()) > 0.98


def test_several_outputs_of_an_int8_file_follow_each_other():
    draft = Draft(0)
    steps = b.conv(4, 3, padding="same")(draft, draft.tensor((1, 12, 1, 2), draft.fresh()))
    scores = b.chain(b.global_mean(), b.dense(7))(draft, steps)
    flag = b.chain(b.global_max(), b.dense(1), b.activation("logistic"))(draft, steps)
    top = draft.add(flatfile.Tensor((1, 1, 1), "int32"))
    draft.operators.append(flatfile.Operator("ARG_MAX", (scores, draft.integers(3)), (top,)))
    graph = flatfile.Graph(draft.tensors, draft.operators, (0,), (steps, top, flag))
    model = dl.load(flatfile.write(graph))
    assert [(each.offset, each.kind) for each in model.outputs] == [
        (0, "values"),
        (48, "scores"),
        (55, "flags"),
    ]
    assert model.deciding is model.outputs[1] and "ARG_MAX" in model.notes[0]
    assert dl.load(flatfile.write(replace(graph, outputs=(flag, top)))).deciding.size == 7
    assert "MODEL_OUTPUT_2_OFFSET 55" in generate(dl.make_plan(model))["model.h"]
    new = dl.unpad(model).model
    assert [each.shape for each in new.outputs] == [each.shape for each in model.outputs]
    assert_parity(dl.check_parity(dl.make_plan(model, 3)))


@pytest.mark.parametrize(("name", "units"), [("degrees", DEGREES), ("two_heads_gelu", 1)])
def test_the_header_turns_real_values_into_bytes_and_back(name, units):
    values = np.ascontiguousarray(CIRCUIT[:1500] * units, np.float32)
    model = dl.convert(FIELD / f"{name}.onnx", npy(values)).model
    plan, signal = dl.make_plan(model, 64), dl.quantise(values, model)
    glue = """#include "model.h"
    void frame(const float *values, int8_t *bytes) { model_quantise_frame(values, bytes); }
    float value(const int8_t *output, int index) { return model_output_value(output, index); }
    int top(const int8_t *output) { return model_top(output); }
    """
    c = toolchain.host_library({"model.h": generate(plan)["model.h"], "model.c": glue})
    c.value.restype, frames, rows = (
        ctypes.c_float,
        np.zeros_like(signal),
        rows_of(model, values, 64),
    )
    for sample, frame in zip(values, frames, strict=True):
        c.frame(sample.ctypes, frame.ctypes)
    assert np.array_equal(frames, signal)
    assert [c.top(row.ctypes) for row in rows] == rows[:, :7].argmax(axis=1).tolist()
    reals = np.hstack([output.real(rows).reshape(len(rows), -1) for output in model.outputs])
    assert np.allclose([[c.value(r.ctypes, at) for at in range(len(r))] for r in rows], reals)


@pytest.mark.parametrize("name", ["split_relu", "wide_clip", "pad_value", "faded_gate", "qdq"])
def test_awkward_networks_follow_the_original(name):
    classes = [*"abcd"] if name in ("faded_gate", "qdq") else None
    found = dl.convert(FIELD / f"{name}.onnx", NOISE, classes=classes)
    assert found.comparison.error < 0.05 and found.agreement > 0.97
    assert_parity(dl.check_parity(dl.make_plan(found.model, 8), core=None))


@pytest.mark.parametrize(("name", "channels"), [("open_time.onnx", 3), ("keras_open.tflite", 6)])
def test_an_open_time_axis_needs_a_window(name, channels):
    with pytest.raises(dl.Refused) as why:
        dl.convert(FIELD / name, recording := npy(CIRCUIT[:2000, :channels]))
    assert "with window=" in str(why.value)
    assert dl.convert(FIELD / name, recording, window=40).model.window == 40


def test_a_waveform_is_judged_by_its_error_and_lost_values_are_named():
    found = dl.convert(FIELD / "waveform.onnx", npy(CIRCUIT[:3000, :1]))
    assert found.comparison.error < 0.02 and "agree" not in repr(found)
    with pytest.raises(dl.Refused, match=r"loses its values 1, 2, 3.*Concat"):
        dl.convert(FIELD / "joined_outputs.onnx", NOISE)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("state_io", "already streams"),
        ("state_and_rate_inputs", "already streams"),
        ("recurrence_as_loop", "without torch.jit.script"),
        ("tile", "over the limit of 100,000,000"),
    ],
)
def test_what_is_refused_before_any_recording_is_read(name, words):
    with pytest.raises(dl.Refused, match=words):
        dl.convert(FIELD / f"{name}.onnx", "absent.csv")


def test_a_rare_event_is_still_found():
    values = np.random.default_rng(0).normal(0, [0.05, 20], (20_000, 2))
    values[12_345, 0] = 3
    kept = dl.convert(FIELD / "rare_event.onnx", npy(values)).comparison.outputs[0].classes
    assert [each.share for each in kept] == [1, 1]


def test_the_recordings_give_the_metadata_and_labels_the_accuracy():
    header, *rows = WORKOUT.read_text().splitlines()

    def log(rate):
        timed = (f"{n / rate},{row}" for n, row in enumerate(rows))
        return "\n".join([f"time (s),{header}".replace("ax", "ax (g)"), *timed]).encode()

    path = FOLDER / "pooled_script.onnx"
    found = dl.convert(path, log(50), labels="exercise")
    said = replace(dl.shipped().metadata, units=("g", *[""] * 5))
    assert found.model.metadata == replace(said, time_first=True, spare_levels=True)
    assert min(found.comparison.accuracy) > 0.8
    assert re.search(r"Accuracy on the calibration data(?s:.*)run --labels", repr(found))
    with pytest.raises(dl.Refused, match=r"different rates.*50 Hz.*60 Hz.*sample_rate"):
        dl.convert(path, [log(50), log(60)])
    with pytest.raises(dl.Refused, match="real units"):
        dl.convert(path, dl.workout())


def test_outputs_may_be_the_same_and_a_mask_may_be_infinite():
    mask = np.triu(np.full((3, 3), -np.inf), 1)
    nodes = ("MatMul", [0, np.eye(21, 3)]), ("Add", [1, mask]), ("Softmax", [2]), ("Identity", [3])
    found = dl.convert(onnx_file(*nodes, outputs=[3, 4], shape=(1, 3, 21)), NOISE)
    assert len(found.model.outputs) == 2 and found.comparison.error < 0.03


def test_a_fault_in_translating_is_no_refusal(monkeypatch):
    from deltalab.conversion.onnx_file import NODES

    monkeypatch.setitem(NODES, "Conv", lambda node: len(None))
    with pytest.raises(TypeError):
        dl.convert(FIELD / "split_relu.onnx", NOISE)
