"""Dense, ragged and sparse ids as a pooling op takes them, and the gradient of its weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._runtime.ids import Ids
from tensorflow_ckpt_ops._runtime.library import ops

COMBINERS = ("sum", "mean", "sqrtn")


def float_type(dtype: tf.DType) -> tf.DType:
    """What to compute in, for values of this type."""
    return tf.float64 if dtype.real_dtype == tf.float64 else tf.float32


@dataclass(frozen=True)
class Bags:
    """Groups of ids. Without `splits`, they are the last axis. Both lists have at most one item."""

    ids: Any
    splits: Sequence[tf.Tensor]
    weights: Sequence[tf.Tensor]

    def bag_of_id(self) -> tf.Tensor:
        if self.splits:
            return tf.ragged.row_splits_to_segment_ids(self.splits[0])
        size = tf.maximum(tf.shape(self.ids, tf.int64)[-1], 1)
        return tf.range(tf.size(self.ids, tf.int64)) // size

    def weight_gradient(
        self, combiner: str, rows: tf.Tensor, pooled: tf.Tensor, divisors: tf.Tensor, upstream: Any
    ) -> tf.Tensor:
        """`rows` are those of the ids, and `pooled` and `divisors` the op's results."""
        dtype, bag = divisors.dtype, self.bag_of_id()
        width = tf.reduce_prod(tf.shape(pooled)[tf.rank(divisors) :])
        rows, pooled, upstream = (
            tf.reshape(tf.cast(part, dtype), [-1, width]) for part in (rows, pooled, upstream)
        )
        divisors = tf.gather(tf.reshape(divisors, [-1]), bag)
        gradient = tf.reduce_sum(rows * tf.gather(upstream, bag), 1)
        if combiner != "sum":
            through_divisor = tf.gather(tf.reduce_sum(pooled * upstream, 1), bag)
            if combiner == "sqrtn":
                through_divisor *= tf.math.divide_no_nan(
                    tf.reshape(self.weights[0], [-1]), divisors
                )
            gradient -= through_divisor
        return tf.reshape(tf.math.divide_no_nan(gradient, divisors), tf.shape(self.ids))


def _values_like(ids: Any, weights: Any, structure: str) -> Any:
    """The values of weights that must have the ids' ragged or sparse structure."""
    if weights is None:
        return None
    if not isinstance(weights, tf.RaggedTensor if structure == "row_splits" else tf.SparseTensor):
        raise TypeError(f"weights must be a {type(ids).__name__}, as the ids are")
    parts = [getattr(given, structure) for given in (ids, weights)]
    if parts[0] is parts[1]:
        return weights.values
    message = f"weights must have the same {structure} as the ids"
    same = tf.debugging.assert_equal(*(tf.cast(part, tf.int64) for part in parts), message)
    with tf.control_dependencies([same]):
        return tf.identity(weights.values)


def grouped(
    ids: tf.Tensor, weights: Any, bag_of_id: tf.Tensor, count: Any, dtype: tf.DType
) -> Bags:
    """Flat ids in any order, as `count` bags."""
    order, splits = ops.ckpt_group_into_bags(bag_of_id, count)
    given = [] if weights is None else [tf.gather(tf.cast(weights, dtype), order)]
    return Bags(tf.gather(ids, order), [splits], given)


def pool_last_axis(
    pool: Callable[[Bags], tf.Tensor], ids: Ids, weights: Any, dtype: tf.DType
) -> Any:
    """Applies `pool` to the bags that the last axis makes. Weights are cast to `dtype`."""
    if isinstance(ids, tf.SparseTensor):
        shape = ids.dense_shape[:-1]
        bag_of_id = tf.reduce_sum(
            ids.indices[:, :-1] * tf.math.cumprod(shape, exclusive=True, reverse=True), 1
        )
        weights = _values_like(ids, weights, "indices")
        flat = pool(grouped(ids.values, weights, bag_of_id, tf.reduce_prod(shape), dtype))
        pooled = tf.reshape(flat, tf.concat([shape, tf.shape(flat, tf.int64)[1:]], 0))
        return tf.ensure_shape(pooled, ids.shape[:-1].concatenate(flat.shape[1:]))
    splits = []
    if isinstance(ids, tf.RaggedTensor):
        weights = _values_like(ids, weights, "row_splits")
        if ids.shape.rank != 2:
            return ids.with_values(pool_last_axis(pool, ids.values, weights, dtype))
        ids, splits = ids.values, [tf.cast(ids.row_splits, tf.int64)]
    if isinstance(weights, tf.RaggedTensor | tf.SparseTensor):
        raise TypeError("weights must be dense, as the ids are")
    if weights is None:
        return pool(Bags(ids, splits, []))
    return pool(
        Bags(ids, splits, [tf.cast(tf.convert_to_tensor(weights, dtype_hint=dtype), dtype)])
    )


@tf.RegisterGradient("Ckpt>Pool")
def _pool_gradient(op: tf.Operation, upstream: Any, _: Any) -> list[Any]:
    handle, ids, *rest = op.inputs
    if not op.get_attr("Tweights"):
        return [None] * len(op.inputs)
    pooled, divisors = op.outputs
    dtype = divisors.dtype
    rows = ops.ckpt_gather(handle, ids, [tf.zeros([], dtype)], dtype=dtype)
    combiner = tf.compat.as_str(op.get_attr("combiner"))
    gradient = Bags(ids, rest[:-1], rest[-1:]).weight_gradient(
        combiner, rows, pooled, divisors, upstream
    )
    for skipped in op.get_attr("skipped"):
        gradient = tf.where(ids == tf.constant(skipped, tf.int64), tf.zeros([], dtype), gradient)
    return [None] * (len(op.inputs) - 1) + [gradient]
