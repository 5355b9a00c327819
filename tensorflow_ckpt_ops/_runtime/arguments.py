"""Checks of arguments that several features share."""

from typing import Any

import numpy as np
import tensorflow as tf


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def as_default(value: Any, dtype: tf.DType) -> tf.Tensor:
    """A default value. TensorFlow caches Python's scalars by equality, which loses -0.0."""
    if isinstance(value, float | complex | np.inexact) and (dtype.is_floating or dtype.is_complex):
        value = np.array(value, dtype.as_numpy_dtype)
    return tf.convert_to_tensor(value, dtype)
