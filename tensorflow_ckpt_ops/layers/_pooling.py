"""Pools the vectors of the last axis of dense, ragged or sparse ids."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def _segments(ids: Any) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Flat ids, the group of each, and the shape that the groups make."""
    if isinstance(ids, tf.RaggedTensor):
        return ids.values, tf.cast(ids.value_rowids(), tf.int64), tf.cast([ids.nrows()], tf.int64)
    shape = ids.dense_shape[:-1]
    strides = tf.math.cumprod(shape, exclusive=True, reverse=True)
    return ids.values, tf.reduce_sum(ids.indices[:, :-1] * strides, axis=1), shape


def pool(
    read: Callable[[tf.Tensor], tf.Tensor], ids: Any, combiner: str, skipped: list[int]
) -> Any:
    """Combines `read(ids)`, without the ids in `skipped`. An empty group gives zeros."""
    if ids.shape.rank in (None, 0):
        raise ValueError(
            f"a combiner needs inputs of a known rank, at least 1; got shape {ids.shape}"
        )
    if isinstance(ids, tf.RaggedTensor) and ids.shape.rank > 2:
        return ids.with_values(pool(read, ids.values, combiner, skipped))

    if isinstance(ids, tf.RaggedTensor | tf.SparseTensor):
        ids, groups, shape = _segments(ids)

        def add_up(values: tf.Tensor) -> tf.Tensor:
            sums = tf.math.unsorted_segment_sum(values, groups, tf.reduce_prod(shape))
            return tf.reshape(
                sums, tf.concat([shape, tf.constant(values.shape[1:].as_list(), tf.int64)], 0)
            )
    else:

        def add_up(values: tf.Tensor) -> tf.Tensor:
            return tf.reduce_sum(values, axis=ids.shape.rank - 1)

    vectors = read(ids)
    counted = tf.ones_like(ids, tf.bool)
    for skipped_id in skipped:
        counted &= ids != tf.constant(skipped_id, tf.int64)
    counted = counted[(..., *[tf.newaxis] * (vectors.shape.rank - ids.shape.rank))]
    sums = add_up(tf.where(counted, vectors, tf.zeros([], vectors.dtype)) if skipped else vectors)
    if combiner == "sum":
        return sums
    counts = add_up(tf.cast(counted, vectors.dtype))
    return tf.math.divide_no_nan(sums, counts if combiner == "mean" else tf.sqrt(counts))
