"""Ctrl-C in a long eager op. cc/tf/common/python_signals.h is the other half."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

raised: BaseException | None = None
"""What a signal's handler raised inside a kernel, which can itself return only CancelledError."""


def interruptible(op: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(op)
    def run(*args: Any, **kwargs: Any) -> Any:
        global raised
        try:
            return op(*args, **kwargs)
        except tf.errors.CancelledError as error:
            if raised is None or "the op was interrupted" not in error.message:
                raise
            interruption, raised = raised, None
            raise interruption from None

    # By its module, AutoGraph knows to leave it alone.
    run.__module__ = __name__
    return run
