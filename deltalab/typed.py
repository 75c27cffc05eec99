"""Numbers and lists as people type and read them. Other text is refused where it is used."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

_UNITS = {"k": 2**10, "m": 2**20}


def number(text: str) -> Any:
    """Such as 3, 0.5 or 8,192."""
    text = text.strip()
    if re.fullmatch(r"[1-9]\d{0,2}([, _]\d{3}){1,6}", text):
        return int(re.sub(r"\D", "", text))
    if not re.fullmatch(r"-?(\d{1,18}\.?\d*|\.\d+)(e-?\d{1,2})?", text):
        return text
    return int(float(text)) if float(text).is_integer() else float(text)


def number_in(cell: str) -> float:
    """A file's cell, or NaN."""
    try:
        return np.nan if "_" in cell else float(cell)  # Python would read 1_0 as 10
    except ValueError:
        return np.nan


def shown(value: Any) -> str:
    """Three digits or more, and no exponent."""
    if abs(value) >= 99.95:
        return f"{value:,.0f}"
    return np.format_float_positional(float(value), 3, fractional=False, trim="-")


def listed(things: Sequence[object]) -> str:
    return ", ".join(map(str, things if len(things) <= 16 else [*things[:16], "..."]))


def names(given: Any) -> Any:
    """A list, also from a text with commas."""
    return str(given).split(",") if isinstance(given, str | int | float) and given != "" else given


def size(text: object) -> Any:
    """Bytes, such as 8192, 8,192 B or 8 KB, where a KB is 1,024."""
    if not isinstance(text, str):
        return text
    digits, unit = re.findall(r"(?s)(.*?)\s*(?:([km])i?)?(?:b|bytes?)?$", text.strip().lower())[0]
    if isinstance(count := number(digits), str):
        return text.strip()
    return int(count * _UNITS[unit]) if unit else count
