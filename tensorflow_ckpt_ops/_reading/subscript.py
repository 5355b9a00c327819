"""NumPy's indexing rules for a CheckpointTensor, with tensors allowed in the index."""

from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._runtime.arguments import is_tensor
from tensorflow_ckpt_ops._runtime.ids import as_int64
from tensorflow_ckpt_ops._runtime.library import ops
from tfckpt import _subscript


def _is_basic(term: Any) -> bool:
    if isinstance(term, tf.Tensor | tf.Variable):
        return bool(term.shape.rank == 0 and term.dtype.is_integer)
    return _subscript.is_basic(term)


def _bound(value: Any) -> Any:
    if not is_tensor(value):
        return _subscript.clamp(value)
    return tf.maximum(as_int64(value), -tf.int64.max)


def _row_ids(term: Any, rows: tf.Tensor) -> tf.Tensor:
    ids = term if is_tensor(term) else tf.convert_to_tensor(term, dtype_hint=_hint(term))
    if ids.dtype == tf.bool:
        if ids.shape.rank not in (1, None):
            raise TypeError("a mask must be a vector over the rows; for more, index .read()")
        mask = tf.ensure_shape(ids, [None])
        same = tf.debugging.assert_equal(
            tf.size(mask, tf.int64), rows, "a mask needs an entry for each row"
        )
        with tf.control_dependencies([same]):
            return tf.where(mask)[:, 0]
    ids = as_int64(ids)
    # An id below -rows stays as it was given, for the error.
    return tf.where((ids < 0) & (ids >= -rows), ids + rows, ids)


def _hint(term: Any) -> tf.DType | None:
    """int64 for a list of numbers, which may be empty; bools must stay bools."""
    return (
        None
        if hasattr(term, "dtype") or any(isinstance(x, bool) for x in tf.nest.flatten(term))
        else tf.int64
    )


def traced_rows(shape: tf.TensorShape) -> int:
    """How many rows the static shapes of the current graph assume, or -1."""
    return -1 if tf.executing_eagerly() or not shape.rank or shape[0] is None else int(shape[0])


def subscript(handle: tf.Tensor, shape: tf.TensorShape, dtype: tf.DType, index: Any) -> tf.Tensor:
    """Reads `index` of the stored tensor behind `handle`."""
    first, *rest = _subscript.terms_of(index) or (...,)
    if not all(map(_is_basic, rest)):
        raise TypeError(
            "only the first index of a CheckpointTensor may be an array; "
            "index the result of a slice, of .gather() or of .read()"
        )
    if _is_basic(first):
        kinds, bounds = _subscript.encode([first, *rest], _bound)
        bounds = tf.convert_to_tensor(bounds, tf.int64)
        return ops.ckpt_slice(
            handle, bounds, dtype=dtype, kinds=kinds, traced_rows=traced_rows(shape)
        )
    # A reload may change the number of rows. A scalar has none, which the gather will say.
    ids = _row_ids(first, tf.reduce_sum(ops.ckpt_shape(handle)[:1]))
    rows = ops.ckpt_gather(handle, ids, [], dtype=dtype)
    if not rest:
        return rows
    if ids.shape.rank is None:
        raise ValueError("an array of unknown rank must be the only index")
    return rows[(*[slice(None)] * ids.shape.rank, *rest)]
