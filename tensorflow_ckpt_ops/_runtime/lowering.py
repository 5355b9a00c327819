"""Lets an export trace stock ops in the place of ours, on its own thread."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._runtime.library import ops


class _Current(threading.local):
    stand_ins: Any = None


_current = _Current()


def stand_ins() -> Any:
    """While an export traces: an object with a method for each op that it can replace."""
    return None if _current.stand_ins is None or tf.executing_eagerly() else _current.stand_ins


@contextlib.contextmanager
def lowered_by(replacements: Any) -> Iterator[None]:
    _current.stand_ins = replacements
    vars(ops).update({name: _lowered(name) for name in dir(ops) if name.startswith("ckpt_")})
    try:
        yield
    finally:
        _current.stand_ins = None
        vars(ops).clear()


def _lowered(name: str) -> Callable[..., Any]:
    op = getattr(ops, name)

    @functools.wraps(op)
    def run(*args: Any, **kwargs: Any) -> Any:
        if stand_ins() is None:
            return op(*args, **kwargs)
        if not hasattr(_current.stand_ins, name):
            raise ValueError(
                f"the model uses {name}, which export_stock cannot replace with stock ops; "
                "it can replace gathers, pooling, look-ups and searches"
            )
        return getattr(_current.stand_ins, name)(*args, **kwargs)

    return run
