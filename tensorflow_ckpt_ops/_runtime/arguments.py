"""Checks of arguments that several features share."""

from pathlib import PurePath
from typing import Any

import numpy as np
import tensorflow as tf

_PLAIN = (str, bytes, int, list, tuple, type(None), np.ndarray, np.generic, PurePath)


def is_tensor(value: Any) -> bool:
    """tf.is_tensor takes as long to say no as a small op takes to run."""
    if isinstance(value, tf.Tensor):
        return True
    return not isinstance(value, _PLAIN) and bool(tf.is_tensor(value))


def as_tensor(value: Any, dtype: tf.DType | None = None) -> tf.Tensor:
    """As tf.convert_to_tensor, which takes ten times as long for a plain value."""
    is_empty = isinstance(value, list | tuple) and not value
    if is_empty or type(value) in (int, float, str, bytes, np.ndarray):
        return tf.constant(value, dtype)
    return tf.convert_to_tensor(value, dtype)


def string_input(text: Any) -> Any:
    """Bytes as an array. An eager op takes twice as long with an input of Python's own types."""
    return np.array(text, object) if isinstance(text, bytes) else text


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def as_exactly(given: Any, dtype: tf.DType) -> tf.Tensor:
    """TensorFlow's own conversion wraps a wide integer, and cuts off NumPy's fractions."""
    tensor = as_tensor(given, dtype)
    if not dtype.is_integer or is_tensor(given):
        return tensor
    if not isinstance(given, np.ndarray | np.generic):
        given = tf.get_static_value(tf.convert_to_tensor(given, dtype_hint=tf.int64))
    if given is not None and given.dtype != dtype.as_numpy_dtype:
        changed = np.ravel(given)[np.ravel(given != tf.get_static_value(tensor))]
        if changed.size:
            raise TypeError(f"expected {dtype.name}, which cannot hold {changed[0]}")
    return tensor


def as_default(value: Any, dtype: tf.DType) -> tf.Tensor:
    """A default value. TensorFlow caches Python's scalars by equality, which loses -0.0."""
    if isinstance(value, float | complex | np.inexact) and (dtype.is_floating or dtype.is_complex):
        value = np.array(value, dtype.as_numpy_dtype)
    return as_tensor(value, dtype)
