"""The arguments of `top_k`."""

from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.ids import as_int64


def search_arguments(stored: tf.DType, queries: Any, k: Any, metric: str) -> dict[str, Any]:
    """Scores are float32, or float64 for a type that float32 would round."""
    check_choice("metric", metric, ("dot", "cosine", "l2"))
    dtype = tf.float32 if stored == tf.float32 or stored.size < 4 else tf.float64
    queries = tf.cast(tf.convert_to_tensor(queries, dtype_hint=dtype), dtype)
    return {"queries": queries, "k": as_int64(k), "metric": metric}
