"""StaticHashTable: an immutable table with scalar or vector values."""

import base64
import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._private.tensorflow_names import stock_value_shape
from tensorflow_ckpt_ops._private.trackable import in_save_context, register_serializable
from tensorflow_ckpt_ops._runtime.arguments import as_default, as_exactly, is_tensor
from tensorflow_ckpt_ops._runtime.graphs import Path, graph_shared_name, is_v1_graph
from tensorflow_ckpt_ops._runtime.handle_data import set_handle_shape_and_type
from tensorflow_ckpt_ops._runtime.ids import Ids, map_values
from tensorflow_ckpt_ops._runtime.interrupts import interruptible
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.files import cannot_save
from tensorflow_ckpt_ops._saving.saving import Copy, Reference, SavedResource, version_of
from tensorflow_ckpt_ops._saving.source import CheckpointFiles, CheckpointTableSource, TableSource
from tensorflow_ckpt_ops._saving.stored_json import (
    PACKAGE,
    pack_state,
    parse_table_source,
    source_json,
    unpack_state,
)
from tensorflow_ckpt_ops._serving.reloading import counts_failures, reload_table
from tensorflow_ckpt_ops._serving.search import Found, Search, Searchable
from tensorflow_ckpt_ops._tables.initializer import KEY_DTYPES, Initializer


def _declared_shape(shape: tf.TensorShape, default: tf.Tensor) -> tf.TensorShape:
    if not default.shape.rank:
        return shape
    if not shape.is_compatible_with(default.shape):
        raise ValueError(
            f"a default_value of shape {default.shape} cannot stand for values of shape {shape}"
        )
    return shape.merge_with(default.shape)


@register_serializable(PACKAGE)
class StaticHashTable(Searchable, SavedResource):
    """`tf.lookup.StaticHashTable`'s interface, with vector values and faster everything.

    Keys are strings, int32 or int64. Look-ups take no lock. As an attribute of a `tf.Module`, the
    table is saved with the model.

    Args:
        initializer: One of this package's, or `tf.lookup.KeyValueTensorInitializer`.
        default_value: The value of a missing key. A scalar fills a vector.
        name: A name for the op.
        experimental_is_anonymous: Has no effect: the table is always freed with its last handle.
    """

    _value_shape: tf.TensorShape
    _packing_to: Any = ""
    _first_source: TableSource | None = None
    """What `reload` opens."""

    def __init__(
        self,
        initializer: Any,
        default_value: Any,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        if initializer.key_dtype not in KEY_DTYPES:
            raise TypeError(
                f"keys must be string, int32 or int64, not {initializer.key_dtype.name}"
            )
        if isinstance(
            initializer, tf.lookup.TextFileInitializer | tf.data.experimental.DatasetInitializer
        ):
            raise TypeError(f"this table needs ckpt.{type(initializer).__name__}, not stock's")
        shape = getattr(initializer, "value_shape", None)
        shape = stock_value_shape(initializer) if shape is None else shape
        self._create(initializer, shape, default_value, name)
        if isinstance(initializer, Initializer) and not (initializer._symbolic or is_v1_graph()):
            self._first_source = initializer._source.at(None)
        self._fill_op = interruptible(initializer.initialize)(self)
        with tf.init_scope():
            if (
                tf.executing_eagerly()
                and self._fill_op is None
                and not self._value_shape.is_fully_defined()
            ):
                # Only the filled table knows how wide a text file's vectors are.
                self._value_shape = self.lookup(
                    tf.constant([], self.key_dtype), default_value=tf.zeros([], self.value_dtype)
                ).shape[1:]
                self._describe_handle()

    @classmethod
    def _from_source(
        cls, source: TableSource, default_value: Any, by_reference: bool = False
    ) -> tuple[Self, TableSource]:
        """A table of scalars, filled eagerly, and its source as that has pinned it."""
        table = cls.__new__(cls)
        table._create(source, [], default_value)
        pinned = source.fill_and_pin(table.resource_handle)
        if by_reference:
            table._saving = Reference(pinned)
        return table, pinned

    @classmethod
    def _for_packing(cls, typed: Any, destination: Any) -> Self:
        """An empty table whose fill spills beside `destination`, and so takes little memory."""
        table = cls.__new__(cls)
        table._packing_to = destination
        table._create(
            typed,
            None,
            ""
            if typed.value_dtype == tf.string
            else np.zeros([], typed.value_dtype.as_numpy_dtype),
        )
        return table

    def _create(self, typed: Any, value_shape: Any, default: Any, name: str | None = None) -> None:
        """Makes an empty table with the key and value dtypes of `typed`."""
        super().__init__()
        self._dtypes: tuple[tf.DType, tf.DType] = typed.key_dtype, typed.value_dtype
        self._table_name = name or "hash_table"
        self._fill_op = None
        with tf.control_dependencies([]) if tf.is_symbolic_tensor(default) else tf.init_scope():
            self._default_value = as_default(default, self.value_dtype)
        self._value_shape = _declared_shape(tf.TensorShape(value_shape), self._default_value)
        with tf.init_scope():
            self._adopt(self._create_resource())
        self._describe_handle()
        self._saving = self._copy()

    def _copy(self) -> Copy:
        return Copy(
            functools.partial(ops.ckpt_save_table, self.resource_handle),
            functools.partial(CheckpointTableSource, *self._dtypes),
            version_of(self.resource_handle),
        )

    def _describe_handle(self) -> None:
        key, value = (
            tf.TensorSpec([], self.key_dtype),
            tf.TensorSpec(self._value_shape, self.value_dtype),
        )
        set_handle_shape_and_type(self.resource_handle, [key, value])

    @property
    def key_dtype(self) -> tf.DType:
        return self._dtypes[0]

    @property
    def value_dtype(self) -> tf.DType:
        return self._dtypes[1]

    @property
    def value_shape(self) -> tf.TensorShape:
        return self._value_shape

    @property
    def default_value(self) -> tf.Tensor:
        return self._default_value

    @property
    def name(self) -> str:
        return self._table_name

    @property
    def initializer(self) -> tf.Operation | None:
        """The op that fills the table in a v1 Session."""
        return self._fill_op

    def lookup(self, keys: Ids, name: str | None = None, *, default_value: Any = None) -> Any:
        """The values of dense, ragged or sparse keys. `default_value` overrides the table's."""
        default = (
            self._default_value
            if default_value is None
            else as_default(default_value, self.value_dtype)
        )
        if default.shape.rank and tf.inside_function() and not tf.is_symbolic_tensor(default):
            # A SavedModel would store a captured [-0.0, 0.0] as one repeated value.
            is_inexact = default.dtype.is_floating or default.dtype.is_complex
            default = tf.constant(default.numpy()) if is_inexact else default

        def find(dense: Any) -> tf.Tensor:
            if not is_tensor(dense):
                dense = as_exactly(dense, self.key_dtype)
            if dense.dtype != self.key_dtype:
                raise TypeError(
                    f"the table's keys are {self.key_dtype.name}, not {dense.dtype.name}"
                )
            values = ops.ckpt_table_find(self.resource_handle, dense, default, name=name)
            if tf.is_symbolic_tensor(values):
                values.set_shape(dense.shape.concatenate(self._value_shape))
            return values

        return map_values(find, keys)

    def prefetch(self) -> tf.Operation | None:
        """Starts loading the index and the values that stay on disk into the page cache."""
        return ops.ckpt_table_prefetch(self.resource_handle)

    def __getitem__(self, keys: Ids) -> Any:
        return self.lookup(keys)

    def _top_k(self, search: Search) -> Found:
        arguments = search.arguments(self.value_dtype, self.key_dtype)
        return ops.ckpt_table_top_k(self.resource_handle, Tkeys=self.key_dtype, **arguments)

    @counts_failures
    def reload(self, path: Path | None = None) -> tf.Operation | None:
        """Switches to the same kind of file at `path`, or at the original path again.

        Any table can also switch to a packed table or a delta. Each look-up sees the old keys and
        values or the new ones, also in functions that are already traced. After an error, the old
        ones go on being served.
        """
        op = reload_table(self, self._first_source, path)
        self._saving = self._copy()
        return op

    def size(self, name: str | None = None) -> tf.Tensor:
        """The number of keys."""
        return tf.raw_ops.LookupTableSizeV2(table_handle=self.resource_handle, name=name)

    def export(self, name: str | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """All keys and all values, in the source's order. This loads values that are on disk."""
        keys, values = interruptible(tf.raw_ops.LookupTableExportV2)(
            table_handle=self.resource_handle,
            Tkeys=self.key_dtype,
            Tvalues=self.value_dtype,
            name=name,
        )
        values.set_shape(keys.shape.concatenate(self._value_shape))
        return keys, values

    def _create_resource(self) -> tf.Tensor:
        return ops.ckpt_table(
            key_dtype=self.key_dtype,
            value_dtype=self.value_dtype,
            value_shape=self._value_shape,
            shared_name=graph_shared_name(),
            packing_to=self._packing_to,
            name=self._table_name,
        )

    def _initialize(self) -> Any:
        # A loader calls this too, for the op that the constructor has made.
        return self._saving.fill(self.resource_handle) if in_save_context() else self._fill_op

    def _saved_state(self) -> str:
        default = tf.get_static_value(self._default_value)
        if default is None:
            raise cannot_save("the table's default_value is known only inside a tf.function")
        return pack_state(
            key_dtype=self.key_dtype.name,
            value_dtype=self.value_dtype.name,
            value_shape=None if self._value_shape.rank is None else self._value_shape.as_list(),
            default_value=base64.b64encode(
                tf.make_tensor_proto(default, self.value_dtype).SerializeToString()
            ).decode(),
            name=self._table_name,
            reference=self._saving.json(),
            first_source=self._first_source and source_json(self._first_source),
        )

    @classmethod
    def _revive(cls, text: str, children: Mapping[str, Any]) -> Self:
        state = unpack_state(text)
        source: TableSource
        if state["reference"] is None:
            dtypes = tf.as_dtype(state["key_dtype"]), tf.as_dtype(state["value_dtype"])
            source = CheckpointTableSource(*dtypes, CheckpointFiles(children["files"].path))
        else:
            source = parse_table_source(state["reference"])
        default = type(tf.make_tensor_proto(0)).FromString(base64.b64decode(state["default_value"]))
        table = cls.__new__(cls)
        table._create(source, state["value_shape"], tf.make_ndarray(default), state["name"])
        table._fill_op = source.fill(table.resource_handle)
        table._first_source = (first := state.get("first_source")) and parse_table_source(first)
        if state["reference"] is not None:
            table._saving = Reference(source)
        return table
