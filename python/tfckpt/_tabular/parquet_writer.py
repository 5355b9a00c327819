"""Writes tensors as the columns of a Parquet file."""

import contextlib
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from tfckpt._array import Array
from tfckpt._dtypes import native_dtype
from tfckpt._loader import native_module

_GROUP_BYTES = 32 << 20


def _is_utf8(array: Array) -> bool:
    try:
        for chunk in array.chunks():
            pa.array(chunk, pa.large_binary()).cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True


def _column_type(name: str, array: Array) -> Any:
    if (
        not array.shape
        or 0 in array.shape[1:]
        or array.dtype_name == "variant"
        or array.dtype.kind == "c"
    ):
        raise ValueError(
            f"a Parquet column cannot hold {name!r}, which is {array.dtype_name}"
            f"{list(array.shape)}; name the tensors that have a row for each key"
        )
    if array.dtype.kind == "O":
        kind = pa.string() if _is_utf8(array) else pa.binary()
    else:
        kind = pa.from_numpy_dtype(native_dtype(array.dtype))
    for size in reversed(array.shape[1:]):
        kind = pa.list_(kind, size)
    return kind


def _column(block: NDArray[Any], kind: Any) -> Any:
    if block.ndim == 1:
        return pa.array(block.astype(native_dtype(block.dtype), copy=False), kind)
    inner = _column(block.reshape(-1, *block.shape[2:]), kind.value_type)
    return pa.FixedSizeListArray.from_arrays(inner, type=kind)


def write_parquet(
    columns: Mapping[str, Array], path: str, progress: Callable[[float], None]
) -> None:
    """The file appears whole or not at all. A row of several values becomes a list."""
    schema = pa.schema({name: _column_type(name, array) for name, array in columns.items()})
    if len(counts := {len(array) for array in columns.values()}) != 1:
        lengths = ", ".join(f"{name!r} has {len(array)}" for name, array in columns.items())
        raise ValueError(f"the columns of a Parquet file need equally many rows, but {lengths}")
    count, done = counts.pop(), 0
    row_bytes = sum(
        math.prod(array.shape[1:]) * (64 if array.dtype.kind == "O" else array.dtype.itemsize)
        for array in columns.values()
    )
    passes = [array.blocks(max(_GROUP_BYTES // row_bytes, 1)) for array in columns.values()]
    # A dictionary never pays for unique keys or for floats.
    options = {"use_dictionary": False, "write_page_checksum": True}
    with contextlib.closing(native_module().Output(os.fsencode(path))) as file:
        with pa.parquet.ParquetWriter(pa.PythonFile(file, "w"), schema, **options) as out:
            for blocks in zip(*passes, strict=True):
                out.write_batch(pa.record_batch([*map(_column, blocks, schema.types)], schema))
                progress((done := done + len(blocks[0])) / max(count, 1))
        file.commit()
