"""Searches a store that takes any key, on one device or several."""

from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._rows.store import RowStore
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._runtime.lowering import stand_ins
from tensorflow_ckpt_ops._serving.search import Found, Search, best_of


def _on_each_shard(store: RowStore, op: Any, arguments: list[dict[str, Any]]) -> list[Any]:
    common = {"Tkeys": store.layout.key_dtype, "shards": len(store.handles)}
    return [
        op(handle, shard=number, **common, **arguments[number])
        for number, handle in enumerate(store.handles)
    ]


def _keys_by_shard(store: RowStore) -> list[tf.Tensor]:
    return _on_each_shard(store, ops.ckpt_embedding_keys, [{}] * len(store.handles))


def keys_of(store: RowStore) -> tf.Tensor:
    """In the order of the rows in a search."""
    if store.tensor is not None:
        return tf.range(ops.ckpt_shape(store.tensor.handle)[0])
    if (stock := stand_ins()) is not None:
        return stock.trained_keys(store, keys_of)
    return tf.concat(_keys_by_shard(store), 0)


def search_open_store(store: RowStore, search: Search) -> Found:
    given = search.arguments(tf.float32, store.layout.key_dtype)
    if (stock := stand_ins()) is not None:
        return stock.trained_top_k(store, keys_of, **given)
    shares = [dict(given) for _ in store.handles]
    by_row = [(name, each) for name in ("allow", "bias") for each in given[name]]
    by_row = [(name, each) for name, each in by_row if name == "bias" or each.dtype == tf.bool]
    if len(shares) > 1 and by_row:
        sizes = tf.stack([tf.size(keys, tf.int64) for keys in _keys_by_shard(store)])
        for name, values in by_row:
            for share, part in zip(shares, tf.split(values, sizes), strict=True):
                share[name] = [part]
    parts = _on_each_shard(store, ops.ckpt_embedding_top_k, shares)
    return parts[0] if len(parts) == 1 else best_of(parts, given["k"], search.metric)
