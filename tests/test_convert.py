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
from deltalab.conversion.weights import in_bytes
from deltalab.emulate import toolchain
from deltalab.errors import Setting
from deltalab.examples import WORKOUT
from deltalab.formats import flatfile
from deltalab.formats.editor import Editor
from deltalab.formats.loop import Matrix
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
    found = dl.convert(path, WORKOUT, accept_loss="resnet" in path.stem)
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


def test_an_outlier_is_blamed_and_an_accepted_loss_stays_in_the_file():
    values = np.random.default_rng(0).normal(0, 1, (600, 3))
    values[5] = 3000
    arguments = FOLDER / "flatten_dense__b1_float.tflite", npy(values)
    with pytest.raises(dl.Refused, match=r"differs too much.*arises in the recording.*accept_loss"):
        dl.convert(*arguments)
    model = dl.load(dl.convert(*arguments, accept_loss=True).model.origin.content)
    assert "% of the decisions" in model.metadata.loss and model.metadata.loss in model.notes


def test_refusals(monkeypatch):
    script = (FOLDER / "flat_script.onnx").read_bytes()
    for source, recording, words in [
        ((FOLDER / "resnet_dynamo.onnx").read_bytes(), WORKOUT, "keeps its weights in"),
        (script[:-500], WORKOUT, "truncated"),
        (script.replace(b"\x04Clip", b"\x04Clop"), WORKOUT, "cannot run the model.*Clop"),
        (script, NOISE, "has 3 channels .* takes 6"),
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
    with pytest.raises(dl.Refused, match=r"2 channels.*time_axis.*frame_size"):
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


def test_small_channels_inside_a_network_get_gains():
    random, sizes = np.random.default_rng(0), np.array([[1], [0.1], [0.02], [1]])
    first = "Conv", [0, random.normal(size=(4, 3, 3)) * sizes[..., None], np.arange(4.0)]
    norm = "InstanceNormalization", [1, np.ones(4), np.zeros(4)]
    assert dl.convert(onnx_file(first, norm, shape=(1, 3, 21)), NOISE).comparison.error < 0.06
    weights = random.normal(size=(4, 3)) * sizes, random.normal(0, 0.3, (4, 4)) * sizes / sizes.T
    options = {"hidden_size": 4, "activations": ["Relu"]}
    steps = "Transpose", [0], {"perm": [2, 0, 1]}
    rnn, head = ("RNN", [1, *(w[None] for w in weights)], options), ("MatMul", [2, 1 / sizes])
    assert dl.convert(onnx_file(steps, rnn, head, shape=(1, 3, 21)), NOISE).comparison.error < 0.03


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


@pytest.mark.parametrize(
    ("nodes", "most"),
    [
        ([("Mul", [0, 0]), ("AveragePool", [1], {"kernel_shape": [9]}), ("Log", [2])], 0.08),
        ([("Abs", [0]), ("ReduceMax", [1, [2]]), ("Div", [0, 2])], 0.03),
    ],
)
def test_quiet_and_loud_windows_before_a_log_or_a_division(nodes, most):
    sizes = np.repeat([[2], [90], [128], [100], [115], [75]], 100, axis=0)
    recording = npy(np.random.default_rng(0).integers(-sizes, sizes, (600, 3)) / 128)
    found = dl.convert(onnx_file(*nodes, shape=(1, 3, 21)), recording, accept_loss=True)
    assert found.comparison.error < most


def test_the_roundings_of_weights_cancel_on_a_smooth_signal():
    random = np.random.default_rng(0)
    weights, met = random.normal(size=(8, 20)), random.normal(size=(500, 20)).cumsum(axis=1)
    found = (in_bytes(Matrix(weights, np.zeros(8)), 1, each) for each in (None, met))
    plain, cancelled = (np.std(met @ (m.weights * m.scales[:, None] - weights).T) for m in found)
    assert cancelled < plain / 2


def test_a_flat_model_of_features_is_not_calibrated_on_sound():
    soundfile.write(file := io.BytesIO(), np.sin(np.arange(1600) / 9), 16000, format="WAV")
    net = onnx_file(("MatMul", [0, np.ones((64, 2))]), shape=(1, 64))
    with pytest.raises(dl.Refused, match=r"raw sound.*features"):
        dl.convert(net, file.getvalue(), frame_size=8)


def test_a_converted_file_loads_as_it_was_calibrated_whatever_reshapes_follow():
    for shape, values in (((1, 16, 3), NOISE), ((1, 48), npy(np.sin(np.arange(600.0))[:, None]))):
        steps = ("Reshape", [0, np.int64([1, 4, 12])]), ("MatMul", [1, np.ones((12, 2))])
        model = dl.convert(onnx_file(*steps, shape=shape), values).model
        assert dl.load(model.origin.content).window == model.window == shape[1]


def test_a_guessed_rate_is_not_stored_where_another_is_as_likely():
    def log(step):
        rows = (f"{n * step},{np.sin(n)},{np.cos(n)},{np.sin(n / 3)}" for n in range(200))
        return "\n".join(["timestamp,x,y,z", *rows]).encode()

    net = onnx_file(("MatMul", [0, np.ones((3, 2))]), shape=(1, 8, 3))
    found = dl.convert(net, log(20))
    assert found.model.metadata.sample_rate == 50 and "guesses" in repr(found)
    with pytest.raises(dl.Refused, match=r"1,000 Hz or 1: .*sample_rate"):
        dl.convert(net, log(1000))


def test_each_measure_is_held_against_its_own_spread():
    weights, means = np.array([[15, 0], [0, 0.3], [0, 0]]), np.array([120.0, 37])
    net = onnx_file(("MatMul", [0, weights]), ("Add", [1, means]), shape=(1, 1, 3))
    with pytest.raises(dl.Refused, match=r"an error of [4-7]\d\.\d% of its spread"):
        dl.convert(net, NOISE, time_axis=1)


def test_low_values_are_cut_off_only_where_they_are_known_to_be_scores():
    weights = np.array([[10, 10, 0, 0], [2, -2, 0, 5], [0, 0, 20, 5]], float)
    means = np.array([40.0, 40, -30, -10])
    net = onnx_file(("MatMul", [0, weights]), ("Add", [1, means]), shape=(1, 1, 3))
    values = np.load(io.BytesIO(NOISE))
    plain, named = (dl.convert(net, NOISE, time_axis=1, classes=c) for c in (None, "a,b,c,d"))
    rows = dl.run(dl.make_plan(plain.model), dl.quantise(values, plain.model))
    errors = plain.model.output.real(rows) - values @ weights - means
    assert np.sqrt(np.mean(errors**2, axis=0)).max() < 0.5
    assert "name their classes" in repr(plain) and "cut off there" in repr(named)
    assert named.agreement > plain.agreement


def test_a_signed_regression_shows_its_worst_value():
    weights, means = np.array([[15, 0], [0, 1], [0, 0]], float), np.array([120.0, -8])
    net = onnx_file(("MatMul", [0, weights]), ("Add", [1, means]), shape=(1, 1, 3))
    assert re.search(r"value at 1 alone has [12]\d%", repr(dl.convert(net, NOISE, time_axis=1)))


def test_a_waveform_that_loses_a_channel_is_refused():
    net = onnx_file(("Mul", [0, np.array([[1.0], [400], [1]])]), shape=(1, 3, 16))
    with pytest.raises(dl.Refused, match="loses its values at 0, 2"):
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


def test_gravity_gives_the_unit_of_an_accelerometer_that_states_none():
    def log(scale, unit=""):
        header = ",".join([*(f"a{axis}{unit}" for axis in "xyz"), "wx,wy,wz"])
        values = CIRCUIT[:1500] * np.repeat([scale, 1], 3)
        np.savetxt(text := io.BytesIO(), values, "%.5f", ",", header=header)
        return text.getvalue()

    path = FOLDER / "pooled_script.onnx"
    model = dl.convert(path, log(9.80665), accept_loss=True).model
    assert model.metadata.units == ("m/s²",) * 3 + ("",) * 3
    with pytest.warns(UserWarning, match="Converted"):
        converted = dl.read_recording(log(1, " (g)"), model)
    assert np.abs(converted.astype(int) - dl.read_recording(log(9.80665), model)).max() <= 1
    with pytest.raises(dl.Refused, match="as in g and not m/s²"):
        dl.read_recording(log(1), model)
    with pytest.raises(dl.Refused, match="holds gravity in m/s², and the model is to take g"):
        dl.convert(path, [log(1), log(9.80665)])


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
    found = dl.convert(FIELD / f"{name}.onnx", NOISE)
    assert found.comparison.error < 0.05 and found.agreement > 0.97
    assert_parity(dl.check_parity(dl.make_plan(found.model, 8), core=None))


@pytest.mark.parametrize(("name", "channels"), [("open_time.onnx", 3), ("keras_open.tflite", 6)])
def test_an_open_time_axis_needs_a_window(name, channels):
    with pytest.raises(dl.Refused) as why:
        dl.convert(FIELD / name, recording := npy(CIRCUIT[:2000, :channels]))
    assert why.value.settings == [Setting("window")]
    assert dl.convert(FIELD / name, recording, window=40).model.window == 40


def test_a_waveform_is_judged_by_its_error_and_lost_values_are_named():
    found = dl.convert(FIELD / "waveform.onnx", npy(CIRCUIT[:3000, :1]))
    assert found.comparison.error < 0.02 and "agree" not in repr(found)
    with pytest.raises(dl.Refused, match=r"loses its values at 1, 2, 3.*Concat"):
        dl.convert(FIELD / "joined_outputs.onnx", NOISE)
    with pytest.raises(dl.Refused, match="already streams"):
        dl.convert(FIELD / "state_io.onnx", NOISE)


def test_a_rare_event_is_still_found():
    values = np.random.default_rng(0).normal(0, [0.05, 20], (20_000, 2))
    values[12_345, 0] = 3
    kept = dl.convert(FIELD / "rare_event.onnx", npy(values)).comparison.outputs[0].classes
    assert [each.share for each in kept] == [1, 1]


def test_the_recordings_give_the_metadata_and_labels_the_accuracy():
    header, *rows = WORKOUT.read_text().splitlines()

    def log(rate):
        timed = (f"{n / rate},{row}" for n, row in enumerate(rows))
        return "\n".join([f"time,{header}".replace("ax", "ax (g)"), *timed]).encode()

    path = FOLDER / "pooled_script.onnx"
    found = dl.convert(path, log(50), labels="exercise")
    said = replace(dl.shipped().metadata, units=("g", *[""] * 5), time_first=True)
    assert found.model.metadata == said
    assert min(found.comparison.accuracy) > 0.8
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


def test_small_channels_get_a_range_even_if_the_model_hardly_uses_them():
    recording = npy(np.random.default_rng(0).normal(0, [1e-3, 1e-3, 1], (600, 3)))
    model = dl.convert(FOLDER / "flatten_dense__b1_float.tflite", recording).model
    assert model.input.gains and dl.read_recording(recording, model).std(axis=0).min() > 20
