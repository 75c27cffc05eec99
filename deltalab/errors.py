"""The one exception that bad input raises."""


class Refused(ValueError):
    """Input that deltalab cannot handle exactly. The message names the cause and the way out."""
