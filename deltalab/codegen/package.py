"""What makes an exported folder a library. It serves any plan, and is the user's to edit."""

import os
import warnings
from pathlib import Path

from deltalab.codegen.source import filled


def sketch_of(name: str) -> str:
    return f"examples/{name}_demo/{name}_demo.ino"


def add_package(folder: Path, name: str) -> list[Path]:
    """A file that is there already stays as it is."""
    templates = {file: file for file in ("library.properties", "library.json", "CMakeLists.txt")}
    templates[sketch_of(name)] = "demo.ino"
    for file, template in templates.items():
        path = folder / file
        content = filled(f"package/{template}", {"name": name, "NAME": name.upper()}).encode()
        if not os.path.lexists(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        elif not path.is_file() or path.read_bytes() != content:
            warnings.warn(f"Your own {file} stays: delete it to get deltalab's.", stacklevel=4)
    return [folder / file for file in templates]
