"""Which of a sheet's columns are channels, by what they are called."""

import re

import numpy as np

from deltalab.errors import Refused, Setting
from deltalab.recordings.names import names_time, signals_of, split_words, words_of
from deltalab.recordings.sheet import Sheet

Question = tuple[str, Setting]  # why a fact is missing, and the option that states it
_COUNT = r"(?i)index|idx|sample|seq|count|packet|frame|row|unnamed|^(#|i|n|no\.?|nr|id)$"
_LABEL = (
    r"((label|class|activity|gesture|exercise|target|category|subject|user|participant)s?)+(ids?)?"
)
_OTHER_SIGNALS = {*"xyz", "linear", "gravity"}  # with one of these more, it is another signal


class OtherChannels(Refused):
    """The recording has more or fewer channels than the model."""


def find_columns(sheet: Sheet, given: list[str | int]) -> list[int]:
    """The positions of columns that are given by name or by position."""
    texts = [str(column).strip() for column in given]
    if len({text in sheet.names for text in texts if text.isdecimal()}) > 1:
        raise Refused(
            f"The recording's columns are named {sheet.listed(sheet.columns)}, so "
            f"{','.join(texts)} are both names and positions: give their names."
        )
    return [_find(sheet, text) for text in texts]


def _find(sheet: Sheet, text: str) -> int:
    for same in str, str.casefold:
        named = [column for column in sheet.columns if same(sheet.names[column]) == same(text)]
        if len(named) > 1:
            raise Refused(f"Columns {named} are all named {text!r}: choose by position instead.")
        if named:
            return named[0]
    if text not in map(str, sheet.columns):
        raise Refused(
            f"The recording has no column {text!r}: choose from {sheet.listed(sheet.columns)}."
        )
    return int(text)


def is_label(sheet: Sheet, column: int) -> bool:
    words = "".join(split_words(sheet.names[column]))
    return column in sheet.worded or bool(re.fullmatch(_LABEL, words))


def is_row_number(sheet: Sheet, column: int) -> bool:
    """It is named so, or is the first and has no name; and it does count the rows."""
    may_be = re.search(_COUNT, sheet.names[column]) or not (column or sheet.names[0])
    return bool(may_be and np.median(np.diff(sheet.values[:, column])) == 1)


def is_time(sheet: Sheet, column: int) -> bool:
    """It is named so; or it is the first, has no name, and only rises."""
    if column or sheet.names[0]:
        return names_time(sheet.names[column])
    first = sheet.values[:, 0]
    return first[0] < first[-1] and np.array_equal(first, np.sort(first))


def choose_channels(
    sheet: Sheet, count: int, wanted: tuple[str, ...], offered: list[int]
) -> tuple[list[int], Question | None]:
    """Those of the `offered` columns that a model takes, or would take once that is confirmed."""
    signals = signals_of(sheet.names)
    wanted = wanted if sheet.has_names else ()
    matches = (_matches(name, signals, offered) for name in wanted)
    chosen = [columns[0] for columns in matches if len(columns) == 1]
    if len({*chosen}) == count:
        return chosen, None

    def is_channel(column: int) -> bool:
        if len(offered) == count and not sheet.names[column]:
            return True  # with none to spare, a faulty one is taken, so that its fault is named
        return not any(test(sheet, column) for test in (is_label, is_time, is_row_number))

    left = [*filter(is_channel, offered)]
    why = (
        f"Of its columns ({sheet.listed(offered)}), {len(left)} are no time, label, row number or "
        f"text, and the model takes {count} channels"
    )
    if len(left) < count:
        raise OtherChannels(
            f"{sheet.name!r} lacks a channel. {why}: name them with {Setting('columns')}."
        )
    if wanted:
        why = (
            f"Its columns ({sheet.listed(offered)}) are not clearly the model's "
            f"{', '.join(wanted)} (an acceleration called linear, user or free often lacks gravity)"
        )
        chosen = []
        for words in map(words_of, wanted):
            chosen.append(max(left, key=lambda column: len(words & words_of(signals[column]))))
            left.remove(chosen[-1])
    elif len(left) > count:
        why += " (an array must be [samples, channels], and not windows)"
        left.sort(key=lambda column: not np.any(sheet.values[:, column] % 1))  # offer fractions
        chosen = sorted(left[:count])
    else:
        chosen = _in_order_of_axes(signals, left)
        if chosen == left:
            return chosen, None
        why = (
            "Its axes are not in the order x, y, z. If the model takes the file's order, give "
            f"{option_for(sheet, left)} instead"
        )
    return chosen, (why, option_for(sheet, chosen))


def _matches(channel: str, signals: list[str], columns: list[int]) -> list[int]:
    """The columns with the channel's name, or else its words, or else fewer or more of them."""
    wanted = words_of(channel)

    def closeness(column: int) -> int:
        words = words_of(signals[column])
        nested = words & wanted and (words <= wanted or wanted <= words)
        near = bool(nested) and not (words ^ wanted) & _OTHER_SIGNALS
        return near + (words == wanted) + (signals[column] == channel)

    best = max([1, *map(closeness, columns)])
    return [column for column in columns if closeness(column) == best]


def _in_order_of_axes(signals: list[str], columns: list[int]) -> list[int]:
    """Names that differ only in x, y and z are one sensor's axes, usually taken in that order."""
    sensors: dict[tuple[str, int], list[int]] = {}
    for column in columns:
        # A name that comes again, as in x (g) and x (deg/s), is the next sensor's.
        sensor = re.sub("(?i)[xyz]", "*", signals[column]), signals[:column].count(signals[column])
        sensors.setdefault(sensor, []).append(column)
    return [column for axes in sensors.values() for column in sorted(axes, key=signals.__getitem__)]


def option_for(sheet: Sheet, columns: list[int]) -> Setting:
    """By their names, if those can be typed."""
    titles = [sheet.names[column] for column in columns]
    usable = all(re.fullmatch(r"\w[^,]*", name) and sheet.names.count(name) == 1 for name in titles)
    return Setting("columns", titles if usable else columns)
