"""Gives a sheet its meaning for a model: columns, units and rate. Each is stated, or asked for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from deltalab import typed
from deltalab.errors import Refused, Setting, check_number
from deltalab.model.ends import SOUND, Metadata
from deltalab.recordings import columns, names
from deltalab.recordings.clock import Clock, read_clock
from deltalab.recordings.columns import OtherChannels, Question
from deltalab.recordings.recording import Recording
from deltalab.recordings.sheet import STAMPS, Sheet

Names = Sequence[str | int] | None
RESAMPLED = 1 / 8, 1000  # times the model's rate: below, little of the signal is left
_SPEAKS_OF_RATE = (
    r"(?i)hz|per sec|(?-i:Rate)|(?<![a-z])(rate|freq|sampling|interval|period|(fs|sf|odr|sps|dt)\b)"
)


@dataclass
class Stated:
    """What the user says of a recording. Each field is an option. A list may be one text."""

    columns: Names = None  # in the model's order: names, or positions counting from 0
    quantised: bool = False  # the values are the model's bytes already
    sample_rate: float | None = None  # the model's, if it does not say
    allow_clipping: bool = False
    units: Names = None  # of each channel in the file, or one for all
    recording_rate: float | None = None  # the rows are evenly spaced, whatever a clock says
    labels: str | int | None = None  # the column of classes


def recording_of(
    sheet: Sheet, window: int, frame_size: int, metadata: Metadata, stated: Stated
) -> Recording:
    """For a model of that shape. One refusal names all the facts that are missing."""
    channels = columns.find_columns(sheet, typed.names(stated.columns) or [])
    count = frame_size
    if sheet.is_sound and len(channels or sheet.names) < frame_size:
        if metadata.units != (SOUND,):
            raise OtherChannels(
                f"{sheet.name!r} is raw sound, and this model takes {frame_size} values for each "
                "step, such as the features of a spectrogram: run its front end, and give what "
                "that computes. A model that takes raw samples in frames needs "
                f"{Setting('frame_size')}."
            )
        count = 1
    label = None if stated.labels is None else columns.find_columns(sheet, [stated.labels])[0]
    offered = [column for column in sheet.columns if column != label]
    about_columns = None
    if not channels:
        channels, about_columns = columns.choose_channels(sheet, count, metadata.channels, offered)
    if len(channels) != count:
        raise OtherChannels(
            f"The model takes {count} channels: give that many in {Setting('columns')}."
        )

    # A column is in the model's own form if it has the model's name, or if it is all there is.
    spare = [column for column in offered if column not in channels]
    signals = names.signals_of(sheet.names)
    is_bare = stated.quantised or sheet.is_sound or not (spare or sheet.has_names)
    own_form = [
        is_bare or signals[column].casefold() == name.casefold()
        for column, name in zip(channels, metadata.channels or ["?"] * count)  # noqa: B905
    ]
    units, factors, about_units = _units(sheet, channels, own_form, metadata, stated)
    rate = metadata.sample_rate and metadata.sample_rate * frame_size / count
    clock = Clock("as stated", stated.recording_rate)
    if stated.recording_rate is None:
        clock = read_clock(sheet, spare, rate, window)
    if clock.rate is not None:
        check_number("recording's rate", clock.rate)
    about_rate = _about_rate(sheet, spare, all(own_form), clock, rate) if rate else None

    if questions := [*filter(None, [about_columns, about_units, about_rate])]:
        reasons, options = zip(*questions, strict=True)
        raise (OtherChannels if about_columns else Refused)(
            f"{sheet.name!r} leaves something unsaid. {'. '.join(reasons)}. It would take columns "
            f"{sheet.listed(channels)}. Correct this if need be, and give "
            f"{' '.join(map(str, options))}"
        )
    return Recording(sheet, channels, units, factors, clock, rate, frame_size, label)


def _units(
    sheet: Sheet, channels: list[int], own_form: list[bool], metadata: Metadata, stated: Stated
) -> tuple[list[str], list[float], Question | None]:
    """Each channel's unit in the file, and what turns it into the model's."""
    if stated.quantised:
        return ["bytes"], [1], None
    given = typed.names(stated.units) or [""]
    if len(given) not in (1, len(channels)):
        raise Refused(f"Give one unit for all channels, or {len(channels)}, in {Setting('units')}.")
    units = []
    factors = []
    unknown = []
    for place, column in enumerate(channels):
        wanted = "".join(metadata.units[place : place + 1])
        unit = given[place % len(given)].strip() or sheet.unit(column)
        unit = unit or (wanted if own_form[place] else "")
        factor = names.factor_between(unit, wanted) if wanted else 1
        if not factor:
            unknown.append(column)
        units.append(unit if factor else wanted)
        factors.append(factor or 1)
    why = (
        f"The model's units are {typed.listed(metadata.units)}, and nothing gives "
        f"{sheet.listed(unknown)} one that converts to those (such as mg, m/s2, deg/s, or 0.061mg "
        "for counts)"
    )
    return units, factors, (why, Setting("units", units)) if unknown else None


def _about_rate(
    sheet: Sheet, spare: list[int], own_form: bool, clock: Clock, wanted: float
) -> Question | None:
    def is_timeless(column: int) -> bool:
        is_plain = columns.is_label(sheet, column) or columns.is_row_number(sheet, column)
        return is_plain and not names.names_time(sheet.names[column])

    why = clock.doubt
    rate = clock.rate or wanted
    if not RESAMPLED[0] <= rate / wanted <= RESAMPLED[1]:
        why = why or f"At {rate:.3g} Hz {clock.source}, it is too far off to resample"
        rate = wanted
    is_own = own_form and STAMPS not in sheet.worded and all(map(is_timeless, spare))
    if not (why or clock.rate) and (not is_own or re.search(_SPEAKS_OF_RATE, sheet.title)):
        why = "Nothing states its rate"
    option = Setting("recording_rate", float(f"{rate:.4g}"))
    return (f"{why} (the model's rate is {wanted:g} Hz)", option) if why else None
