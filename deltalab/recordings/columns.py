"""Which of a recording's columns are channels, and which are clocks and labels."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

import numpy as np

from deltalab.errors import Refused, Setting
from deltalab.recordings import names as naming
from deltalab.recordings.gravity import lacks_gravity, unit_of_gravity
from deltalab.recordings.names import AXES, SECONDS, plain_unit, split_words, unit_in, words_of
from deltalab.recordings.sheet import Sheet
from deltalab.recordings.text import TextSheet

_TIME = re.compile(r"t|ts|.*time(stamp)?s?|timestamp.*|stamp|epoch|elapsed|clock|ticks?|zeit.*")
_COUNT = re.compile(r"index|idx|sample|seq|sequence|count|counter|packet|frame|row|unnamed")
_LABEL = re.compile(
    r"(label|class|activity|gesture|exercise|target|category|subject|user|participant)s?(id)?|id"
)


class OtherChannels(Refused):
    """The recording has more or fewer channels than the model."""


def other_channels(
    sheet: Sheet, chosen: list[int], wanted: int, *way_out: str | Setting
) -> Refused:
    has = f"The recording has {len(chosen)} channels ({sheet.listed(chosen)})"
    if len(shape := sheet.shape) > 2 and wanted in shape[1:]:
        return OtherChannels(
            f"{sheet.name!r} holds {list(shape)}, which look like windows: give the recording "
            f"that they were cut from, as [samples, {wanted}]."
        )
    return OtherChannels(f"{has}, and the model takes {wanted}: choose them with ", *way_out)


def names_time(name: str) -> bool:
    words = [] if name == "T" else split_words(name)  # that is a temperature as often
    return any(_TIME.fullmatch(word) or plain_unit(word) in SECONDS for word in words)


def names_count(name: str) -> bool:
    return any(map(_COUNT.fullmatch, split_words(name)))


def _names_a_clock(name: str) -> bool:
    return names_time(name) or names_count(name)


def is_clock(name: str, values: np.ndarray) -> bool:
    """It only ever rises; or it is named as a clock, and nearly always moves the same way."""
    with np.errstate(invalid="ignore"):
        steps = np.diff(values)
    up, down = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if _names_a_clock(name):
        return bool(10 * min(up, down) <= max(up, down))
    return bool(len(values) > 8 and not down and 2 * up > len(steps))


def _is_held(values: np.ndarray) -> bool:
    """Whole numbers that stay the same for long, as a label does."""
    return not (values % 1).any() and int(np.count_nonzero(np.diff(values))) < len(values) / 10


def _is_label(name: str, values: np.ndarray) -> bool:
    few = not (values % 1).any() and len(np.unique(values)) <= min(20, len(values) / 2)
    return any(map(_LABEL.fullmatch, split_words(name))) and bool(few or _is_held(values))


def choose_channels(
    sheet: Sheet, wanted: int, named: tuple[str, ...], label: int | None
) -> list[int]:
    """By name, where the model and the file both have names. Otherwise in the file's order."""
    everything = [at for at in range(len(sheet.names)) if at != label]
    if named and sheet.has_names:
        return _by_name(sheet, named, everything)
    is_array = len(everything) == wanted and not (isinstance(sheet, TextSheet) or sheet.has_names)
    chosen = everything if is_array else _in_order(sheet, wanted, everything, label)
    _check_sensors(sheet, chosen, named)
    return chosen


def _in_order(sheet: Sheet, wanted: int, everything: list[int], label: int | None) -> list[int]:
    # With no column to spare, a faulty one is taken, so that its fault gets named.
    series = sheet.head(everything if len(sheet.names) == wanted else sheet.numeric)
    series.pop(label, None)  # type: ignore[arg-type]
    clocks = [at for at in series if is_clock(sheet.names[at], series[at])]
    if clocks == list(series):
        clocks = [at for at in clocks if _names_a_clock(sheet.names[at])]
    labels = [at for at in series if _is_label(sheet.names[at], series[at])]
    chosen = [at for at in series if at not in clocks + labels]
    held = [at for at in chosen if _is_held(series[at]) and not words_of(sheet.names[at]) & AXES]
    if len(chosen) != wanted:
        others = [at for at in everything if at not in chosen]
        moving = [at for at in chosen if at not in held]
        setting = _setting(sheet, moving) if len(moving) == wanted else Setting("columns")
        end = f". Left out as clocks, labels or text: {sheet.listed(others)}." if others else "."
        raise other_channels(sheet, chosen, wanted, setting, end)
    # A label stands at either end, and one that was found leaves no doubt about the rest.
    doubted = [at for at in held if at in (chosen[0], chosen[-1])]
    if doubted and len(held) <= min(2, wanted - 1) and not labels and label is None:
        raise Refused(
            f"Column {sheet.label(doubted[0])} holds whole numbers that seldom change, as a label "
            "does: if it is a channel, say so with ",
            _setting(sheet, chosen),
            ".",
        )
    _check_order(sheet, chosen)
    return chosen


def _by_name(sheet: Sheet, named: tuple[str, ...], columns: list[int]) -> list[int]:
    signals = {at: name for at, name in enumerate(naming.signals_of(sheet.names)) if at in columns}

    def axes_of(sensor: str) -> list[int]:
        found = [at for axis in "xyz" for at in naming.matches(f"{sensor} {axis}", signals)]
        return found if len(found) == 3 else []

    found = [naming.matches(name, signals) for name in named]
    places, linear = naming.accelerometer_in(named), axes_of("linear acc")
    if only_linear := bool(places and linear) and not any(found[at] for at in places):
        only_linear = not unit_of_gravity(sheet, linear)  # ROS calls it linear, with gravity
        for place, at in zip(places, linear, strict=True):
            found[place] = [at]
    taken = [at for own in found for at in own]
    pairs = zip(named, found, strict=True)
    if unclear := [name for name, own in pairs if len(own) != 1 or taken.count(own[0]) > 1]:
        raise Refused(
            f"The model takes {', '.join(named)}, and none of the recording's columns "
            f"({sheet.listed(columns)}) is clearly {' or '.join(unclear)}: if they go by "
            "other names, list them in the model's order with ",
            Setting("columns"),
            ".",
        )
    own, apart = [taken[at] for at in places], axes_of("gravity")
    if only_linear or (own and apart and lacks_gravity(sheet, own, apart)):
        add = f"add {sheet.listed(apart)} to them" if apart else "log it with gravity"
        raise Refused(
            f"Columns {sheet.listed(own)} lack the gravity that an accelerometer feels: {add} or, "
            "if the model was trained without it, give ",
            _setting(sheet, taken),
            ".",
        )
    return taken


def _check_sensors(sheet: Sheet, chosen: list[int], named: tuple[str, ...]) -> None:
    """Without a header, only gravity shows which sensor is the accelerometer."""
    places = naming.accelerometer_in(named)
    if not places or unit_of_gravity(sheet, [chosen[at] for at in places]):
        return
    others = [at for at in range(len(chosen)) if at not in places]
    for three in (others[at : at + 3] for at in range(0, len(others) - 2, 3)):
        if unit_of_gravity(sheet, holding := [chosen[at] for at in three]):
            swap = dict(zip(places + three, three + places, strict=True))
            raise Refused(
                f"The model takes {', '.join(named)}, but gravity is in columns "
                f"{sheet.listed(holding)}: give ",
                _setting(sheet, [chosen[swap.get(at, at)] for at in range(len(chosen))]),
                " or, if the order is right, ",
                _setting(sheet, chosen),
                ".",
            )


def _setting(sheet: Sheet, columns: list[int]) -> Setting:
    def usable(name: str) -> bool:
        return bool(name) and "," not in name and sheet.names.count(name) == 1

    names = sheet.names
    return Setting("columns", [names[at] if usable(names[at]) else at for at in columns])


def _check_order(sheet: Sheet, chosen: list[int]) -> None:
    """Names that differ only in x, y and z are one sensor's axes, usually taken in that order."""
    names = {at: unit_in(sheet.names[at])[0].casefold() for at in chosen}
    # A name that comes again, as in x (g) and x (deg/s), is the next sensor's.
    seen: defaultdict[str, Iterator[int]] = defaultdict(count)
    sensors = {at: (re.sub("[xyz]", "*", names[at]), next(seen[names[at]])) for at in chosen}
    usual = sorted(chosen, key=names.__getitem__)
    axes = {own: iter([at for at in usual if sensors[at] == own]) for own in {*sensors.values()}}
    if (ordered := [next(axes[sensors[at]]) for at in chosen]) != chosen:
        raise Refused(
            "The recording's axes are not in the order x, y, z, and the model does not say which "
            "order it was trained on: give ",
            _setting(sheet, ordered),
            " or ",
            _setting(sheet, chosen),
            ".",
        )
