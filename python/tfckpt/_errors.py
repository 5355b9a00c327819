"""The errors that Python has no class for."""

import contextlib
from collections.abc import Iterator


class DataLossError(OSError):
    """A file is damaged, truncated or inconsistent."""


class LimitError(OSError):
    """A file passes one of the stated limits, or the machine ran out of room."""


class OutOfMemoryError(LimitError, MemoryError):
    """The LimitError of an allocation that failed."""


@contextlib.contextmanager
def memory_limit() -> Iterator[None]:
    """Turns NumPy's own MemoryError into ours."""
    try:
        yield
    except MemoryError as error:
        raise OutOfMemoryError(str(error) or "out of memory") from None
