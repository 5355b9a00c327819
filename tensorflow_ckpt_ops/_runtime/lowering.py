"""Lets an export trace stock ops in the place of ours, on its own thread."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf


class _Current(threading.local):
    stand_ins: Any = None


_current = _Current()


def stand_ins() -> Any:
    """While an export traces: an object with a method for each op that it can replace."""
    return None if _current.stand_ins is None or tf.executing_eagerly() else _current.stand_ins


@contextlib.contextmanager
def lowered_by(replacements: Any) -> Iterator[None]:
    _current.stand_ins = replacements
    try:
        yield
    finally:
        _current.stand_ins = None


def lowerable(name: str, op: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(op)
    def run(*args: Any, **kwargs: Any) -> Any:
        if _current.stand_ins is None or stand_ins() is None:
            return op(*args, **kwargs)
        if not hasattr(_current.stand_ins, name):
            raise ValueError(
                f"the model uses {name}, which export_stock cannot replace with stock ops; "
                "it can replace gathers, pooling and look-ups"
            )
        return getattr(_current.stand_ins, name)(*args, **kwargs)

    return run
