"""What a column's name says: a sensor, an axis, a unit."""

import math
import re
import unicodedata
from collections.abc import Sequence

SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
# Each quantity's units, with their sizes.
_QUANTITIES: list[dict[str, float]] = [
    {"m/s2": 1, "g": 9.80665, "mg": 9.80665e-3},
    {"rad/s": 1, "deg/s": math.pi / 180, "mdps": math.pi / 180e3},
    {"v": 1, "mv": 1e-3, "uv": 1e-6},
]
_SPELLINGS = {
    "m/s2": r"m/?s(ec)?(-?2|/s)|mps2",
    "rad/s": r"rad(ian)?s?(/s|s-1|/sec)|radps|rads",
    "deg/s": r"(°|º|deg(ree)?s?)(/s(ec)?|s-1)|dps",
    "s": r"sec(ond)?s?",
    "ms": r"msec|milli(second)?s",
    "us": r"usec|micro(second)?s",
    "ns": r"nsec|nano(second)?s",
}
_SYNONYMS = {
    "acc": r"a|acc|acce?l|accelerat(ion|or)|accelerometer",
    "gyro": r"g|w|gyr|gyroscope|omega|angular",
    "mag": r"m|magn|magnetometer|magnetic",
    "linear": r"lin|user|body|free",
    "gravity": r"grav",
}
_OTHER_SIGNALS = {"linear", "gravity"}  # acceleration without gravity, and gravity alone
_G_FORCE = r"(?i)^g[-_ ]?f(orce)?(?=[-_ .]?[xyz]$)"  # acceleration with gravity, in g
AXES = {"x", "y", "z"}


def _standard(word: str, forms: dict[str, str]) -> str:
    return next((usual for usual, form in forms.items() if re.fullmatch(form, word)), word)


def plain_unit(unit: str) -> str:
    letters = str.maketrans("µμ²_−", "uu2/-", " ^*()")
    return _standard(unit.lower().translate(letters), _SPELLINGS)


def unit_in(name: str) -> tuple[str, str]:
    """The name without its unit, and that unit: `Acc X (g)` or `acc_x_mg`."""
    name = unicodedata.normalize("NFKC", name)
    if found := re.fullmatch(r"(.+?)\s*[(\[]([^()\[\]]*[^\d()\[\]][^()\[\]]*)[)\]]", name):
        return found[1], found[2].strip()
    if re.match(_G_FORCE, name):
        return name, "g"
    found = re.fullmatch(r"(.+?)[_ ]([^_ ]+|(?:m|rad|deg)_s2?)", name)
    if not found or re.fullmatch("[xyz].g", name.lower()):  # x_g may be a gyroscope's
        return name, ""
    is_unit = any(plain_unit(found[2]) in sizes for sizes in _QUANTITIES)
    return (found[1], found[2]) if is_unit else (name, "")


def factor_between(unit: str, wanted: str) -> float | None:
    """What turns values in one unit into the other. None if they are not known to be alike."""
    unit, wanted = plain_unit(unit), plain_unit(wanted)
    if not unit or not wanted or unit == wanted:
        return 1
    return next((of[unit] / of[wanted] for of in _QUANTITIES if {unit, wanted} <= {*of}), None)


def split_words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+", name)]


def words_of(name: str) -> set[str]:
    """`Acc X (g)`, `accX`, `ax` and `accelerometer_x` all give acc and x."""
    found, name = set[str](), re.sub(_G_FORCE, "total acc ", unit_in(name)[0])
    name = re.sub("(?i)rotation[ _.]?rate", " gyro ", name)  # a rotation alone may be an angle
    for word in split_words(re.sub("(?i)(including|with)[ _]?gravity", " total ", name)):
        joined = re.fullmatch(r"(.+)([xyz])", word) or re.fullmatch(r"([xyz])(.{3,})", word)
        parts = {_standard(part, _SYNONYMS) for part in joined.groups()} if joined else set()
        found |= parts if parts & {*_SYNONYMS} else {_standard(word, _SYNONYMS)}
    return found


def signals_of(names: Sequence[str]) -> list[str]:
    """The names without their units. Beside a total acceleration, a plain one lacks gravity."""
    words, found = list(map(words_of, names)), []
    for name, own in zip(names, words, strict=True):
        is_linear = "acc" in own and "total" not in own and own | {"total"} in words
        found.append(f"linear {unit_in(name)[0]}" if is_linear else unit_in(name)[0])
    return found


def matches(channel: str, names: dict[int, str]) -> list[int]:
    """The columns with the channel's words, or else with fewer or more of them."""
    wanted, words = words_of(channel), {at: words_of(name) for at, name in names.items()}
    near = [
        at
        for at, own in words.items()
        if own & wanted
        and (own <= wanted or wanted <= own)
        and not (own ^ wanted) & (AXES | _OTHER_SIGNALS)
    ]
    same = [at for at in names if names[at] == channel]
    return same or [at for at in near if words[at] == wanted] or near


def accelerometer_in(channels: Sequence[str]) -> list[int]:
    """The places of x, y and z, if the channels hold one acceleration with gravity."""
    found = [matches(f"acc {axis}", dict(enumerate(channels))) for axis in "xyz"]
    return [own[0] for own in found] if all(len(own) == 1 for own in found) else []
