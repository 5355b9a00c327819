"""What every table initializer shares: when it runs, and how a stock table saves it."""

import weakref
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._private.trackable import SavesChildren, TableInitializer, in_save_context
from tensorflow_ckpt_ops._runtime.graphs import in_file_order, is_v1_graph
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving import saved_model as _saving

KEY_DTYPES = (tf.string, tf.int32, tf.int64)


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def fill_from_saved(table: Any, path: Any) -> Any:
    """Fills a table from the checkpoint that a save wrote for it."""
    return ops.ckpt_initialize_table_from_checkpoint(
        table.resource_handle,
        ops.ckpt_reader(path),
        "keys",
        ["values"],
        tf.constant([], table.key_dtype),
        Tkeys=table.key_dtype,
        Tvalues=table.value_dtype,
    )


class Initializer(SavesChildren, TableInitializer):
    """Fills `ckpt.StaticHashTable`, and stock's StaticHashTable and StaticVocabularyTable."""

    def __init__(
        self, key_dtype: Any, value_dtype: Any, value_shape: Any, on_duplicate: str, symbolic: bool
    ) -> None:
        """`symbolic` says that the source is known only when a graph runs."""
        super().__init__(key_dtype, value_dtype)
        if self.key_dtype not in KEY_DTYPES:
            raise TypeError(f"keys must be string, int32 or int64, not {self.key_dtype.name}")
        check_choice("on_duplicate", on_duplicate, ("error", "first", "last"))
        self._value_shape = tf.TensorShape(value_shape)
        self._on_duplicate = on_duplicate
        self._symbolic = symbolic
        # Stock's table cannot save its contents, so its initializer does.
        self._stock_tables: weakref.WeakKeyDictionary[Any, _saving.Snapshot] = (
            weakref.WeakKeyDictionary()
        )

    @property
    def value_shape(self) -> tf.TensorShape:
        """The shape of one value, as far as it is known before the table is filled."""
        return self._value_shape

    def _fill(self, table: tf.Tensor) -> Any:
        """Runs the op on the table's handle, and returns it."""
        raise NotImplementedError

    def initialize(self, table: Any) -> Any:
        """Fills the table, or in a v1 graph returns the op that does."""
        if (table.key_dtype, table.value_dtype) != (self.key_dtype, self.value_dtype):
            raise TypeError(
                f"the table maps {table.key_dtype.name} to {table.value_dtype.name}, but the "
                f"initializer gives {self.key_dtype.name} and {self.value_dtype.name}"
            )
        if in_save_context() and table in self._stock_tables:
            return fill_from_saved(table, self._saved_files(table).path)
        if self._symbolic:
            op = in_file_order(lambda: self._fill(table.resource_handle))
        else:
            with tf.init_scope():
                op = self._fill(table.resource_handle)
        if is_v1_graph() and not (self._symbolic and tf.inside_function()):
            with tf.init_scope():
                tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS, op)
        if not isinstance(table, _saving.SavedResource):
            self._stock_tables.setdefault(table, _saving.Snapshot())
        return op

    def _saved_files(self, table: Any, cache: Any = None) -> _saving.SavedFiles:
        def write(prefix: str) -> None:
            tf.raw_ops.SaveV2(
                prefix=prefix,
                tensor_names=["keys", "values"],
                shape_and_slices=["", ""],
                tensors=list(table.export()),
            )

        return self._stock_tables[table].files(write, cache)

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        tables = enumerate(self._stock_tables)
        return {f"files_{i}": self._saved_files(table, cache) for i, table in tables}
