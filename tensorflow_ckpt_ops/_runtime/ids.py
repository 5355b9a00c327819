"""Dense, ragged and sparse ids or keys, treated alike."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._runtime.arguments import as_tensor, is_tensor

Ids = Any
"""A tensor, RaggedTensor or SparseTensor, or what converts to one."""
_ID_TYPES = (tf.int64, tf.int32)


def map_values(function: Callable[[Any], tf.Tensor], ids: Ids) -> Any:
    """Applies `function` to the values of `ids`. It may add trailing dimensions."""
    if isinstance(ids, tf.Tensor):
        return function(ids)
    if isinstance(ids, tf.RaggedTensor):
        return ids.with_flat_values(function(ids.flat_values))
    if isinstance(ids, tf.SparseTensor):
        return _with_sparse_values(ids, function(ids.values))
    return function(ids)


def _with_sparse_values(ids: tf.SparseTensor, values: tf.Tensor) -> tf.SparseTensor:
    if values.shape.rank == 1:
        return ids.with_values(values)
    # A SparseTensor holds only scalars, so each element of a value gets an index of its own.
    value_shape = tf.shape(values, tf.int64)[1:]
    inner = tf.where(tf.ones(value_shape, tf.bool))
    outer = tf.repeat(ids.indices, tf.shape(inner)[0], axis=0)
    indices = tf.concat([outer, tf.tile(inner, [tf.shape(values)[0], 1])], axis=1)
    return tf.SparseTensor(
        indices, tf.reshape(values, [-1]), tf.concat([ids.dense_shape, value_shape], 0)
    )


def as_integers(ids: Any) -> tf.Tensor:
    """An int32 or int64 tensor of the same values. Floats, which may be rounded, are refused."""
    if isinstance(ids, tf.Tensor) and ids.dtype in _ID_TYPES:
        return ids
    if not is_tensor(ids):
        is_typed = isinstance(ids, np.ndarray | np.generic)
        ids = as_tensor(ids) if is_typed else tf.convert_to_tensor(ids, dtype_hint=tf.int64)
    if ids.dtype in _ID_TYPES:
        return ids
    if not ids.dtype.is_integer:
        raise TypeError(f"ids and counts must be integers, not {ids.dtype.name}")
    if ids.dtype == tf.uint64:
        ids = tf.minimum(ids, tf.constant(tf.int64.max, tf.uint64))
    return tf.cast(ids, tf.int64)


def as_int64(ids: Any) -> tf.Tensor:
    ids = as_integers(ids)
    return ids if ids.dtype == tf.int64 else tf.cast(ids, tf.int64)
