"""Models in the wrappings and with the oddities that published ones have."""

import io
import zipfile
from dataclasses import replace
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from support import HAS_TFLM, assert_parity

import deltalab as dl
from deltalab import builder as b
from deltalab import limits
from deltalab.engines.tflm import run_tflm
from deltalab.formats import flatfile
from deltalab.formats.flatfile import Graph, Operator, Tensor
from deltalab.verify.signals import varied_signal

SMALL = b.build([b.conv(4, 3), b.global_mean(), b.dense(3), b.softmax()], window=12, frame=2)
FILE = SMALL.origin.content
OTHER = b.build([b.conv(2, 3)], window=12).origin.content


def edited(content, at, **fields):
    graph = flatfile.read(content)
    tensors = list(graph.tensors)
    tensors[at] = replace(tensors[at], **fields)
    return flatfile.write(replace(graph, tensors=tensors))


FLOAT = edited(FILE, 0, type="float32")
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def array(content, form="0x{:02x}", name="net"):
    numbers = ",\r\n ".join(map(form.format, content))
    return f"alignas(8) const unsigned char {name}[] PROGMEM =\n{{ {numbers},\n}};\n".encode()


def archive(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, content in members.items():
            zipped.writestr(name, content)
    return file.getvalue()


OCTAL = "".join(f'"\\{byte:03o}"\n' for byte in FILE)
WRAPPED = {
    "xxd": array(FILE) + b"unsigned int net_len = 9;",
    "decimal": array(FILE, "{}"),
    "signed": array(np.frombuffer(FILE, np.int8), "{}"),
    "short digits and suffixes": array(FILE, "0X{:X}u"),
    "casts": array(FILE, "(char) 0x{:02x}"),
    "UTF-16": array(FILE).decode().encode("utf-16"),
    "bytes after a BOM": ", ".join(map(hex, FILE)).encode("utf-8-sig"),
    "comments": b'// {a} "\n/* {1, 2} */ char *url = "a://b";' + array(FILE, "{} /* 7 */"),
    "other arrays": array(b"\1\2", name="labels") + b"float m[] = {0.1, 2e3};" + array(FILE),
    "bytes alone": ", ".join(map(hex, FILE)).encode(),
    "strings": f"const char net[] =\n{OCTAL};".encode(),
    "zip": archive(**{"a/net.tflite": FILE, "__MACOSX/._net.tflite": b"\0\5", "log.txt": b"1"}),
    "zipped source": archive(**{"src/net.cpp": array(FILE), "src/net.h": b"extern char net[];"}),
    "twice in a zip": archive(**{"net.h": array(FILE), "net.lite": FILE}),
}


@pytest.mark.parametrize("form", WRAPPED)
def test_wrapped_models_are_the_same_file(form):
    assert dl.load(WRAPPED[form]).origin.content == FILE


@pytest.mark.parametrize(
    "content", [archive(big=FLOAT, net=FILE), array(FLOAT, name="big") + array(FILE)]
)
def test_the_only_int8_model_is_taken_with_a_note(content):
    model = dl.load(content)
    assert model.origin.content == FILE
    assert model.notes[0] == "Took 'net', the only int8 model there, and passed over 'big'."


REFUSED = {
    r"2 are int8 \('one', 'two'\)": archive(one=FILE, two=OTHER),
    "pointer.*git lfs pull in a clone.$": POINTER,
    "'net.tflite' is a Git LFS pointer": archive(**{"net.tflite": POINTER}),
    r"\.keras file.*from_keras_model.*dl.convert": archive(**{"model.weights.h5": b""}),
    "PyTorch checkpoint.*torch.onnx.export": archive(**{"net/data.pkl": b""}),
    "is a PyTorch checkpoint": b"\x80\x02\x8a\x0a" + bytes(20),
    "file is a PyTorch": b'\x40\0\0\0\0\0\0\0{"weight":{}}',
    "not a .tflite model": b'{"net": {"layers": []}}',
    "ONNX model: run dl.convert": b"\x08\x07\x12\x07pytorch" + bytes(20),
    "EON.*TensorFlow Lite engine": archive(**{"m.cpp": b"int tflite_learn_5_invoke() {}"}),
    "holds no .tflite": archive(readme=b"hello"),
    "damaged": archive(net=FILE)[:-30],
    "only declares": b"extern const unsigned char net[];",
    r"holds '\.\.\.' among": array(FILE[:400]).replace(b",\n}", b", ... }"),
    "truncated": array(FILE[:400]),
}


@pytest.mark.parametrize("words", REFUSED)
def test_refusals_say_what_the_file_is(words):
    with pytest.raises(dl.Refused, match=words):
        dl.load(REFUSED[words])


def test_limits_hold_after_unzipping(monkeypatch):
    with pytest.raises(dl.Refused, match="over the limit of 33,554,432"):
        dl.load(archive(net=FILE + bytes(limits.MODEL_BYTES)))
    monkeypatch.setattr(limits, "PACKED_BYTES", 10_000)
    with pytest.raises(dl.Refused, match=r"Unzipped.*over the limit"):
        dl.load(archive(**{"a.h": b" " * 6000, "b.h": b" " * 6000}))


def repacked(change):
    """FILE after `change`, which gets LiteRT's own objects for it."""
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    model, out = schema.ModelT.InitFromPackedBuf(FILE, 0), flatbuffers.Builder()
    change(schema, model)
    out.Finish(model.Pack(out), b"TFL3")
    return bytes(out.Output())


def test_weights_behind_the_flatbuffer_are_read():
    weights = flatfile.read(FILE).tensors[1].data.tobytes()

    def move_out(schema, model):
        buffer = model.buffers[model.subgraphs[0].tensors[1].buffer]
        buffer.data, buffer.offset, buffer.size = None, 8192, len(weights)

    model = dl.load(repacked(move_out).ljust(8192, b"\0") + weights)
    assert "behind the flatbuffer" in model.notes[0]
    assert np.array_equal(model.layers[1].op.weights, SMALL.layers[1].op.weights)
    assert_parity(dl.check_parity(dl.make_plan(model), core=None))


def test_compressed_weights_are_named():
    def compress(schema, model):
        model.metadata = [schema.MetadataT()]
        model.metadata[0].name = "COMPRESSION_METADATA"
        model.buffers[2].data = model.buffers[2].data[:6]

    with pytest.raises(dl.Refused, match=r"LUT.*before the compression"):
        dl.load(repacked(compress))


@pytest.mark.parametrize("stretch", [1, 1.5])
def test_uint8_ends(stretch):
    graph = flatfile.read(FILE)
    inner = [graph.tensors[at] for at in graph.inputs + graph.outputs]
    outer = [Tensor(t.shape, "uint8", t.scales * stretch, t.zero_points + 128) for t in inner]
    first, last = len(graph.tensors), len(graph.tensors) + 1
    operators = [
        Operator("QUANTIZE", (first,), graph.inputs),
        *graph.operators,
        Operator("QUANTIZE", graph.outputs, (last,)),
    ]
    model = dl.load(flatfile.write(Graph([*graph.tensors, *outer], operators, (first,), (last,))))
    assert_parity(dl.check_parity(dl.make_plan(model, 3), core=None))
    if stretch == 1:
        assert (model.input, model.output) == (SMALL.input, SMALL.output)
        assert len(model.layers) == len(SMALL.layers)


@pytest.mark.parametrize("scale", [1e-8, 2e-10, 1e-20])
@pytest.mark.parametrize("bias", [2**31 - 1, -(2**31) + 1, -(2**31)])
def test_a_dead_channel_with_its_bias_at_the_limit(bias, scale):
    content = b.build([b.conv(4, 3, activation=None)], window=8, frame=4).origin.content
    weights, biases = flatfile.read(content).tensors[1:3]
    alive = np.arange(4) > 0
    data = weights.data * alive[:, None, None, None]
    content = edited(content, 1, data=data, scales=np.where(alive, weights.scales, scale))
    content = edited(content, 2, data=np.where(alive, biases.data, bias).astype(np.int32))
    assert_parity(dl.check_parity(dl.make_plan(dl.load(content)), core="M4" if bias > 0 else None))


def test_an_lstm_with_scales_for_each_channel_is_refused():
    content = b.build([b.lstm(4)], window=6).origin.content
    graph = flatfile.read(content)
    at = graph.operators[1].inputs[2]
    scales = graph.tensors[at].scales * np.float32([1, 2, 3, 0.5])
    with pytest.raises(dl.Refused, match="a scale for each channel, which tflite-micro"):
        dl.load(edited(content, at, scales=scales, zero_points=np.zeros(4)))


def test_a_wrong_depth_multiplier_is_noted():
    right = b.build([b.depthwise(3, multiplier=2)], window=6)
    graph = flatfile.read(right.origin.content)
    graph.operators[0].options["DepthMultiplier"] = 0
    model, signal = dl.load(flatfile.write(graph)), varied_signal(right, 20)
    assert "tflite-micro goes by the multiplier" in model.notes[0] and not right.notes
    parity = dl.check_parity(dl.make_plan(model), signal, core=None)
    assert parity.ok and parity.against != "tflite-micro"
    expected = dl.check_parity(dl.make_plan(right), signal, core=None).outputs["NumPy window"]
    assert np.array_equal(parity.outputs["NumPy delta"], expected)


def test_a_relu6_that_rescales_is_noted():
    content = b.build([b.activation("relu6")], window=6).origin.content
    model = dl.load(edited(content, 1, scales=np.float32([6 / 255])))
    assert "LiteRT rescales" in model.notes[0] and "LiteRT" not in str(dl.load(content).notes)
    assert_parity(dl.check_parity(dl.make_plan(model), core=None))


@pytest.mark.parametrize(
    ("window", "frame", "words"),
    [
        (64, (96, 1), "axis 1 of [1, 64, 96, 1]: 64 samples of 96. Otherwise, a time axis of 2"),
        (1, 257, "257 samples of 1. Otherwise, a frame size of N"),
    ],
)
def test_the_time_axis_is_named_where_it_is_in_doubt(window, frame, words):
    assert words in dl.load(b.build([b.dense(2)], window, frame).origin.content).notes[-1]


@pytest.mark.parametrize("stride", [1, 3])
def test_a_recurrent_model_with_a_window_of_1_carries_its_state(stride):
    layers = [b.dense(6), b.lstm(4), b.dense(3)]
    model = dl.load(b.build(layers, window=1, frame=9).origin.content)
    plan, signal = dl.make_plan(dl.carry_state(model), stride), varied_signal(model, 40)
    parity = dl.check_parity(plan, signal)
    assert parity.ok and model.window == 1
    if HAS_TFLM:
        expected = run_tflm(model, signal[:, None], reset=False).outputs[::stride]
        assert np.array_equal(parity.outputs["NumPy delta"], expected)


def test_loading_says_where_other_runtimes_differ():
    per_tensor, per_channel = (b.build([b.dense(4, per_channel=each)]) for each in (False, True))
    assert "float32" in per_tensor.notes[0] and not per_channel.notes
    assert "reset" in b.build([b.lstm(4)], window=6).notes[0]
    assert "CMSIS-NN" in str(
        dl.load(Path(__file__).parent / "models/converted/unet_transposed__b1.tflite").notes
    )


def test_a_spectrogram_is_not_turned_although_only_its_frequencies_could_be_shared():
    def resized(draft, x):
        inputs = [x, draft.integers([7, 8])]
        return draft.apply("RESIZE_NEAREST_NEIGHBOR", inputs, (1, 7, 8, 1))

    model = dl.load(b.build([resized, b.conv(4, (3, 3))], 25, (16, 1)).origin.content)
    assert model.window == 25 and "Otherwise" in model.notes[-1]
