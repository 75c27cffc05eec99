"""Compilers: the Clang in the ziglang package, or the user's arm-none-eabi-gcc."""

import atexit
import ctypes
import functools
import importlib.metadata
import importlib.util
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import platformdirs

from deltalab.assets import FIRMWARE, cache_folder
from deltalab.codegen.folder import write_files
from deltalab.cores import Isa, Target, target_of
from deltalab.errors import Refused
from deltalab.interrupts import run_child

HARNESS = FIRMWARE / "harness"
COMPILERS = ("clang", "gcc")
_FLAGS = ["-O2", "-fomit-frame-pointer", "-ffunction-sections", "-fdata-sections", "-g0"]
_IN_THE_CODE = re.compile(r"\.[chSs]:[\d:]+ [eE]rror|undefined (symbol|reference)")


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
        cpu = cpu.replace("-", "_")
        cpu += "+dsp" if target.isa is Isa.DSP else ""  # optional on the M33
        return [*bundled_clang(), "-target", "thumb-freestanding-eabi", f"-mcpu={cpu}", *_FLAGS]
    if not shutil.which("arm-none-eabi-gcc"):
        raise Refused("arm-none-eabi-gcc is not on the PATH: install it, or use the bundled clang.")
    return ["arm-none-eabi-gcc", "-mthumb", f"-mcpu={cpu}", "-nostartfiles", *_FLAGS]


def fpu_flags(compiler: str, core: str) -> list[str]:
    """For single precision in hardware. Arguments stay in the core's registers."""
    if compiler == "gcc":
        return ["-mfloat-abi=softfp", "-mfpu=fpv4-sp-d16"]
    return [f"-mcpu={target_of(core).cpu.replace('-', '_')}+dsp+vfp4d16sp", "-mfloat-abi=softfp"]


@functools.cache
def version(compiler: str) -> str:
    if compiler == "clang":
        return f"Clang from ziglang {importlib.metadata.version('ziglang')}"
    return "GCC " + run([*command(compiler, "M4"), "-dumpfullversion"], HARNESS).strip()


class BadSource(Refused):
    """The compiler ran, and found fault with the code."""


def _can_write(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


@functools.cache
def _compiler_cache() -> str:
    """The bundled Clang cannot run without one, and takes ten seconds to fill it for a core."""
    usual = Path(os.environ.get("ZIG_GLOBAL_CACHE_DIR") or platformdirs.user_cache_path("zig"))
    for folder in (usual, cache_folder() / "zig"):
        if _can_write(folder / "tmp"):
            return str(folder)
    temporary = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, temporary, ignore_errors=True)
    return temporary


def run(arguments: Sequence[str], folder: Path) -> str:
    caches = dict.fromkeys(["ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"], _compiler_cache())
    done = run_child(arguments, cwd=folder, env=os.environ | caches | {"TMPDIR": str(folder)})
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        causes = [line for line in lines if "error" in line.lower() or "undefined" in line]
        in_code = any(_IN_THE_CODE.search(line) for line in causes)
        kind = BadSource if in_code else Refused
        raise kind(f"The compiler failed: {' '.join((causes or lines)[:2])}")
    return done.stdout.decode()


def link(
    files: Mapping[str, str], core: str | Target, compiler: str, arguments: Sequence[str]
) -> bytes:
    """A bare-metal ELF, laid out for the emulator. `arguments` name the files to compile."""
    layout = "-Wl,-T,link.ld", "-Wl,--entry=dl_start", "-o", "model.elf"
    with tempfile.TemporaryDirectory() as folder:
        write_files({**files, "link.ld": (HARNESS / "link.ld").read_text()}, Path(folder))
        run([*command(compiler, core), *arguments, *layout], Path(folder))
        return Path(folder, "model.elf").read_bytes()


def cross_compile(
    files: Mapping[str, str],
    core: str | Target = "M4",
    compiler: str = "clang",
    extra: Sequence[str] = (),
) -> bytes:
    """The ELF of files that define model_init, model_push and model_state in model.c."""
    assembly = [name for name in files if name.endswith(".S")]
    sources = ["instance.c", str(HARNESS / "push_frames.S"), *assembly, *extra]
    files = {**files, "instance.c": (HARNESS / "instance.c").read_text()}
    return link(files, core, compiler, [*sources, "-Wl,--gc-sections"])


def host_library(files: Mapping[str, str], source: str | Path = "model.c") -> ctypes.CDLL:
    """A source file, built for this computer and loaded."""
    flags = "-O2", "-g0", "-shared", "-fPIC"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        write_files(files, Path(folder))
        run([*bundled_clang(), *flags, str(source), "-o", "host.so"], Path(folder))
        return ctypes.CDLL(str(Path(folder, "host.so")))
