"""An export drops into the builds that people use, and runs there."""

import subprocess
import warnings

import pytest
from support import DRIVERS, in_qemu, needs

import deltalab as dl
from deltalab.cli import main
from deltalab.emulate import toolchain

POOLED = dl.shipped("watch_pooled")
LAYOUT = f"-T{DRIVERS / 'board.ld'}"


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@needs("arduino-builder")
@needs("qemu-system-arm")
def test_arduino_builds_the_example_whose_line_gives_the_time(tmp_path):
    library = tmp_path / "libraries" / "gait"
    words = "watch_pooled --stride 8 --name gait --package --no-check"
    assert main(["export", *words.split(), "--out", str(library)]) == 0
    build = tmp_path / "build"
    build.mkdir()
    folders = ["-hardware", DRIVERS / "arduino", "-tools", build, "-libraries", library.parent]
    sketch = library / "examples" / "gait_demo" / "gait_demo.ino"
    run("arduino-builder", *folders, "-fqbn", "qemu:arm:m4", "-build-path", build, sketch)
    printed = in_qemu(build / "board.elf", "M4").stderr
    verdict = dl.judge(dl.measure(POOLED, 8), self_test=printed)
    assert verdict.board.ok and verdict.ms.worst == 8
    at_rest = dl.quantise(0 * dl.workout()[:128], POOLED)
    assert int(printed.split()[-1]) == dl.run(dl.make_plan(POOLED), at_rest).argmax()


@needs("cmake")
@needs("qemu-system-arm")
def test_cmake_builds_the_target_with_the_core_in_the_c_flags_alone(tmp_path):
    dl.export(dl.make_plan(POOLED, 8), tmp_path / "exported", check=False, package=True)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.13)
        project(board C)
        add_subdirectory(exported)
        add_executable(board.elf {DRIVERS / "board.c"})
        target_link_libraries(board.elf PRIVATE model)
        target_link_options(board.elf PRIVATE -nostartfiles {LAYOUT}
            LINKER:--defsym=FLASH=0,--defsym=RAM=0x20000000)
    """)
    settings = {
        "SYSTEM_NAME": "Generic",
        "TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
        "C_COMPILER": "arm-none-eabi-gcc",
        "C_FLAGS": "-mthumb -mcpu=cortex-m4",
    }
    defined = [f"-DCMAKE_{name}={value}" for name, value in settings.items()]
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", *defined)
    run("cmake", "--build", tmp_path / "build")
    assert "self-test ok" in in_qemu(tmp_path / "build" / "board.elf", "M4").stderr


@needs("qemu-system-riscv32")
def test_the_self_test_passes_on_rv32_and_counts_only_for_such_a_part(tmp_path):
    def line_of(device):
        dl.export(dl.make_plan(POOLED, 8, device=device), tmp_path, self_test=True, check=False)
        (tmp_path / "all.ld").write_text(f"FLASH = 0x80000000; RAM = 0x80100000;\n{layout}")
        target = "-target", "riscv32-freestanding-none", "-mcpu=generic_rv32+m+c+zicsr"
        sources = "-I.", str(DRIVERS / "riscv.c"), "model.c", "model_self_test.c", "-Tall.ld"
        strict = "-O2", "-Wall", "-Wextra", "-Werror", "-fno-sanitize=all"
        toolchain.run([*toolchain.bundled_clang(), *target, *strict, *sources, "-orv"], tmp_path)
        board = "-M", "virt", "-bios", "none", "-icount", "0", "-nographic"
        return run("qemu-system-riscv32", *board, "-kernel", tmp_path / "rv")

    layout = (DRIVERS / "board.ld").read_text()
    measurement = dl.measure(POOLED, 8, device="ESP32-C3")
    verdict = dl.judge(measurement, self_test=line_of("ESP32-C3"))
    assert verdict.board.ok and measurement.macs < verdict.cycles < 10 * measurement.macs
    with pytest.raises(dl.Refused, match="another kind of core"):
        dl.judge(dl.measure(POOLED, 8), self_test=line_of(None))


def test_a_package_overwrites_no_file_of_the_users(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("mine")
    with pytest.warns(UserWarning, match="Your own CMakeLists.txt stays"):
        *_, sketch = dl.export(dl.make_plan(POOLED, 8), tmp_path, check=False, package=True)
    sketch.write_text("edited")
    with warnings.catch_warnings(record=True, action="always") as caught:
        dl.export(dl.make_plan(POOLED, 4), tmp_path, check=False, package=True)
    assert (sketch.read_text(), (tmp_path / "CMakeLists.txt").read_text()) == ("edited", "mine")
    dl.export(dl.make_plan(POOLED, 4), tmp_path, check=False)
    assert (tmp_path / "model_self_test.c").exists()  # the sketch calls it
    assert len(caught) == 2 and "MODEL_STRIDE 4" in (tmp_path / "model.h").read_text()
