"""A packed table, as a mapping from keys to NumPy values."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfckpt import _names
from tfckpt._checkpoint import Checkpoint, Path
from tfckpt._search import Searchable


class Table(Searchable, Mapping[Any, Any]):
    """A packed table that stays on disk. Threads may share it, and it can be pickled.

    String keys may be given as str or bytes. Iteration gives them as str, in stored order.

    Attributes:
        checkpoint: The same files, as the arrays "keys" and "values".
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self._index: Any = checkpoint._native.key_index()
        self._stored_keys, self._stored_values = checkpoint["keys"], checkpoint["values"]

    def _rows(self, keys: Any) -> NDArray[np.int64]:
        if self._index is None:
            raise ValueError("the table is closed")
        dtype = self._stored_keys.dtype
        given = np.asarray(keys, object if dtype.kind == "O" else None)
        if dtype.kind == "O":
            return np.reshape(self._index.find(given.ravel().tolist()), given.shape)
        if given.size and given.dtype.kind not in "iu":
            raise TypeError(f"the table's keys are {dtype}, not {given.dtype}")
        narrow = np.ascontiguousarray(given, dtype).reshape(given.shape)
        return np.where(narrow == given, self._index.find(narrow.ravel()).reshape(given.shape), -1)

    def lookup(self, keys: Any, default: Any = None) -> NDArray[Any]:
        """The values of a key, or of a list or array of keys.

        Args:
            keys: Strings or integers, in any shape.
            default: The value of a missing key. A scalar fills a vector. Without it, a missing key
                is a KeyError.
        """
        rows = self._rows(keys)
        missing = rows < 0
        if not missing.any():
            return np.asarray(self._stored_values[rows.ravel()]).reshape(
                rows.shape + self._stored_values.shape[1:]
            )
        if default is None:
            raise KeyError(np.asarray(keys, object)[missing][0])
        shape, dtype = rows.shape + self._stored_values.shape[1:], self._stored_values.dtype
        values = (
            self._stored_values[np.maximum(rows, 0).ravel()]
            if len(self)
            else np.empty(shape, dtype)
        )
        values = values.reshape(shape)
        values[missing] = _names.encode(default) if isinstance(default, str) else default
        return values

    def _searched(self) -> Any:
        return self._stored_values

    def _rows_named(self, names: Any, padded: bool) -> NDArray[np.int64]:
        rows, is_text = self._rows(names), self._stored_keys.dtype.kind == "O"
        padding = self._rows("" if is_text else -1) if padded else -1
        return np.where(rows == padding, -1, rows)

    def _names_of(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        is_text, found = self._stored_keys.dtype.kind == "O", rows >= 0
        names = np.full(rows.shape, "" if is_text else -1, self._stored_keys.dtype)
        keys = self._stored_keys[rows[found]]
        names[found] = np.frompyfunc(_names.decode, 1, 1)(keys) if is_text else keys
        return names

    def __getitem__(self, key: Any) -> Any:
        if not self._is_key(key) or (row := int(self._rows(key))) < 0:
            raise KeyError(key)
        return self._stored_values[row]

    def __contains__(self, key: object) -> bool:
        return self._is_key(key) and bool(self._rows(key) >= 0)

    def _is_key(self, key: object) -> bool:
        if self._stored_keys.dtype.kind == "O":
            return isinstance(key, str | bytes)
        return (
            isinstance(key, int | np.integer)
            and not isinstance(key, bool)
            and -(2**63) <= int(key) < 2**63
        )

    def __iter__(self) -> Iterator[Any]:
        for chunk in self._stored_keys.chunks():
            yield from map(_names.decode, chunk) if chunk.dtype.kind == "O" else chunk.tolist()

    def __len__(self) -> int:
        return len(self._stored_keys)

    # Mapping's would read every value.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def close(self) -> None:
        self._index = None
        self.checkpoint.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.checkpoint,)

    def __repr__(self) -> str:
        values = f"{self._stored_values.dtype_name}{list(self._stored_values.shape[1:])}"
        return f"<tfckpt.Table {self.checkpoint.path!r}: {len(self):,} keys to {values}>"


def open_table(path: Path, verify: bool = True) -> Table:
    """Opens a packed table, without loading it. Processes share its pages.

    `verify` is as for `open`.
    """
    return Table(Checkpoint(path, verify))
