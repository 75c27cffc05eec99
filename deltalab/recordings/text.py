"""Tables of numbers in text files, as people, spreadsheets and serial monitors save them."""

import codecs
import csv
import functools
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import BinaryIO

import numpy as np

from deltalab.errors import Refused
from deltalab.recordings.sheet import BLOCK_CELLS, Block, Sheet, number_in

HEAD_ROWS = 500
Rows = dict[int, list[str]]  # cells, by the line that they start on
# (separator, decimal mark), with the first to win a tie. A space stands for any run of blanks.
_DIALECTS = [(separator, mark) for mark in ".," for separator in ",;\t| "]
_SUMMARIES = {"total", "totals", "sum", "mean", "average"}
_MISSING = {"nan", "na", "n/a", "#n/a", "null", "none", "inf", "-inf"}
# A serial monitor's time stamp, or the sign with which NumPy makes its header a comment.
# That sign stays before a number, so that a row which was commented out is no sample.
_LEAD = re.compile(
    r"\n(?:\d\d:\d\d:\d\d(?:[.,:]\d+)? *-?>|\[[\d:. -]+\]| *#(?!N/A| *[-+.]*\d)| ) *"
)
# The date is not read, since its order may be any: only a change of it counts.
_TIME_OF_DAY = re.compile(
    r"(.*?)(?:(\d\d?):(?=\d\d:)|(?=\d\d:\d\d\.))(\d\d):(\d\d)(?:[.,:](\d+))? ?([AP]M)?", re.I
)
_NUMBERS = {  # by their decimal mark
    mark: re.compile(rf"[-+]?(\d+(\.|[{mark}]\d+)?|[{mark}]\d+)([eE][-+]?\d+)?") for mark in ".,"
}
_KEY = re.compile(r"([^\W\d](?:(?! \d)[^:=,;|\t])*[:=])?")  # the ax: of a plotter's ax:0.1
_BRACKETED = re.compile(r"^[(\[](.*)[)\]]$")
_RATE = re.compile(  # in a title
    r"(?i)\b(?:(?:sampl[a-z]*|update|data)[ _]?(?:rate|freq[a-z]*)|fs|odr)\W{1,4}"
    r"([1-9]\d{0,5}(?:[.,]\d{1,2})?0*) ?Hz"
)
# Excel's plain CSV writes the signs in °/s, m/s² and µs as single bytes.
codecs.register_error("latin", lambda e: (chr(e.object[e.start]), e.start + 1))  # type: ignore


@dataclass(frozen=True, eq=False)
class TextSheet(Sheet):
    opened: Callable[[], BinaryIO]
    separator: str
    decimal: str
    keys: tuple[str, ...]  # what stands before each column's numbers
    first_line: int

    def _body(self) -> Iterator[str]:
        return islice(_lines(self.opened), self.first_line - 1, None)

    def _samples(self, lines: Iterable[str], first: int) -> Iterator[tuple[int, list[str]]]:
        width, line, cells = len(self.names), 0, [""]
        for line, cells in _rows(lines, self.separator, first):
            if len(cells) > width and any(cells[width:]):
                raise Refused(
                    f"Row {line} of the recording has more than {width} values: mend or remove it."
                )
            yield line, cells if len(cells) >= width else cells + [""] * width
        if _SUMMARIES.intersection(cell.strip().lower() for cell in cells):
            raise Refused(
                f"Row {line} of the recording sums up the others, and is no sample: remove it."
            )

    def blocks(self, columns: list[int]) -> Iterator[Block]:
        lines, first, step = self._body(), self.first_line, BLOCK_CELLS // len(self.names) + 1
        while (plain := self._plain(part := list(islice(lines, step)), columns)) is not None:
            yield plain, range(first, first + len(part))
            first += len(part)
        samples = self._samples(chain(part, lines), first)
        while block := dict(islice(samples, step)):
            values = [self._numbers([cells[at] for cells in block.values()], at) for at in columns]
            yield np.array(values).reshape(len(columns), len(block)).T, list(block)

    def _plain(self, lines: list[str], columns: list[int]) -> np.ndarray | None:
        """The values of lines in which nothing is odd, which NumPy reads much faster."""
        if not (lines and columns and all(map(str.strip, lines))) or self.decimal != ".":
            return None
        if '"' in "".join(lines) or any(word in lines[-1].lower() for word in _SUMMARIES):
            return None
        chosen = set(columns)
        row = np.dtype([(str(at), "f8" if at in chosen else "U1") for at in range(len(self.names))])
        try:
            table = np.loadtxt(lines, row, None, self.separator.strip(" ") or None, ndmin=1)
        except ValueError:
            return None
        return np.column_stack([table[str(at)] for at in columns])

    def _numbers(self, cells: list[str], column: int) -> list[float]:
        if self.keys[column]:
            cells = [cell.removeprefix(self.keys[column]) for cell in cells]
        if self.decimal == ",":  # a cell with the other mark is no number
            cells = [cell.replace(".", "?").replace(",", ".") for cell in cells]
        return list(map(number_in, cells))

    def texts(self, column: int) -> list[str]:
        samples = self._samples(self._body(), self.first_line)
        return [cells[column].removeprefix(self.keys[column]).strip() for _, cells in samples]

    def dates(self, columns: list[int], or_stamps: bool) -> np.ndarray | None:
        """Seconds, from the first column with times of day, or else a serial monitor's stamps."""

        def samples() -> Iterator[tuple[int, list[str]]]:
            return self._samples(self._body(), self.first_line)

        def stamps() -> Iterator[tuple[int, str]]:
            written = enumerate(_lines(self.opened, with_lead=True), 1)
            for line, _ in samples():
                yield next(each for each in written if each[0] == line)

        _, first = next(samples(), (0, [""] * len(self.names)))
        for at in columns:
            if _TIME_OF_DAY.match(first[at]):
                return np.fromiter(_seconds((line, row[at]) for line, row in samples()), float)
        lead = _LEAD.match("\n" + next(stamps(), (0, ""))[1])
        if or_stamps and lead and _TIME_OF_DAY.search(lead[0]):
            return np.fromiter(_seconds(stamps()), float)
        return None


def _seconds(cells: Iterable[tuple[int, str]]) -> Iterator[float]:
    days, today = 0, ""
    for line, cell in cells:
        if not (found := _TIME_OF_DAY.match(cell)):
            raise Refused(f"Row {line} of the recording has no time: fill it in, or remove it.")
        date, hours, minutes, seconds, fraction, half = found.groups("0")
        if cell[found.start(5) - 1] == ":":  # a count of milliseconds, as in 12:00:01:20
            fraction = fraction.zfill(3)
        days, today = days + (date != today), date
        hour = int(hours) if half == "0" else int(hours) % 12 + (12 if half.upper() == "PM" else 0)
        yield ((days * 24 + hour) * 60 + int(minutes)) * 60 + float(f"{seconds}.{fraction}")


def _lines(opened: Callable[[], BinaryIO], with_lead: bool = False) -> Iterator[str]:
    """Each line without what a logger puts before its values."""
    with io.TextIOWrapper(opened(), encoding="utf-8-sig", errors="latin") as file:
        while text := "".join(file.readlines(2**16)):
            text = text.removesuffix("\n").replace("−", "-")
            text = text if with_lead else _LEAD.sub("\n", "\n" + text)[1:]
            if ":" in text or "=" in text:
                text = re.sub(r" *([:=])[ \t]*", r"\1", text)
            yield from text.split("\n")


def _rows(lines: Iterable[str], separator: str, first: int = 1) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty. A quoted cell may run over several lines."""
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    closing = " " if separator == ";" else "; "
    ended = (line.rstrip(closing) + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=separator != " ")
    start = first
    swallowed_sample = re.compile(rf"\n.*\d[{separator}].*\d|\n.*\n.*\d.*\n")
    try:
        for cells in reader:
            following = first + reader.line_num
            if following > start + 1 and any(map(swallowed_sample.search, cells)):
                raise csv.Error
            if any(cells):
                yield start, cells
            start = following
    except csv.Error:
        raise Refused(
            f"Row {start} of the recording has an unclosed quote or an overlong cell: mend it."
        ) from None


def _key(cell: str) -> str:
    return _KEY.findall(cell)[0] if ":" in cell or "=" in cell else ""


def _dialect(head: list[str]) -> tuple[str, str]:
    """The one that finds the most numbers and the least else."""

    @functools.cache
    def cells_by(separator: str) -> list[str]:
        rows = [cells for line in sample for _, cells in _rows([line[:4096]], separator)]
        return [cell.removeprefix(_key(cell)).strip() for row in rows for cell in row if cell]

    def fit(dialect: tuple[str, str]) -> int:
        cells = cells_by(dialect[0])
        numbers = sum(map(bool, map(_NUMBERS[dialect[1]].fullmatch, cells)))
        return 3 * numbers - 2 * len(cells) if numbers else -(2**40)

    with_digits = [line for line in head if re.search(r"\d", line)]
    sample = with_digits[:: len(with_digits) // 40 + 1]
    return max(_DIALECTS, key=fit)


def text_sheet(opened: Callable[[], BinaryIO], name: str) -> Sheet:
    """A file's layout, as its first rows show it."""
    head = list(islice(_lines(opened), HEAD_ROWS))
    if any("\0" in line for line in head[:2]):
        raise Refused(f"{name!r} is not UTF-8 text: save it as CSV in UTF-8, or as .npy.")
    separator, decimal = _dialect(head)
    written = dict(islice(_rows(_lines(opened), separator), HEAD_ROWS))
    usual = Counter(tuple(map(_key, cells)) for cells in reversed(written.values()))
    keys = max(usual, key=usual.__getitem__, default=())
    rows = {
        line: [cell.removeprefix(key).strip() for key, cell in zip(keys, cells + [""] * len(keys))]  # noqa: B905
        for line, cells in written.items()
    }
    number = _NUMBERS[decimal].fullmatch
    numbers = {line: [bool(number(cell)) for cell in cells] for line, cells in rows.items()}
    counts = np.sum([*numbers.values(), [False] * len(keys)], axis=0)
    numeric = np.flatnonzero(2 * counts > counts.max(initial=0)).tolist()
    if not numeric:
        raise Refused(f"{name!r} holds no rows of numbers: give one row for each sample.")

    header, first = _header_and_start(rows, numbers, numeric)
    samples = {line: cells for line, cells in rows.items() if line >= first}
    if header is None and _is_numbered_header(samples, numeric, decimal):
        header, first = first, first + 1
    _check_grouping([cell for cells in samples.values() for cell in cells], separator, decimal)
    names = [key[:-1] for key in keys]
    used = max(at + 1 for cells in samples.values() for at, cell in enumerate(cells) if cell)
    # Names that are more or fewer than the columns may be shifted, and so are not trusted.
    if header and len(written[header]) >= used and not any(written[header][len(keys) :]):
        names = [
            own or " ".join(cell.split()) for own, cell in zip(names, rows[header], strict=True)
        ]
    below = [cells for line, cells in rows.items() if header and header < line < first]
    units = [_BRACKETED.sub(r"\1", cell).strip("-") for cell in below[0]] if below else []
    stated = {float(each.replace(",", ".")) for each in _RATE.findall("\n".join(head[: first - 1]))}
    rate = stated.pop() if len(stated) == 1 else None
    layout = opened, separator, decimal, keys, first
    return TextSheet(name, names, numeric, *layout, units=units if any(names) else [], rate=rate)


def _header_and_start(
    rows: Rows, numbers: dict[int, list[bool]], numeric: list[int]
) -> tuple[int | None, int]:
    """The lines of the header and of the first sample. What lies above the header is a title."""

    def values(at: int) -> int:
        return sum(numbers[at][c] or rows[at][c].lower() in _MISSING for c in numeric)

    def filled(at: int) -> int:
        return sum(bool(rows[at][c]) for c in numeric)

    whole = next((at for at in rows if values(at) == len(numeric)), min(rows))
    least = max(1, len(numeric) - 1)  # an index may have no name
    worded = [at for at in rows if at < whole and not values(at) and filled(at) >= least]
    header = max(worded, key=lambda at: len({*rows[at], ""}), default=None)  # not the units
    if header is not None:
        return header, next(at for at in rows if at > header and values(at))
    # Without a header, a line that is mostly numbers is a sample, if perhaps a faulty one.
    return None, next(at for at in rows if 2 * values(at) >= len(numeric) or at == whole)


def _is_numbered_header(samples: Rows, numeric: list[int], decimal: str) -> bool:
    """Whether the first row is the 0,1,2 that pandas writes for columns without names."""
    line = min(samples)
    top, *others = ([cells[at] for at in numeric] for cells in samples.values())
    top[0], counted = top[0].lstrip("# "), [str(number) for number in range(len(top))]
    if not others:
        return False
    if len(top) > 1 and not _NUMBERS[decimal].fullmatch(top[0]):  # the first column is an index
        from_the_start = others[0][0] in ("0", "1")
        return top[1:] == counted[:-1] or (from_the_start and all(map(str.isdecimal, top[1:])))
    if top != counted:
        return False
    if len(top) > 2:
        return True
    is_header = not any(cell.lstrip("-").isdecimal() for cells in others for cell in cells)
    warnings.warn(
        f"Row {line} ({','.join(top)}) may be a sample or the header that pandas writes, and was "
        f"taken for {'a header' if is_header else 'a sample'}: name the columns to be sure.",
        stacklevel=2,
    )
    return is_header


def _check_grouping(cells: list[str], separator: str, decimal: str) -> None:
    marked = [cell for cell in cells if decimal in cell and _NUMBERS[decimal].fullmatch(cell)]
    could_group = all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked)
    if marked and could_group and (decimal == "," or separator == ";"):
        raise Refused(
            f"The recording's {marked[0]!r} may be a fraction or thousands: save it with commas "
            "between the values, decimal points and no thousands separators."
        )
