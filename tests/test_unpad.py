"""Unpadding keeps every byte that did not depend on padding, and leaves no edges."""

from pathlib import Path

import numpy as np
import pytest
from random_models import random_model
from support import assert_parity, load_from_corpus

import deltalab as dl
from deltalab import builder as b
from deltalab.builder import Draft
from deltalab.cli import main
from deltalab.examples import WORKOUT
from deltalab.formats import flatfile
from deltalab.model.geometry import geometry_of
from deltalab.model.ops import Gather, Lookup
from deltalab.model.window import run_layers, windows_of
from deltalab.plan.explain import layer_rows
from deltalab.rewrite.unpadding import without_padding
from deltalab.verify.signals import varied_signal

pytestmark = pytest.mark.usefixtures("shortcuts")
CONVERTED = Path(__file__).with_name("models") / "converted"
HEAD = [b.global_mean(), b.dense(3)]


def computing(model, windows):
    parts = zip(model.layers, geometry_of(model), run_layers(model, windows), strict=True)
    return {each[0].name: each for each in parts if not isinstance(each[0].op, Gather | Lookup)}


def same_columns(old, new, before):
    """How many of the old columns that saw no padding were found, with their bytes, in the new."""
    assert (new.deciding.shape, new.input, new.output) == (
        old.deciding.shape,
        old.input,
        old.output,
    )
    windows, count = windows_of(varied_signal(new, 3 * new.window), new.window, new.window // 2), 0
    later = computing(new, windows)
    for name, (_, found, tensor) in computing(
        old, windows[:, before : before + old.window]
    ).items():
        _, new_found, new_tensor = later[name]
        # Columns are the same one if they end at the same sample.
        columns = {new_found.ready[at] - before: at for at in new_found.shared}
        for at in found.shared:
            if (new_at := columns.get(found.ready[at])) is not None and name != "input":
                assert np.array_equal(tensor[:, at], new_tensor[:, new_at]), (name, at)
                count += 1
    return count


def test_random_models_keep_their_bytes(pytestconfig):
    counts = []
    for seed in range(2 * pytestconfig.getoption("seeds")):
        if found := without_padding(old := random_model(seed)):
            counts.append(same_columns(old, found.model, found.before))
            assert found.model.window == found.before + old.window + found.after
            assert without_padding(found.model) is None
            if len(counts) % 8 == 0:
                assert_parity(dl.check_parity(dl.make_plan(found.model, 3), core=None))
    assert np.count_nonzero(counts) > pytestconfig.getoption("seeds") / 2


SAME = {"padding": "same"}
KINDS = {
    "same": ([b.conv(4, 5, **SAME), b.conv(4, 4, dilation=2, **SAME), *HEAD], 3, 5, 5),
    "causal": ([b.conv(4, 3, dilation=4, padding="causal"), b.global_max()], 3, 8, 0),
    "strided": ([b.conv(4, 3, 2, **SAME), b.conv(4, 3, **SAME), b.flatten(), b.dense(3)], 3, 2, 3),
    "pools": ([b.max_pool(3, 1, **SAME), b.average_pool(3, 1, **SAME), *HEAD], 3, 2, 2),
    "pads": ([b.pad(3, 1), b.conv(4, 2), *HEAD], 3, 3, 1),
    "residual": ([b.residual(b.conv(3, 5, **SAME)), b.conv(4, 3), *HEAD], 3, 2, 2),
    "branches": ([b.concatenate(b.conv(2, 3, **SAME), b.conv(2, 7, **SAME))], 3, 3, 3),
    "last step": ([b.conv(4, 3, **SAME), b.conv(4, 5, **SAME), b.crop(-1)], 3, 0, 3),
    "frequency": ([b.conv(4, (3, 3), **SAME), b.depthwise((3, 4), **SAME), *HEAD], (5, 1), 2, 2),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_windows_line_up_and_no_edge_is_left(kind):
    layers, frame, before, after = KINDS[kind]
    old = b.build(layers, 24, frame)
    new, *added = without_padding(old)
    assert added == [before, after] and same_columns(old, new, before)
    assert not any(row.edge for row in layer_rows(dl.make_plan(new, 2)))
    assert "another function" in dl.load(new.origin.content).notes[0]


@pytest.mark.parametrize("name", ["dilated_same__bN", "mirror_pad__b1", "unet_transposed__b1"])
def test_files_from_the_converter(name):
    old = load_from_corpus(CONVERTED / f"{name}.tflite")
    new, before, _ = without_padding(old)
    assert same_columns(old, new, before) or name.startswith("mirror")
    assert_parity(dl.check_parity(dl.make_plan(new, 2), core=None))


def test_a_decoder_stays_shared_beside_a_cropped_skip():
    old = load_from_corpus(CONVERTED / "unet_transposed__b1.tflite")
    macs = [dl.make_plan(model, 2).macs_per_decision for model in (old, without_padding(old).model)]
    assert macs[1] < macs[0] / 2


def test_models_that_gain_nothing_are_told_why():
    excite = b.gate(b.global_mean(), b.dense(8))
    for layers, words in [
        ([b.conv(4, 3), *HEAD], "nothing to remove: no decision"),
        ([b.conv(4, 3, padding="causal"), b.crop(-1)], "nothing to remove: no decision"),
        ([b.conv(8, 3), excite, b.conv(8, 3, **SAME), *HEAD], "before mul_1"),
        ([b.conv(8, 3, **SAME), excite] * 2 + HEAD, "next to nothing.*mul_1 needs the whole"),
    ]:
        with pytest.raises(dl.Refused, match=words):
            dl.unpad(b.build(layers, 64))


@pytest.mark.parametrize(("name", "gain"), [("watch_same", 5), ("watch_tcn", 8)])
def test_the_shipped_models_get_cheap_and_decide_alike(name, gain):
    labels = np.loadtxt(WORKOUT, str, delimiter=",", skiprows=1, usecols=6)
    found = dl.unpad(dl.shipped(name), dl.workout(), labels, accept_loss=name == "watch_tcn")
    assert ("'ABD') keeps 43% of its 46" in found.model.metadata.loss) == (name == "watch_tcn")
    assert (
        gain * found.costs[1].cycles < found.costs[0].cycles and found.comparison.agreement > 0.97
    )
    old, new = found.comparison.accuracy
    assert old > 0.75 and abs(old - new) < 0.015


def test_labels_by_number_by_class_or_by_matching():
    model, names = (
        dl.shipped("watch_same"),
        np.loadtxt(WORKOUT, str, delimiter=",", skiprows=1, usecols=6),
    )
    signal, lower = dl.workout(model), np.char.lower(names)
    numbers = np.repeat(range(7), 750)
    ways = [(names, None), (numbers, None), (np.char.mod("%.3f", numbers), None)]
    ways += [(lower, lower[::750].tolist()), (lower, None)]
    found = [dl.unpad(model, signal, *way).comparison for way in ways]
    assert len({each.accuracy for each in found}) == 1
    assert ["flatter" in each.about_labels for each in found] == [False] * 4 + [True]
    swapped = np.where(names == "PEN", "ABD", np.where(names == "ABD", "rest", names))
    own = dl.unpad(model, signal, swapped).comparison
    assert "no class for 'rest'" in own.about_labels and max(own.accuracy) < 5 / 7
    with pytest.raises(dl.Refused, match="5111 labels"):
        dl.unpad(model, signal, np.arange(5250))


def test_the_command(tmp_path, capsys):
    dl.shipped("watch_tcn").save(old := tmp_path / "old.tflite")
    assert main(["unpad", str(old), "--out", str(old)]) == 2
    assert main(["unpad", "watch_valid", "--out", str(tmp_path / "new.tflite")]) == 2
    assert (
        list(tmp_path.iterdir()) == [old]
        and old.read_bytes() == dl.shipped("watch_tcn").origin.content
    )
    options = ["--recording", str(WORKOUT), "--labels", "exercise"]
    words = ["unpad", str(old), "--out", str(tmp_path / "new.tflite"), *options]
    assert main(words) == 2 and not (tmp_path / "new.tflite").exists()  # a rare class is lost
    assert main([*words, "--accept-loss"]) == 0
    said = capsys.readouterr().out
    for words in ("another function", "30 before and 0 after", "no delay", "Accuracy", "Validate"):
        assert words in said
    assert dl.load(tmp_path / "new.tflite").window == 158


def test_the_receptive_field_is_not_cut_short_by_the_window():
    found = dl.unpad(dl.load(Path(__file__).parent / "float_models/field/last_step.tflite"))
    assert found.receptive_field == 95 and "nothing to gain" in repr(found)


def test_a_class_or_a_value_that_came_from_the_padding_is_missed(tmp_path):
    draft = Draft(0)
    x = draft.tensor((1, 32, 1, 1), (0.02, 0))
    step = draft.tensor((1, 2, 1, 1), (0.01, 0), data=np.int8([-100, 100]).reshape(1, 2, 1, 1))
    inputs = [
        b.pad(1, 0)(draft, x),
        step,
        draft.tensor([1], (2e-4, 0), "int32", data=np.int32([0])),
    ]
    options = {"Padding": 1, "StrideH": 1, "StrideW": 1}
    rise = b.global_max()(draft, draft.apply("CONV_2D", inputs, draft.shape(x), **options))
    above = draft.apply("SUB", [rise, draft.tensor([1], (0.02, 0), data=np.int8([50]))])
    signal = np.int8(100 * np.exp(-(np.linspace(-20, 20, 3000) ** 2)))[:, None]
    for end, words in [
        (b.activation("logistic")(draft, above), "yes keeps 0% of its"),
        (rise, "mean goes from"),
    ]:
        model = dl.load(flatfile.write(draft.graph(end)), time_axis=1)
        with pytest.raises(dl.Refused, match=words):
            dl.unpad(model, signal)
        dl.unpad(model, signal, accept_loss=True).model.save(tmp_path / "new.tflite")
        assert words in dl.load(tmp_path / "new.tflite").metadata.loss
