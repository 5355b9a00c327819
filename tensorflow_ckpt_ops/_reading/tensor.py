"""CheckpointTensor: a read-only variable that stays on disk."""

from collections.abc import Mapping
from typing import Any, NoReturn

import tensorflow as tf

from tensorflow_ckpt_ops._private.composite import HandleSpec, ResourceValue, register_type_spec
from tensorflow_ckpt_ops._private.trackable import in_save_context, register_serializable
from tensorflow_ckpt_ops._reading.subscript import subscript
from tensorflow_ckpt_ops._runtime.graphs import graph_shared_name
from tensorflow_ckpt_ops._runtime.handle_data import NOT_A_VARIABLE, set_handle_shape_and_type
from tensorflow_ckpt_ops._runtime.ids import Ids, as_int64, as_integers, map_values
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving import saved_model as _saving
from tfckpt import _names


@register_type_spec(f"{_saving.PACKAGE}.CheckpointTensorSpec")
class CheckpointTensorSpec(HandleSpec):
    """The type of a CheckpointTensor, as in a tf.function's `input_signature`."""

    def __init__(self, shape: Any, dtype: Any = tf.float32) -> None:
        self.shape = tf.TensorShape(shape)
        self.dtype = tf.as_dtype(dtype)

    @property
    def value_type(self) -> type:
        return CheckpointTensor

    def _arguments(self) -> tuple[tf.TensorShape, tf.DType]:
        return self.shape, self.dtype

    def _value_of(self, handle: tf.Tensor) -> "CheckpointTensor":
        return CheckpointTensor(handle, self.shape, self.dtype)


@register_serializable(_saving.PACKAGE)
class CheckpointTensor(_saving.SavedResource, ResourceValue):
    """One tensor of a checkpoint, as `reader[name]` returns it.

    `[]` follows NumPy, and `tf.gather` and the `tf.nn.embedding_lookup` functions read only the
    rows they need. Nothing but `read()` loads all of it. As an attribute of a `tf.Module`, it is
    saved with the model.

    >>> embedding = ckpt.CheckpointReader("model")["embedding"]
    >>> embedding[1:, ::2].numpy().tolist()
    [[4.0, 6.0], [8.0, 10.0]]
    >>> embedding.gather([2, 7], default=0).numpy().tolist()
    [[8.0, 9.0, 10.0, 11.0], [0.0, 0.0, 0.0, 0.0]]
    """

    def __init__(self, handle: tf.Tensor, shape: Any, dtype: Any) -> None:
        super().__init__()
        self._spec = CheckpointTensorSpec(shape, dtype)
        # Signatures and tf.cond drop handle data, so it is set again from the type.
        set_handle_shape_and_type(handle, [tf.TensorSpec(self.shape, self.dtype), NOT_A_VARIABLE])
        self._adopt(handle)

    @property
    def shape(self) -> tf.TensorShape:
        return self._spec.shape

    @property
    def dtype(self) -> tf.DType:
        return self._spec.dtype

    @property
    def handle(self) -> tf.Tensor:
        """The resource, whose handle data is this tensor's shape and dtype."""
        return self.resource_handle

    def read(self) -> tf.Tensor:
        """Reads the whole tensor, and verifies its checksums."""
        return ops.ckpt_read(self.handle, dtype=self.dtype)

    def gather(self, ids: Ids, default: Any = None, *, dtype: Any = None) -> Any:
        """Reads rows, as `tf.gather` on the first axis would.

        Args:
            ids: Dense, ragged or sparse integers.
            default: The row, or a scalar to fill one, for ids outside `[0, rows)`. Without it,
                they are an InvalidArgumentError.
            dtype: The result's type, if not the tensor's.
        """
        dtype = self.dtype if dtype is None else tf.as_dtype(dtype)
        fallback = [] if default is None else [self._default_row(default, dtype)]
        return map_values(
            lambda dense: ops.ckpt_gather(self.handle, as_integers(dense), fallback, dtype=dtype),
            ids,
        )

    def prefetch(self, ids: Ids = None) -> tf.Operation | None:
        """Starts loading these rows, or all of them, into the page cache."""
        if isinstance(ids, tf.RaggedTensor | tf.SparseTensor):
            return self.prefetch(ids.values)
        return ops.ckpt_prefetch(self.handle, [] if ids is None else [as_int64(ids)])

    def verify(self) -> tf.Operation | None:
        """Checks this tensor's checksums, in bounded memory."""
        return ops.ckpt_verify_tensor(self.handle)

    def __getitem__(self, index: Any) -> tf.Tensor:
        return subscript(self.handle, self.shape, self.dtype, index)

    def __repr__(self) -> str:
        return f"<CheckpointTensor shape={self.shape} dtype={self.dtype.name}>"

    def _refuse_conversion(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"{self!r} stays on disk and never converts implicitly. "
            "Call .read() to load all of it, or use [] or .gather() for a part."
        )

    __array__ = __iter__ = _refuse_conversion

    def _default_row(self, default: Any, dtype: tf.DType) -> tf.Tensor:
        row = tf.convert_to_tensor(default, dtype)
        if row.shape.rank == 0 or (row.shape.is_fully_defined() and row.shape == self.shape[1:]):
            return row
        return tf.broadcast_to(row, ops.ckpt_shape(self.handle)[1:])

    def _handle_spec(self, shape: tf.TensorShape | None = None) -> CheckpointTensorSpec:
        return self._spec if shape is None else CheckpointTensorSpec(shape, self.dtype)

    def _write(self, prefix: str) -> None:
        ops.ckpt_save_tensor(self.handle, prefix, dtype=self.dtype)

    def _create_resource(self) -> tf.Tensor:
        return ops.ckpt_unbound_tensor(
            dtype=self.dtype, shape=self.shape, shared_name=graph_shared_name()
        )

    def _initialize(self) -> tf.Operation | None:
        # A loader calls this too, on a tensor that came back bound.
        if not in_save_context():
            return tf.no_op()
        files = None if self._reference else self._saved_files()
        return ops.ckpt_bind_tensor(self.handle, *_open_saved(self._reference, files))

    def _saved_state(self) -> str:
        shape = None if self.shape.rank is None else self.shape.as_list()
        return _saving.pack_state(shape=shape, dtype=self.dtype.name, reference=self._reference)

    @classmethod
    def _revive(cls, text: str, children: Mapping[str, Any]) -> "CheckpointTensor":
        state = _saving.unpack_state(text)
        shape, dtype = tf.TensorShape(state["shape"]), tf.as_dtype(state["dtype"])
        reader, key = _open_saved(state["reference"], children.get("files"), graph_shared_name())
        tensor = cls(ops.ckpt_tensor(reader, key, dtype=dtype, shape=shape), shape, dtype)
        tensor._reference = state["reference"]
        return tensor


def _open_saved(
    reference: Mapping[str, Any] | None, files: Any, shared_name: str = ""
) -> tuple[tf.Tensor, bytes]:
    """The reader and the key of a saved tensor."""
    if reference is None:
        return ops.ckpt_reader(files.path, reader_name=shared_name), b"values"
    reader = ops.ckpt_reader(
        _names.encode(reference["path"]),
        fingerprint=reference["fingerprint"],
        reader_name=shared_name,
    )
    return reader, _names.encode(reference["name"])


tf.register_tensor_conversion_function(CheckpointTensor, CheckpointTensor._refuse_conversion)
