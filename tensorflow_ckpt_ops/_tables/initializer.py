"""What every table initializer shares: when it runs, and how a stock table is saved."""

import functools
import weakref
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._private.trackable import TableInitializer, in_save_context
from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.graphs import in_file_order, is_v1_graph
from tensorflow_ckpt_ops._saving.saving import Copy, SavedResource
from tensorflow_ckpt_ops._saving.source import CheckpointTableSource, TableSource

KEY_DTYPES = (tf.string, tf.int32, tf.int64)


def _copy_of_stock(table: Any) -> Copy:
    """Stock's table saves only its initializer, which would read the source again."""
    # A strong reference would keep the table until the next garbage collection.
    live = weakref.proxy(table)

    def stream_to(prefix: str) -> None:
        tf.raw_ops.SaveV2(
            prefix=prefix,
            tensor_names=["keys", "values"],
            shape_and_slices=["", ""],
            tensors=list(live.export()),
        )

    source_in = functools.partial(CheckpointTableSource, table.key_dtype, table.value_dtype)
    return Copy(stream_to, source_in)


class Initializer(TableInitializer):
    """Fills `ckpt.StaticHashTable`, and stock's StaticHashTable and StaticVocabularyTable."""

    def __init__(self, source: TableSource, value_shape: Any, symbolic: bool) -> None:
        """`symbolic` says that the source is known only when a graph runs."""
        super().__init__(source.key_dtype, source.value_dtype)
        if self.key_dtype not in KEY_DTYPES:
            raise TypeError(f"keys must be string, int32 or int64, not {self.key_dtype.name}")
        check_choice("on_duplicate", source.on_duplicate, ("error", "first", "last"))
        self._source = source
        self._value_shape = tf.TensorShape(value_shape)
        self._symbolic = symbolic
        self._copies: weakref.WeakKeyDictionary[Any, Copy] = weakref.WeakKeyDictionary()

    @property
    def value_shape(self) -> tf.TensorShape:
        """The shape of one value, as far as it is known before the table is filled."""
        return self._value_shape

    def initialize(self, table: Any) -> Any:
        """Fills the table, or in a v1 graph returns the op that does."""
        if (table.key_dtype, table.value_dtype) != (self.key_dtype, self.value_dtype):
            raise TypeError(
                f"the table maps {table.key_dtype.name} to {table.value_dtype.name}, but the "
                f"initializer gives {self.key_dtype.name} and {self.value_dtype.name}"
            )
        copy = self._copies.get(table)
        if in_save_context() and copy is not None:
            return copy.fill(table.resource_handle)
        if self._symbolic:
            op = in_file_order(lambda: self._source.fill(table.resource_handle))
        else:
            with tf.init_scope():
                op = self._source.fill(table.resource_handle)
        if is_v1_graph() and not (self._symbolic and tf.inside_function()):
            with tf.init_scope():
                tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS, op)
        if copy is None and not isinstance(table, SavedResource):
            self._copies[table] = _copy_of_stock(table)
        return op

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        # StaticVocabularyTable saves its initializer, but not the table that it wraps.
        return {f"copy_{i}": copy for i, copy in enumerate(self._copies.values())}
