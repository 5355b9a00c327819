"""The embedding of a new vocabulary, from an old one's rows."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import PathOrReader, as_reader
from tensorflow_ckpt_ops._runtime.graphs import Name, is_v1_graph, run_now
from tensorflow_ckpt_ops._runtime.variables import assign_rows, row_ranges, shards_of
from tensorflow_ckpt_ops._vocabulary.numbering import Numbering, as_tokens, find
from tensorflow_ckpt_ops._vocabulary.vocabulary import Vocabulary, as_vocabulary

_CHUNK_BYTES = 16 << 20


def _special_rows(old: Numbering, new: Numbering, tokens: list[Any]) -> dict[int, int]:
    """The old rows of a Keras layer's mask and buckets, by the new rows that keep them."""
    if not old.reserved:
        return {}
    # A plain list, as from get_vocabulary, has them under their tokens.
    buckets = list(range(new.oov_row, new.reserved)) if new.reserved else []
    buckets = buckets or [row for row, token in enumerate(tokens) if token == old.oov_token]
    masks = [row for row, token in enumerate(tokens) if token == old.mask_token is not None]
    masks = [0] if new.mask_token is not None and old.mask_token is not None else masks
    kept = dict.fromkeys(masks, 0)
    same_hash = not new.reserved or (new.salt, new.hash_integers) == (old.salt, old.hash_integers)
    if old.oov_count == 1 or (old.oov_count == len(buckets) and same_hash):
        kept |= {row: old.oov_row + i % old.oov_count for i, row in enumerate(buckets)}
    return kept


def _old_rows(
    old: Vocabulary, new: Vocabulary, tensor: Any, stored_rows: int
) -> np.typing.NDArray[np.int64]:
    """For each new row, its old row or -1."""
    dtypes = [side._tokens.key_dtype for side in (old, new) if side._has_dtype] or [tf.string]
    if len({dtype.is_integer for dtype in dtypes}) > 1:
        raise TypeError("one vocabulary holds strings and the other integers")
    old, new = old._as_dtype(dtypes[0]), new._as_dtype(dtypes[0])
    table, before = old._open()
    by_id, after = new._open(invert=True)
    ids, tokens = by_id.export()
    numbers = np.asarray(find(table, as_tokens(tokens, dtypes[0].name)))
    rows = np.full(after.count, -1)
    rows[ids.numpy() + after.numbering.first_row] = np.where(
        numbers < 0, -1, numbers + before.numbering.first_row
    )
    if before.numbering.reserved:
        listed = after.numbering.tokens_by_row(by_id, after.count, invert=True)
        for row, old_row in _special_rows(before.numbering, after.numbering, listed).items():
            rows[row] = old_row if rows[row] < 0 else rows[row]
    if (size := int(table.size())) > stored_rows:
        raise ValueError(
            f"the old vocabulary has {size} tokens, but the tensor has only {stored_rows} rows"
        )
    # Repeated tokens and kept blank lines take numbers too.
    if (highest := rows.max(initial=-1)) >= stored_rows:
        raise ValueError(
            f"a kept token has number {highest} in the old vocabulary, "
            f"but the tensor has only {stored_rows} rows"
        )
    if before.count < stored_rows:
        old._check_fits(before, tensor, stored_rows)
    return rows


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
    tensor: Name | None,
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
        old_vocabulary, new_vocabulary: Each a Vocabulary, or any source that one takes. From
            `Vocabulary.from_keras`, the rows of the mask and of unknown tokens are kept too.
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
    options = {"on_duplicate": on_duplicate, "on_blank": on_blank}
    with run_now():
        old, new = (
            side if isinstance(side, Vocabulary) else as_vocabulary(side, **options)
            for side in (old_vocabulary, new_vocabulary)
        )
        rows = _old_rows(old, new, tensor, stored.shape[0])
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
