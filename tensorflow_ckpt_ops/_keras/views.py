"""Matrices that are computed from a table, and only for the rows that something reads."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._private.keras_variables import TensorLike, register_dispatchable_type
from tensorflow_ckpt_ops._runtime.ids import as_int64, map_values

_BLOCK_BYTES, _MOST_TRACED_BLOCKS = 4 << 20, 256
WHOLE_READ, PRODUCT = "an op that reads all of it", "a tied head"


class Lazy:
    """A tensor that is read whole only for an op that knows no better."""

    def _is_lazy(self) -> bool:
        """Asked before an op that needs every row. If not, that op converts it to a tensor."""
        raise NotImplementedError


class LazyRows(Lazy):
    shape: Any
    dtype: Any

    def _take(self, ids: tf.Tensor, use: str = "") -> tf.Tensor:
        """`use` names what reads them, if that is going to read every row."""
        raise NotImplementedError

    def _count(self) -> tf.Tensor:
        """The number of rows when the op runs."""
        raise NotImplementedError

    def _wrapped(self, ids: tf.Tensor) -> tf.Tensor:
        """With negative ids counted from the end."""
        ids = as_int64(ids)
        return tf.where(ids < 0, ids + self._count(), ids)

    def _rows(self, ids: Any) -> Any:
        return map_values(lambda dense: self._take(as_int64(dense)), ids)

    def _ranges(self, most: int | None = None) -> Iterator[tuple[int, int]]:
        rows, dim = self.shape
        step = max(_BLOCK_BYTES // (4 * dim), -(-rows // most) if most else 1)
        return itertools.pairwise([*range(0, rows, step), rows])

    def _blocks(self) -> Iterator[Any]:
        """All rows in order, as arrays."""
        for start, stop in self._ranges():
            yield np.asarray(self._take(tf.range(start, stop, dtype=tf.int64), WHOLE_READ))

    def _streamed(self, function: Callable[[tf.Tensor], tf.Tensor], use: str) -> list[tf.Tensor]:
        """What the function gives for each block of rows. One block is held at a time."""
        results: list[tf.Tensor] = []
        rows, count = self.shape[0], self._count()
        for start, stop in self._ranges(_MOST_TRACED_BLOCKS):
            with tf.control_dependencies(results[-1:]):
                # A constant range would be folded into the graph. This one also notices a reload.
                end = count if stop == rows else tf.minimum(count, stop)
                ids = tf.ensure_shape(tf.range(start, end, dtype=tf.int64), [stop - start])
                results.append(function(self._take(ids, use)))
        return results

    def _writes(self) -> int:
        """How many changes of the table this thread has traced."""
        raise NotImplementedError

    def _subscript(self, index: Any) -> Any:
        return self._pick(index, self._take, lambda: tf.convert_to_tensor(self))

    def _places(self, index: Any) -> tf.Tensor:
        """Where the elements of that subscript lie in the flattened matrix."""
        dim = self.shape[1]

        def of_rows(ids: tf.Tensor) -> tf.Tensor:
            return ids[..., tf.newaxis] * dim + tf.range(dim, dtype=tf.int64)

        return self._pick(index, of_rows, lambda: of_rows(tf.range(self._count())))

    def _pick(self, index: Any, take: Callable[[Any], Any], whole: Callable[[], Any]) -> Any:
        first, *rest = (index if isinstance(index, tuple) else (index,)) or (...,)
        if not isinstance(first, slice):
            rank = first.shape.rank if isinstance(first, tf.Tensor) else np.ndim(first)
            is_row = first is not None and first is not ... and rank == 0
            return take(self._wrapped(first))[tuple(rest)] if is_row else whole()[index]
        bounds = first.start, first.stop, first.step
        if all(bound is None for bound in bounds):
            return whole()[index]
        if any(map(tf.is_tensor, bounds)):
            ids = tf.range(self._count())[first]
        else:
            picked = range(self.shape[0])[first]
            ids = tf.range(len(picked), dtype=tf.int64) * picked.step + picked.start
        return take(ids)[(slice(None), *rest)]


def _writes_of(rows: Any) -> int:
    """The rows may have moved to memory."""
    return rows._writes() if isinstance(rows, LazyRows) else 0


def _unchanged(rows: Any, writes: int) -> Any:
    """A view holds no values, so it cannot show those from before a change."""
    if _writes_of(rows) != writes:
        raise ValueError(
            "a cast or transpose of a table on disk was taken before the table changed, and is "
            "read after that. To keep the earlier values, take tf.identity(weight) first."
        )
    return rows


class _ActsAsTensor(TensorLike):
    shape: Any = None
    dtype: Any = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not (hasattr(tf.Tensor, name) or name == "numpy"):
            raise AttributeError(name)
        return getattr(tf.convert_to_tensor(self), name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(tf.convert_to_tensor(self), dtype)

    def __rmatmul__(self, other: Any) -> Any:
        return tf.matmul(other, self)


def _converting(name: str) -> Any:
    return lambda self, *others: getattr(tf.convert_to_tensor(self), name)(*others)


for _name in tf.Tensor.OVERLOADABLE_OPERATORS - {"__rmatmul__", "__eq__", "__ne__"}:
    setattr(_ActsAsTensor, _name, _converting(_name))


@register_dispatchable_type
class RowView(LazyRows, _ActsAsTensor):
    """The rows of `source` after `change`, which takes some of them and their ids."""

    def __init__(self, source: Any, change: Callable[[Any, Any], tf.Tensor], dtype: Any) -> None:
        self._given, self._change, self._made_at = source, change, _writes_of(source)
        self.shape, self.dtype = source.shape, tf.as_dtype(dtype)

    @property
    def _source(self) -> Any:
        return _unchanged(self._given, self._made_at)

    def _writes(self) -> int:
        return _writes_of(self._given)

    def _is_lazy(self) -> bool:
        return isinstance(self._source, Lazy) and self._source._is_lazy()

    def _take(self, ids: tf.Tensor, use: str = "") -> tf.Tensor:
        # The source may have moved to memory since.
        source, is_lazy = self._source, isinstance(self._source, LazyRows)
        return self._change(source._take(ids, use) if is_lazy else tf.gather(source, ids), ids)

    def _count(self) -> tf.Tensor:
        return tf.shape(self._source, tf.int64)[0]

    def __getitem__(self, index: Any) -> Any:
        return self._subscript(index)

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> tf.Tensor:
        whole = self._change(tf.convert_to_tensor(self._source), tf.range(self._count()))
        return tf.convert_to_tensor(tf.ensure_shape(whole, self.shape), dtype)


@register_dispatchable_type
class Transposed(Lazy, _ActsAsTensor):
    def __init__(self, rows: LazyRows) -> None:
        self._rows, self.shape, self.dtype = rows, rows.shape[::-1], tf.as_dtype(rows.dtype)
        self._made_at = _writes_of(rows)

    @property
    def rows(self) -> Any:
        return _unchanged(self._rows, self._made_at)

    def _is_lazy(self) -> bool:
        return isinstance(self.rows, Lazy) and self.rows._is_lazy()

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> tf.Tensor:
        return tf.transpose(tf.convert_to_tensor(self.rows, dtype))
