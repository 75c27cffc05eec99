"""Tables of numbers in text files, as people, spreadsheets and serial monitors save them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, product
from statistics import mode

import numpy as np

from deltalab import limits
from deltalab.errors import Refused
from deltalab.recordings.sheet import STAMPS, Sheet
from deltalab.typed import number_in

HEAD_ROWS = 500  # decide the layout: more than any title takes
Row = tuple[int, list[str]]  # the line that it starts on, and its cells
# What is no part of a row. A # stays before a number, so that a row commented out is no sample.
_LEAD = re.compile(
    r"^(?:\d\d:\d\d:\d\d(?:[.,:]\d+)? *-?>|\[[\d:. -]+\]"  # a serial monitor's stamp
    r"|[IWD] \(\d+\) [\w-]+:"  # ESP-IDF's
    r"| *#(?!N/A| *[-+.]*\d)| "  # NumPy's sign before a header
    r"|[(\[](?=[-+\d., e]+[)\]]$)) *|[)\]]$(?:(?<=[\d., ]\d.)|(?<=, -\d.))"  # Python's brackets
)
_NUMBER = r"[-+]?(\d+(\.|[{0}]\d+)?|[{0}]\d+)([eE][-+]?\d+)?"  # with that decimal mark
_KEY = re.compile(r"(?:[^\W\d](?:(?! \d)[^:=,;|\t])*[:=])?")  # the ax: of a plotter's ax:0.1
_SUMMARY = re.compile("(?i)totals?|sum|mean|average")
_MISSING = re.compile("(?i)nan|#?n/?a|null|none|-?inf")


def text_sheet(name: str, content: bytes) -> Sheet:
    written = content.decode("utf-8-sig", "replace").replace("−", "-").splitlines()
    if max(map(len, written), default=0) > limits.LINE:
        raise Refused(
            f"A line of {name!r} is over the limit of {limits.LINE:,} characters: give one row "
            "for each sample."
        )
    head = [*_lines(written[:HEAD_ROWS])]
    decimal, separator = _dialect(head)
    is_number = re.compile(_NUMBER.format(decimal)).fullmatch
    raw = dict(islice(_rows(_lines(written), separator), HEAD_ROWS))
    keys = mode([*map(_keys, reversed(raw.values())), ()])
    rows = {line: _without(keys, cells) for line, cells in raw.items()}
    counts = [sum(map(bool, map(is_number, cells))) for cells in zip(*rows.values())]  # noqa: B905
    most = max(counts, default=0)
    if not most:
        raise Refused(f"{name!r} holds no rows of numbers: give one row for each sample.")
    worded = [column for column, count in enumerate(counts) if 2 * count <= most]
    header, first = _header_and_start(rows, worded, is_number)
    samples = [cells for line, cells in rows.items() if line >= first]
    _check_grouping([*filter(is_number, chain(*samples))], separator, decimal)

    names = [key[:-1] for key in keys]
    units = []
    # Names that are more or fewer than the columns may be shifted, and so are not trusted.
    unnamed = header and any(any(cells[len(raw[header]) :]) for cells in samples)
    if header and not unnamed and not any(raw[header][len(keys) :]):
        names = [key or " ".join(cell.split()) for key, cell in zip(names, rows[header])]  # noqa: B905
        below = next((cells for line, cells in rows.items() if header < line < first), [])
        units = [re.sub(r"^[(\[](.*)[)\]]$|^-+$", r"\1", unit) for unit in below]

    def body() -> Iterator[Row]:
        return _samples(_rows(_lines(written[first - 1 :]), separator, first), keys)

    def cells_of(column: int) -> list[str]:
        if column != STAMPS:
            return [cells[column] for _, cells in body()]
        return [_stamp(written[line - 1]) for line in lines]

    lines = np.arange(first, len(written) + 1)
    try:  # where each line is plain numbers, this is ten times as fast
        table = np.loadtxt(written[first - 1 :], delimiter=separator, comments=None)
        table = table.reshape(len(lines), len(keys))
    except ValueError:
        marks = str.maketrans(f".{decimal}", "?.")  # beside decimal commas, a point is no number
        numbered = ([line, *(number_in(x.translate(marks)) for x in row)] for line, row in body())
        table = np.fromiter(numbered, (float, 1 + len(keys)))
        lines = table[:, 0].astype(int)
        table = table[:, 1:]
    if re.search(r"\d", _stamp(written[first - 1])):
        worded.append(STAMPS)
    title = "\n".join(head[: (header if header and any(names) else first) - 1])
    return Sheet(name, table, names, units, title=title, lines=lines, worded=worded, cells=cells_of)


def _lines(written: list[str]) -> Iterator[str]:
    """Each line without what a logger puts around its values and keys."""
    return (re.sub(r"(?<! ) *([:=])[ \t]*", r"\1", _LEAD.sub("", line)) for line in written)


def _stamp(line: str) -> str:
    lead = _LEAD.match(line)
    return lead[0].strip("[]-> ") if lead else ""


def _rows(lines: Iterable[str], separator: str, first: int = 1) -> Iterator[Row]:
    """The rows that are not empty. A quoted cell may run over several lines."""
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    closing = " " if separator == ";" else "; "
    ended = (line.rstrip(closing) + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=separator != " ")
    swallowed_sample = re.compile(rf"\n.*\d[{separator}].*\d|\n.*\n.*\d.*\n")
    start = first
    try:
        for cells in reader:
            following = first + reader.line_num
            if following > start + 1 and any(map(swallowed_sample.search, cells)):
                raise csv.Error
            if any(cells):
                yield start, cells
            start = following
    except csv.Error:
        raise Refused(f"Row {start} of the recording has an unclosed quote: mend it.") from None


def _samples(rows: Iterable[Row], keys: tuple[str, ...]) -> Iterator[Row]:
    before = cells = list[str]()
    for line, raw in rows:
        if any(raw[len(keys) :]):
            raise Refused(f"Row {line} of the recording has more than {len(keys)} values: mend it.")
        before, cells = cells, _without(keys, raw)
        yield line, cells
    if any(map(_SUMMARY.fullmatch, {*cells} - {*before})):  # a label lasts for many rows
        raise Refused(f"Row {line} of the recording sums up the others: remove it.")


def _keys(cells: list[str]) -> tuple[str, ...]:
    return tuple(_KEY.findall(cell)[0] for cell in cells)


def _without(keys: tuple[str, ...], cells: list[str]) -> list[str]:
    """A cell for each key, and without it."""
    return [*map(str.strip, map(str.removeprefix, cells + [""] * len(keys), keys))]


def _dialect(head: list[str]) -> tuple[str, str]:
    """The decimal mark and the separator that find the most numbers and the least else."""
    with_digits = [line[:4096] for line in head if re.search(r"\d", line)]
    sample = with_digits[:: len(with_digits) // 40 + 1]  # as good as all of them, and quick

    def fit(dialect: tuple[str, str]) -> tuple[bool, int]:
        decimal, separator = dialect
        cells = [cell for line in sample for _, row in _rows([line], separator) for cell in row]
        is_number = re.compile(rf"{_KEY.pattern}\s*{_NUMBER.format(decimal)}\s*").fullmatch
        numbers = sum(map(bool, map(is_number, cells)))
        return numbers > 0, 3 * numbers - 2 * sum(map(bool, cells))

    return max(product(".,", ",;\t| "), key=fit)  # a space stands for any run of blanks


def _header_and_start(
    rows: dict[int, list[str]], worded: list[int], is_number: Callable
) -> tuple[int, int]:
    """The lines of the header, or 0, and of the first sample. Above the header is a title."""
    numeric = {line: np.delete(cells, worded).tolist() for line, cells in rows.items()}
    share = {  # of the cells that are values
        line: np.mean([bool(is_number(cell) or _MISSING.fullmatch(cell)) for cell in cells])
        for line, cells in numeric.items()
    }
    whole = max(rows, key=share.__getitem__)
    above = [line for line in rows if line < whole and not share[line] and any(numeric[line])]
    if headers := [line for line in above if numeric[line].count("") < 2]:  # an index has no name
        header = max(headers, key=lambda line: len({*rows[line], ""}))  # not the units
        return header, next(line for line in rows if line > header and share[line])
    # Without a header, a line that is mostly numbers is a sample, if perhaps a faulty one.
    first = next(line for line in rows if share[line] >= 0.5 or line == whole)
    top, *others = (cells for line, cells in numeric.items() if line >= first)
    # pandas and NumPy call unnamed columns 0, 1, 2, perhaps after an index or a time.
    numbers = [*filter(is_number, [top[0].lstrip("# "), *top[1:]])]
    counts = numbers == [*map(str, range(len(numbers)))] and is_number(top[-1])
    could_be_sample = len(top) == len(numbers) < 3 and any(map(str.isdecimal, chain(*others)))
    return (first, first + 1) if others and counts and not could_be_sample else (0, first)


def _check_grouping(numbers: list[str], separator: str, decimal: str) -> None:
    marked = [number for number in numbers if decimal in number]
    could_group = all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", number) for number in marked)
    if marked and could_group and (decimal == "," or separator == ";"):
        raise Refused(
            f"The recording's {marked[0]!r} may be a fraction or thousands: save it with commas "
            "between the values, decimal points and no thousands separators."
        )
