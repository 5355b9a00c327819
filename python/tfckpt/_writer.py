"""Writes a checkpoint, a block of rows at a time."""

import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfckpt import _names
from tfckpt._array import Array
from tfckpt._checkpoint import Path
from tfckpt._dtypes import dtype_name, numpy_dtype
from tfckpt._loader import native_module


def _as_array(values: Any) -> NDArray[Any]:
    """NumPy's own types for text would drop the NULs at the end of a string."""
    if isinstance(values, np.ndarray):
        return values
    array = np.asarray(values)
    return np.array(values, object) if array.dtype.kind in "SU" else array


def _converted(block: NDArray[Any], dtype: np.dtype[Any], name: object) -> Any:
    """Floats may be rounded. No other value may change."""
    if (block.dtype.kind in "OSUT") != (dtype.kind == "O") or (
        block.dtype.kind == "c" != dtype.kind
    ):
        raise TypeError(f"tensor {name!r} cannot take a block of {block.dtype}")
    if dtype.kind == "O":
        texts = block.ravel().tolist()
        if not all(isinstance(text, str | bytes) for text in texts):
            raise TypeError(f"tensor {name!r} takes only str and bytes")
        return list(map(_names.encode, texts))
    with np.errstate(all="ignore"):
        cast = np.ascontiguousarray(block, dtype)
        if block.dtype != dtype:
            exact = dtype.kind == "b" or "int" in dtype.name
            lost = cast != block if exact else np.isfinite(block) & ~np.isfinite(cast)
            if lost.any():
                value = block.ravel()[lost.argmax()]
                raise ValueError(f"tensor {name!r} is {dtype}, which cannot hold {value}")
    return cast


def _checked(
    blocks: Iterable[Any], shape: tuple[int, ...], dtype: np.dtype[Any], name: object
) -> Iterator[Any]:
    rows, expected = 0, shape[0] if shape else 1
    for given in blocks:
        block = _as_array(given)
        if block.shape[1:] != shape[1:] or block.ndim != len(shape):
            raise ValueError(
                f"tensor {name!r} has shape {shape}, so a block of shape {block.shape} "
                "does not hold whole rows of it"
            )
        if (rows := rows + (len(block) if shape else 1)) > expected:
            raise ValueError(f"tensor {name!r} has {expected} rows, but got at least {rows}")
        if block.size:
            yield _converted(block, dtype, name)
        del given, block
    if rows < expected:
        raise ValueError(f"tensor {name!r} has {expected} rows, but got only {rows}")


class Writer:
    """A checkpoint that appears whole when its `with` block ends, or after an error not at all."""

    def __init__(self, path: Path, metadata: Mapping[str, str] | None = None) -> None:
        self._path = os.fsencode(path)
        self._notes = dict(metadata or {})
        self._native: Any = None
        self._whole = True

    def write(
        self, name: _names.Name, shape: Sequence[int], dtype: Any, blocks: Iterable[Any]
    ) -> None:
        """Streams one tensor now.

        Args:
            name: Its key.
            shape: Its whole shape.
            dtype: A NumPy or TensorFlow dtype, or the name of one.
            blocks: Arrays of whole rows, which add up to `shape`.
        """
        if self._native is None:
            raise ValueError(
                "the writer is closed; use it inside `with tfckpt.create(path) as out`"
            )
        self._whole, was_whole = False, self._whole
        dims, stored = tuple(map(operator.index, shape)), dtype_name(dtype)
        checked = _checked(blocks, dims, numpy_dtype(stored), name)
        self._native.write(_names.encode(name), stored, dims, lambda: next(checked, None))
        self._whole = was_whole

    def __setitem__(self, name: _names.Name, values: Any) -> None:
        """Writes an array, or streams one that is stored."""
        if isinstance(values, Array):
            self.write(name, values.shape, values.dtype_name or values.dtype, values.blocks())
        else:
            array = _as_array(values)
            self.write(name, array.shape, array.dtype, [array])

    def __enter__(self) -> Self:
        self._native, self._whole = native_module().Writer(self._path, self._notes), True
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        native, self._native = self._native, None
        try:
            if kind is None and not self._whole:
                raise ValueError("nothing was written, since a tensor failed before")
            if kind is None:
                native.commit()
        finally:
            native.close()


def create(path: Path, metadata: Mapping[str, str] | None = None) -> Writer:
    """Writes a checkpoint in bounded memory, inside a `with` block.

    Args:
        path: A V2 checkpoint's prefix, or a name that ends in `.safetensors`.
        metadata: Text for a safetensors file to carry. A V2 checkpoint has no place for it.

    >>> with tfckpt.create("doubled") as out, tfckpt.open("model") as model:
    ...     rows = model["embedding"]
    ...     out.write("embedding", rows.shape, rows.dtype, (2 * block for block in rows.blocks()))
    >>> tfckpt.open("doubled")["embedding"][1].tolist()
    [8.0, 10.0, 12.0, 14.0]
    """
    return Writer(path, metadata)
