"""Bags of ids, as `Array.pool` takes them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def integers(given: Any) -> NDArray[np.int64]:
    array = np.asarray(given)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"ids and splits must be integers, not {array.dtype}")
    return np.asarray(array, np.int64, order="C")


def _is_bag(given: Any) -> bool:
    is_scalar = isinstance(given, str | bytes) or getattr(given, "shape", None) == ()
    return hasattr(given, "__len__") and not is_scalar


def uneven_lengths(bags: Any) -> list[int] | None:
    """The length of each bag, for a list of bags that no array could hold."""
    if not isinstance(bags, list | tuple) or not all(map(_is_bag, bags)):
        return None
    lengths = [len(bag) for bag in bags]
    has_sets = any(isinstance(bag, set | frozenset) for bag in bags)
    return lengths if len(set(lengths)) > 1 or has_sets else None


def flattened(ids: Any, weights: Any) -> tuple[Any, Any, Any]:
    """Ids, weights and row splits. Only a list of uneven bags changes, and has splits."""
    if (lengths := uneven_lengths(ids)) is None:
        return ids, weights, None
    if weights is not None:
        if uneven_lengths(weights) != lengths:
            raise ValueError("weights must have the same lengths as the ids")
        weights = np.concatenate(weights)
    return np.concatenate([integers(bag) for bag in ids]), weights, np.cumsum([0, *lengths])
