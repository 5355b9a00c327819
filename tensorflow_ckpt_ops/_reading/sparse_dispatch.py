"""Makes TensorFlow's sparse embedding lookups pool a CheckpointTensor where it lies."""

import functools
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._reading.dispatch import EMBEDDING
from tensorflow_ckpt_ops._reading.partitions import as_embedding
from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.ids import as_int64, as_integers, map_values
from tensorflow_ckpt_ops._serving.bags import COMBINERS, Bags, float_type, grouped, pool_last_axis

_dispatch = tf.experimental.dispatch_for_api


def _distinct_rows(params: Any, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The rows that `ids` need, and each id's place among them, for stock's code to pool."""
    distinct, places = tf.unique(ids, tf.int64)
    return params.gather(distinct), places


def _flat(ids: Any) -> tf.Tensor:
    if not isinstance(ids, tf.RaggedTensor | tf.SparseTensor):
        raise TypeError(f"expected a SparseTensor or RaggedTensor, not {type(ids).__name__}")
    return ids.flat_values if isinstance(ids, tf.RaggedTensor) else ids.values


def _is_fusable(params: Any, ids: Any, max_norm: Any) -> bool:
    """Whether the pooling kernel can do all that stock's code would."""
    plain = max_norm is None and (isinstance(ids, tf.SparseTensor) or ids.shape.rank == 2)
    return plain and hasattr(params, "_pool") and params.dtype.is_floating


def _pool_safely(tensor: Any, ids: Any, weights: Any, combiner: str, default_id: Any) -> Any:
    """An id of -1 is left out, and a bag without any other gives the row `default_id`."""
    check_choice("combiner", combiner, COMBINERS)

    def pool(bags: Bags) -> tf.Tensor:
        pooled = tensor._pool(bags, combiner, tensor.dtype, skipped=[-1])
        if default_id is None:
            return pooled
        kept = tf.math.unsorted_segment_max(bags.ids, bags.bag_of_id(), tf.shape(pooled)[0]) >= 0
        default = tensor.gather(default_id)
        kept = tf.reshape(kept, tf.concat([[-1], tf.ones([tf.rank(default)], tf.int32)], 0))
        return tf.ensure_shape(tf.where(kept, pooled, default), pooled.shape)

    weights = None if weights is None else ids.with_values(_flat(weights))
    return pool_last_axis(pool, ids, weights, float_type(tensor.dtype))


def look_up_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    combiner: str | None = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> tf.Tensor:
    ids, tensor = _flat(sp_ids), as_embedding(params)
    if _is_fusable(tensor, sp_ids, max_norm):
        combiner = combiner or "mean"
        check_choice("combiner", combiner, COMBINERS)
        # Stock's result ends with the last bag that has an id.
        if isinstance(sp_ids, tf.RaggedTensor):
            count = tf.math.count_nonzero(sp_ids.row_splits < sp_ids.row_splits[-1])
            if sp_weights is not None:
                sp_weights = sp_ids.with_values(_flat(sp_weights))
            pool = functools.partial(tensor._pool, combiner=combiner, dtype=tensor.dtype)
            return pool_last_axis(pool, sp_ids, sp_weights, float_type(tensor.dtype))[:count]
        bag_of_id, weights = sp_ids.indices[:, 0], None if sp_weights is None else _flat(sp_weights)
        count = tf.maximum(tf.reduce_max(bag_of_id), -1) + 1
        bags = grouped(ids, weights, bag_of_id, count, float_type(tensor.dtype))
        return tensor._pool(bags, combiner, tensor.dtype)
    rows, places = _distinct_rows(tensor, as_integers(ids))
    return tf.nn.embedding_lookup_sparse(
        rows,
        map_values(lambda _: places, sp_ids),
        sp_weights,
        combiner,
        max_norm,
        name,
        allow_fast_lookup,
    )


def look_up_safely(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str = "mean",
    default_id: Any = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> tf.Tensor:
    ids = as_int64(_flat(sparse_ids))
    # Stock prunes these ids unread, so they may be anything.
    kept = ids >= 0
    if sparse_weights is not None and combiner != "sum":
        kept &= _flat(sparse_weights) > 0
    if _is_fusable(tensor := as_embedding(embedding_weights), sparse_ids, max_norm):
        pruned = sparse_ids.with_values(tf.where(kept, ids, -1))
        return _pool_safely(tensor, pruned, sparse_weights, combiner or "mean", default_id)
    # The default id goes first, so that it becomes place 0.
    default = tf.cast([0 if default_id is None else default_id], tf.int64)
    rows, places = _distinct_rows(tensor, tf.concat([default, tf.where(kept, ids, default)], 0))
    local_ids = map_values(lambda _: tf.where(ids >= 0, places[1:], -1), sparse_ids)
    return tf.nn.safe_embedding_lookup_sparse(
        rows,
        local_ids,
        sparse_weights,
        combiner,
        None if default_id is None else 0,
        max_norm,
        name,
        allow_fast_lookup,
    )


_dispatch(tf.nn.embedding_lookup_sparse, {"params": EMBEDDING})(look_up_sparse)
_dispatch(tf.nn.safe_embedding_lookup_sparse, {"embedding_weights": EMBEDDING})(look_up_safely)
