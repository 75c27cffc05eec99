"""Every ONNX operator that converts, with random attributes, against onnxruntime."""

import functools
import io

import numpy as np
import pytest
from support import HAS_TFLM, assert_parity, needs_tflm

import deltalab as dl
from deltalab.engines.tflm import run_tflm
from deltalab.model.window import run_layers, windows_of

pytest.importorskip("ai_edge_litert")
onnx = pytest.importorskip("onnx")
from deltalab.conversion import litert  # noqa: E402
from deltalab.conversion.onnx_file import NODES, OnnxFile  # noqa: E402

pytestmark = pytest.mark.usefixtures("shortcuts")
h = onnx.helper
VALUES = np.random.default_rng(0).normal(0, 1, (240, 4)).astype(np.float32)
np.save(_file := io.BytesIO(), VALUES)
NOISE = _file.getvalue()


def onnx_file(*nodes, outputs=None, opset=20, shape=("N", 4, 12)):
    """Nodes as (operator, inputs, attributes). An input is a constant, or a node's number.

    Node 0 is the model's input, and a node with `results` gives the last of that many.
    """
    made, weights = [], []

    def name(operand):
        if operand is None or isinstance(operand, int):
            return "" if operand is None else f"t{operand}"
        data = np.asarray(operand)
        data = data.astype(np.float32) if data.dtype == float else data
        weights.append(onnx.numpy_helper.from_array(data, f"w{len(weights)}"))
        return weights[-1].name

    for number, (kind, inputs, *rest) in enumerate(nodes, 1):
        attributes = dict(*rest)
        others = [f"t{number}_{n}" for n in range(attributes.pop("results", 1) - 1)]
        made.append(h.make_node(kind, [*map(name, inputs)], [*others, f"t{number}"], **attributes))
    ends = [h.make_empty_tensor_value_info(f"t{n}") for n in outputs or [len(nodes)]]
    graph = h.make_graph(made, "net", [h.make_tensor_value_info("t0", 1, shape)], ends, weights)
    model = h.make_model(graph, opset_imports=[h.make_opsetid("", opset)], ir_version=9)
    return model.SerializeToString()


def overall_error(content, model):
    """The RMS difference from onnxruntime, over the spread of all values."""
    windows = windows_of(VALUES, 12, 2).swapaxes(1, 2)[:, None]
    (expected,) = OnnxFile(content, None, None).run(np.ascontiguousarray(windows))
    signal = windows_of(dl.quantise(VALUES, model, allow_clipping=True), 12, 2)
    errors = model.output.real(run_layers(model, signal)[-1]).ravel() - expected.ravel()
    return np.sqrt(np.mean(errors**2)) / (expected.std() or 1)


@functools.cache
def cases(seed):
    """For each operator, nodes that follow [1, 4, 12] as node 0 and its sigmoid as node 1."""
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    def normal(*shape):
        return random.normal(0, 1, shape)

    def positive(*shape):
        return random.uniform(0.5, 2, shape)

    def operand():
        return pick(1, positive(), positive(4, 1), -positive(12), positive(2, 1, 1))

    def sliding(kernel):
        explicit = {"pads": random.integers(kernel, size=2).tolist()}
        automatic = {"auto_pad": pick("SAME_UPPER", "SAME_LOWER", "VALID")}
        return {"strides": [pick(1, 2, kernel)], **pick(explicit, explicit, automatic)}

    def pool(**more):
        return {"kernel_shape": [kernel], "ceil_mode": pick(0, 1), **sliding(kernel), **more}

    kernel, groups, axis = pick(2, 3, 4), pick(1, 2, 4), pick(1, 2, -1, -2)
    dilated = pick(sliding(kernel), {"dilations": [2], "pads": [3, 1]})
    spread = {"strides": [3], "pads": [pick(0, 1), pick(0, 1)], "output_padding": [pick(0, 2)]}
    resizing = {
        "coordinate_transformation_mode": pick("half_pixel", "asymmetric", "align_corners"),
        "nearest_mode": pick("round_prefer_floor", "floor", "ceil"),
    }
    reduced = [0, pick([axis], [1, 2], None)], {"keepdims": pick(0, 1)}
    turned, normed = pick(0, 1), pick((2, (12,)), (-1, (12,)), (1, (4, 12)))
    mode = pick("constant", "constant", "edge", "reflect", "wrap")
    quantised = np.float32(0.02), pick(np.int8(3), np.uint8(0))
    single = {
        **dict.fromkeys(["Abs", "Neg", "Relu", "Sigmoid", "Tanh", "HardSwish", "Erf"], ([0],)),
        **dict.fromkeys(["Exp", "Sin", "Cos", "Softplus", "Mish", "Identity", "Dropout"], ([0],)),
        **dict.fromkeys(["GlobalAveragePool", "GlobalMaxPool"], ([0],)),
        **dict.fromkeys(["Sqrt", "Log", "Reciprocal"], ([1],)),
        **{k: (pick([0, operand()], [operand(), 1]),) for k in ("Add", "Sub", "Mul", "Div")},
        **{k: ([0, operand(), 1][: pick(2, 3)],) for k in ("Max", "Min", "Sum")},
        **{f"Reduce{k}": reduced for k in ("Mean", "Max", "Min", "Sum", "L2")},
        **{k: ([0], {"axis": axis}) for k in ("Softmax", "LogSoftmax", "Flatten")},
        **{k: ([0], {"alpha": pick(0.1, 1.0, 1.5)}) for k in ("LeakyRelu", "Elu", "Selu")},
        "AveragePool": ([0], pool(count_include_pad=pick(0, 1))),
        "BatchNormalization": ([0, *normal(3, 4), positive(4)], {"epsilon": pick(1e-5, 0.3)}),
        "Cast": ([0], {"to": 1}),
        "CastLike": ([0, 1],),
        "Clip": ([0, pick(None, 0.0, -0.5, -1e4), pick(None, 0.7, 6.0)],),
        "Concat": ([0, pick(1, normal(1, 4, 12)), 0], {"axis": axis}),
        "Conv": ([0, normal(8, 4 // groups, kernel), normal(8)], {"group": groups, **dilated}),
        "ConvTranspose": ([0, normal(4, 3, kernel), pick(None, normal(3))], spread),
        "Expand": ([0, [2, 1, 1]],),
        "Gather": ([0, pick(np.array(-1), [3, 0, 0], [[1, 2]])], {"axis": axis}),
        "GatherND": ([0, pick([[0, 3], [0, 1]], [[[0, 1, 5], [0, 3, 2], [0, 1, 2]]])],),
        "Gelu": ([0], {"approximate": pick("none", "tanh")}),
        "HardSigmoid": ([0], {"alpha": pick(0.2, 1.0), "beta": pick(0.5, 0.1)}),
        "InstanceNormalization": ([0, positive(4), normal(4)], {"epsilon": pick(1e-5, 0.3)}),
        "LayerNormalization": ([0, positive(*normed[1]), normal(*normed[1])], {"axis": normed[0]}),
        "MatMul": (pick([0, normal(12, 5)], [0, normal(1, 12, 2)], [normal(5, 4), 0]),),
        "MaxPool": ([0], pool()),
        "Pad": ([0, [0, 0, pick(2, 0), 0, pick(0, 1), 3], pick(None, 0.5)], {"mode": mode}),
        "Pow": ([1, pick(2.0, 0.5, -0.5, 3.0)],),
        "PRelu": ([0, pick(normal(1), normal(4, 1))],),
        "Reshape": ([0, pick([1, -1], [0, 6, 8], [1, 4, 3, 4])],),
        "Resize": ([0, None, [1, 1, pick(2, 3, 1.5, 0.5) * 1.0]], resizing),
        "Slice": ([0, *pick(([1], [99], [axis], [2]), ([-2], [-99], [axis], [-1]))],),
        "Split": ([0], {"axis": axis, "num_outputs": 2, "results": 2}),
        "Squeeze": ([0, [0]],),
        "Tile": ([0, pick([1, 1, 2], [1, 3, 2])],),
        "Transpose": ([0], {"perm": random.permutation(3).tolist()}),
        "Unsqueeze": ([0, [axis]],),
        "Where": ([normal(*pick((4, 1), (12,))) > 0, *pick((0, normal(12)), (0.0, 1))],),
    }
    product = {"alpha": pick(1.0, 0.5), "beta": pick(1.0, 2.0), "transB": turned}
    rounding = [("QuantizeLinear", [0, *quantised]), ("DequantizeLinear", [2, *quantised])]
    found = {kind: [(kind, *node)] for kind, node in single.items()}
    weights = normal(5, 48) if turned else normal(48, 5)
    found["Gemm"] = [("Flatten", [0]), ("Gemm", [2, weights, normal(5)], product)]
    for kind, gates in {"RNN": 1, "GRU": 3, "LSTM": 4}.items():
        direction, count = pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
        matrices = [normal(count, 3 * gates, n) / 2 for n in (4, 3)] + [normal(count, 6 * gates)]
        options = {"hidden_size": 3, "direction": direction, "results": pick(1, 2)}
        found[kind] = [("Transpose", [0], {"perm": [2, 0, 1]}), (kind, [2, *matrices], options)]
    return found | dict.fromkeys(["QuantizeLinear", "DequantizeLinear"], rounding)


@pytest.mark.parametrize("kind", sorted(NODES))
def test_each_operator_follows_onnxruntime(kind, pytestconfig):
    windows, converted = VALUES[:96].reshape(8, 12, 4), []
    inputs = np.ascontiguousarray(windows.swapaxes(1, 2)[:, None])
    drawn = (cases(seed)[kind] for seed in range(pytestconfig.getoption("seeds") // 5))
    for content, nodes in {onnx_file(("Sigmoid", [0]), *each): each for each in drawn}.items():
        original = OnnxFile(content, None, None)
        try:
            graph = original.translate(original.shape, 2, windows, inputs)
        except dl.Refused as why:
            assert kind == "AveragePool" and "leaves out padding" in str(why), nodes
            continue
        (got,), (expected,) = (
            litert.values_of(graph, graph.outputs, windows).values(),
            original.run(inputs),
        )
        assert got.shape == expected.shape, nodes
        assert np.allclose(got, expected, 1e-3, 0.011 if "antizeL" in kind else 1e-4), nodes
        converted.append(content)
    for content in converted[: len(converted) // 9 + 1]:
        found = dl.convert(content, NOISE, accept_loss=True)
        assert overall_error(content, found.model) < 0.12
        if HAS_TFLM:
            signal = windows_of(dl.quantise(VALUES, found.model, allow_clipping=True), 12, 40)
            rows = run_layers(found.model, signal)[-1].reshape(len(signal), -1)
            assert np.array_equal(run_tflm(found.model, signal).outputs, rows)


@needs_tflm
def test_tflm_runs_what_has_many_axes_as_in_an_adaptive_pool():
    nodes = [
        ("Reshape", [0, [1, 4, 1, 1, 3, 4]]),
        ("Where", [np.arange(4) < 3, 1, 0.0]),
        ("Gather", [2, [0, 1, 2]], {"axis": 5}),
        ("ReduceSum", [3, [5]]),
    ]
    model = dl.convert(onnx_file(*nodes), NOISE).model
    assert_parity(dl.check_parity(dl.make_plan(model, 6), core=None))


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([("ConvTranspose", [0, np.ones((4, 2, 3))], {"auto_pad": "SAME_UPPER"})], "auto_pad"),
        ([("ConvTranspose", [0, np.ones((4, 2, 3))], {"output_shape": [13]})], "output_shape"),
        ([("Resize", [0, None, [1, 1, 2.0]], {"mode": "linear"})], "attribute mode"),
        ([("Dropout", [0, 0.5, np.array(True)])], "training mode"),
        ([("Cast", [0], {"to": 6}), ("Cast", [1], {"to": 1})], r"Cast.*signal's type"),
        ([("MaxPool", [0], {"kernel_shape": [2], "results": 2})], "more than its first"),
        ([("Floor", [0])], "'Floor' cannot be converted"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(nodes, words):
    with pytest.raises(dl.Refused, match=words):
        dl.convert(onnx_file(*nodes), NOISE)


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (11, ("Softmax", [0], {"axis": 1})),
        (9, ("Clip", [0], {"min": -0.5, "max": 1.0})),
        (10, ("Pad", [0], {"pads": [0, 0, 1, 0, 0, 2], "value": 1.0})),
        (9, ("Slice", [0], {"starts": [2], "ends": [9], "axes": [2]})),
        (12, ("ReduceSum", [0], {"axes": [2]})),
    ],
)
def test_old_opsets_keep_their_meaning(opset, node):
    content = onnx_file(node, opset=opset)
    assert overall_error(content, dl.convert(content, NOISE).model) < 0.06


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (21, [("GroupNormalization", [0, np.ones(4), np.ones(4)], {"num_groups": 2})]),
        (23, [("Attention", [0, 0, 0], {"q_num_heads": 2, "kv_num_heads": 2})]),
        (23, [("RMSNormalization", [0, np.ones(12)])]),
        (20, [("Mish", [0])]),
        (20, [("Flatten", [0]), ("Gemm", [1, np.ones((1, 2))], {"transA": 1})]),
        *((opset, [("Conv", [0, np.ones((2, 4, 3))]), ("Relu", [1])]) for opset in (26, 27, 28)),
        (
            20,
            [
                ("QuantizeLinear", [0, 0.03, np.uint8(128)]),
                ("Cast", [1], {"to": 2}),
                ("DequantizeLinear", [2, 0.06, np.uint8(100)]),
            ],
        ),
        (
            20,
            [
                (
                    "AveragePool",
                    [0],
                    {"kernel_shape": [4], "auto_pad": "SAME_UPPER", "count_include_pad": 1},
                )
            ],
        ),
    ],
)
def test_fused_nodes_new_opsets_and_other_forms_follow_onnxruntime(opset, nodes):
    content = onnx_file(*nodes, opset=opset)
    assert overall_error(content, dl.convert(content, NOISE).model) < 0.06


def test_too_many_nodes_are_refused_before_any_recording_is_read():
    with pytest.raises(dl.Refused, match="10,001 operators, over the limit"):
        dl.convert(onnx_file(*(("Tanh", [n]) for n in range(10_001))), "absent.csv")
