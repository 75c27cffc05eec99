"""The constant tables of a model, and the assembly routines that they name."""

from typing import NamedTuple

import numpy as np

from deltalab.kernels import text

# The conditions of firmware/kernels/path.h, and the type of the routines under each.
DSP = "DL_DSP"
THUMB2 = "DL_THUMB == 2 && !DL_DSP"
THUMB1 = "DL_THUMB == 1"
_TYPES = {DSP: "dl_routine", THUMB2: "dl_four", THUMB1: "dl_rows"}


class CArray(NamedTuple):
    kind: str
    items: text.Items


class Constants:
    """Collects definitions while the layers' functions are written. Methods give C names."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.definitions: list[str] = []
        self.routines: dict[str, dict[str, str]] = {}  # by path and symbol: the macro's line
        self.assembly: set[str] = set()  # the files that hold those macros
        self._paddings: dict[str, np.ndarray] = {}
        self._tables: dict[object, str] = {}

    def source(self) -> str:
        paddings = [
            text.array("uint32_t", name, text.words(fill)) for name, fill in self._paddings.items()
        ]
        declarations = [
            "\n".join(f"{_TYPES[path]} {symbol};" for symbol in symbols)
            for path, symbols in self.routines.items()
        ]
        return "\n\n".join(declarations + paddings + self.definitions)

    def padding(self, fill: int, size: int) -> str:
        name = f"padding_of_{fill}".replace("-", "minus_")
        if size > len(self._paddings.get(name, ())):
            self._paddings[name] = np.full(text.round_up(size), fill)
        return name

    def array(self, kind: str, name: str, values: np.ndarray) -> str:
        return self.table(name, CArray(kind, text.numbers(values)))

    def table(self, name: str, portable: CArray, dsp: CArray | None = None) -> str:
        """Equal tables are stored once: unrolled recurrences and twins repeat theirs."""
        if (portable, dsp) not in self._tables:
            self._tables[portable, dsp] = name
            definition = text.array(portable.kind, name, portable.items)
            if dsp:
                for_dsp = text.array(dsp.kind, name, dsp.items)
                definition = f"#if {DSP}\n{for_dsp}\n#else\n{definition}\n#endif"
            self.definitions.append(definition)
        return self._tables[portable, dsp]

    def struct(self, kind: str, name: str, fields: text.Fields, **by_path: text.Fields) -> str:
        """`by_path` has further fields, each lot under a condition for the preprocessor."""
        lines = text.initialisers(fields)
        for path, more in by_path.items():
            if more:
                lines += [f"#if {path}", *text.initialisers(more), "#endif"]
        self.definitions.append("\n".join([f"static const {kind} {name} = {{", *lines, "};"]))
        return f"&{name}"

    def routine(self, file: str, macro: str, *arguments: int, path: str = DSP) -> str:
        """The symbol of an instance of an assembly macro."""
        numbers = [str(int(argument)) for argument in arguments]
        symbol = "_".join([self.prefix, macro, *numbers])
        line = f"{macro}_routine {', '.join([symbol, *numbers])}"
        self.routines.setdefault(path, {})[symbol] = line
        self.assembly.add(file)
        return symbol
