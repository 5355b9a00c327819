"""Several tensors as one embedding, as `tf.nn.embedding_lookup` takes a list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.ids import as_int64
from tensorflow_ckpt_ops._runtime.library import ops


@dataclass(frozen=True)
class Partitions:
    tensors: Sequence[CheckpointTensor]
    strategy: str

    def _locate(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each id's tensor, and its row there."""
        count = len(self.tensors)
        if self.strategy == "mod":
            return ids % count, ids // count
        # As in stock, the first tensors are taken to have one row more than the rest.
        total = tf.add_n([ops.ckpt_shape(tensor.handle)[0] for tensor in self.tensors])
        size, longer = total // count, total % count
        owners = tf.maximum(ids // (size + 1), (ids - longer) // tf.maximum(size, 1))
        return owners, ids - owners * size - tf.minimum(owners, longer)

    def gather(self, ids: Any) -> tf.Tensor:
        ids = as_int64(ids)
        owners, rows = self._locate(tf.reshape(ids, [-1]))
        count = len(self.tensors)
        owners = tf.cast(tf.clip_by_value(owners, -1, count), tf.int32)
        parts = zip(self.tensors, tf.dynamic_partition(rows, owners, count), strict=True)
        found = tf.dynamic_stitch(
            tf.dynamic_partition(tf.range(tf.size(ids)), owners, count),
            [tensor.gather(part) for tensor, part in parts],
        )
        result = tf.reshape(found, tf.concat([tf.shape(ids), tf.shape(found)[1:]], 0))
        return tf.ensure_shape(result, ids.shape.concatenate(self.tensors[0].shape[1:]))


def as_embedding(params: Any, strategy: str = "div") -> Any:
    """What has `gather`, for a tensor or for a list of its partitions."""
    check_choice("partition_strategy", strategy, ("div", "mod"))
    if not isinstance(params, list | tuple):
        return params
    return Partitions(params, strategy) if len(params) > 1 else as_embedding(params[0])
