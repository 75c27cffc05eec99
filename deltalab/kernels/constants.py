"""The constant tables of a model, and the assembly routines that they name."""

from typing import NamedTuple

import numpy as np

from deltalab.kernels import text

# The conditions of firmware/kernels/path.h, and the type of the routines under each.
DSP, THUMB2, THUMB1 = "DL_DSP", "DL_THUMB == 2 && !DL_DSP", "DL_THUMB == 1"
_TYPES = {DSP: "dl_routine", THUMB2: "dl_four", THUMB1: "dl_rows"}


class CArray(NamedTuple):
    kind: str
    items: tuple[str, ...]


class Constants:
    """Collects definitions while the layers' functions are written. Methods give C names."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.definitions: list[str] = []
        self.routines: dict[str, dict[str, str]] = {}  # by path and symbol: the macro's line
        self.assembly: set[str] = set()  # the files that hold those macros
        self._paddings: dict[int, int] = {}
        self.names: dict[object, str] = {}

    def source(self) -> str:
        paddings = [
            text.array("uint32_t", _padding_name(fill), text.words(np.full(size + -size % 4, fill)))
            for fill, size in self._paddings.items()
        ]
        declarations = [
            "\n".join(f"{_TYPES[path]} {name};" for name in own)
            for path, own in self.routines.items()
        ]
        return "\n\n".join([*declarations, *paddings, *self.definitions])

    def padding(self, fill: int, size: int) -> str:
        self._paddings[fill] = max(size, self._paddings.get(fill, 0))
        return _padding_name(fill)

    def array(self, kind: str, name: str, items: list[str]) -> str:
        return self.by_path(name, CArray(kind, tuple(items)), None)

    def by_path(self, name: str, portable: CArray, dsp: CArray | None) -> str:
        """Equal tables are stored once: unrolled recurrences and twins repeat theirs."""
        if (portable, dsp) not in self.names:
            self.names[portable, dsp] = name
            definition = text.array(portable.kind, name, portable.items)
            if dsp:
                own = text.array(dsp.kind, name, dsp.items)
                definition = f"#if {DSP}\n{own}\n#else\n{definition}\n#endif"
            self.definitions.append(definition)
        return self.names[portable, dsp]

    def struct(
        self,
        kind: str,
        name: str,
        fields: text.Fields,
        by_path: dict[str, text.Fields] | None = None,
    ) -> str:
        if name not in self.names:
            self.names[name] = name
            self.definitions.append(text.struct(kind, name, fields, by_path or {}))
        return f"&{name}"

    def routine(self, files: list[str], macro: str, *arguments: int, path: str = DSP) -> str:
        """The symbol of an instance of an assembly macro."""
        numbers = [str(int(argument)) for argument in arguments]
        symbol = "_".join([self.prefix, macro, *numbers])
        line = f"{macro}_routine {', '.join([symbol, *numbers])}"
        self.routines.setdefault(path, {})[symbol] = line
        self.assembly.update(files)
        return symbol


def _padding_name(fill: int) -> str:
    return f"padding_of_{fill}".replace("-", "minus_")
