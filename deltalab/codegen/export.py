"""Writes an export into the user's folder: all of it or none, and over nobody else's files."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from deltalab.codegen.source import MARK, generate
from deltalab.errors import Refused
from deltalab.plan.plan import Plan


def export(plan: Plan, folder: str | os.PathLike[str], name: str = "model") -> list[Path]:
    """Write the plan's C, with `name` before every public symbol. Gives the files' paths."""
    files, folder = generate(plan, name), Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            if os.path.lexists(folder / file) and not _is_ours(folder / file, name):
                raise Refused(
                    f"{str(folder / file)!r} is not from an export of {name}, so it stays: move "
                    "it, or choose another folder or --name."
                )
        earlier = [f for f in {*files, f"{name}_dsp.S"} if _is_ours(folder / f, name)]
        with tempfile.TemporaryDirectory(dir=folder, prefix=".deltalab-") as staging:
            _swap_in(files, earlier, folder, Path(staging))
    except OSError as error:
        raise Refused(f"Cannot write to {str(folder)!r}: {error.strerror}.") from None
    return [folder / file for file in files]


def write_files(files: Mapping[str, str], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).write_text(content, encoding="utf-8", newline="\n")


def _is_ours(path: Path, name: str) -> bool:
    if not path.is_file():
        return False
    with open(path, encoding="utf-8", errors="replace") as file:
        title, mark = file.readline(500), file.readline(500)
    return MARK in mark and (title.startswith(f"/* {name}:") or title.endswith(f" {name}.c.\n"))


def _swap_in(files: dict[str, str], earlier: list[str], folder: Path, staging: Path) -> None:
    write_files(files, staging)
    moves = [(folder / file, staging / f"{file}.old") for file in earlier]
    moves += [(staging / file, folder / file) for file in files]
    done = []
    try:
        for move in moves:
            os.replace(*move)
            done.append(move)
    except BaseException:
        for source, target in reversed(done):
            os.replace(target, source)
        raise
