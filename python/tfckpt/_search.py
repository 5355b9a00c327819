"""`top_k`, for arrays and for tables."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfckpt._bags import uneven_lengths

RowsOf = Callable[[Any, bool], NDArray[np.int64]]
"""From keys to their rows or -1. With True, -1 and the empty string are padding."""


def _listed(given: Any) -> Any:
    return list(given) if isinstance(given, set | frozenset) else given


def _exclusions(given: Any, rows_of: RowsOf) -> tuple[Any, Any]:
    if given is None:
        return None, None
    if (lengths := uneven_lengths(given)) is None:
        return rows_of(_listed(given), True), None
    return rows_of([key for each in given for key in each], False), np.cumsum([0, *lengths])


def _allowed(given: Any, rows_of: RowsOf) -> Any:
    if given is None:
        return None
    first = next(iter(given), None) if isinstance(given, list | tuple) else given
    if isinstance(first, bool) or getattr(first, "dtype", None) in (np.dtype(bool), "bool"):
        return np.require(given, bool, "C")
    return np.require(rows_of(_listed(given), False), np.int64, ["C", "A"])


class Searchable:
    """Rows that can be searched."""

    __slots__ = ()

    def top_k(
        self,
        queries: Any,
        k: int,
        metric: str = "dot",
        *,
        exclude: Any = None,
        allow: Any = None,
        bias: Any = None,
        recall: float | None = None,
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """The scores and the `k` best rows for each query, the best first.

        A table takes and gives keys, and an array row numbers. The rest is as for `top_k` in
        tensorflow_ckpt_ops.

        Args:
            queries: One vector of a row's shape, or a batch of them.
            k: How many rows to find.
            metric: "dot", "cosine", or "l2" for the least squared distance.
            exclude: A list of rows for each query, of any length or padded with -1.
            allow: One list of rows, or a boolean for each row.
            bias: For "dot", a number for each row that is added to its score.
            recall: The share of the true `k` that is enough on average. It allows an index.
        """
        if metric not in ("dot", "cosine", "l2"):
            raise ValueError(f"metric must be 'dot', 'cosine' or 'l2'; got {metric!r}")
        array = self._searched()
        dtype = np.float32 if array.dtype == np.float32 or array.dtype.itemsize < 4 else np.float64
        filters = (
            *_exclusions(exclude, self._rows_named),
            _allowed(allow, self._rows_named),
            None if bias is None else np.require(bias, dtype, ["C", "A"]),
        )
        queries = np.require(queries, dtype, ["C", "A"])
        scores, rows = array._native.top_k(
            array._position,
            queries,
            operator.index(k),
            metric,
            filters,
            1 if recall is None else recall,
        )
        return scores, self._names_of(rows)

    def _searched(self) -> Any:
        """The Array."""
        raise NotImplementedError

    def _rows_named(self, names: Any, padded: bool) -> NDArray[np.int64]:
        raise NotImplementedError

    def _names_of(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        return rows
