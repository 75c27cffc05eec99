"""Float, hybrid and ONNX models become int8 files that are exact and close to the original."""

import importlib.util
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import assert_parity

import deltalab as dl
from deltalab.cli import main
from deltalab.examples import WORKOUT
from deltalab.formats import flatfile
from deltalab.rewrite.convert import _split
from deltalab.rewrite.outcomes import real_outputs

pytest.importorskip("ai_edge_litert")
onnx = pytest.importorskip("onnx")
FOLDER = Path(__file__).with_name("float_models")


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


NOISE = npy(np.random.default_rng(0).normal(0, 1, (600, 3)))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.onnx")), ids=lambda path: path.stem)
def test_what_pytorch_exports(path):
    found = dl.convert(path, WORKOUT)
    graph = flatfile.read(found.model.origin.content)
    source, target = (graph.tensors[at] for at in graph.inputs + graph.outputs)
    assert (source.shape, source.type, target.type) == ((1, 128, 6), "int8", "int8")
    assert found.error < 0.05 and found.compared > 500
    assert_parity(dl.check_parity(dl.make_plan(found.model, 16), core=None))


def test_a_trained_model_agrees_and_costs_what_it_does_from_keras():
    found = dl.convert(FOLDER / "pooled_script.onnx", WORKOUT)
    assert found.agreement >= 0.98 and not found.warnings
    cycles = [dl.measure(model, 4).cycles for model in (found.model, dl.shipped("watch_pooled"))]
    assert cycles[0] == pytest.approx(cycles[1], rel=0.05)


@pytest.mark.parametrize("kind", ["float", "hybrid"])
def test_tflite_files(kind):
    found = dl.convert((FOLDER / f"flatten_dense__b1_{kind}.tflite").read_bytes(), NOISE)
    assert found.agreement > 0.95 and found.error < 0.05
    assert_parity(dl.check_parity(dl.make_plan(found.model, 5), core=None))


def test_a_recurrence_whose_first_state_is_always_zero():
    found = dl.convert(FOLDER / "gru_unroll__bN_float.tflite", NOISE)
    assert found.agreement > 0.95 and found.error < 0.1
    assert_parity(dl.check_parity(dl.make_plan(found.model, 9), core=None))


def test_channels_first_tflite_files_get_time_first():
    recording = npy(np.random.default_rng(0).normal(0, 1, (40, 64)))
    found = dl.convert(FOLDER / "flatten_dense__b1_float.tflite", recording, time_axis=2)
    model = dl.load(found.model.origin.content)
    assert (model.window, model.frame_size) == (3, 64) and found.error < 0.1


def test_no_sample_is_both_calibrated_and_compared_on():
    seen, unseen, cautions = _split([np.arange(999)[:, None], np.arange(1000, 1030)[:, None]], 20)
    assert (
        not cautions and not np.intersect1d(seen, unseen).size and min(len(seen), len(unseen)) > 99
    )
    assert "overlap" in _split([np.arange(30)[:, None]], 20)[2][0]


@pytest.mark.filterwarnings("ignore:The recording is so small")
def test_poor_agreement_warns():
    values = np.random.default_rng(0).normal(0, 1, (600, 3))
    values[5] = 3000
    assert "poor" in dl.convert(FOLDER / "flatten_dense__b1_float.tflite", npy(values)).warnings[0]


def test_refusals(monkeypatch):
    script = (FOLDER / "flat_script.onnx").read_bytes()
    for source, recording, words in [
        ((FOLDER / "resnet_dynamo.onnx").read_bytes(), WORKOUT, "keeps its weights in"),
        (script[:-500], WORKOUT, "truncated"),
        (script.replace(b"\x04Clip", b"\x04Gelu"), WORKOUT, "'Gelu' cannot be converted"),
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
    words = ["convert", str(tmp_path / "resnet_dynamo.onnx"), "--calibrate", str(WORKOUT), "--out"]
    for out in ("resnet_dynamo.onnx.data", "absent/new.tflite"):
        assert main([*words, str(tmp_path / out)]) == 2
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main([*words, str(tmp_path / "new.tflite")]) == 0
    assert "another model" in capsys.readouterr().out
    assert dl.load(tmp_path / "new.tflite").window == 128


def onnx_file(*nodes, **constants):
    """A chain of (operator, its constants' names, attributes) on [batch, 3, 21]."""
    h = onnx.helper
    chain = [
        h.make_node(op, [f"t{n}", *more], [f"t{n + 1}"], **a)
        for n, (op, more, a) in enumerate(nodes)
    ]
    ends = (
        [h.make_tensor_value_info("t0", 1, ["N", 3, 21])],
        [h.make_empty_tensor_value_info(f"t{len(nodes)}")],
    )
    weights = [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = h.make_graph(chain, "net", *ends, weights)
    return h.make_model(graph, opset_imports=[h.make_opsetid("", 13)]).SerializeToString()


@pytest.mark.parametrize(
    "node",
    [
        ("BatchNormalization", "vvvv", {"momentum": 0.9}),
        ("MaxPool", "", {"kernel_shape": [3], "pads": [1, 1]}),
        ("MaxPool", "", {"kernel_shape": [4], "pads": [2, 2], "strides": [3], "ceil_mode": 1}),
        ("AveragePool", "", {"kernel_shape": [2], "strides": [2], "ceil_mode": 1}),
        ("ConvTranspose", "w", {"strides": [3], "pads": [1, 1], "output_padding": [2]}),
        (
            "Resize",
            ["", "s"],
            {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
        ),
        ("Clip", "lh", {}),
        ("Max", "l", {}),
        ("Min", ["l", "t0"], {}),
        ("ReduceSum", "a", {}),
    ],
    ids=lambda node: node[0],
)
def test_single_onnx_nodes(node):
    floats = {
        "v": [1, 2, 3],
        "w": np.sin(range(18)).reshape(3, 3, 2),
        "s": [1, 1, 1.5],
        "l": 0,
        "h": 6,
    }
    constants = {name: np.array(value, np.float32) for name, value in floats.items()}
    found = dl.convert(onnx_file(node, a=np.array([2]), **constants), NOISE)
    assert found.error < 0.1
    assert_parity(dl.check_parity(dl.make_plan(found.model, 7), core=None))


def test_an_output_without_axes():
    found = dl.convert(onnx_file(("ReduceMax", "", {"keepdims": 0}), ("Sigmoid", "", {})), NOISE)
    assert found.model.output_size == 1 and found.agreement == 1
    assert_parity(dl.check_parity(dl.make_plan(found.model, 7), core=None))


def test_a_frame_size_finds_the_shorter_axis_to_be_time():
    net = onnx_file(("Tanh", "", {}))
    values = np.sin(np.arange(2100)).reshape(-1, 21)
    model = dl.convert(net, npy(values), frame_size=21).model
    got = real_outputs(model, dl.quantise(values[:3], model)[None])
    assert np.allclose(got, np.tanh(values[:3]), atol=0.03)
    with pytest.raises(dl.Refused, match=r"2 channels.*time_axis.*frame_size"):
        dl.convert(net, npy(np.ones((99, 2))))
