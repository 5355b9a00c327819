"""StaticHashTable: an immutable table with scalar or vector values."""

import base64
from collections.abc import Mapping
from typing import Any, Self

import tensorflow as tf

from tensorflow_ckpt_ops._private.tensorflow_names import stock_value_shape
from tensorflow_ckpt_ops._private.trackable import (
    TableInitializer,
    in_save_context,
    register_serializable,
)
from tensorflow_ckpt_ops._runtime.graphs import graph_shared_name
from tensorflow_ckpt_ops._runtime.handle_data import set_handle_shape_and_type
from tensorflow_ckpt_ops._runtime.ids import Ids, map_values
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving import saved_model as _saving
from tensorflow_ckpt_ops._tables.initializer import KEY_DTYPES, fill_from_saved
from tensorflow_ckpt_ops._tables.recipes import RecipeInitializer


class _SavedInitializer(TableInitializer):
    """Fills a table that is being loaded from the files that were saved with it."""

    def __init__(self, key_dtype: str, value_dtype: str, value_shape: Any, path: tf.Tensor) -> None:
        super().__init__(key_dtype, value_dtype)
        self.value_shape = tf.TensorShape(value_shape)
        self._path = path

    def initialize(self, table: "StaticHashTable") -> Any:
        return fill_from_saved(table, self._path)


def _declared_shape(initializer: Any, default: tf.Tensor) -> tf.TensorShape:
    shape = getattr(initializer, "value_shape", None)
    if shape is None:
        shape = stock_value_shape(initializer)
    if not default.shape.rank:
        return shape
    if not shape.is_compatible_with(default.shape):
        raise ValueError(
            f"a default_value of shape {default.shape} cannot stand for values of shape {shape}"
        )
    return shape.merge_with(default.shape)


@register_serializable(_saving.PACKAGE)
class StaticHashTable(_saving.SavedResource):
    """`tf.lookup.StaticHashTable`'s interface, with vector values and faster everything.

    Keys are strings, int32 or int64. Look-ups take no lock. As an attribute of a `tf.Module`, the
    table is saved with the model.

    Args:
        initializer: One of this package's, or `tf.lookup.KeyValueTensorInitializer`.
        default_value: The value of a missing key. A scalar fills a vector.
        name: A name for the op.
        experimental_is_anonymous: Has no effect: the table is always freed with its last handle.
    """

    def __init__(
        self,
        initializer: Any,
        default_value: Any,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__()
        self._key_dtype, self._value_dtype = initializer.key_dtype, initializer.value_dtype
        if self._key_dtype not in KEY_DTYPES:
            raise TypeError(f"keys must be string, int32 or int64, not {self._key_dtype.name}")
        if isinstance(
            initializer, tf.lookup.TextFileInitializer | tf.data.experimental.DatasetInitializer
        ):
            raise TypeError(f"this table needs ckpt.{type(initializer).__name__}, not stock's")
        self._name = name or "hash_table"
        with (
            tf.control_dependencies([]) if tf.is_symbolic_tensor(default_value) else tf.init_scope()
        ):
            self._default_value = tf.convert_to_tensor(default_value, self._value_dtype)
        self._value_shape = _declared_shape(initializer, self._default_value)
        with tf.init_scope():
            self._adopt(self._create_resource())
        self._init_op = initializer.initialize(self)
        with tf.init_scope():
            if (
                tf.executing_eagerly()
                and self._init_op is None
                and not self._value_shape.is_fully_defined()
            ):
                # Only the filled table knows how wide a text file's vectors are.
                self._value_shape = self.lookup(
                    tf.constant([], self._key_dtype), default_value=tf.zeros([], self._value_dtype)
                ).shape[1:]
        specs = [
            tf.TensorSpec([], self._key_dtype),
            tf.TensorSpec(self._value_shape, self._value_dtype),
        ]
        set_handle_shape_and_type(self.resource_handle, specs)

    @property
    def key_dtype(self) -> tf.DType:
        return self._key_dtype

    @property
    def value_dtype(self) -> tf.DType:
        return self._value_dtype

    @property
    def value_shape(self) -> tf.TensorShape:
        return self._value_shape

    @property
    def default_value(self) -> tf.Tensor:
        return self._default_value

    @property
    def name(self) -> str:
        return self._name

    @property
    def initializer(self) -> tf.Operation | None:
        """The op that fills the table in a v1 Session."""
        return self._init_op

    def lookup(self, keys: Ids, name: str | None = None, *, default_value: Any = None) -> Any:
        """The values of dense, ragged or sparse keys. `default_value` overrides the table's."""
        default = (
            self._default_value
            if default_value is None
            else tf.convert_to_tensor(default_value, self._value_dtype)
        )

        def find(dense: Any) -> tf.Tensor:
            if not tf.is_tensor(dense):
                dense = tf.convert_to_tensor(dense, self._key_dtype)
            if dense.dtype != self._key_dtype:
                raise TypeError(
                    f"the table's keys are {self._key_dtype.name}, not {dense.dtype.name}"
                )
            values = ops.ckpt_table_find(self.resource_handle, dense, default, name=name)
            if tf.is_symbolic_tensor(values):
                values.set_shape(dense.shape.concatenate(self._value_shape))
            return values

        return map_values(find, keys)

    def __getitem__(self, keys: Ids) -> Any:
        return self.lookup(keys)

    def size(self, name: str | None = None) -> tf.Tensor:
        """The number of keys."""
        return tf.raw_ops.LookupTableSizeV2(table_handle=self.resource_handle, name=name)

    def export(self, name: str | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """All keys and all values, in the source's order. This loads values that are on disk."""
        keys, values = tf.raw_ops.LookupTableExportV2(
            table_handle=self.resource_handle,
            Tkeys=self._key_dtype,
            Tvalues=self._value_dtype,
            name=name,
        )
        values.set_shape(keys.shape.concatenate(self._value_shape))
        return keys, values

    def _write(self, prefix: str) -> None:
        ops.ckpt_save_table(self.resource_handle, prefix)

    def _create_resource(self) -> tf.Tensor:
        return ops.ckpt_table(
            key_dtype=self._key_dtype,
            value_dtype=self._value_dtype,
            value_shape=self._value_shape,
            shared_name=graph_shared_name(),
            name=self._name,
        )

    def _initialize(self) -> Any:
        # A loader calls this too, for the op that the constructor has made.
        if not in_save_context():
            return self._init_op
        if self._reference is not None:
            return RecipeInitializer(self._reference)._fill(self.resource_handle)
        return fill_from_saved(self, self._saved_files().path)

    def _saved_state(self) -> str:
        default = tf.get_static_value(self._default_value)
        if default is None:
            raise _saving.cannot_save(
                "the table's default_value is known only inside a tf.function"
            )
        return _saving.pack_state(
            key_dtype=self._key_dtype.name,
            value_dtype=self._value_dtype.name,
            value_shape=None if self._value_shape.rank is None else self._value_shape.as_list(),
            default_value=base64.b64encode(
                tf.make_tensor_proto(default, self._value_dtype).SerializeToString()
            ).decode(),
            name=self._name,
            reference=self._reference,
        )

    @classmethod
    def _revive(cls, text: str, children: Mapping[str, Any]) -> Self:
        state = _saving.unpack_state(text)
        initializer: Any
        if state["reference"] is None:
            initializer = _SavedInitializer(
                state["key_dtype"],
                state["value_dtype"],
                state["value_shape"],
                children["files"].path,
            )
        else:
            initializer = RecipeInitializer(state["reference"])
        default = type(tf.make_tensor_proto(0)).FromString(base64.b64decode(state["default_value"]))
        table = cls(initializer, tf.make_ndarray(default), state["name"])
        table._reference = state["reference"]
        return table
