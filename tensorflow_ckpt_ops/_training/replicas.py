"""Gives every process the gradients of all replicas, in one order."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._training.gradients import RowGradients


def _as_numbers(keys: tf.Tensor) -> list[tf.Tensor]:
    """TensorFlow's collectives carry neither strings nor bytes."""
    if keys.dtype != tf.string:
        return [keys]
    text = tf.io.decode_raw(tf.strings.reduce_join(keys), tf.uint8)
    return [tf.strings.length(keys), tf.cast(text, tf.int32)]


def _as_keys(numbers: list[tf.Tensor]) -> tf.Tensor:
    if len(numbers) == 1:
        return numbers[0]
    lengths, codes = numbers
    text = tf.strings.reduce_join(tf.gather([bytes([code]) for code in range(256)], codes))
    return tf.strings.substr(text, tf.cumsum(lengths, exclusive=True), lengths)


def apply_once(apply: Callable[[RowGradients], None], gradients: RowGradients) -> None:
    """Under a synchronous strategy, calls `apply` once in each process, for all replicas."""
    context = tf.distribute.get_replica_context()
    if context is None or context.num_replicas_in_sync == 1:
        return apply(gradients)

    def merge(strategy: tf.distribute.Strategy, keys: Any, rest: Any) -> None:
        keys, rest = ([strategy.gather(part, 0) for part in parts] for parts in (keys, rest))
        rows, picks, shares, row_counts, key_counts = rest
        picks += tf.repeat(tf.cumsum(row_counts, exclusive=True), key_counts)
        apply(RowGradients(_as_keys(keys), rows, picks, shares))

    counts = [tf.shape(part, tf.int64)[:1] for part in (gradients.rows, gradients.keys)]
    context.merge_call(merge, (_as_numbers(gradients.keys), [*gradients[1:], *counts]))
