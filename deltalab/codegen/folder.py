"""Writes an export into the user's folder: all of it or none, and over nobody else's files."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from deltalab.codegen.source import MARK
from deltalab.errors import Refused, Setting
from deltalab.interrupts import held_back

_OPTIONAL = "_dsp.S", "_self_test.c"  # an earlier export may have these, and the new one not


def replace_export(files: Mapping[str, str], folder: Path, name: str) -> list[Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _alone_in(folder):
            for file in files:
                if os.path.lexists(folder / file) and not _is_ours(folder / file, name):
                    raise Refused(
                        f"{str(folder / file)!r} is not from an export of {name}, so it stays: "
                        f"move it, or choose another folder or {Setting('name')}."
                    )
            possible = {*files, *(name + ending for ending in _OPTIONAL)}
            earlier = {file for file in possible if _is_ours(folder / file, name)}
            with (
                held_back(),
                tempfile.TemporaryDirectory(".part", ".deltalab-", folder) as staging,
            ):
                _swap_in(files, earlier, folder, Path(staging))
    except OSError as error:
        raise Refused(f"Cannot write to {str(folder)!r}: {error.strerror}.") from None
    return [folder / file for file in files]


@contextlib.contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Another export into the folder waits. Windows cannot lock a folder."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def write_files(files: Mapping[str, str], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).write_text(content, encoding="utf-8", newline="\n")


def _is_ours(path: Path, name: str) -> bool:
    if not path.is_file():
        return False
    with open(path, encoding="utf-8", errors="replace") as file:
        title = file.readline(500)
        mark = file.readline(500)
    return MARK in mark and (title.startswith(f"/* {name}:") or title.endswith(f" {name}.c.\n"))


def _swap_in(files: Mapping[str, str], earlier: set[str], folder: Path, staging: Path) -> None:
    """The way back is a copy, so it does not matter how far the renames got."""
    write_files(files, staging)
    for file in earlier:
        shutil.copy2(folder / file, staging / f"{file}.old", follow_symlinks=False)
    try:
        for file in files:
            os.replace(staging / file, folder / file)
        for file in earlier.difference(files):
            (folder / file).unlink()
    except BaseException:
        for file in {*files, *earlier}:
            with contextlib.suppress(OSError):  # one that cannot be replaced is still the old one
                if file in earlier:
                    os.replace(staging / f"{file}.old", folder / file)
                else:
                    (folder / file).unlink()
        raise
