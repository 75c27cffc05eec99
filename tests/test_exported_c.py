"""The export, built as a user would build it."""

import ctypes
import functools
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from random_models import random_model
from support import COMPILERS, DELTALAB, assert_parity, corpus_paths, load_from_corpus, needs

import deltalab as dl
from deltalab import builder as b
from deltalab.codegen.source import generate
from deltalab.emulate import toolchain
from deltalab.emulate.machine import Machine
from deltalab.engines import compiled
from deltalab.engines.compiled import Emulated
from deltalab.measurement.measure import measure_plan
from deltalab.model.window import run_layers, windows_of
from deltalab.verify.signals import varied_signal

pytestmark = pytest.mark.usefixtures("shortcuts")

STRICT = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Werror"]
SANITISE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
DRIVERS = Path(__file__).with_name("drivers")
EVERY_KERNEL = [
    b.conv(12, (3, 2), padding="same"),
    b.depthwise((3, 3), 2, padding="same"),
    b.average_pool((2, 3), (1, 3)),
    b.residual(b.depthwise(3)),
    b.concatenate(b.max_pool(3, 1), b.activation("tanh")),
    b.lstm(5),
    b.gate(b.global_max(), b.dense(5)),
    b.flatten(),
    b.dense(7),
    b.softmax(),
]


def pytest_generate_tests(metafunc):
    if "source" in metafunc.fixturenames:
        paths = corpus_paths(metafunc.config)
        paths = paths if metafunc.config.getoption("everything") else paths[::4]
        sources = [*range(metafunc.config.getoption("seeds") // 3), *paths]
        metafunc.parametrize("source", sources, ids=lambda each: getattr(each, "stem", each))


def every_kernel():
    return b.build(EVERY_KERNEL, window=20, frame=(3, 2))


def expected(model, signal, stride):
    outputs = run_layers(model, windows_of(signal, model.window, stride))[-1]
    return outputs.reshape(len(outputs), -1)


def with_rails(model, stride):
    rails = [np.full((model.window + stride, model.frame_size), x, np.int8) for x in (-128, 127)]
    return np.concatenate([varied_signal(model, model.window + 3 * stride), *rails])


export = functools.partial(dl.export, check=False)  # these tests are the check


def sources(folder):
    return [path.name for path in sorted(folder.iterdir()) if path.suffix in (".c", ".S")]


def build(command, folder):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@needs("gcc")
def test_clean_under_sanitisers_and_exact_at_the_rails(source, tmp_path):
    model = random_model(source) if isinstance(source, int) else load_from_corpus(source)
    stride = max(3, model.window // 8) if model.macs > 500_000 else 1 + model.macs % 3
    export(dl.make_plan(model, stride, device="STM32L476RG" if model.macs % 4 else None), tmp_path)
    build(["gcc", *STRICT, *SANITISE, "-I.", DRIVERS / "pipe.c", *sources(tmp_path)], tmp_path)
    signal = with_rails(model, stride)
    done = subprocess.run([tmp_path / "a.out"], input=signal.tobytes(), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout == expected(model, signal, stride).tobytes()


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("core", ["host", "M0+", "M3", "M4"])
def test_builds_without_warnings(core, compiler, tmp_path):
    if core != "host":
        command = [word for word in toolchain.command(compiler, core) if word != "-nostartfiles"]
    else:
        command = toolchain.bundled_clang() if compiler == "clang" else ["gcc"]
    carried = dl.carry_state(b.build([b.lstm(4), b.global_mean()], window=9))
    plans = [dl.make_plan(every_kernel(), 3), dl.make_plan(dl.shipped(), 1, 2560)]
    plans.append(dl.make_plan(dl.shipped("watch_same"), device="STM32L476RG"))
    for number, plan in enumerate([*plans, dl.make_plan(carried, 2)]):
        export(plan, tmp_path, f"model_{number}")
    for name in sources(tmp_path):
        build([*command, *STRICT, "-c", name], tmp_path)


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize("level", ["-O0", "-Og", "-Os", "-O3"])
def test_exact_at_other_optimisation_levels(level, monkeypatch):
    built_with(monkeypatch, level)
    assert_parity(dl.check_parity(dl.make_plan(every_kernel(), 2), compiler="gcc"))


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize("core", ["M4", "M0+"])
def test_the_stack_holds_in_a_build_for_debugging(core, monkeypatch):
    built_with(monkeypatch, "-Og")
    plan = dl.make_plan(every_kernel(), 2, target=core)
    assert measure_plan(plan, core, "gcc").stack_bytes <= plan.stack_bytes


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize(
    ("core", "flags"),
    [("M0+", ""), ("M3", ""), ("M33", ""), ("M4", "-mfloat-abi=hard -mfpu=fpv4-sp-d16")],
)
def test_it_links_when_the_assembler_is_not_told_the_core(core, flags, tmp_path, monkeypatch):
    plan = dl.make_plan(every_kernel(), 2)
    export(plan, tmp_path)
    build(["arm-none-eabi-gcc", "-c", "model_dsp.S"], tmp_path)
    files = {name: text for name, text in generate(plan).items() if name != "model_dsp.S"}
    extra = [*flags.split(), str(tmp_path / "model_dsp.o"), "-Wl,--fatal-warnings"]
    elf = toolchain.cross_compile(files, core, "gcc", extra)
    monkeypatch.setattr(compiled, "_build", lambda *_: elf)
    signal = with_rails(plan.model, 2)
    assert (Emulated(plan, core).run(signal).outputs == expected(plan.model, signal, 2)).all()


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize("core", ["M4", "M0+"])
def test_gcc_7_meets_nothing_that_came_later(core, tmp_path):
    export(dl.make_plan(every_kernel(), 2), tmp_path)
    command = [*toolchain.command("gcc", core), "-U__GNUC__", "-D__GNUC__=7", "-E", "model.c"]
    source = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "noinline" in source and "noipa" not in source and "GCC unroll" not in source


@needs("g++")
def test_two_models_and_two_instances_from_cpp(tmp_path):
    first, second = dl.shipped("watch_pooled"), dl.shipped("watch_same")
    export(dl.make_plan(first, 8), tmp_path, "first")
    export(dl.make_plan(second, 8), tmp_path, "second")
    build(["gcc", *STRICT, "-c", *sources(tmp_path)], tmp_path)
    objects = [path.name for path in tmp_path.glob("*.o")]
    build(["g++", *STRICT[1:], "-I.", DRIVERS / "side_by_side.cpp", *objects], tmp_path)
    signal = dl.workout()[2100:2400]
    done = subprocess.run([tmp_path / "a.out"], input=signal.tobytes(), capture_output=True)
    rows = [expected(m, x, 8) for m, x in ((first, signal), (first, ~signal), (second, signal))]
    assert done.stdout == np.concatenate(rows, axis=1).tobytes()


def test_two_models_link_on_the_dsp_path_without_mutable_globals():
    plan = dl.make_plan(every_kernel())
    other = generate(plan, "other")
    files = generate(plan) | other
    elf = toolchain.cross_compile(files, extra=["other.c", "-Wl,-u,other_push"])
    machine = Machine(elf)
    assert "other_push" in machine.symbols and machine.static_ram_bytes == plan.state_bytes


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("core", ["M0+", "M4"])
def test_frame_and_output_at_any_alignment(core, compiler):
    model = b.build([b.conv(8, 3), b.max_pool(2), b.crop(-2)], window=10, frame=8)
    emulated, signal = (
        Emulated(dl.make_plan(model), core, compiler, strict=True),
        with_rails(model, 1),
    )
    for _ in range(4):
        assert (emulated.run(signal).outputs == expected(model, signal, 1)).all()
        emulated.frame += 1
        emulated.output += 1


@pytest.mark.parametrize("window", [256, 257, 600])
def test_running_sums_hold_at_the_rails(window):
    model = b.build([b.global_mean()], window, frame=5)
    assert_parity(dl.check_parity(dl.make_plan(model), with_rails(model, 1)))


@pytest.mark.parametrize(("name", "budget"), [("watch_pooled", None), ("watch_valid", 2560)])
def test_the_state_repeats_so_that_nothing_can_overflow(name, budget):
    """On a steady input the whole state comes round again, so no part of it counts time."""
    emulated = Emulated(dl.make_plan(dl.shipped(name), 1, budget))
    emulated.run(np.full((300, 6), 127, np.int8))
    sizes = [s.ring.size for own in emulated.plan.stores for s in own]
    rounds = 2 * np.lcm.reduce(sizes)  # the halves of a layer that works ahead take turns
    start = emulated.machine.read(emulated.state, emulated.plan.state_bytes)
    for _ in range(rounds):
        emulated.push(np.full((1, 6), 127, np.int8))
    assert emulated.machine.read(emulated.state, emulated.plan.state_bytes) == start


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_same_input_gives_the_same_bytes_and_names_stay_out(tmp_path):
    every_kernel().save(tmp_path / "a.tflite")
    shutil.copy(tmp_path / "a.tflite", tmp_path / "b; #error.tflite")
    for seed, name in enumerate(["a", "b; #error"]):
        arguments = ["export", tmp_path / f"{name}.tflite", "--out", tmp_path / str(seed)]
        environment = os.environ | {"PYTHONHASHSEED": str(seed)}
        subprocess.run([*DELTALAB, *arguments], env=environment, check=True)
    assert contents(tmp_path / "0") == contents(tmp_path / "1")


@pytest.mark.parametrize(
    "name", ["", "dl", "DL", "1st", "a-b", "a b", "int", "../up", "x;", "é", "a\n"]
)
def test_the_name_is_a_c_identifier(name, tmp_path):
    with pytest.raises(dl.Refused, match="C identifier"):
        export(dl.make_plan(dl.shipped()), tmp_path / "out", name)
    assert not list(tmp_path.iterdir())


def test_only_its_own_files_are_replaced(tmp_path):
    plan = dl.make_plan(dl.shipped())
    export(plan, tmp_path)
    (tmp_path / "main.c").write_text("mine")
    export(dl.make_plan(b.build([b.max_pool(2)])), tmp_path)
    assert (tmp_path / "main.c").read_text() == "mine" and not (tmp_path / "model_dsp.S").exists()
    (tmp_path / "model.h").write_text("mine too")
    before = contents(tmp_path)
    for name in ("model", "model_weights"):
        with pytest.raises(dl.Refused, match=r"\.h' is not from an export"):
            export(plan, tmp_path, name)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("failing", [1, 3, 5])
def test_a_failed_export_leaves_the_earlier_one_whole(failing, tmp_path, monkeypatch):
    export(dl.make_plan(dl.shipped()), tmp_path)
    before, replace, calls = contents(tmp_path), os.replace, []

    def flaky(*paths):
        calls.append(paths)
        if len(calls) == failing:
            raise OSError(28, "No space left on device")
        replace(*paths)

    monkeypatch.setattr(os, "replace", flaky)
    with pytest.raises(dl.Refused, match="No space left"):
        export(dl.make_plan(dl.shipped(), 8), tmp_path)
    assert contents(tmp_path) == before


def built_with(monkeypatch, *flags):
    command = toolchain.command
    monkeypatch.setattr(toolchain, "command", lambda *which: [*command(*which), *STRICT, *flags])
    monkeypatch.setattr(compiled, "_build", compiled._build.__wrapped__)  # which remembers builds


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize(
    ("flags", "dsp"),
    [
        ("-mpure-code", True),
        ("-flto", True),
        ("-mfloat-abi=hard -mfpu=fpv4-sp-d16", True),
        ("-mno-unaligned-access", False),
        ("-DDL_DSP=0", False),
    ],
)
def test_exact_under_other_options(flags, dsp, monkeypatch):
    built_with(monkeypatch, *flags.split())
    model = every_kernel()
    plan = dl.make_plan(model, 2)
    emulated, signal = Emulated(plan, "M4", "gcc"), with_rails(model, 2)
    assert (emulated.run(signal).outputs == expected(model, signal, 2)).all()
    assert any(name.startswith("model_dot") for name in emulated.machine.symbols) == dsp


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize(
    ("flags", "absent"),
    [
        ("-mcpu=cortex-a9", "smlad"),
        ("-mcpu=cortex-m4 -fPIC -msingle-pic-base -mpic-register=r9", "r9"),
        ("-mcpu=cortex-m4 -mpure-code", ".word"),
        ("-mcpu=cortex-m23", "smlad"),
    ],
)
def test_the_assembly_keeps_to_what_the_build_allows(flags, absent, tmp_path):
    export(dl.make_plan(every_kernel(), 2), tmp_path)
    build(
        ["arm-none-eabi-gcc", "-mthumb", *flags.split(), *STRICT, "-c", *sources(tmp_path)],
        tmp_path,
    )
    listing = subprocess.check_output(["arm-none-eabi-objdump", "-d", tmp_path / "model_dsp.o"])
    assert absent not in listing.decode()


@needs("arm-none-eabi-gcc")
def test_a_debug_build_says_that_it_breaks_the_budget(tmp_path):
    plan = dl.make_plan(dl.shipped(), 1, 2560)
    export(plan, tmp_path)
    assert f"MODEL_STACK_BYTES {plan.stack_bytes}\n" in (tmp_path / "model.h").read_text()
    command = ["arm-none-eabi-gcc", "-mthumb", "-mcpu=cortex-m4", "-O0", "-c", "model.c"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "exceeds the RAM budget" in done.stderr


def test_the_header_quantises_as_python_does():
    model = dl.shipped()
    source = '#include "model.h"\nint quantise(float x) { return model_quantise(x); }\n'
    quantise = toolchain.host_library(
        generate(dl.make_plan(model)) | {"q.c": source}, "q.c"
    ).quantise
    quantise.argtypes = [ctypes.c_float]
    halves = (np.arange(-300, 300) / 2 * model.input.scale).astype(np.float32)
    values = np.concatenate([halves, np.nextafter(halves, 0), np.float32([1e30, -1e30] * 300)])
    wanted = dl.quantise(values.reshape(-1, 6), model, allow_clipping=True).ravel()
    assert [quantise(value) for value in values] == wanted.tolist()


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize("cpu", ["cortex_m85", "cortex_m0plus"])
def test_the_assembly_is_execute_only_and_has_landing_pads(cpu, tmp_path):
    export(dl.make_plan(every_kernel(), 2), tmp_path)
    flags = ["-target", "thumb-freestanding-eabi", f"-mcpu={cpu}"]
    if protected := cpu == "cortex_m85":
        flags.append("-mbranch-protection=bti")
    build([*toolchain.bundled_clang(), *flags, "-c", "model_dsp.S", "-o", "a.o"], tmp_path)
    about = subprocess.check_output(["arm-none-eabi-readelf", "-WSsA", tmp_path / "a.o"], text=True)
    sections = [line for line in about.splitlines() if "PROGBITS" in line and " .text." in line]
    assert sections and all(" AXy " in line for line in sections)
    pads = (tmp_path / "a.o").read_bytes().count(bytes.fromhex("aff30f80"))
    assert pads == (about.count(" FUNC ") if protected else 0)
    assert ("Tag_BTI_use" in about) == protected
