"""Makes TensorFlow's gathers read only the rows they need from a CheckpointTensor."""

from typing import Any, List, Union  # noqa: UP035

import tensorflow as tf

from tensorflow_ckpt_ops._reading.partitions import as_embedding
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.graphs import run_now
from tensorflow_ckpt_ops._runtime.ids import as_integers, map_values
from tensorflow_ckpt_ops._runtime.library import ops

_dispatch = tf.experimental.dispatch_for_api
# Dispatch reads only the old spelling of these types.
EMBEDDING = Union[CheckpointTensor, List[CheckpointTensor]]  # noqa: UP006, UP007


@_dispatch(tf.shape, {"input": CheckpointTensor})
def _shape(input: CheckpointTensor, out_type: Any = None, name: str | None = None) -> tf.Tensor:
    shape = ops.ckpt_shape(input.handle, name=name)
    if out_type == tf.int64:
        return shape
    with tf.control_dependencies(
        [
            tf.debugging.assert_less_equal(
                shape, tf.constant(tf.int32.max, tf.int64), "pass out_type=tf.int64"
            )
        ]
    ):
        return tf.cast(shape, tf.int32)


@_dispatch(tf.gather, {"params": CheckpointTensor})
def _gather_v2(
    params: CheckpointTensor,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Any:
    return _gather(params, indices, axis=axis, batch_dims=batch_dims)


@_dispatch(tf.compat.v1.gather, {"params": CheckpointTensor})
def _gather(
    params: CheckpointTensor,
    indices: Any,
    validate_indices: Any = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Any:
    known_axis = 0 if axis is None else tf.get_static_value(axis)
    if batch_dims != 0 or known_axis not in (0, -(params.shape.rank or 0)):
        raise ValueError(
            "a CheckpointTensor gathers on axis 0 without "
            "batch_dims; for more, use [] or .read() first"
        )
    return params.gather(indices)


@_dispatch(tf.nn.embedding_lookup, {"params": EMBEDDING})
def _embedding_lookup(params: Any, ids: Any, max_norm: Any = None, name: str | None = None) -> Any:
    return look_up(as_embedding(params), ids, max_norm)


def look_up(params: Any, ids: Any, max_norm: Any) -> Any:
    def clipped_rows(dense: Any) -> tf.Tensor:
        dense = as_integers(dense)
        rows = params.gather(dense)
        if max_norm is None:
            return rows
        ranks = dense.shape.rank, rows.shape.rank
        axes = tf.range(tf.rank(dense), tf.rank(rows)) if None in ranks else list(range(*ranks))
        return tf.clip_by_norm(rows, max_norm, axes)

    return map_values(clipped_rows, ids)


# Stock's own dispatch takes ragged ids apart first.
@_dispatch(
    tf.compat.v1.nn.embedding_lookup,
    {"params": EMBEDDING, "ids": tf.types.experimental.TensorLike},
)
def _embedding_lookup_v1(
    params: Any,
    ids: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: Any = None,
) -> Any:
    params = as_embedding(params, partition_strategy)
    if partition_strategy == "mod" and (origin := getattr(params, "_origin", None)):
        with run_now():
            count = int(ops.ckpt_count_partitions(origin.reader._known(), origin.name))
        if count > 1:
            raise ValueError(
                f"{params!r} was saved in {count} partitions and serves them in stored order, but "
                'partition_strategy="mod", the default here, deals ids to them in turn. If it was '
                'trained with "mod", open it with reader.tensor(name, partition_strategy="mod"). '
                'Otherwise pass partition_strategy="div" here.'
            )
    return look_up(params, ids, max_norm)
