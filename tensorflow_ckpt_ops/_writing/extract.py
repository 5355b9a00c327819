"""Copies some tensors into a new checkpoint."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import PathOrReader, as_reader
from tensorflow_ckpt_ops._runtime.graphs import (
    Name,
    Path,
    in_file_order,
    name_argument,
    path_argument,
)
from tensorflow_ckpt_ops._runtime.library import ops


def _name_vector(names: Any) -> tf.Tensor:
    if tf.is_tensor(names):
        return tf.reshape(names, [-1])
    listed = [names] if isinstance(names, str | bytes) else names
    return tf.convert_to_tensor([name_argument(name) for name in listed], tf.string)


def extract(
    path: PathOrReader,
    names: Name | Iterable[Name] | Mapping[Name, Name],
    destination: Path,
    dtype: Any = None,
) -> tf.Operation | None:
    """Streams tensors into a new V2 checkpoint, which appears whole or not at all.

    Args:
        path: The checkpoint to read, or an open reader.
        names: The tensors, each stored under the name given here. A mapping renames them, from
            the old name to the new.
        destination: The new checkpoint's prefix.
        dtype: A type to cast them all to. Values that overflow or vanish in it are a warning.

    >>> ckpt.extract("model", ["embedding"], "small", tf.float16)
    >>> tf.train.load_checkpoint("small").get_variable_to_dtype_map()
    {'embedding': tf.float16}
    """
    old = _name_vector(names)
    new = _name_vector(names.values()) if isinstance(names, Mapping) else old
    reader, prefix = as_reader(path), path_argument(destination)
    cast = [] if dtype is None else [dtype]
    if not tf.executing_eagerly():
        return in_file_order(lambda: ops.ckpt_extract(reader.handle, old, new, prefix, cast=cast))
    for warning in ops.ckpt_extract_v2(reader.handle, old, new, prefix, cast=cast).numpy():
        warnings.warn(warning.decode(), RuntimeWarning, stacklevel=2)
    return None
