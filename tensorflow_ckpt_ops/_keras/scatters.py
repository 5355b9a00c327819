"""The methods by which a tf.Variable reads and changes a few rows, for `weight.value`."""

from collections.abc import Callable
from typing import Any, Self

import tensorflow as tf

from tensorflow_ckpt_ops._keras.views import LazyRows
from tensorflow_ckpt_ops._runtime.ids import as_int64


class Scatters(LazyRows):
    def _read(self, keys: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _write(self, keys: tf.Tensor, rows: tf.Tensor) -> None:
        raise NotImplementedError

    def _scatter(self, change: Callable[..., tf.Tensor], indices: Any, updates: Any) -> Self:
        """Applies one of the tensor_scatter_nd ops to just the rows that it changes."""
        indices = as_int64(indices)
        keys, places = tf.unique(tf.reshape(indices[..., 0], [-1]), tf.int64)
        places = tf.reshape(places, tf.shape(indices[..., :1]))
        rows = self._read(keys)
        updates = tf.convert_to_tensor(updates, rows.dtype)
        self._write(keys, change(rows, tf.concat([places, indices[..., 1:]], -1), updates))
        return self

    def _scatter_rows(self, change: Callable[..., tf.Tensor], delta: tf.IndexedSlices) -> Self:
        return self._scatter(change, as_int64(delta.indices)[..., tf.newaxis], delta.values)

    def _assignable(self, part: tf.Tensor, index: Any) -> tf.Tensor:
        """Gives `weight[index]` the `assign` that it has in Keras."""

        def assign(value: Any, name: Any = None) -> Any:
            places = self._places(index)
            updates = tf.broadcast_to(tf.cast(value, part.dtype), tf.shape(places))
            rows, columns = places // self.shape[1], places % self.shape[1]
            indices = tf.reshape(tf.stack([rows, columns], -1), [-1, 2])
            return self.scatter_nd_update(indices, tf.reshape(updates, [-1]))

        part.assign = assign
        return part

    def scatter_nd_update(self, indices: Any, updates: Any, name: Any = None) -> Self:
        return self._scatter(tf.tensor_scatter_nd_update, indices, updates)

    def scatter_nd_add(self, indices: Any, updates: Any, name: Any = None) -> Self:
        return self._scatter(tf.tensor_scatter_nd_add, indices, updates)

    def scatter_nd_sub(self, indices: Any, updates: Any, name: Any = None) -> Self:
        return self._scatter(tf.tensor_scatter_nd_sub, indices, updates)

    def scatter_update(self, sparse_delta: Any, use_locking: bool = False) -> Self:
        return self._scatter_rows(tf.tensor_scatter_nd_update, sparse_delta)

    def scatter_add(self, sparse_delta: Any, use_locking: bool = False) -> Self:
        return self._scatter_rows(tf.tensor_scatter_nd_add, sparse_delta)

    def scatter_sub(self, sparse_delta: Any, use_locking: bool = False) -> Self:
        return self._scatter_rows(tf.tensor_scatter_nd_sub, sparse_delta)

    def sparse_read(self, indices: Any, name: Any = None) -> tf.Tensor:
        return self._rows(indices)

    def read_value(self) -> tf.Tensor:
        return tf.convert_to_tensor(self)
