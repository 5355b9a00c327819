"""Copies some tensors into a new checkpoint."""

import os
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
from tfckpt import _names
from tfckpt._parquet import extract_parquet, is_parquet_path


def _name_vector(names: Any) -> tf.Tensor:
    if tf.is_tensor(names):
        return tf.reshape(names, [-1])
    listed = [names] if isinstance(names, str | bytes) else names
    return tf.convert_to_tensor([name_argument(name) for name in listed], tf.string)


def extract(
    path: PathOrReader,
    names: Name | Iterable[Name] | Mapping[Name, Name] | None,
    destination: Path,
    dtype: Any = None,
    *,
    exclude: _names.Name | Iterable[_names.Name] = (),
    without_optimizer: bool = False,
) -> tf.Operation | None:
    """Streams tensors into a new checkpoint, which appears whole or not at all.

    Args:
        path: The checkpoint to read, or an open reader.
        names: The tensors, each stored under the name given here. A mapping renames them, from
            the old name to the new. A glob, or None for all, keeps the stored keys and the object
            graph, so that the result restores through `tf.train.Checkpoint`.
        destination: A V2 checkpoint's prefix, or a name that ends in `.safetensors` or
            `.parquet`. Parquet has a column for each tensor, and is written only eagerly.
        dtype: A type to cast them to. Values that overflow or vanish in it are a warning. With a
            glob or all tensors, a float type leaves integers and strings alone.
        exclude: Names or globs to leave out.
        without_optimizer: Whether to leave out what only an optimizer needs.

    >>> ckpt.extract("model", ["embedding"], "small", tf.float16)
    >>> tf.train.load_checkpoint("small").get_variable_to_dtype_map()
    {'embedding': tf.float16}
    """
    old = _name_vector([] if names is None else names)
    new = _name_vector(names.values()) if isinstance(names, Mapping) else old
    reader, prefix = as_reader(path), path_argument(destination)
    excluded = [exclude] if isinstance(exclude, str | bytes) else exclude
    options = {
        "cast": [] if dtype is None else [dtype],
        "all": names is None,
        "exclude": list(map(_names.encode, excluded)),
        "without_optimizer": bool(without_optimizer),
    }

    def extract_now(to: Any) -> None:
        for warning in ops.ckpt_extract_v2(reader.handle, old, new, to, **options).numpy():
            warnings.warn(warning.decode(), RuntimeWarning, stacklevel=3)

    if isinstance(prefix, bytes) and is_parquet_path(prefix):
        if not tf.executing_eagerly():
            raise ValueError("extract writes Parquet eagerly, not in a tf.function or a v1 graph")
        extract_parquet(lambda to: extract_now(os.fsencode(to)), os.fsdecode(prefix))
        return None
    if not tf.executing_eagerly():
        return in_file_order(lambda: ops.ckpt_extract(reader.handle, old, new, prefix, **options))
    extract_now(prefix)
    return None
