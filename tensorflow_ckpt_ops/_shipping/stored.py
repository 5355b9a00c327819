"""The rows and keys of an export: stock resources, whose files are written beside the graph."""

import os
import uuid
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._private.exporting import keep_from_folding
from tensorflow_ckpt_ops._private.trackable import Resource
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.files import SUFFIXES


def stream(tensor: CheckpointTensor, prefix: str, name: str) -> None:
    ops.ckpt_save_tensor(tensor.handle, prefix, dtype=tensor.dtype, tensor_name=name)


class LoadedRows(tf.Module):
    """A variable that is saved empty. The export then puts the rows in its place."""

    def __init__(self, tensor: CheckpointTensor) -> None:
        row = tensor.shape[1:].as_list()
        self.rows = tf.Variable(tf.zeros([0, *row], tensor.dtype), False, shape=[None, *row])
        self.shape, self.dtype = self.rows.shape, tensor.dtype

    def count(self) -> tf.Tensor:
        return tf.shape(self.rows, tf.int64)[0]

    def gather(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.rows.value(), ids)


class MappedRows(Resource):
    """A variable that no checkpoint knows. The init op maps a file of raw rows into it."""

    def __init__(self, tensor: CheckpointTensor, written_to: str, deployed_at: str) -> None:
        super().__init__()
        self.shape, self.dtype, self._deployed_at = tensor.shape, tensor.dtype, deployed_at
        # A server's pass for bfloat16 would cast every row of a float32 table at each request.
        self._spec = tf.TensorSpec(self.shape, tf.int32 if self.dtype == tf.float32 else self.dtype)
        # The data file of a checkpoint of one tensor is just its rows.
        stream(tensor, written_to, "rows")
        tf.io.gfile.rename(written_to + SUFFIXES["data"], written_to)
        tf.io.gfile.remove(written_to + SUFFIXES["index"])
        self.resource_handle  # noqa: B018

    def _create_resource(self) -> tf.Tensor:
        name = uuid.uuid4().hex
        return tf.raw_ops.VarHandleOp(
            dtype=self._spec.dtype, shape=self._spec.shape, shared_name=name
        )

    def _initialize(self) -> Any:
        rows = tf.raw_ops.ImmutableConst(
            dtype=self._spec.dtype, shape=self._spec.shape, memory_region_name=self._deployed_at
        )
        keep_from_folding(rows)
        return tf.raw_ops.AssignVariableOp(resource=self.resource_handle, value=rows)

    def count(self) -> tf.Tensor:
        return tf.constant(self.shape[0], tf.int64)

    def gather(self, ids: tf.Tensor) -> tf.Tensor:
        """Runs beside the table, which would otherwise cross to another device at each request.

        ResourceGather would first copy the mapping, to have a buffer of its own.
        """
        with tf.device("CPU:0"):
            table = tf.raw_ops.ReadVariableOp(resource=self.resource_handle, dtype=self._spec.dtype)
            table.set_shape(self.shape)
            rows = tf.gather(table, ids)
        return rows if rows.dtype == self.dtype else tf.bitcast(rows, self.dtype)


class InGraphRows:
    """The same interface, for rows that a request has gathered."""

    def __init__(self, rows: tf.Tensor) -> None:
        self._rows, self.shape, self.dtype = rows, rows.shape, rows.dtype

    def count(self) -> tf.Tensor:
        return tf.shape(self._rows, tf.int64)[0]

    def gather(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._rows, ids)


Rows = LoadedRows | MappedRows | InGraphRows


class KeyRows(Resource):
    """Stock's table from each key to its row, which the init op fills from two assets."""

    def __init__(self, keys: CheckpointTensor, scratch: str) -> None:
        super().__init__()
        self.keys = keys
        self._key_type = tf.string if keys.dtype == tf.string else tf.int64
        stream(keys, prefix := os.path.join(scratch, f"keys_{uuid.uuid4().hex}"), "keys")
        self._files = {part: tf.saved_model.Asset(prefix + end) for part, end in SUFFIXES.items()}
        self.resource_handle  # noqa: B018

    def _create_resource(self) -> tf.Tensor:
        return tf.raw_ops.HashTableV2(
            key_dtype=self._key_type, value_dtype=tf.int64, shared_name=uuid.uuid4().hex
        )

    def _initialize(self) -> Any:
        prefix = tf.strings.regex_replace(self._files["index"].asset_path, r"\.index$", "")
        (keys,) = tf.raw_ops.RestoreV2(
            prefix=prefix, tensor_names=["keys"], shape_and_slices=[""], dtypes=[self.keys.dtype]
        )
        rows = tf.range(tf.size(keys, tf.int64))
        return tf.raw_ops.LookupTableImportV2(
            table_handle=self.resource_handle, keys=tf.cast(keys, self._key_type), values=rows
        )

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        return dict(self._files)

    def find(self, keys: tf.Tensor) -> tf.Tensor:
        """Each key's row, or -1."""
        rows = tf.raw_ops.LookupTableFindV2(
            table_handle=self.resource_handle,
            keys=tf.cast(keys, self._key_type),
            default_value=tf.constant(-1, tf.int64),
        )
        rows.set_shape(keys.shape)
        return rows
