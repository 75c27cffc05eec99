"""Bad model files get one line that names the cause, and unusual ones open."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import assert_parity

import deltalab as dl
from deltalab import builder as b
from deltalab import limits
from deltalab.codegen.source import generate
from deltalab.engines.stream import Stream
from deltalab.formats import flatfile
from deltalab.formats.flatfile import Operator
from deltalab.lower.lowering import LOWERINGS
from deltalab.model.window import run_layers, windows_of, work_of
from deltalab.verify.signals import varied_signal

CONVERTED = Path(__file__).with_name("models") / "converted"
SMALL = b.build([b.conv(4, 3), b.global_mean(), b.dense(3), b.softmax()], window=12, frame=2)


def changed(**fields):
    graph = flatfile.read(SMALL.origin.content)
    return flatfile.write(replace(graph, **{name: f(graph) for name, f in fields.items()}))


def retyped(constants, activations):
    def tensor(t):
        kind = activations if t.data is None else constants
        return replace(t, type=kind, data=t.data if t.data is None else t.data.astype(kind))

    return changed(tensors=lambda g: [tensor(t) if t.type == "int8" else t for t in g.tensors])


def with_tensor(at, **fields):
    return changed(
        tensors=lambda g: [replace(t, **fields) if n == at else t for n, t in enumerate(g.tensors)]
    )


def with_operator(kind, count=1):
    return changed(operators=lambda g: [*g.operators, *[Operator(kind, (0,), (0,))] * count])


BAD_FILES = {
    "is empty": b"",
    "truncated or corrupted": SMALL.origin.content[:-700],
    r"\.h5": b"\x89HDF\r\n\x1a\n" + bytes(99),
    "ONNX": b"\x08\x07\x12\x07pytorch" + bytes(99),
    r"not a \.tflite": b"ax,ay,az\n1,2,3\n",
    "a float model.*dl.convert": retyped("float32", "float32"),
    "hybrid": retyped("int8", "float32"),
    "int16 activations": retyped("int8", "int16"),
    "uint8 activations": retyped("uint8", "uint8"),
    "2 inputs": changed(inputs=lambda g: (0, 3)),
    r"Operator 4 \(CUMSUM\) has no exact form": with_operator("CUMSUM"),
    "already streams": with_operator("VAR_HANDLE"),
    "10,004 operators, over the limit of 10,000": with_operator("RELU", 10_000),
    "65,537 samples, over the limit": with_tensor(0, shape=(1, 65_537, 1, 2)),
    "over the limit of 100,000,000 elements": with_tensor(3, shape=(1, 50_000, 1, 2001)),
    "impossible scale": with_tensor(0, scales=np.float32(["nan"])),
    r"CONV_2D.*not symmetric": with_tensor(1, zero_points=np.full(4, 3)),
    r"CONV_2D.*can overflow": with_tensor(2, data=np.full(4, 2**31 - 9, np.int32)),
}


@pytest.mark.parametrize("words", BAD_FILES)
def test_bad_files_are_refused_in_one_line(words):
    with pytest.raises(dl.Refused, match=words) as refusal:
        dl.load(BAD_FILES[words])
    assert "\n" not in str(refusal.value) and ": " in str(refusal.value)


def test_paths_that_are_no_model(tmp_path):
    with open(tmp_path / "large.tflite", "wb") as file:
        file.truncate(limits.MODEL_BYTES + 1)
    for name, words in [
        ("large.tflite", "over the limit"),
        ("absent", "not a file"),
        ("", "not a"),
    ]:
        with pytest.raises(dl.Refused, match=words):
            dl.load(tmp_path / name)


def test_padding_to_a_huge_tensor_is_refused_before_it_exists():
    graph = flatfile.read(b.build([b.pad(1, 1)]).origin.content)
    tensors = list(graph.tensors)
    tensors[1] = replace(tensors[1], data=tensors[1].data * 2**30)
    with pytest.raises(dl.Refused, match="100,000,000 elements"):
        dl.load(flatfile.write(replace(graph, tensors=tensors)))


@pytest.mark.parametrize(
    "name", ["small", "lstm__b1_tf215", "dilated_same__bN", "softmax_over_time__b1"]
)
def test_mutated_files_are_refused_or_stream_exactly(name):
    content = (
        SMALL.origin.content if name == "small" else (CONVERTED / f"{name}.tflite").read_bytes()
    )
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(150):
        damaged = np.frombuffer(content, np.uint8).copy()
        places = random.integers(len(damaged), size=random.choice([1, 2, 10]))
        damaged[places] = random.choice([0, 1, 2, 3, 8, 127, 128, 255], len(places))
        try:
            model = dl.load(damaged.tobytes())
            plan = dl.make_plan(model, 5)
        except dl.Refused as why:
            outcomes.add("refused")
            assert "\n" not in str(why)
            continue
        outcomes.add("opened")
        assert "model_push" in generate(plan)["model.c"]
        if work_of(model) < 10**6:
            signal = varied_signal(model, model.window + 5)
            expected = run_layers(model, windows_of(signal, model.window, 5))[-1].reshape(2, -1)
            assert (Stream(plan).run(signal).outputs == expected).all()
    assert outcomes == {"refused", "opened"}


@pytest.mark.parametrize(
    ("name", "options", "shape", "note"),
    [
        ("flat_input__b1", {}, (48, 3), None),
        ("flat_input__b1", {"frame_size": 6}, (24, 6), None),
        ("channels_first__b1", {"time_axis": -1}, (48, 3), None),
        ("channels_first__b1", {}, (48, 3), "along axis 2"),
        ("time_on_width__b1", {}, (48, 3), "taken to be axis 1"),
    ],
)
def test_where_time_is(name, options, shape, note):
    model = dl.load(CONVERTED / f"{name}.tflite", **options)
    assert (model.window, model.frame_size) == shape
    assert note in model.notes[0] if note else not model.notes
    assert_parity(dl.check_parity(dl.make_plan(model, 2), core=None))


@pytest.mark.parametrize("options", [{"frame_size": 5}, {"frame_size": 0}, {"time_axis": 7}])
def test_a_layout_that_does_not_fit_is_refused(options):
    with pytest.raises(dl.Refused, match=r"frame size|no axis 7"):
        dl.load(SMALL.origin.content, **options)


def test_dilation_that_tflm_gets_wrong_is_folded_and_noted():
    model = dl.load(CONVERTED / "dilated_same__bN.tflite")
    assert "tflite-micro gets wrong" in model.notes[0]
    assert max(read.dilation for layer in model.layers for read in layer.reads) > 1


def test_a_built_model_saves_and_loads(tmp_path):
    SMALL.save(tmp_path / "small.tflite")
    again = dl.load(tmp_path / "small.tflite")
    assert (again.name, again.digest, again.macs) == ("small", SMALL.digest, 10 * 24 + 12)


@pytest.mark.parametrize(
    ("layer", "options", "said"),
    [
        (b.conv(4, 5), {"window": 4}, "spans 5 steps, and its input has only 4: .* longer window"),
        (b.conv(4, (3, 5)), {"frame": (4, 1)}, "spans 5 values across, .* only 4: .* wider frame"),
        (b.conv(4, 0), {}, "kernel must be a whole number"),
        (b.conv(4, (3, 3, 3)), {}, "kernel must be a whole number"),
        (b.conv(0, 3), {}, "number of channels"),
        (b.conv(4, 3), {"frame": 0}, "frame must be a whole number"),
        (b.conv(4, 3), {"seed": -1}, "seed must be a whole number"),
        (b.conv(4, 3, padding="full"), {}, "no padding 'full'"),
        (b.activation("x"), {}, "no activation 'x'"),
        (b.activation(np.sin), {}, "no activation <ufunc 'sin'>"),
        (b.crop(0, None, 0), {}, "leaves none"),
        (b.softmax, {}, "'softmax' is no layer"),
        ("relu", {}, "'relu' is no layer"),
        (b.residual(b.conv(8, 3)), {}, "makes 126 steps of 8 channels of 126 steps of 6"),
        (b.concatenate(b.global_mean(), b.conv(3, 3)), {}, "differ in their channels only"),
        (b.concatenate(), {}, "nothing to concatenate"),
    ],
)
def test_the_builder_names_what_is_wrong(layer, options, said):
    with pytest.raises(dl.Refused, match=said):
        b.build([layer], **options)


@pytest.mark.parametrize("fault", [TypeError, KeyError, IndexError, AttributeError])
def test_a_fault_in_lowering_is_not_blamed_on_the_file(fault, monkeypatch):
    def broken(call):
        raise fault

    monkeypatch.setitem(LOWERINGS, "CONV_2D", broken)
    with pytest.raises(fault):
        dl.load(SMALL.origin.content)
