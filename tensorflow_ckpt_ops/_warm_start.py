"""Starts new variables from the values in an old checkpoint."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import PathOrReader, as_reader
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.graphs import Name, is_v1_graph, run_now
from tensorflow_ckpt_ops._runtime.variables import assign_rows, row_ranges, shards_of
from tensorflow_ckpt_ops._tables.initializers import DatasetInitializer, TextFileInitializer
from tensorflow_ckpt_ops._tables.table import StaticHashTable

_CHUNK_BYTES = 16 << 20
_TextFileIndex = tf.lookup.TextFileIndex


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


def _old_rows(
    old: Any, new: Any, rows: int, on_duplicate: str, on_blank: str
) -> np.typing.NDArray[np.int64]:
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
    numbers = None
    if _is_file(new):
        by_line = TextFileInitializer(
            new,
            tf.int64,
            _TextFileIndex.LINE_NUMBER,
            dtype,
            _TextFileIndex.WHOLE_LINE,
            on_blank=on_blank,
        )
        numbers, new = StaticHashTable(by_line, tf.zeros([], dtype)).export()
    initializer: TextFileInitializer | DatasetInitializer
    if _is_file(old):
        initializer = TextFileInitializer(
            old,
            dtype,
            _TextFileIndex.WHOLE_LINE,
            tf.int64,
            _TextFileIndex.LINE_NUMBER,
            on_blank=on_blank,
            on_duplicate=on_duplicate,
        )
    else:
        pairs = tf.data.Dataset.from_tensors((old, tf.range(old.shape[0], dtype=tf.int64)))
        initializer = DatasetInitializer(pairs, on_duplicate)
    table = StaticHashTable(initializer, -1)
    if (size := int(table.size())) > rows:
        raise ValueError(
            f"the old vocabulary has {size} tokens, but the tensor has only {rows} rows"
        )
    found = np.asarray(table.lookup(new))
    # Repeated tokens and kept blank lines take numbers too.
    if (highest := found.max(initial=-1)) >= rows:
        raise ValueError(
            f"a kept token has number {highest} in the old vocabulary, "
            f"but the tensor has only {rows} rows"
        )
    if numbers is None or not len(found):
        return found
    # A blank line that keeps its number is a new row.
    by_number = np.full(int(numbers[-1]) + 1, -1)
    by_number[numbers] = found
    return by_number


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
    path: PathOrReader,
    tensor: Name,
    old_vocabulary: Any,
    new_vocabulary: Any,
    initializer: Any = "zeros",
    out: Any = None,
    *,
    on_duplicate: str = "error",
    on_blank: str = "error",
) -> Any:
    """Builds the embedding of a new vocabulary, reading only the old rows that it keeps.

    Args:
        path: The old checkpoint, or an open reader.
        tensor: The old embedding, with a row for each token of `old_vocabulary`.
        old_vocabulary, new_vocabulary: Each a text file, a list or a CheckpointTensor of tokens.
        initializer: A Keras initializer, or its name, for the rows of new tokens.
        out: A Keras or TensorFlow variable to fill in chunks, with a row for each new token.
        on_duplicate, on_blank: As for the initializers.

    Returns:
        The new matrix, or `out`. With `out` in a v1 graph, the op that fills it.

    >>> matrix = ckpt.warm_start_embedding("model", "embedding", "vocab.txt", ["fox", "emu"])
    >>> matrix.numpy().tolist()
    [[8.0, 9.0, 10.0, 11.0], [0.0, 0.0, 0.0, 0.0]]
    """
    shards = [] if out is None else shards_of(out)
    stored = as_reader(path).tensor(tensor, shards[0].dtype if shards else None)
    if not stored.shape.rank:
        raise ValueError(f"tensor {tensor!r} is a scalar, so it has no rows")
    with run_now():
        rows = _old_rows(old_vocabulary, new_vocabulary, stored.shape[0], on_duplicate, on_blank)
    row_shape = stored.shape[1:].as_list()
    if shards and tf.TensorShape(out.shape) != [len(rows), *row_shape]:
        raise ValueError(
            f"`out` has shape {out.shape}, but the new embedding has {(len(rows), *row_shape)}"
        )
    new_before = np.concatenate([[0], np.cumsum(rows < 0)])
    new_rows = _new_rows(initializer, [int(new_before[-1]), *row_shape], stored.dtype)

    def chunk(start: int, stop: int) -> tf.Tensor:
        ids = rows[start:stop]
        fresh = new_rows(int(new_before[start]), int(new_before[stop]))
        return tf.tensor_scatter_nd_update(
            stored.gather(ids, tf.zeros([], stored.dtype)), np.argwhere(ids < 0), fresh
        )

    if not shards:
        return chunk(0, len(rows))
    step = max(_CHUNK_BYTES // max(stored.shape[1:].num_elements() * stored.dtype.size, 1), 1)
    fills: list[Any] = []
    for shard, first, end in row_ranges(shards):
        for start in range(first, end, step):
            # In a graph, one chunk at a time keeps memory bounded too.
            with tf.control_dependencies(fills[-1:]):
                values = chunk(start, min(start + step, end))
                fills.append(assign_rows(shard, start - first, values))
    return tf.group(fills) if is_v1_graph() else out


def _assign(shards: list[tf.Variable], stored: CheckpointTensor) -> list[Any]:
    if len(shards) == 1:
        return [shards[0].assign(stored.read(), read_value=False)]
    return [
        shard.assign(stored[start:stop], read_value=False)
        for shard, start, stop in row_ranges(shards)
    ]


def assign_variables(path: PathOrReader, variables: Mapping[Name, Any]) -> tf.Operation | None:
    """Sets Keras or TensorFlow variables to the named tensors, cast to each variable's dtype.

    Every name, shape and checksum is checked before any variable changes. In a v1 graph, this
    returns the op to run.

    >>> weights = tf.Variable(tf.zeros([3, 4], tf.float16))
    >>> ckpt.assign_variables("model", {"embedding": weights})
    >>> weights[2].numpy().tolist()
    [8.0, 9.0, 10.0, 11.0]
    """
    reader = as_reader(path)._pinned()
    pairs = []
    for name, variable in variables.items():
        shards = shards_of(variable)
        stored = reader.tensor(name, shards[0].dtype)
        if not stored.shape.is_compatible_with(variable.shape):
            raise ValueError(
                f"tensor {name!r} has shape {stored.shape}, but the "
                f"variable {variable.name!r} has {variable.shape}"
            )
        pairs.append((shards, stored))
    checks = [stored.verify() for _, stored in pairs if reader._verifies]
    with tf.control_dependencies([check for check in checks if check is not None]):
        return tf.group([_assign(shards, stored) for shards, stored in pairs])
