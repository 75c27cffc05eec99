"""Files from the real converter and, where --corpus names their folder, from public projects."""

from dataclasses import replace

import numpy as np
import pytest
from support import HAS_TFLM, corpus_paths, floor_macs, load_from_corpus, rounding_once

import deltalab as dl
from deltalab.model.ops import Conv
from deltalab.model.window import run_layers, windows_of
from deltalab.verify.signals import varied_signal


def pytest_generate_tests(metafunc):
    paths, everything = corpus_paths(metafunc.config), metafunc.config.getoption("everything")
    if "refused" in metafunc.fixturenames:
        refused = corpus_paths(metafunc.config, refused=True)
        metafunc.parametrize("refused", refused, ids=lambda path: path.stem)
        return
    if "stride" not in metafunc.fixturenames:
        metafunc.parametrize("path", paths, ids=lambda path: path.stem)
        return
    strides = ["1", "2", "3", "7", "window", "window+5"]
    cases = [
        pytest.param(path, stride, id=f"{path.stem}-{stride}")
        for number, path in enumerate(paths)
        for stride in (strides if everything else [strides[number % 6]])
    ]
    metafunc.parametrize(("path", "stride"), cases)


def test_parity_in_numpy_and_on_the_m4(path, stride):
    model = load_from_corpus(path)
    stride = {"window": model.window, "window+5": model.window + 5}.get(stride) or int(stride)
    parity = dl.check_parity(dl.make_plan(model, stride))
    assert parity.ok, parity
    assert parity.against == "tflite-micro" or "__bN" in path.stem or not HAS_TFLM
    assert len(parity.decisions) >= 8


def test_sharing_is_complete(path):
    model = load_from_corpus(path)
    for stride in (1, 2, 3, 4, 7, 8, 32, model.window, model.window + 5):
        macs = dl.make_plan(model, stride).macs_per_decision
        assert macs <= model.macs
        if not any(word in path.stem for word in ("lstm", "gru", "rnn")):
            assert macs <= 1.02 * floor_macs(model, stride), stride


def test_what_tflm_cannot_judge_equals_litert_with_its_rounding(path):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    if "__bN" not in path.stem:
        pytest.skip("tflite-micro is the judge")

    def round_once(layer):
        is_dense = layer.name.startswith("dense") and isinstance(layer.op, Conv)
        return rounding_once(layer) if is_dense else layer

    model = load_from_corpus(path)
    model = replace(model, layers=tuple(map(round_once, model.layers)))
    windows = windows_of(varied_signal(model, 6 * model.window), model.window, 9)
    tensors = run_layers(model, windows)
    runtime = litert.Interpreter(
        model_path=str(path),
        experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    runtime.allocate_tensors()
    (source,), (target,) = runtime.get_input_details(), runtime.get_output_details()
    for number, window in enumerate(windows):
        runtime.set_tensor(source["index"], np.ascontiguousarray(window).reshape(source["shape"]))
        runtime.invoke()
        assert (runtime.get_tensor(target["index"]).ravel() == tensors[-1][number].ravel()).all()
        if model.logits is not None:
            logits = runtime.get_tensor(model.origin.logits_tensor)
            assert (logits.ravel() == tensors[model.logits][number].ravel()).all()


def test_refusals_name_the_cause_and_the_way_out(refused):
    cause = next((word for word in ("float", "hybrid") if word in refused.stem), "already streams")
    with pytest.raises(dl.Refused, match=f"{cause}.*(convert|export)"):
        dl.load(refused)
