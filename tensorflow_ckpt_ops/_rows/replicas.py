"""Gives every process the gradients of all replicas, in one order."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._rows.gradients import RowGradients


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


def count() -> int:
    """How many replicas are in step with this one."""
    context = tf.distribute.get_replica_context()
    return 1 if context is None else int(context.num_replicas_in_sync)


def distinct_keys(keys: tf.Tensor) -> tf.Tensor:
    """Those of all replicas."""

    def merge(strategy: tf.distribute.Strategy, numbers: Any) -> tf.Tensor:
        return tf.unique(_as_keys([strategy.gather(part, 0) for part in numbers]))[0]

    return tf.distribute.get_replica_context().merge_call(merge, (_as_numbers(keys),))


def apply_once(apply: Callable[[RowGradients], object], gradients: RowGradients) -> None:
    """Under a synchronous strategy, calls `apply` once in each process, for all replicas."""
    if count() == 1:
        apply(gradients)
        return

    def merge(strategy: tf.distribute.Strategy, keys: Any, rest: Any) -> None:
        keys, rest = ([strategy.gather(part, 0) for part in parts] for parts in (keys, rest))
        rows, picks, shares, row_counts, key_counts = rest
        picks += tf.repeat(tf.cumsum(row_counts, exclusive=True), key_counts)
        apply(RowGradients(_as_keys(keys), rows, picks, shares))

    keys, *rest = gradients.picked()
    counts = [tf.shape(part, tf.int64)[:1] for part in (gradients.rows, gradients.keys)]
    tf.distribute.get_replica_context().merge_call(merge, (_as_numbers(keys), [*rest, *counts]))
