"""A replacement for tf.train.load_checkpoint, over the NumPy package."""

import contextlib
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

import tfckpt
from tensorflow_ckpt_ops._reading.reader import CheckpointReader, PathOrReader
from tensorflow_ckpt_ops._runtime.graphs import path_argument
from tfckpt import _names

_ERRORS = (
    (tfckpt.DataLossError, tf.errors.DataLossError),
    (tfckpt.LimitError, tf.errors.ResourceExhaustedError),
    (FileNotFoundError, tf.errors.NotFoundError),
    (KeyError, tf.errors.NotFoundError),
    (PermissionError, tf.errors.PermissionDeniedError),
    (NotImplementedError, tf.errors.UnimplementedError),
    (ValueError, tf.errors.InvalidArgumentError),
    (OSError, tf.errors.UnknownError),
)


@contextlib.contextmanager
def _tensorflow_errors() -> Iterator[None]:
    try:
        yield
    except tuple(ours for ours, _ in _ERRORS) as error:
        theirs = next(theirs for ours, theirs in _ERRORS if isinstance(error, ours))
        raise theirs(None, None, str(error.args[0])) from None


class NumpyReader:
    """The methods of stock's CheckpointReader. Names are stored keys only."""

    def __init__(self, checkpoint: tfckpt.Checkpoint) -> None:
        self._checkpoint = checkpoint

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return self._checkpoint.shapes()

    def get_variable_to_dtype_map(self) -> dict[str, tf.DType]:
        """Leaves out a tensor whose type TensorFlow lacks."""
        return {
            key: tf.as_dtype(array.dtype_name)
            for key, array in self._checkpoint.items()
            if array.dtype_name
        }

    def has_tensor(self, tensor_str: _names.Name) -> bool:
        return self._checkpoint._native.find_key(_names.encode(tensor_str)) is not None

    def get_tensor(self, tensor_str: _names.Name) -> Any:
        """A NumPy array; for rank 0, a NumPy scalar or bytes."""
        with _tensorflow_errors():
            array = self._checkpoint[tensor_str]
            if not self.has_tensor(tensor_str):
                raise KeyError(
                    f"load_checkpoint takes stored keys only; {tensor_str!r} is "
                    f"stored as {array.name!r} in {self._checkpoint.path!r}"
                )
            if array.dtype_name == "variant":
                raise NotImplementedError(
                    f"NumPy cannot hold the variants of {array.name!r}; use CheckpointReader.read"
                )
            return array[()]

    CheckpointReader_GetTensor = staticmethod(get_tensor)

    def debug_string(self) -> bytes:
        enum = tf.compat.v1.AttrValue.DESCRIPTOR.fields_by_name["type"].enum_type.values_by_number
        dtypes = {
            key: dtype.as_datatype_enum for key, dtype in self.get_variable_to_dtype_map().items()
        }
        return b"".join(
            _names.encode(
                f"{key} ({enum[dtypes.get(key, 0)].name}) [{','.join(map(str, shape))}]\n"
            )
            for key, shape in self.get_variable_to_shape_map().items()
        )


def load_checkpoint(ckpt_dir_or_file: PathOrReader) -> NumpyReader:
    """Like `tf.train.load_checkpoint`, but faster, and for every format and path form.

    Given an open reader, it opens the same files again, and fails if they have changed.

    >>> shapes = ckpt.load_checkpoint("model").get_variable_to_shape_map()
    >>> shapes["embedding/.ATTRIBUTES/VARIABLE_VALUE"]
    [3, 4]
    """
    source = ckpt_dir_or_file
    files = source._files() if isinstance(source, CheckpointReader) else None
    path = path_argument(files.path if files else source)
    if not isinstance(path, bytes):
        raise TypeError("load_checkpoint returns NumPy arrays, so its path cannot be symbolic")
    with _tensorflow_errors():
        checkpoint = tfckpt.open(path, files.verify, files.mmap) if files else tfckpt.open(path)
    if files:
        CheckpointReader._from_files(files)
    return NumpyReader(checkpoint)
