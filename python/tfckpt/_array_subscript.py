"""NumPy's array indices, reduced to one basic read and an index into its result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfckpt._subscript import is_basic


def as_index_array(term: Any) -> NDArray[Any]:
    """An array of bools, or of int64."""
    array = np.asarray(term)
    if array.dtype == bool:
        return array
    if array.size and array.dtype.kind not in "iu":
        raise IndexError(
            "only integers, slices, ..., None and integer or boolean arrays are indices"
        )
    if array.dtype == np.uint64:
        array = np.minimum(array, np.uint64(2**63 - 1))
    return np.asarray(array, np.int64)


def _axes_taken(term: Any) -> int:
    if term is None or term is Ellipsis:
        return 0
    return int(term.ndim) if isinstance(term, np.ndarray) and term.dtype == bool else 1


def split(terms: Sequence[Any], shape: Sequence[int]) -> tuple[list[Any], tuple[Any, ...]]:
    """A term for each axis, of which only the first may be an array, and what to apply after.

    Arrays on the first axis read just their rows; on others, the span that they cover.
    """
    terms = [term if is_basic(term) else as_index_array(term) for term in terms]
    spare = len(shape) - sum(map(_axes_taken, terms))
    if spare < 0 or sum(term is Ellipsis for term in terms) > 1:
        raise IndexError(f"too many indices for shape {tuple(shape)}")
    read: list[Any] = []
    after: list[Any] = []
    for term in terms:
        if isinstance(term, slice):
            read.append(term)
            after.append(slice(None))
        elif _axes_taken(term) == 0:
            read += [slice(None)] * (spare if term is Ellipsis else 0)
            after.append(term)
        else:
            for ids in _integer_arrays(np.asarray(term), shape, len(read)):
                if not read:
                    rows, positions = np.unique(ids, return_inverse=True)
                    read.append(rows)
                    after.append(positions.reshape(ids.shape))
                else:
                    low, high = (int(ids.min()), int(ids.max()) + 1) if ids.size else (0, 0)
                    read.append(slice(low, high))
                    after.append(ids - low)
    return read, tuple(after)


def _integer_arrays(term: NDArray[Any], shape: Sequence[int], axis: int) -> Sequence[NDArray[Any]]:
    """Non-negative indices, for each axis that the term takes."""
    if term.dtype == bool:
        if term.shape != tuple(shape[axis : axis + term.ndim]):
            raise IndexError(
                f"a mask of shape {term.shape} does not fit {tuple(shape)} at axis {axis}"
            )
        return np.nonzero(term)
    size = shape[axis]
    if (outside := term[(term < -size) | (term >= size)]).size:
        raise IndexError(f"index {outside[0]} is out of bounds for axis {axis} with size {size}")
    ids = term.astype(np.int64)
    return [np.where(ids < 0, ids + size, ids)]
