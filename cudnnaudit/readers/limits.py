"""The limits that all text readers share."""

MAX_LINE_BYTES = 16 << 20


class LimitError(ValueError):
    """The input is past a stated limit."""
