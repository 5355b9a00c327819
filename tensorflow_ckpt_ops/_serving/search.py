"""`top_k`: its arguments as the ops take them, and the choice among several results."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.ids import as_int64
from tfckpt._bags import uneven_lengths

METRICS = ("dot", "cosine", "l2")
Found = Any
"""A pair of tensors: scores, and rows or keys."""


def _as_keys(given: Any, key_dtype: tf.DType) -> tf.Tensor:
    if isinstance(given, set | frozenset):
        given = list(given)
    if isinstance(given, np.ndarray) and not given.size:
        given = np.zeros(given.shape, object if key_dtype == tf.string else np.int64)
    if key_dtype != tf.string:
        return as_int64(given)
    if (keys := tf.convert_to_tensor(given, dtype_hint=tf.string)).dtype != tf.string:
        raise TypeError(f"the keys are strings, but a filter holds {keys.dtype.name}")
    return keys


def _exclusions(given: Any, key_dtype: tf.DType) -> list[tf.Tensor]:
    if (lengths := uneven_lengths(given)) is not None:
        keys = _as_keys([key for each in given for key in each], key_dtype)
        return [keys, tf.constant(np.cumsum([0, *lengths]), tf.int64)]
    if isinstance(given, tf.SparseTensor):
        lists = tf.sparse.reshape(given, [tf.reduce_prod(given.dense_shape[:-1]), -1])
        lists = tf.sparse.reorder(lists)
        given = tf.RaggedTensor.from_value_rowids(
            lists.values, lists.indices[:, 0], lists.dense_shape[0], validate=False
        )
    while isinstance(given, tf.RaggedTensor) and given.shape.rank > 2:
        given = given.values
    if isinstance(given, tf.RaggedTensor):
        return [_as_keys(given.values, key_dtype), tf.cast(given.row_splits, tf.int64)]
    return [_as_keys(given, key_dtype)]


def _allowed(given: Any, key_dtype: tf.DType) -> tf.Tensor:
    first = next(iter(given), None) if isinstance(given, list | tuple) else given
    if isinstance(first, bool) or getattr(first, "dtype", None) in (np.dtype(bool), "bool"):
        return tf.convert_to_tensor(given, tf.bool)
    return _as_keys(given, key_dtype)


@dataclass(frozen=True)
class Search:
    """The arguments of `top_k`, as they were given."""

    queries: Any
    k: Any
    metric: str
    exclude: Any
    allow: Any
    bias: Any
    recall: float | None

    def arguments(self, stored: tf.DType, key_dtype: tf.DType = tf.int64) -> dict[str, Any]:
        """Scores are float32, or float64 for a type that float32 would round."""
        dtype = tf.float32 if stored == tf.float32 or stored.size < 4 else tf.float64

        def floats(given: Any) -> tf.Tensor:
            return tf.cast(tf.convert_to_tensor(given, dtype_hint=dtype), dtype)

        return {
            "queries": floats(self.queries),
            "k": as_int64(self.k),
            "exclude": [] if self.exclude is None else _exclusions(self.exclude, key_dtype),
            "allow": [] if self.allow is None else [_allowed(self.allow, key_dtype)],
            "bias": [] if self.bias is None else [floats(self.bias)],
            "metric": self.metric,
            "recall": 1.0 if self.recall is None else float(self.recall),
        }


class Searchable:
    """Rows that can be searched."""

    def top_k(
        self,
        queries: Any,
        k: Any,
        metric: str = "dot",
        *,
        exclude: Any = None,
        allow: Any = None,
        bias: Any = None,
        recall: float | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The scores and the `k` best rows for each query, the best first.

        Rows are named by their keys where they have keys, and otherwise by number. Ties go to the
        earlier row, and a row whose score is NaN comes after all others. Where the filters leave
        too few rows, the rest are -1 or the empty string, with the worst score.

        Args:
            queries: One vector of a row's shape, or a batch of them.
            k: How many rows to find.
            metric: "dot", "cosine", or "l2" for the least squared distance.
            exclude: For each query, a list of rows that it must not get. The lists are ragged,
                sparse, or padded with -1 or the empty string.
            allow: The only rows that any query may get: one list, or a boolean for each row.
            bias: For "dot", a number for each row that is added to its score.
            recall: The share of the true `k` that is enough on average, such as 0.95. It lets the
                search use an index that `pack` has made. Scores are exact either way.

        >>> rows = ckpt.CheckpointReader("model")["embedding"]
        >>> rows.top_k([4, 5, 6, 8], 2, "l2")[1].numpy().tolist()
        [1, 2]
        >>> rows.top_k([4, 5, 6, 8], 2, "l2", exclude=[1], allow=[0, 1])[1].numpy().tolist()
        [0, -1]
        """
        check_choice("metric", metric, METRICS)
        scores, found = self._top_k(Search(queries, k, metric, exclude, allow, bias, recall))
        return scores, found

    def _top_k(self, search: Search) -> Found:
        raise NotImplementedError


def missing_key(dtype: tf.DType) -> tf.Tensor:
    return tf.constant("" if dtype == tf.string else -1, dtype)


def worst_score(metric: str, dtype: tf.DType) -> tf.Tensor:
    return tf.constant(np.inf if metric == "l2" else -np.inf, dtype)


def best_of(parts: list[Found], k: Any, metric: str) -> Found:
    """Joins results for the same queries, in `top_k`'s order. Ties go to the earlier part."""
    scores, found = (tf.concat(each, -1) for each in zip(*parts, strict=True))
    merit, least = tf.cast(-scores if metric == "l2" else scores, tf.float64), tf.float64.min
    is_missing = (found == missing_key(found.dtype)) & (merit == -np.inf)
    merit = tf.where(tf.math.is_nan(merit), tf.constant(least), tf.maximum(merit, least / 2))
    merit = tf.where(is_missing, tf.constant(-np.inf, tf.float64), merit)
    places = tf.math.top_k(merit, tf.cast(k, tf.int32)).indices
    return tf.gather(scores, places, batch_dims=-1), tf.gather(found, places, batch_dims=-1)
