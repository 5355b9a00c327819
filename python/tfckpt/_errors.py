"""The errors that Python has no class for."""


class DataLossError(OSError):
    """A file is damaged, truncated or inconsistent."""


class LimitError(OSError):
    """A file passes one of the stated limits, or the machine ran out of room."""
