"""What a column's name says: a sensor, an axis, a unit, a time or a label."""

import math
import re
import unicodedata

SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60, "h": 3600, "days": 86400}
# Each quantity's units, with their sizes.
_QUANTITIES: list[dict[str, float]] = [
    {"m/s2": 1, "g": 9.80665, "mg": 9.80665e-3},
    {"rad/s": 1, "deg/s": math.pi / 180, "mdps": math.pi / 180e3},
    {"v": 1, "mv": 1e-3, "uv": 1e-6},
    SECONDS,
]
# Excel's plain CSV writes °, ² and µ as single bytes, which are read as U+FFFD.
_SPELLINGS = {
    "m/s2": r"m/?s(ec)?(-?2|/s|\ufffd)|mps2",
    "rad/s": r"rad(ian)?s?(/s|s-1|/sec)|radps|rads",
    "deg/s": r"(°|º|\ufffd|deg(ree)?s?)(/s(ec)?|s-1)|dps",
    "s": r"sec(ond)?s?",
    "ms": r"msec|milli(second)?s",
    "us": r"usec|\ufffds|micro(second)?s",
    "ns": r"nsec|nano(second)?s",
    "min": r"min(ute)?s",
    "h": r"hours",
}
_SYNONYMS = {
    "acc": r"a|acc|acce?l|accelerat(ion|or)|accelerometer",
    "gyro": r"g|w|gyr|gyroscope|omega|angular",
    "mag": r"m|magn|magnetometer|magnetic",
    "linear": r"lin|user|body|free",
    "gravity": r"grav",
}
AXIS = re.compile(r"(?i)(\b[agw]?|_|acc[a-z]*|gyr[a-z]*)[xyz]\b")
_G_FORCE = r"(?i)^g[-_ ]?f(orce)?(?=[-_ .]?[xyz]$)"  # acceleration with gravity, in g
_TIME = (
    r"ts?|.*time(stamp)?s?|timestamp.*|stamp|epoch|elapsed|clock|ticks?|utc|unix|date|zeit.*|"
    r"temps|tiempo|tempo|tijd|czas"
)


def _standard(word: str, forms: dict[str, str]) -> str:
    return next((usual for usual, form in forms.items() if re.fullmatch(form, word)), word)


def plain_unit(unit: str) -> str:
    return _standard(unit.lower().translate(str.maketrans("µμ²_−", "uu2/-", " ^*()")), _SPELLINGS)


def split_unit(name: str) -> tuple[str, str]:
    """The name without its unit, and that unit: `Acc X (g)` or `acc_x_mg`, but not `f(acc_x)`."""
    name = unicodedata.normalize("NFKC", name)
    if re.match(_G_FORCE, name):
        return name, "g"
    bracketed = re.fullmatch(r"(.+?) ?[(\[](?!\d+.$)([^()\[\]]+)[)\]]", name)
    if bracketed and not AXIS.search(bracketed[2]):
        return bracketed[1], bracketed[2].strip()
    # x_g may be a gyroscope's, and acc_min is no time.
    ending = re.fullmatch(r"(?!(?i:[xyz].g)$)(.+?)[_ ]([^_ ]+|(?:m|rad|deg)_s2?)", name)
    if ending and any(plain_unit(ending[2]) in sizes for sizes in _QUANTITIES[:3]):
        return ending[1], ending[2]
    return name, ""


def factor_between(unit: str, wanted: str) -> float | None:
    """What turns values in one unit, such as mg or 0.061 mg, into the other. None if unlike."""
    quantity, size = _measure(unit)
    wanted_quantity, wanted_size = _measure(wanted)
    return size / wanted_size if quantity == wanted_quantity else None


def _measure(unit: str) -> tuple[dict[str, float], float]:
    """A unit's quantity, and its size."""
    times, name = re.findall(r"(?s)(\d*\.?\d+|)(.*)", unit)[0]
    name = plain_unit(name)
    quantity = next((sizes for sizes in _QUANTITIES if name in sizes), {name: 1.0})
    return quantity, quantity[name] * (float(times or 1) or 1)


def split_words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+", name)]


def words_of(name: str) -> set[str]:
    """`Acc X (g)`, `accX`, `ax` and `accelerometer_x` all give acc and x."""
    name = re.sub(_G_FORCE, "total acc ", split_unit(name)[0])
    name = re.sub("(?i)rotation[ _.]?rate", " gyro ", name)  # a rotation alone may be an angle
    words = set[str]()
    for word in split_words(re.sub("(?i)(including|with)[ _]?gravity", " total ", name)):
        joined = re.fullmatch(r"(.+)([xyz])", word) or re.fullmatch(r"([xyz])(.{3,})", word)
        parts = {_standard(part, _SYNONYMS) for part in joined.groups()} if joined else set()
        words |= parts if parts & {*_SYNONYMS} else {_standard(word, _SYNONYMS)}
    return words


def signals_of(names: list[str]) -> list[str]:
    """The names without their units. Beside a total acceleration, a plain one lacks gravity."""
    totals = [words - {"total"} for words in map(words_of, names) if {"total", "acc"} <= words]
    return [("linear " if words_of(name) in totals else "") + split_unit(name)[0] for name in names]


def names_time(name: str) -> bool:
    name = split_unit(name)[0]
    words = [] if name == "T" else split_words(name)  # that is a temperature as often
    is_unit = len(name) > 1 and plain_unit(name) in SECONDS
    return is_unit or any(re.fullmatch(_TIME, word) for word in words)


def seconds_in(unit: str, name: str) -> float | None:
    """Of a clock's unit, which may be a word of its name, as in time_ms."""
    return next(filter(None, (factor_between(x, "s") for x in [unit, *split_words(name)])), None)
