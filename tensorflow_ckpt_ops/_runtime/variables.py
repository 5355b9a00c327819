"""Keras and TensorFlow variables, which may be mirrored or split into shards."""

from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf


def is_on_disk(variable: Any) -> bool:
    """Whether it is a DiskVariable, which has no tf.Variable behind it."""
    return isinstance(variable, keras.Variable) and variable.value is variable


def shards_of(variable: Any) -> list[tf.Variable]:
    """The variables that hold consecutive ranges of its rows; usually just one."""
    if is_on_disk(variable):
        return [variable]
    found = variable.value if isinstance(variable, keras.Variable) else variable
    shards = [found] if isinstance(found, tf.Variable) else list(getattr(found, "variables", []))
    if not (shards and hasattr(found, "assign")):
        raise TypeError(f"expected a Keras or TensorFlow variable, not {type(variable).__name__}")
    return shards


def row_ranges(shards: list[tf.Variable]) -> Iterator[tuple[tf.Variable, int, int]]:
    start = 0
    for shard in shards:
        yield shard, start, (start := start + shard.shape[0])


def assign_rows(variable: tf.Variable, start: int, rows: tf.Tensor) -> Any:
    """Sets rows in every replica. A distributed variable's own slices see only one."""
    if is_on_disk(variable):
        return variable._assign_rows(start, rows)
    replicas = [variable]
    if isinstance(variable, tf.distribute.DistributedValues):
        replicas = variable.distribute_strategy.experimental_local_results(variable)
        if (variable.synchronization, variable.aggregation) == (
            tf.VariableSynchronization.ON_READ,
            tf.VariableAggregation.SUM,
        ):
            rows /= variable.distribute_strategy.num_replicas_in_sync
    return tf.group([_assign_slice(replica, start, rows) for replica in replicas])


def _assign_slice(variable: tf.Variable, start: int, rows: tf.Tensor) -> Any:
    stop = start + rows.shape[0]
    if not hasattr(variable, "handle"):  # TensorFlow 1's reference variables.
        return variable[start:stop].assign(rows)
    # A parameter server's variable gives slices that cannot be assigned to.
    return tf.raw_ops.ResourceStridedSliceAssign(
        ref=variable.handle, begin=[start], end=[stop], strides=[1], value=rows
    )
