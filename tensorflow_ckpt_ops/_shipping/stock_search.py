"""`top_k` as an exact search of stock ops, which takes a block of rows at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._serving.search import Found, best_of, missing_key, worst_score

_BLOCK_VALUES = 1 << 20


@dataclass(frozen=True)
class Searched:
    """Numbered rows, and their keys if they have any."""

    count: tf.Tensor
    row_shape: tf.TensorShape
    gather: Callable[[tf.Tensor], tf.Tensor]
    rows_of: Callable[[tf.Tensor], tf.Tensor] = tf.identity
    keys_of: Callable[[tf.Tensor], tf.Tensor] = tf.identity
    held: tf.Tensor | None = None
    """A boolean for each row, where some have no key."""

    def one_for_each_row(self, values: tf.Tensor) -> tf.Tensor:
        """As RowSubset::OneForEachRow."""
        given, rows = tf.size(values, tf.int64), tf.range(self.count)
        if self.held is not None:
            rows = tf.boolean_mask(rows, self.held | (given == self.count))
        fits = tf.debugging.assert_equal(given, tf.size(rows, tf.int64), "one value for each row")
        with tf.control_dependencies([fits]):
            return tf.tensor_scatter_nd_update(
                tf.zeros([self.count], values.dtype), rows[:, tf.newaxis], values
            )

    def allowed(self, allow: Sequence[tf.Tensor]) -> tf.Tensor:
        held = tf.ones([self.count], tf.bool) if self.held is None else self.held
        if not allow:
            return held
        if allow[0].dtype == tf.bool:
            return held & self.one_for_each_row(allow[0])
        rows = self.rows_of(allow[0])
        rows = tf.where(rows < self.count, rows, tf.constant(-1, tf.int64))
        return held & (tf.math.unsorted_segment_sum(tf.ones_like(rows), rows, self.count) > 0)

    def excluded(self, exclude: Sequence[tf.Tensor], queries: tf.Tensor) -> tuple[Any, Any]:
        """How many lists there are, and pairs of a list's number and a row."""
        if not exclude:
            return tf.constant(1, tf.int64), tf.zeros([0, 2], tf.int64)
        rows = self.rows_of(keys := tf.reshape(exclude[0], [-1]))
        if len(exclude) == 2:
            lists = tf.size(exclude[1], tf.int64) - 1
            owners, fits = tf.ragged.row_splits_to_segment_ids(exclude[1]), True
        else:
            shape = tf.shape(exclude[0], tf.int64)
            lists, size = tf.reduce_prod(shape[:-1]), tf.size(rows, tf.int64)
            owners = tf.range(size) // tf.maximum(shape[-1], 1)
            rows = tf.where(keys == missing_key(keys.dtype), tf.constant(-1, tf.int64), rows)
            fits = (tf.size(shape) > 1) | (queries <= 1) | (size == 0)
        fits &= (lists == 1) | (lists == queries)
        with tf.control_dependencies([tf.debugging.Assert(fits, ["a list for each query"])]):
            return tf.identity(lists), tf.stack([owners, rows], 1)


def _scores(queries: tf.Tensor, rows: tf.Tensor, metric: str) -> tf.Tensor:
    if metric == "dot":
        return tf.matmul(queries, rows, transpose_b=True)
    # In float32, squares could overflow, and their differences would lose too many digits.
    dtype, (queries, rows) = queries.dtype, (tf.cast(each, tf.float64) for each in (queries, rows))
    products = tf.matmul(queries, rows, transpose_b=True)
    left, right = tf.reduce_sum(queries**2, 1, True), tf.reduce_sum(rows**2, 1)
    if metric == "cosine":
        return tf.cast(tf.math.divide_no_nan(products, tf.sqrt(left) * tf.sqrt(right)), dtype)
    return tf.cast(tf.abs(left + right - 2 * products), dtype)


def stock_top_k(
    searched: Searched,
    queries: tf.Tensor,
    k: tf.Tensor,
    exclude: Sequence[tf.Tensor],
    allow: Sequence[tf.Tensor],
    bias: Sequence[tf.Tensor],
    metric: str,
    recall: float,
) -> Found:
    """Being exact, it reaches any recall."""
    if bias and metric != "dot":
        raise ValueError('`bias` applies only to the metric "dot"')
    row_rank, width = searched.row_shape.rank, searched.row_shape.num_elements()
    queries = tf.ensure_shape(queries, queries.shape[:-row_rank] + searched.row_shape)
    flat, worst = tf.reshape(queries, [-1, width]), worst_score(metric, queries.dtype)
    count, none = tf.shape(flat, tf.int64)[0], tf.constant(-1, tf.int64)
    allowed, (lists, pairs) = searched.allowed(allow), searched.excluded(exclude, count)
    added = [searched.one_for_each_row(each) for each in bias]

    def take_block(first: tf.Tensor, leaders: Found) -> tuple[tf.Tensor, Found]:
        end = tf.minimum(first + max(_BLOCK_VALUES // width, 1), searched.count)
        rows = tf.range(first, end)
        vectors = tf.reshape(tf.cast(searched.gather(rows), flat.dtype), [-1, width])
        scores = sum((each[first:end] for each in added), _scores(flat, vectors, metric))
        inside = tf.boolean_mask(pairs, (pairs[:, 1] >= first) & (pairs[:, 1] < end))
        inside -= tf.stack([tf.zeros_like(first), first])
        barred = tf.scatter_nd(inside, tf.ones_like(inside[:, 0]), tf.stack([lists, end - first]))
        taken = tf.broadcast_to(allowed[first:end] & (barred == 0), tf.shape(scores))
        block = tf.where(taken, scores, worst), tf.where(taken, rows, none)
        return end, best_of([leaders, block], k, metric)

    shape, unknown = tf.stack([count, k]), tf.TensorShape([None, None])
    _, (scores, rows) = tf.while_loop(
        lambda first, _: first < searched.count,
        take_block,
        (tf.constant(0, tf.int64), (tf.fill(shape, worst), tf.fill(shape, none))),
        (tf.TensorShape([]), (unknown, unknown)),
        parallel_iterations=1,
    )
    keys = searched.keys_of(tf.maximum(rows, 0))
    keys = tf.where(rows < 0, missing_key(keys.dtype), keys)
    shape = tf.concat([tf.shape(queries, tf.int64)[:-row_rank], [k]], 0)
    known = queries.shape[:-row_rank].concatenate([tf.get_static_value(k)])
    return tf.ensure_shape(tf.reshape(scores, shape), known), tf.ensure_shape(
        tf.reshape(keys, shape), known
    )
