"""A DiskVariable as an array and back, as `get_weights` and `set_weights` want it."""

import math
import tempfile
from typing import Any

import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._keras.table import FORMAT_2_ANCHOR
from tensorflow_ckpt_ops._keras.views import LazyRows
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._rows.store import RowStore

_MOST_BYTES_IN_MEMORY = 32 << 20


class Snapshot(np.ndarray[Any, Any]):
    """A table that takes any key is no matrix. So its array has no rows, and holds a copy of it."""

    rows: tuple[RowStore, int] | None = None

    def copy(self, order: Any = "C") -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self


def copy_of(variable: Any) -> Any:
    store, dtype = variable._store, tf.as_dtype(variable._stored_dtype).as_numpy_dtype
    if variable._window() is not None:
        return tf.convert_to_tensor(variable).numpy()
    if store.tensor is None:
        array = np.empty(variable.shape, dtype).view(Snapshot)
        array.rows = store.blank(), variable._column
        array.rows[0].copy_from(store, [variable._column])
        return array
    if math.prod(variable.shape) * np.dtype(dtype).itemsize <= _MOST_BYTES_IN_MEMORY:
        return variable._read(tf.range(store.shape[0])).numpy()
    # A write reports a full disk, where a store into a mapping would end the process.
    with tempfile.TemporaryFile(dir=store.placement.directory) as file:
        for start, stop in variable._ranges():
            file.write(np.asarray(variable._read(tf.range(start, stop))).view(np.uint8).data)
        file.flush()
        return np.memmap(file, dtype, "r+", shape=tuple(variable.shape)).view(np.ndarray)


def _assign_keyed(variable: Any, value: Any) -> None:
    store = variable._store
    source, column = getattr(value, "rows", None) or (getattr(value, "_store", None), None)
    if source is None and not variable._role:
        raise ValueError(
            f"{variable.path!r} takes any key, so only what `get_weights` gave for such a table in "
            "this process can be assigned to it. Use save_weights and load_weights to keep one."
        )
    if source is not None:
        column = value._column if column is None else column
        store.take_column(variable._column, source, column)


def _bits(rows: tf.Tensor) -> tf.Tensor:
    return tf.bitcast(tf.cast(rows, tf.float32), tf.int32)


def assign(variable: Any, value: Any) -> Any:
    """Eagerly, only the rows that differ take room."""
    store, dtype = variable._store, variable._stored_dtype
    if not isinstance(value, np.ndarray | LazyRows | CheckpointTensor):
        value = tf.convert_to_tensor(value, dtype_hint=dtype)
    if variable._role and value.shape == FORMAT_2_ANCHOR:
        return None
    if not variable.shape.is_compatible_with(value.shape):
        raise ValueError(
            f"the value must have the shape of {variable.path!r}, which is {variable.shape}, "
            f"not {value.shape}"
        )
    if store.tensor is None:
        return _assign_keyed(variable, value)
    if not tf.executing_eagerly():
        variable._table.may_move = False
        keys = tf.range(variable._count())
        return store.assign(keys, tf.cast(tf.convert_to_tensor(value), dtype), variable._column)
    for start, stop in variable._ranges():
        keys, read = tf.range(start, stop, dtype=tf.int64), getattr(value, "_read", None)
        rows = tf.cast(read(keys) if read else value[start:stop], dtype)
        differs = tf.where(tf.reduce_any(_bits(rows) != _bits(variable._read(keys)), 1))[:, 0]
        if len(differs):
            store.assign(differs + start, tf.gather(rows, differs), variable._column)
    return None
