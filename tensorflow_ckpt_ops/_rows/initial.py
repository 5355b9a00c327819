"""Keras's initializers as functions of a row's key, in the attributes of Ckpt>OpenEmbedding."""

import math
import weakref
from typing import Any

import keras
import numpy as np
import tensorflow as tf

Initial = dict[str, Any]
"""A value is offset + scale * x, as in cc/catalog/initial_rows.h."""

_TRUNCATED_DEVIATION = 0.87962566103423978
_uses: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()


def _distribution(given: Any, shape: tuple[int, int] | None) -> tuple[str, float, float] | None:
    kinds = keras.initializers
    method = type(given).__call__
    if method is kinds.RandomUniform.__call__:
        return "uniform", given.minval, given.maxval - given.minval
    if method is kinds.RandomNormal.__call__:
        return "normal", given.mean, given.stddev
    if method is kinds.TruncatedNormal.__call__:
        return "truncated_normal", given.mean, given.stddev
    if method is not kinds.VarianceScaling.__call__ or shape is None:
        return None
    fans = {"fan_in": shape[0], "fan_out": shape[1], "fan_avg": sum(shape) / 2}
    deviation = math.sqrt(given.scale / max(1, fans[given.mode]))
    if given.distribution == "uniform":
        return "uniform", -math.sqrt(3) * deviation, 2 * math.sqrt(3) * deviation
    if given.distribution == "truncated_normal":
        return "truncated_normal", 0, deviation / _TRUNCATED_DEVIATION
    return "normal", 0, deviation


def _seed(initializer: Any) -> int:
    """Keras drew one if none was given. Tables that share the initializer get different ones."""
    seed = initializer.seed
    if isinstance(seed, keras.random.SeedGenerator):
        return hash(tuple(np.asarray(seed.next()).tolist()))
    if initializer.get_config()["seed"] is not None:
        return int(seed)
    _uses[initializer] = uses = _uses.get(initializer, -1) + 1
    seed += uses << 32
    # Each worker drew its own, and a strategy gives them all the first one's variable.
    return int(tf.Variable(seed, dtype=tf.int64).numpy()) if tf.distribute.has_strategy() else seed


def initial_of(
    initializer: Any, shape: tuple[int, int] | None = None, seed: int | None = None
) -> Initial | None:
    """None for an initializer whose rows depend on more than their own keys."""
    kinds = keras.initializers
    if type(initializer) in (kinds.Zeros, kinds.Ones):
        return {"offset": float(type(initializer) is kinds.Ones)}
    if type(initializer) is kinds.Constant and np.ndim(initializer.value) == 0:
        return {"offset": float(initializer.value)}
    if (found := _distribution(initializer, shape)) is None:
        return None
    return {
        "initializer": found[0],
        "offset": float(found[1]),
        "scale": float(found[2]),
        "initial_seed": _seed(initializer) if seed is None else int(seed),
    }
