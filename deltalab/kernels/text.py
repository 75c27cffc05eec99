"""Small pieces of C text."""

from collections.abc import Iterable

import numpy as np

from deltalab.model.fixedpoint import Requantiser, Scale
from deltalab.model.ops import Across

Fields = dict[str, object]
Items = tuple[str, ...]
EACH_COLUMN = "for (int i = first; i < end; i++)"
MOST_UNROLLED = 8  # rounds of a loop under DL_UNROLL


def round_up(count: int, unit: int = 4) -> int:
    return count + -count % unit


def indented(lines: Iterable[str]) -> list[str]:
    return [line if not line or line[0] == "#" else f"    {line}" for line in lines]


def block(head: str, body: list[str]) -> list[str]:
    """A loop or condition, with braces only where it needs them."""
    return [head, *indented(body)] if len(body) == 1 else [f"{head} {{", *indented(body), "}"]


def rolled(loop: str, body: list[str], unrolled: bool = False) -> list[str]:
    return ["DL_UNROLL" if unrolled else "DL_ROLLED", *block(loop, body)]


def each_column(body: list[str]) -> list[str]:
    return rolled(EACH_COLUMN, body)


def if_dsp(body: list[str], otherwise: list[str]) -> list[str]:
    return ["#if DL_DSP", *body, "#else", *otherwise, "#endif"]


def function(signature: str, body: list[str]) -> str:
    return "\n".join([signature, "{", *indented(body), "}"])


def array(kind: str, name: str, items: Items) -> str:
    per_line = max(1, 96 // (max(map(len, items)) + 2))
    rows = (", ".join(items[n : n + per_line]) + "," for n in range(0, len(items), per_line))
    return "\n".join([f"static const {kind} {name}[{len(items)}] = {{", *indented(rows), "};"])


def numbers(values: np.ndarray) -> Items:
    return tuple(map(str, values.ravel().tolist()))


def words(values: np.ndarray) -> Items:
    """Bytes as little-endian words, which keeps them aligned."""
    return tuple(f"0x{word:08x}" for word in values.astype(np.int8).ravel().view("<u4").tolist())


def initialisers(fields: Fields) -> list[str]:
    return indented(f".{key} = {value}," for key, value in fields.items())


def braces(*items: object) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def factor(scale: Scale) -> str:
    return braces(scale.multiplier[0], scale.shift[0])


def clamp_range(output: Requantiser) -> str:
    return braces(output.zero_point, output.low, output.high)


def across(path: Across) -> str:
    return braces(*vars(path).values())


def grouped(expression: str) -> str:
    return f"({expression})" if " " in expression or expression[0] == "-" else expression


def linear(*terms: tuple[int, str]) -> str:
    """A sum of multiples, as a person would write it: (2, "i"), (-3, "") is 2 * i - 3."""
    text = ""
    for multiple, symbol in terms:
        if multiple:
            size = abs(multiple)
            term = str(size) if not symbol else symbol if size == 1 else f"{size} * {symbol}"
            text += f" {'-' if multiple < 0 else '+'} {term}"
    return text[3:] if text.startswith(" +") else f"-{text[3:]}" if text else "0"
