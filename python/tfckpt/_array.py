"""One stored tensor, indexed like a NumPy array."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tfckpt import _array_subscript, _bags, _subscript
from tfckpt._dtypes import numpy_dtype
from tfckpt._errors import memory_limit
from tfckpt._search import Searchable

if TYPE_CHECKING:
    from tfckpt import _native


class Array(Searchable):
    """A tensor that stays on disk. Indexing reads part of it, and `np.asarray` all of it.

    Strings are object arrays of bytes; so are variants, as serialized protos.

    Attributes:
        name: The stored key.
        dtype_name: TensorFlow's name for the dtype, or None where it has none.
        shape: The shape.
        nbytes: The size of the stored values.
    """

    __slots__ = ("_native", "_position", "dtype_name", "name", "nbytes", "shape")

    def __init__(self, native: "_native.Checkpoint", position: int) -> None:
        self._native = native
        self._position = position
        self.name, self.dtype_name, self.shape, self.nbytes = native.describe(position)

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.dtype_name is None:
            self._native.check_readable(self._position)
        return numpy_dtype(self.dtype_name)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def variable_name(self) -> str | None:
        """The name that the variable had when it was saved, if the checkpoint records it."""
        return self._native.variable_name(self._position) or None

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no len()")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a stored tensor can only be read into a new array")
        with memory_limit():
            return np.asarray(self._native.slice(self._position, "", ()), dtype)

    def __eq__(self, other: object) -> Any:
        """Reads the whole tensor, and compares each element as NumPy does."""
        return np.asarray(self) == other

    def __ne__(self, other: object) -> Any:
        return np.asarray(self) != other

    __hash__ = object.__hash__

    def __getitem__(self, index: Any) -> Any:
        terms = _subscript.terms_of(index)
        if all(map(_subscript.is_basic, terms)):
            kinds, bounds = _subscript.encode(terms)
            values = self._native.slice(self._position, kinds, bounds)
            return values if values.ndim or "." in kinds else values[()]
        if len(terms) == 1 and (ids := _array_subscript.as_index_array(terms[0])).dtype != bool:
            rows = self._native.gather(self._position, np.asarray(ids, order="C"))
            return rows if rows.ndim else rows[()]
        with memory_limit():
            read, after = _array_subscript.split(terms, self.shape)
            if read and isinstance(read[0], np.ndarray):
                return self[read[0]][(slice(None), *read[1:])][after]
            return self[(*read, ...)][after]

    def pool(
        self, ids: Any, weights: Any = None, combiner: str = "sum", *, row_splits: Any = None
    ) -> NDArray[Any]:
        """Combines the rows of each bag of ids into one vector, without gathering them first.

        The result is float32, unless the tensor is float64 or complex.

        Args:
            ids: An array whose last axis holds the bags, or a list of bags of any lengths.
            weights: A factor for each id, in the same structure.
            combiner: "sum", "mean", which divides by the sum of the weights, or "sqrtn", which
                divides by the root of the sum of their squares. An empty bag gives zeros.
            row_splits: For flat ids, where each bag starts, and then where the last one ends.
        """
        if combiner not in ("sum", "mean", "sqrtn"):
            raise ValueError(f"combiner must be 'sum', 'mean' or 'sqrtn'; got {combiner!r}")
        if row_splits is None:
            ids, weights, row_splits = _bags.flattened(ids, weights)
        ids, splits = (
            _bags.integers(ids),
            None if row_splits is None else _bags.integers(row_splits),
        )
        if ids.ndim == 0 or (splits is not None and (ids.ndim, splits.ndim) != (1, 1)):
            raise ValueError("pool takes ids with a last axis, or a vector of them and row_splits")
        dtype = (
            self.dtype_name
            if self.dtype_name in ("float64", "complex64", "complex128")
            else "float32"
        )
        if weights is not None:
            weights = np.ascontiguousarray(weights, np.float32 if dtype == "float32" else float)
            if weights.shape != ids.shape:
                raise ValueError(
                    f"weights of shape {weights.shape} do not match ids of shape {ids.shape}"
                )
        bags = ids.shape[:-1] if splits is None else (len(splits) - 1,)
        pooled = self._native.pool(
            self._position, ids, splits, math.prod(bags), weights, combiner, dtype
        )
        return pooled.reshape(bags + self.shape[1:])

    def _searched(self) -> "Array":
        return self

    def _rows_named(self, names: Any, padded: bool) -> NDArray[np.int64]:
        return _bags.integers(names)

    def chunks(self, index: Any = ..., size: int | None = None) -> Iterator[NDArray[Any]]:
        """Yields `self[index].ravel()` in flat pieces of at most `size` elements.

        `index` is a basic index, and `size` defaults to a few megabytes.
        """
        return self._chunks(index, size, checked_at_end=False)

    def _chunks(
        self, index: Any = ..., size: int | None = None, *, checked_at_end: bool
    ) -> Iterator[NDArray[Any]]:
        """A caller that reports nothing before the end is spared the first use's own pass."""
        subscript = _subscript.encode(_subscript.terms_of(index))
        return self._native.chunks(self._position, *subscript, size, checked_at_end)

    def blocks(self, rows: int | None = None) -> Iterator[NDArray[Any]]:
        """Yields the tensor in arrays of `rows` whole rows, by default of a few megabytes.

        The last may be shorter.
        """
        if rows is not None and rows < 1:
            raise ValueError(f"rows must be positive; got {rows}")
        if not self.shape or not self.size:
            return iter([np.asarray(self)])
        if rows is None and self.ndim == 1:
            return self.chunks()
        rows = rows or max(
            (4 << 20) * len(self) // max(self.nbytes, self.size * self.dtype.itemsize), 1
        )
        chunks = self.chunks(size=min(rows, len(self)) * math.prod(self.shape[1:]))
        return (chunk.reshape(-1, *self.shape[1:]) for chunk in chunks)

    def __repr__(self) -> str:
        return f"<tfckpt.Array {self.name!r} shape={self.shape} dtype={self.dtype_name}>"
