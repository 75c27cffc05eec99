"""What several test files share."""

import importlib.util
import math
import shutil
import subprocess
import sys
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pytest

import deltalab as dl
from deltalab import builder as b
from deltalab.emulate import toolchain
from deltalab.errors import spelling
from deltalab.model.fixedpoint import Scale

DELTALAB = [sys.executable, "-m", "deltalab"]
LAYOUTS = {"mlperf_ad01": {"frame_size": 128}, "channels_first__b1": {"time_axis": 2}}
QUICK = ("har_", "mlperf_", "tflm_", "mltk_magic", "__bN.", "lstm__", "floatio.")
HAS_TFLM = importlib.util.find_spec("tflite_micro") is not None
needs_tflm = pytest.mark.skipif(not HAS_TFLM, reason="tflite-micro has no wheel here")


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


COMPILERS = ["clang", pytest.param("gcc", marks=needs("arm-none-eabi-gcc"))]


DRIVERS = Path(__file__).with_name("drivers")
BOARDS = {
    "M0+": ("microbit", 0, 0x20000000),
    "M3": ("mps2-an385", 0, 0x20000000),
    "M4": ("mps2-an386", 0, 0x20000000),
    "M33": ("mps2-an505", 0x10000000, 0x38000000),
}


def on_emulated_board(folder, core, *flags):
    """Builds an export with its self-test as firmware, and runs that in QEMU."""
    _, flash, ram = BOARDS[core]
    sources = [path.name for path in folder.iterdir() if path.suffix in (".c", ".S")]
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", *flags]
    link = [f"-Wl,--defsym=FLASH={flash},--defsym=RAM={ram}", f"-T{DRIVERS / 'board.ld'}"]
    build = [*toolchain.command("gcc", core), *strict, "-I.", str(DRIVERS / "board.c")]
    toolchain.run([*build, *sources, *link, "-o", "board.elf"], folder)
    return in_qemu(folder / "board.elf", core)


def in_qemu(elf, core):
    qemu = ["qemu-system-arm", "-M", BOARDS[core][0], "-display", "none", "-semihosting"]
    return subprocess.run([*qemu, "-kernel", elf], capture_output=True, text=True, timeout=120)


def settings_in(call, words=None):
    """Those that the call's refusal names."""
    settings = []
    usual = spelling.get()
    token = spelling.set(lambda setting: settings.append(setting) or usual(setting))
    try:
        with pytest.raises(dl.Refused, match=words):
            call()
    finally:
        spelling.reset(token)
    return settings


def like_watch_valid(window):
    convs = [b.conv(width, 5) for width in (16, 32, 32)]
    return b.build([*convs, b.global_mean(), b.dense(7), b.softmax()], window)


class RoundedOnce(Scale):
    """LiteRT's way with dense layers. tflite-micro rounds twice."""

    def __call__(self, x):
        product = np.asarray(x, np.int64) * self.multiplier
        return (product + (1 << (30 - self.shift))) >> (31 - self.shift)


def rounding_once(layer):
    if not layer.op.macs:
        return layer
    scale = RoundedOnce(*astuple(layer.op.output.scale))
    return replace(layer, op=replace(layer.op, output=replace(layer.op.output, scale=scale)))


def corpus_paths(config, refused=False):
    folder = config.getoption("corpus")
    paths = sorted(Path(folder).glob("*/*.tflite")) if folder else []
    paths = [path for path in paths if (path.parent.name == "refused") == refused]
    everything = refused or config.getoption("everything")
    chosen = [path for path in paths if everything or any(word in path.name for word in QUICK)]
    return chosen if refused else sorted(Path(__file__).parent.glob("models/*/*.tflite")) + chosen


def load_from_corpus(path):
    return dl.load(path, **LAYOUTS.get(path.stem, {}))


def assert_parity(parity):
    assert parity.ok, parity
    assert parity.against == "tflite-micro" or not HAS_TFLM, parity


def floor_macs(model, stride, share_edges=True):
    """MACs in columns whose defining expression no earlier window had. Knows nothing of plans.

    Without `share_edges`, each window has padding of its own, so that no edge is ever seen twice.
    """
    needed = [np.zeros(layer.columns, bool) for layer in model.layers]
    needed[-1][:] = True
    for layer, need in zip(model.layers[::-1], needed[::-1], strict=True):
        if layer.op.recurrent_state and need.any():
            steps = need[::-1] if layer.op.backward else need
            steps[: np.flatnonzero(steps)[-1]] = True
        for read in layer.reads:
            taps = read.taps(np.flatnonzero(need))
            needed[read.source][taps[(taps >= 0) & (taps < len(needed[read.source]))]] = True

    def mix(a, b):
        x = (a ^ (a >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) + b + np.uint64(1)
        return (x ^ (x >> np.uint64(32))) * np.uint64(0xD1B54A32D192ED03)

    decisions = math.ceil(model.window / stride) + 2
    samples = np.arange(decisions)[:, None] * stride + np.arange(model.window)
    padding = np.arange(decisions, dtype=np.uint64)[:, None] * np.uint64(2**40 * (not share_edges))
    hashes, macs = [samples.astype(np.uint64) + np.uint64(1)], 0
    for layer, need in zip(model.layers[1:], needed[1:], strict=True):
        columns = np.arange(layer.columns)
        own = np.full((decisions, layer.columns), len(hashes), np.uint64)
        if layer.op.knows_position:
            own = mix(own, columns.astype(np.uint64))
        for read in layer.reads:
            source = hashes[read.source]
            for at in read.taps(columns).T:
                inside = (at >= 0) & (at < source.shape[1])
                own = mix(own, np.where(inside, source[:, at * inside], padding))
        steps = own[:, ::-1] if layer.op.backward else own
        for column in range(1, layer.columns * layer.op.recurrent_state):
            steps[:, column] = mix(steps[:, column], steps[:, column - 1])
        hashes.append(own)
        macs += layer.op.macs * np.count_nonzero(~np.isin(own[-1, need], own[:-1, need]))
    return macs
