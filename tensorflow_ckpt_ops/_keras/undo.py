"""Makes `load_weights` and `set_weights` change all of a model with our tables, or none of it."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras.ours import has_our_tables
from tensorflow_ckpt_ops._private import patches

_steps: contextvars.ContextVar[list[Callable[[], object]]] = contextvars.ContextVar("undo")


def is_recording() -> bool:
    return _steps.get(None) is not None


def on_failure(step: Callable[[], object]) -> None:
    _steps.get().append(step)


def _variables(model: keras.Layer) -> list[keras.Variable]:
    optimizer = getattr(model, "optimizer", None)
    return [*model.variables, *getattr(optimizer, "variables", [])]


@contextlib.contextmanager
def _all_or_nothing(model: Any) -> Iterator[None]:
    if is_recording() or not has_our_tables(model) or not tf.executing_eagerly():
        yield
        return
    # A variable's value is shared until it is assigned, so this copies nothing.
    before = [(variable.value, tf.identity(variable.value)) for variable in _variables(model)]
    steps: list[Callable[[], object]] = []
    token = _steps.set(steps)
    try:
        yield
    except BaseException:
        for step in reversed(steps):
            step()
        for variable, value in before:
            variable.assign(value)
        raise
    finally:
        _steps.reset(token)


@patches.around("load_weights")
@patches.around("set_weights")
def _change_weights(stock: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
    with _all_or_nothing(model):
        return stock(model, *args, **kwargs)
