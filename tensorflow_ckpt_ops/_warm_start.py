"""Starts new variables from the values in an old checkpoint."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._graphs import Name
from tensorflow_ckpt_ops._initializers import TextFileInitializer
from tensorflow_ckpt_ops._reader import Source, as_reader
from tensorflow_ckpt_ops._table import StaticHashTable
from tensorflow_ckpt_ops._tensor import CheckpointTensor

_CHUNK_BYTES = 16 << 20
_TextFileIndex = tf.lookup.TextFileIndex


def _tf_variable(variable: Any) -> tf.Variable:
    found = variable.value if isinstance(variable, keras.Variable) else variable
    if not isinstance(found, tf.Variable):
        raise TypeError(f"expected a Keras or TensorFlow variable, not {type(variable).__name__}")
    return found


def _is_file(vocabulary: Any) -> bool:
    return isinstance(vocabulary, str | bytes | os.PathLike)


def _listed_tokens(vocabulary: Any) -> tf.Tensor:
    tokens = (
        vocabulary.read()
        if isinstance(vocabulary, CheckpointTensor)
        else tf.convert_to_tensor(vocabulary, dtype_hint=tf.int64)
    )
    if tokens.shape.rank != 1 or not (tokens.dtype == tf.string or tokens.dtype.is_integer):
        raise ValueError(
            "a vocabulary is a vector of strings or integers, not "
            f"{tokens.dtype.name} of shape {tokens.shape}"
        )
    return tokens if tokens.dtype == tf.string else tf.cast(tokens, tf.int64)


def _old_rows(old: Any, new: Any, rows: int) -> np.typing.NDArray[np.int64]:
    """For each new token, its old row or -1."""
    old, new = (side if _is_file(side) else _listed_tokens(side) for side in (old, new))
    # A file's tokens, and an empty list's, take the type of the other vocabulary.
    dtypes = {side.dtype for side in (old, new) if not _is_file(side) and side.shape[0]}
    if len(dtypes) > 1:
        raise TypeError("one vocabulary holds strings and the other integers")
    dtype = dtypes.pop() if dtypes else tf.string
    old, new = (
        side if _is_file(side) or side.shape[0] else tf.zeros([0], dtype) for side in (old, new)
    )
    if _is_file(new):
        by_line = TextFileInitializer(
            new, tf.int64, _TextFileIndex.LINE_NUMBER, dtype, _TextFileIndex.WHOLE_LINE
        )
        _, new = StaticHashTable(by_line, tf.zeros([], dtype)).export()
    if _is_file(old):
        initializer = TextFileInitializer(
            old, dtype, _TextFileIndex.WHOLE_LINE, tf.int64, _TextFileIndex.LINE_NUMBER
        )
    else:
        initializer = tf.lookup.KeyValueTensorInitializer(
            old, tf.range(old.shape[0], dtype=tf.int64)
        )
    table = StaticHashTable(initializer, -1)
    if (size := int(table.size())) > rows:
        raise ValueError(
            f"the old vocabulary has {size} tokens, but the tensor has only {rows} rows"
        )
    return np.asarray(table.lookup(new))


def _new_rows(
    initializer: Any, shape: list[int], dtype: tf.DType
) -> Callable[[int, int], tf.Tensor]:
    """A function that gives the new rows from `start` to `stop`."""
    initializer = keras.initializers.get(initializer)
    constants = (keras.initializers.Zeros, keras.initializers.Ones)
    if isinstance(initializer, constants):
        return lambda start, stop: initializer([stop - start, *shape[1:]], dtype=dtype.name)
    # Any other runs once: a Keras initializer repeats its values on every call.
    values = (
        tf.cast(initializer(shape, dtype=dtype.name), dtype) if shape[0] else tf.zeros(shape, dtype)
    )
    return lambda start, stop: values[start:stop]


def warm_start_embedding(
    path: Source,
    tensor: Name,
    old_vocabulary: Any,
    new_vocabulary: Any,
    initializer: Any = "zeros",
    out: Any = None,
) -> Any:
    """Builds the embedding of a new vocabulary, reading only the old rows that it keeps.

    Args:
        path: The old checkpoint, or an open reader.
        tensor: The old embedding, with a row for each token of `old_vocabulary`.
        old_vocabulary, new_vocabulary: Each a text file, a list or a CheckpointTensor of tokens.
        initializer: A Keras initializer, or its name, for the rows of new tokens.
        out: A Keras or TensorFlow variable to fill in chunks, with a row for each new token.

    Returns:
        The new matrix, or `out`.

    >>> matrix = ckpt.warm_start_embedding("model", "embedding", "vocab.txt", ["fox", "emu"])
    >>> matrix.numpy().tolist()
    [[8.0, 9.0, 10.0, 11.0], [0.0, 0.0, 0.0, 0.0]]
    """
    variable = None if out is None else _tf_variable(out)
    stored = as_reader(path).tensor(tensor, None if variable is None else variable.dtype)
    if not stored.shape.rank:
        raise ValueError(f"tensor {tensor!r} is a scalar, so it has no rows")
    rows = _old_rows(old_vocabulary, new_vocabulary, stored.shape[0])
    row_shape = stored.shape[1:].as_list()
    if variable is not None and variable.shape != [len(rows), *row_shape]:
        raise ValueError(
            f"`out` has shape {variable.shape}, but the new embedding has {(len(rows), *row_shape)}"
        )
    new_before = np.concatenate([[0], np.cumsum(rows < 0)])
    new_rows = _new_rows(initializer, [int(new_before[-1]), *row_shape], stored.dtype)

    def chunk(start: int, stop: int) -> tf.Tensor:
        ids = rows[start:stop]
        fresh = new_rows(int(new_before[start]), int(new_before[stop]))
        return tf.tensor_scatter_nd_update(
            stored.gather(ids, tf.zeros([], stored.dtype)), np.argwhere(ids < 0), fresh
        )

    if variable is None:
        return chunk(0, len(rows))
    step = max(_CHUNK_BYTES // max(stored.shape[1:].num_elements() * stored.dtype.size, 1), 1)
    for start in range(0, len(rows), step):
        stop = min(start + step, len(rows))
        variable[start:stop].assign(chunk(start, stop))
    return out


def assign_variables(path: Source, variables: Mapping[Name, Any]) -> None:
    """Sets Keras or TensorFlow variables to the named tensors, cast to each variable's dtype.

    Every name, shape and checksum is checked before any variable changes.

    >>> weights = tf.Variable(tf.zeros([3, 4], tf.float16))
    >>> ckpt.assign_variables("model", {"embedding": weights})
    >>> weights[2].numpy().tolist()
    [8.0, 9.0, 10.0, 11.0]
    """
    reader = as_reader(path)
    pairs = []
    for name, variable in variables.items():
        target = _tf_variable(variable)
        stored = reader.tensor(name, target.dtype)
        if not target.shape.is_compatible_with(stored.shape):
            raise ValueError(
                f"tensor {name!r} has shape {stored.shape}, but the "
                f"variable {variable.name!r} has {target.shape}"
            )
        pairs.append((target, stored))
    checks = [stored.verify() for _, stored in pairs if reader._verifies]
    with tf.control_dependencies([check for check in checks if check is not None]):
        for target, stored in pairs:
            target.assign(stored.read())
