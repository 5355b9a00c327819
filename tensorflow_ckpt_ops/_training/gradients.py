"""Gradients of rows, in the form that Ckpt>EmbeddingApply takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tensorflow_ckpt_ops._serving.bags import Bags


class RowGradients(NamedTuple):
    """The gradient of keys[i] is shares[i] * rows[picks[i]], so a bag's is stored only once."""

    keys: tf.Tensor
    rows: tf.Tensor
    picks: tf.Tensor
    shares: tf.Tensor

    @classmethod
    def of_rows(cls, keys: tf.Tensor, rows: tf.Tensor, dim: int) -> "RowGradients":
        keys = tf.reshape(keys, [-1])
        count = tf.size(keys, tf.int64)
        return cls(keys, tf.reshape(rows, [-1, dim]), tf.range(count), tf.ones([count]))

    @classmethod
    def of_bags(cls, bags: Bags, divisors: tf.Tensor, rows: tf.Tensor, dim: int) -> "RowGradients":
        picks = bags.bag_of_id()
        weights = tf.reshape(bags.weights[0], [-1]) if bags.weights else 1.0
        shares = tf.math.divide_no_nan(weights, tf.gather(tf.reshape(divisors, [-1]), picks))
        return cls(tf.reshape(bags.ids, [-1]), tf.reshape(rows, [-1, dim]), picks, shares)

    @classmethod
    def joined(cls, parts: Sequence["RowGradients"]) -> "RowGradients":
        moved, before = [], tf.zeros([], tf.int64)
        for part in parts:
            moved.append(part._replace(picks=part.picks + before))
            before += tf.shape(part.rows, tf.int64)[0]
        return (
            parts[0]
            if len(parts) == 1
            else cls(*(tf.concat(column, 0) for column in zip(*moved, strict=True)))
        )

    def selected(self, select: Any) -> "RowGradients":
        """`select` takes some of a vector that has an element for each key."""
        return RowGradients(select(self.keys), self.rows, select(self.picks), select(self.shares))


@tf.RegisterGradient("Ckpt>PoolVectors")
def _pool_vectors_gradient(op: tf.Operation, upstream: Any, _: Any) -> list[Any]:
    """Only for the weights. The vectors' gradient goes to the embedding by another way."""
    vectors, ids, *rest = op.inputs
    if not op.get_attr("Tweights"):
        return [None] * len(op.inputs)
    combiner, (pooled, divisors) = tf.compat.as_str(op.get_attr("combiner")), op.outputs
    gradient = Bags(ids, rest[:-1], rest[-1:]).weight_gradient(
        combiner, vectors, pooled, divisors, upstream
    )
    return [None] * (len(op.inputs) - 1) + [tf.where(ids < 0, 0.0, gradient)]
