"""GRU, LSTM and plain RNN layers: their files, their kernels, and the carried state."""

import io
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from random_models import WildDraft
from support import COMPILERS, assert_parity, needs_tflm

import deltalab as dl
from deltalab import builder as b
from deltalab.engines.stream import Stream
from deltalab.engines.tflm import run_tflm
from deltalab.examples import WORKOUT
from deltalab.formats import flatfile
from deltalab.formats.loop import GATES
from deltalab.kernels.recurrence import lines_of_sigmoid
from deltalab.measurement.measure import measure_plan
from deltalab.model.recurrence import sigmoid, tanh
from deltalab.verify.signals import varied_signal

pytestmark = pytest.mark.usefixtures("shortcuts")
FOLDER = Path(__file__).with_name("float_models") / "recurrent"


def wild(layers, window, seed=0):
    draft = WildDraft(seed)
    output = b.chain(*layers)(draft, draft.tensor((1, window, 1, 3), draft.fresh()))
    return dl.load(flatfile.write(draft.graph(output)), time_axis=1)


@pytest.mark.parametrize("shift", [0, 1, 2, 3])
def test_the_straight_lines_give_every_sigmoid_and_tanh(shift):
    heights, slopes = lines_of_sigmoid()

    def curve(y):
        y = np.clip(y, -(2**17), 2**17 - 1)
        return (heights[256 + (y >> 9)] + slopes[256 + (y >> 9)] * y).astype(np.int32)

    x = np.arange(-(2**15), 2**15)
    assert (curve(3 * x << shift) >> 16 == sigmoid(x, shift)).all()
    assert ((curve(6 * x << shift) - 0x40004000) >> 15 == tanh(x, shift)).all()


@pytest.mark.parametrize("core", ["M4", "M3", "M0+"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_every_cell_is_exact_on_every_core(core, compiler):
    sizes = zip(GATES, (8, 5, 7, 1, 12), strict=True)
    cells = [b.recurrent(kind, units, backward=units % 2) for kind, units in sizes]
    model = wild([b.conv(4, 3), b.concatenate(*cells, b.lstm(3))], window=11)
    plan = dl.make_plan(model, 2, target=core)
    assert_parity(dl.check_parity(plan, compiler=compiler))


def side_by_side(draft, ends):
    """One model with an output for each, so that one build serves all."""
    return dl.load(flatfile.write(replace(draft.graph(0), outputs=tuple(ends))), time_axis=1)


def test_sums_that_saturate_are_exact():
    class Loud(WildDraft):
        def weights(self, source, shape, *more, **options):
            weights, bias = super().weights(source, shape, *more, **options)
            self.tensors[weights].scales[:] *= 30
            return [weights, bias]

    draft = Loud(1)
    x = draft.tensor((1, 60, 1, 2), draft.fresh())
    model = side_by_side(draft, [b.recurrent(kind, 6)(draft, x) for kind in GATES])
    assert_parity(dl.check_parity(dl.make_plan(model, 20)))


def test_a_fused_lstm_is_exact_for_any_scale_and_clip_of_its_cell():
    draft, ends = WildDraft(0), []
    x = draft.tensor((1, 40, 1, 3), draft.fresh())
    for units, (bits, clip) in product([6, 5], [(15, 0), (14, 10), (12, 1.5), (9, 0), (3, 10)]):
        ends.append(b.lstm(units)(draft, x))
        lstm = draft.operators[-2]
        lstm.options["CellClip"], draft.tensors[lstm.inputs[19]].scales[:] = clip, 2.0**-bits
    assert_parity(dl.check_parity(dl.make_plan(side_by_side(draft, ends), 10), quick=True))


def test_flash_does_not_grow_with_the_window():
    both = b.concatenate(b.gru(8), b.recurrent("gru", 8, backward=True))
    models = [b.build([both, b.gru(8), b.crop(-1)], window) for window in (16, 256)]
    short, long = (measure_plan(dl.make_plan(model, 4), "M4").flash_bytes for model in models)
    assert long < 1.1 * short  # the schedule has a few more bursts


def test_a_backward_layer_shares_its_projection_and_stops_where_it_is_read():
    model = b.build([b.recurrent("lstm", 4, backward=True), b.crop(-3)], window=20)
    projection, lstm = (layer.op.macs for layer in model.layers[1:3])
    assert dl.make_plan(model, 1).macs_per_decision == projection + 3 * lstm


def test_only_the_loop_that_deltalab_writes_is_taken():
    graph = flatfile.read(b.build([b.gru(4)], window=6).origin.content)
    at, op = next((at, op) for at, op in enumerate(graph.operators) if op.bodies)
    condition, body = op.bodies

    def changed(graph, old, new):
        kinds = [replace(op, kind=new) if op.kind == old else op for op in graph.operators]
        return replace(graph, operators=kinds)

    rescaled = [replace(t, scales=2 * t.scales) if t.type == "int16" else t for t in body.tensors]
    strided = [
        replace(op, options=op.options | {"StrideW": 2}) if op.kind == "CONV_2D" else op
        for op in body.operators
    ]
    for bodies in (
        (changed(condition, "LESS", "LESS_EQUAL"), body),
        (condition, changed(body, "LOGISTIC", "TANH")),
        (condition, replace(body, tensors=rescaled)),
        (condition, replace(body, operators=strided)),
        (condition, replace(body, outputs=body.outputs[::-1])),
    ):
        operators = [*graph.operators[:at], replace(op, bodies=bodies), *graph.operators[at + 1 :]]
        with pytest.raises(dl.Refused, match="no int8 recurrence"):
            dl.load(flatfile.write(replace(graph, operators=operators)))


CARRIED = {
    "stacked": [b.conv(4, 3, stride=2), b.activation("tanh"), b.gru(5), b.recurrent("lstm", 4)],
    "causal": [b.conv(8, 3, padding="causal"), b.conv(8, 3, 1, 2, "causal"), b.lstm(4)],
    "same": [b.conv(8, 5, padding="same"), b.conv(8, 3, padding="same"), b.gru(4), b.gru(3)],
    "pooled": [
        b.depthwise(3, padding="same"),
        b.average_pool(3, 1, "same"),
        b.recurrent("tanh", 4),
        b.conv(4, 3, stride=2, padding="same"),
        b.recurrent("gru_reset_first", 4),
    ],
    "residual": [b.conv(4, 3, padding="same"), b.residual(b.gru(4)), b.recurrent("relu", 5)],
}


@needs_tflm
@pytest.mark.parametrize("stride", [2, 6])
@pytest.mark.parametrize("name", CARRIED)
def test_a_carried_decision_is_tflm_on_the_stream_so_far(name, stride):
    model = dl.carry_state(wild(CARRIED[name], 16))
    plan, signal = dl.make_plan(model, stride), varied_signal(model, 16 + 5 * stride)
    outputs = Stream(plan).run(signal).outputs
    for decision in (0, 5):
        longer = wild(CARRIED[name], 16 + decision * stride)
        expected = run_tflm(longer, signal[None, : longer.window]).outputs[0]
        assert (outputs[decision] == expected[-model.output_size :]).all()
    assert dl.check_parity(plan, core="M4" if stride == 2 else "M0+").ok


def test_carrying_is_refused_where_a_stream_has_no_such_run():
    for layers, why in (
        ([b.recurrent("gru", 4, backward=True)], "gru_1 runs backward"),
        ([b.gate(b.global_mean()), b.gru(4)], "needs the whole window"),
        ([b.conv(4, 3, dilation=8, padding="causal"), b.gru(4)], "conv_1 needs the whole window"),
    ):
        with pytest.raises(dl.Refused, match=why):
            dl.carry_state(b.build(layers, window=9))


@pytest.fixture
def onnx():
    pytest.importorskip("ai_edge_litert")
    return pytest.importorskip("onnx")


@pytest.mark.parametrize("path", sorted(FOLDER.glob("[!o]*.*")), ids=lambda path: path.stem)
@pytest.mark.usefixtures("few_windows")
def test_what_pytorch_and_keras_export(path, onnx):
    found = dl.convert(path, WORKOUT)
    recurrences = sum(layer.op.recurrent_state for layer in found.model.layers)
    assert recurrences == (1 + ("both_ways" in path.stem)) * (1 + ("stacked" in path.stem))
    assert found.comparison.error < 0.07 and len(found.model.layers) < 20
    assert_parity(dl.check_parity(dl.make_plan(found.model, 8), core=None))


@pytest.mark.parametrize(
    ("name", "recurrences"),
    [("tf24_open_batch", 4), ("tf28_flex", 1), ("tf_keras_flex", 3), ("keras_flex", 3)],
)
@pytest.mark.usefixtures("few_windows")
def test_keras_loops_with_an_open_batch_size(name, recurrences, onnx):
    conversion = dl.convert(FOLDER / "keras" / f"{name}.tflite", WORKOUT)
    assert sum(layer.op.recurrent_state for layer in conversion.model.layers) == recurrences
    assert conversion.agreement > 0.96
    assert_parity(dl.check_parity(dl.make_plan(conversion.model, 8), core=None, quick=True))


@pytest.mark.usefixtures("few_windows")
def test_a_fused_lstm_in_float_stays_fused(onnx):
    conversion = dl.convert(FOLDER / "keras" / "fused_lstm.tflite", WORKOUT)
    graph = flatfile.read(conversion.model.origin.content)
    assert any(op.kind.endswith("LSTM") for op in graph.operators) and conversion.agreement > 0.97
    assert_parity(dl.check_parity(dl.make_plan(conversion.model, 8), core=None, quick=True))


def test_flex_lists_give_what_the_same_network_does_without_them(onnx):
    from deltalab.conversion.tflite_file import TfliteFile

    inputs = np.random.default_rng(0).normal(size=(8, 1, 32, 6)).astype("f4")
    files = (FOLDER / "keras" / f"{name}.tflite" for name in ("keras_flex", "keras_batch_of_1"))
    with_lists, without = (TfliteFile(file.read_bytes(), None, None).run(inputs) for file in files)
    assert np.allclose(with_lists, without, atol=1e-5) and np.ptp(without, axis=1).max() > 0.1


@pytest.mark.usefixtures("few_windows")
def test_another_keras_cell_is_unrolled_and_told_why(onnx, monkeypatch):
    conversion = dl.convert(FOLDER / "other_gates.tflite", WORKOUT)
    assert "unrolled because its step has other activations" in repr(conversion)
    assert conversion.agreement > 0.97
    assert_parity(dl.check_parity(dl.make_plan(conversion.model, 40), core=None, quick=True))
    monkeypatch.setattr("deltalab.limits.OPERATORS", 200)
    with pytest.raises(dl.Refused, match=r"too many operators.*other activations"):
        dl.convert(FOLDER / "other_gates.tflite", WORKOUT)


def test_a_loop_that_starts_from_the_state_of_a_fused_lstm_is_refused(onnx):
    with pytest.raises(dl.Refused, match=r"fault of the converter.*open batch"):
        dl.convert(FOLDER / "keras" / "shared_state.tflite", WORKOUT)


def one_node(onnx, kind, output, state_as_input=False, **attributes):
    """Seven steps of three channels into four units, from a state that is not zero."""
    h, random = onnx.helper, np.random.default_rng(0)
    ways, rows = (
        1 + (attributes.get("direction") == "bidirectional"),
        4 * GATES.get(kind.lower(), 1),
    )
    shapes = {"w": (ways, rows, 3), "r": (ways, rows, 4), "b": (ways, 2 * rows)}
    shapes |= {"h": (ways, 1, 4), "c": (ways, 1, 4)}
    values = {name: random.uniform(-0.6, 0.6, shape).astype("f4") for name, shape in shapes.items()}
    inputs, outputs = {"x": [1, 7, 3]}, {output: None}
    if state_as_input:
        inputs["h"] = outputs["last"] = values.pop("h").shape
    names = ["t", "w", "r", "b", "", "h", "c"], ["every", "last", "cell"]
    nodes = [
        h.make_node("Transpose", ["x"], ["t"], perm=[1, 0, 2]),
        h.make_node(kind, *(n if kind == "LSTM" else n[:-1] for n in names), **attributes),
    ]
    nodes[1].attribute.append(h.make_attribute("hidden_size", 4))
    ends = ([h.make_tensor_value_info(n, 1, s) for n, s in e.items()] for e in (inputs, outputs))
    weights = [onnx.numpy_helper.from_array(value, name) for name, value in values.items()]
    graph = h.make_graph(nodes, "one", *ends, weights)
    model = h.make_model(graph, opset_imports=[h.make_opsetid("", 17)], ir_version=8)
    signal = io.BytesIO()
    np.save(signal, random.normal(0, 1, (400, 3)))
    return dl.convert(model.SerializeToString(), signal.getvalue())


@pytest.mark.parametrize(
    ("kind", "output", "attributes"),
    [
        ("GRU", "every", {"linear_before_reset": 0, "direction": "bidirectional"}),
        ("GRU", "last", {"linear_before_reset": 1, "direction": "reverse"}),
        ("LSTM", "every", {}),
        ("LSTM", "last", {"direction": "bidirectional"}),
        ("RNN", "every", {"activations": ["Relu", "Tanh"], "direction": "bidirectional"}),
    ],
)
def test_onnx_nodes(onnx, kind, output, attributes):
    found = one_node(onnx, kind, output, **attributes)
    assert found.comparison.error < 0.05
    assert_parity(dl.check_parity(dl.make_plan(found.model, 3), core=None))


def test_onnx_nodes_that_are_refused(onnx):
    for kind, output, options, why in (
        ("LSTM", "cell", {}, "cell state is read"),
        ("LSTM", "every", {"clip": 1.0}, "attribute clip"),
        ("GRU", "every", {"activations": ["HardSigmoid", "Tanh"]}, "unusual activations"),
        ("GRU", "every", {"state_as_input": True}, "already streams"),
    ):
        with pytest.raises(dl.Refused, match=why):
            one_node(onnx, kind, output, **options)
