"""Keeps reloads out of saves, which would pair one version's keys with another's rows."""

import contextlib
import os
import threading
from collections.abc import Iterator

_changed = threading.Condition()
_saving_threads: list[int] = []


@contextlib.contextmanager
def saving() -> Iterator[None]:
    """Any number of saves may run together."""
    with _changed:
        _saving_threads.append(threading.get_ident())
    try:
        yield
    finally:
        with _changed:
            _saving_threads.remove(threading.get_ident())
            _changed.notify_all()


def is_saving() -> bool:
    return threading.get_ident() in _saving_threads


@contextlib.contextmanager
def switching() -> Iterator[None]:
    """Waits for the saves of other threads."""
    with _changed:
        _changed.wait_for(lambda: set(_saving_threads) <= {threading.get_ident()})
        yield


os.register_at_fork(after_in_child=_saving_threads.clear)
