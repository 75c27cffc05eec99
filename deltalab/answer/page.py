"""Tables and paragraphs that print in a terminal and display in a notebook. Text stays text."""

import html
import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from deltalab.errors import printable

_TIGHT = "margin:6px 0;line-height:1.35"
_NO_MATHS = "tex2jax_ignore mathjax_ignore"


def cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "NO"
    if isinstance(value, numbers.Integral):
        return f"{int(value):,}"
    if isinstance(value, float):
        if abs(value) >= 99.95 or not value:
            return f"{value:,.0f}"
        return f"{value:#.3g}" if abs(value) >= 0.001 else f"{value:.5f}"
    return "" if value is None else printable(str(value))


class Shown:
    def _repr_html_(self) -> str:
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class Table(Shown):
    headers: Sequence[str]
    cells: Sequence[Sequence[object]]

    @property
    def rows(self) -> list[dict[str, object]]:
        return [dict(zip(self.headers, row, strict=True)) for row in self.cells]

    def _grid(self) -> tuple[list[list[str]], list[bool]]:
        """The cells with their headers, and for each column whether it is set to the right."""
        grid = [[cell(value) for value in row] for row in (self.headers, *self.cells)]
        columns = zip(*grid[1:], strict=True) if self.cells else [()] * len(self.headers)
        return grid, [any(text[:1].isdigit() for text in column) for column in columns]

    def __repr__(self) -> str:
        grid, right = self._grid()
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        specs = [f"{'>' if r else '<'}{width}" for r, width in zip(right, widths, strict=True)]
        return "\n".join("  ".join(map(format, row, specs)).rstrip() for row in grid)

    def _repr_html_(self) -> str:
        grid, right = self._grid()
        styles = [f"text-align:{'right' if r else 'left'};padding:2px 8px" for r in right]

        def line(row: list[str], tag: str) -> str:
            pairs = zip(styles, map(html.escape, row), strict=True)
            return "<tr>" + "".join(f'<{tag} style="{s}">{t}</{tag}>' for s, t in pairs) + "</tr>"

        body = "\n".join(line(row, "td") for row in grid[1:])
        return (
            f'<table class="{_NO_MATHS}" style="{_TIGHT}"><thead>{line(grid[0], "th")}</thead>'
            f"\n<tbody>{body}</tbody></table>"
        )


class Page(Shown):
    """Paragraphs and tables, one after the other."""

    def __init__(self, *parts: str | Shown) -> None:
        self.parts = [cell(part) if isinstance(part, str) else part for part in parts if part]

    def __bool__(self) -> bool:
        return bool(self.parts)

    def __repr__(self) -> str:
        text = "\n".join(part if isinstance(part, str) else f"\n{part!r}\n" for part in self.parts)
        return re.sub(r"\n{3,}", "\n\n", text).strip("\n")

    def _repr_html_(self) -> str:
        return "\n".join(
            f'<p class="{_NO_MATHS}" style="{_TIGHT}">{html.escape(part)}</p>'
            if isinstance(part, str)
            else part._repr_html_()
            for part in self.parts
        )


class _Boxed(Page):
    colour: str

    def _repr_html_(self) -> str:
        box = f"border-left:5px solid {self.colour};background:{self.colour}22;padding:2px 10px"
        return f'<div style="{box};margin:6px 0">{super()._repr_html_()}</div>'


class Good(_Boxed):
    colour = "#009E73"


class Problem(_Boxed):
    colour = "#D55E00"


class Folded(Page):
    """Closed until it is clicked, and left out of plain text."""

    def __repr__(self) -> str:
        return ""

    def _repr_html_(self) -> str:
        summary = '<summary style="cursor:pointer">Details</summary>'
        return f"<details>{summary}{super()._repr_html_()}</details>"


def table(rows: Iterable[Mapping[str, object]]) -> Table:
    """The keys are the columns' headers."""
    rows = list(rows)
    headers = list(dict.fromkeys(key for row in rows for key in row))
    return Table(headers, [[row.get(key) for key in headers] for row in rows])


def span(values: Iterable[float]) -> str:
    low, high = (cell(float(value)) for value in sorted(values))
    return low if low == high else f"{low} to {high}"
