"""Small pieces of C text."""

import textwrap
from collections.abc import Iterable, Sequence

import numpy as np

from deltalab.model.fixedpoint import Requantiser, Scale
from deltalab.model.ops import Across

Fields = dict[str, object]
EACH_COLUMN = "for (int i = first; i < end; i++)"


def indented(lines: Iterable[str]) -> list[str]:
    return [line if not line or line[0] == "#" else f"    {line}" for line in lines]


def block(head: str, body: list[str]) -> list[str]:
    """A loop or condition, with braces only where it needs them."""
    return [head, *indented(body)] if len(body) == 1 else [f"{head} {{", *indented(body), "}"]


def if_dsp(body: list[str], otherwise: list[str]) -> list[str]:
    return ["#if DL_DSP", *body, "#else", *otherwise, "#endif"]


def function(comment: str, signature: str, body: list[str]) -> str:
    remark = [f"/* {comment} */"] if comment else []
    return "\n".join([*remark, signature, "{", *indented(body), "}"])


def array(kind: str, name: str, items: Sequence[str]) -> str:
    per_line = max(1, 96 // (max(map(len, items)) + 2))
    rows = [", ".join(items[at : at + per_line]) + "," for at in range(0, len(items), per_line)]
    return "\n".join([f"static const {kind} {name}[{len(items)}] = {{", *indented(rows), "};"])


def numbers(values: np.ndarray) -> list[str]:
    return [str(value) for value in values.ravel().tolist()]


def words(values: np.ndarray) -> list[str]:
    """Bytes as little-endian words, which keeps them aligned."""
    return [f"0x{word:08x}" for word in values.astype(np.int8).ravel().view("<u4").tolist()]


def struct(kind: str, name: str, fields: Fields, by_path: dict[str, Fields]) -> str:
    """`by_path` has further fields, each lot under a condition for the preprocessor."""

    def lines(entries: Fields) -> list[str]:
        return indented(f".{key} = {value}," for key, value in entries.items())

    extra = []
    for path, own in by_path.items():
        extra += [f"#if {path}", *lines(own), "#endif"] if own else []
    return "\n".join([f"static const {kind} {name} = {{", *lines(fields), *extra, "};"])


def integer(value: int) -> str:
    return "INT32_MIN" if value == -(2**31) else str(value)


def braces(*items: object) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def factor(scale: Scale) -> str:
    return braces(scale.multiplier[0], scale.shift[0])


def clamp_range(output: Requantiser) -> str:
    return braces(output.zero_point, output.low, output.high)


def across(a: Across) -> str:
    return braces(a.width, a.out_width, a.kernel, a.stride, a.dilation, a.pad)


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


def comment_lines(paragraph: str) -> str:
    safe = paragraph.replace("*/", "* /").replace("/*", "/ *").replace("??", "?")
    return "\n *\n" + textwrap.fill(safe, 100, initial_indent=" * ", subsequent_indent=" * ")
