"""The one exception that bad input raises."""

import numbers


class Refused(ValueError):
    """Input that deltalab cannot handle exactly. The message names the cause and the way out."""


def whole_number(what: str, value: object, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not 0 < int(value) <= most:
        raise Refused(f"The {what} must be a whole number from 1 to {most:,}, not {value!r}.")
    return int(value)
