"""A NumPy index as the kinds and bounds that cc/read/subscript.h takes."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

_OMITTED = -(2**63)


def terms_of(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def is_basic(term: Any) -> bool:
    if isinstance(term, bool):
        return False
    return term is None or term is Ellipsis or isinstance(term, slice | int | np.integer)


def clamp(bound: Any) -> int:
    """The nearest int64 that does not mean "omitted"."""
    return max(_OMITTED + 1, min(operator.index(bound), 2**63 - 1))


def encode(terms: Iterable[Any], convert: Callable[[Any], Any] = clamp) -> tuple[str, list[Any]]:
    """`convert` turns each integer of the index into a bound."""
    kinds, bounds = "", []
    for term in terms:
        if term is None or term is Ellipsis:
            kinds += "n" if term is None else "."
        elif isinstance(term, slice):
            if isinstance(term.step, int | np.integer) and term.step == 0:
                raise ValueError("slice step cannot be zero")
            kinds += "s"
            parts = (term.start, term.stop, term.step)
            bounds += [_OMITTED if part is None else convert(part) for part in parts]
        else:
            kinds += "i"
            bounds.append(convert(term))
    return kinds, bounds
