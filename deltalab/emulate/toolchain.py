"""Compilers: the Clang in the ziglang package, or the user's arm-none-eabi-gcc."""

import ctypes
import functools
import importlib.metadata
import importlib.util
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from deltalab.assets import FIRMWARE
from deltalab.codegen.folder import write_files
from deltalab.cores import Isa, Target, target_of
from deltalab.errors import Refused

HARNESS = FIRMWARE / "harness"
COMPILERS = ("clang", "gcc")
_FLAGS = ["-O2", "-fomit-frame-pointer", "-ffunction-sections", "-fdata-sections", "-g0"]


def bundled_clang() -> list[str]:
    spec = importlib.util.find_spec("ziglang")
    assert spec and spec.origin
    return [str(Path(spec.origin).with_name("zig")), "cc"]


def command(compiler: str, core: str | Target) -> list[str]:
    """The compiler with its flags for a core."""
    target = target_of(core)
    cpu = target.cpu
    if compiler not in COMPILERS:
        raise Refused(f"There is no compiler {compiler!r}: choose from {', '.join(COMPILERS)}.")
    if compiler == "clang":
        cpu = cpu.replace("-", "_") + "+dsp" * (target.isa is Isa.DSP)  # optional on the M33
        return [*bundled_clang(), "-target", "thumb-freestanding-eabi", f"-mcpu={cpu}", *_FLAGS]
    if not shutil.which("arm-none-eabi-gcc"):
        raise Refused("arm-none-eabi-gcc is not on the PATH: install it, or use the bundled clang.")
    return ["arm-none-eabi-gcc", "-mthumb", f"-mcpu={cpu}", "-nostartfiles", *_FLAGS]


@functools.cache
def version(compiler: str) -> str:
    if compiler == "clang":
        return f"Clang from ziglang {importlib.metadata.version('ziglang')}"
    return "GCC " + run([*command(compiler, "M4"), "-dumpfullversion"], Path()).strip()


def run(arguments: Sequence[str], folder: Path) -> str:
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = done.stderr.strip().splitlines()
        causes = [line for line in lines if "error" in line.lower() or "undefined" in line]
        raise Refused(f"The compiler failed: {' '.join((causes or lines)[:2])}")
    return done.stdout


def cross_compile(
    files: Mapping[str, str],
    core: str | Target = "M4",
    compiler: str = "clang",
    extra: Sequence[str] = (),
) -> bytes:
    """The ELF of files that define model_init, model_push and model_state in model.c."""
    harness = {name: (HARNESS / name).read_text() for name in ("instance.c", "link.ld")}
    assembly = [name for name in files if name.endswith(".S")]
    sources = ["instance.c", str(HARNESS / "repeat.S"), *assembly, *extra]
    link = ["-Wl,-T,link.ld", "-Wl,--gc-sections,--entry=model_push", "-o", "model.elf"]
    with tempfile.TemporaryDirectory() as folder:
        write_files({**files, **harness}, Path(folder))
        run([*command(compiler, core), *sources, *link], Path(folder))
        return Path(folder, "model.elf").read_bytes()


def host_library(files: Mapping[str, str], source: str | Path = "model.c") -> ctypes.CDLL:
    """A source file, built for this computer and loaded."""
    flags = "-O2", "-g0", "-shared", "-fPIC"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        write_files(files, Path(folder))
        run([*bundled_clang(), *flags, str(source), "-o", "host.so"], Path(folder))
        return ctypes.CDLL(str(Path(folder, "host.so")))
