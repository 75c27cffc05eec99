"""What gravity tells of an accelerometer: its unit, its columns, and whether it was taken off."""

import numpy as np

from deltalab.recordings.sheet import Sheet

GRAVITY = {"g": 1, "m/s²": 9.80665, "mg": 1000}
SPAN = 128  # samples over which motion evens out


def first_values(sheet: Sheet, columns: list[int]) -> np.ndarray:
    values, _ = next(sheet.blocks(columns))
    return np.nan_to_num(values).clip(-1e9, 1e9)


def unit_of_gravity(sheet: Sheet, columns: list[int]) -> str:
    """That in which three columns hold gravity, or "" if they hold none."""
    values = first_values(sheet, columns)
    means = [part.mean(axis=0) for part in np.array_split(values, len(values) // SPAN or 1)]
    size = np.median(np.linalg.norm(means, axis=1))
    return next((unit for unit, gravity in GRAVITY.items() if 0.7 < size / gravity < 1.4), "")


def lacks_gravity(sheet: Sheet, acceleration: list[int], gravity: list[int]) -> bool:
    own, apart = first_values(sheet, acceleration), first_values(sheet, gravity)
    return bool(abs(np.vdot(own, apart)) < 0.5 * np.linalg.norm(own) * np.linalg.norm(apart))
