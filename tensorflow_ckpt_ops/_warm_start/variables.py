"""Sets variables to stored tensors."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import PathOrReader, as_reader
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.variables import is_on_disk, row_ranges, shards_of
from tensorflow_ckpt_ops._warm_start.matching import match_variables


def _assign(shards: list[tf.Variable], stored: CheckpointTensor) -> list[Any]:
    if is_on_disk(shards[0]):
        shards[0].assign(stored)
        return []
    if len(shards) == 1:
        return [shards[0].assign(stored.read(), read_value=False)]
    return [
        shard.assign(stored[start:stop], read_value=False)
        for shard, start, stop in row_ranges(shards)
    ]


def assign_variables(path: PathOrReader, variables: Any) -> tf.Operation | None:
    """Sets Keras or TensorFlow variables to the named tensors, cast to each variable's dtype.

    `variables` maps names to variables. Given a Keras model or a tf.Module instead, this finds each
    of its variables by name, and an error lists all that are missing or ambiguous.

    Every name, shape and checksum is checked before any variable changes. In a v1 graph, this
    returns the op to run.

    >>> weights = tf.Variable(tf.zeros([3, 4], tf.float16))
    >>> ckpt.assign_variables("model", {"embedding": weights})
    >>> weights[2].numpy().tolist()
    [8.0, 9.0, 10.0, 11.0]
    """
    reader = as_reader(path)._pinned()
    if not isinstance(variables, Mapping):
        variables = match_variables(reader, variables)
    pairs = []
    for name, variable in variables.items():
        shards = shards_of(variable)
        stored = reader.tensor(name, shards[0].dtype)
        if not stored.shape.is_compatible_with(variable.shape):
            raise ValueError(
                f"tensor {name!r} has shape {stored.shape}, but the "
                f"variable {variable.name!r} has {variable.shape}"
            )
        pairs.append((shards, stored))
    checks = [stored.verify() for _, stored in pairs if reader._verifies]
    with tf.control_dependencies([check for check in checks if check is not None]):
        return tf.group([_assign(shards, stored) for shards, stored in pairs])
