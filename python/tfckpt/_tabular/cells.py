"""From a batch of Arrow's columns to the arrays that the core takes."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfckpt._tabular.parts import element_type, is_text, stored_type


class BadRow(Exception):
    """Its arguments are a row within the batch, and what is wrong with that."""


def _numbers(array: Any) -> NDArray[Any]:
    """Without nulls. `to_numpy` would import pandas, which takes a quarter of a second."""
    return np.from_dlpack(array)


def _refuse(bad: Any, problem: str) -> None:
    if len(rows := np.flatnonzero(bad)):
        raise BadRow(int(rows[0]), problem)


def _without_nulls(array: Any, name: str) -> Any:
    while array.type != stored_type(array.type):
        array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array.storage
    if array.null_count:
        _refuse(array.is_null(), f"the column {name!r} is null or empty")
    return array


def key_dtype(kind: Any) -> str | None:
    if is_text(kind):
        return "string"
    kind = stored_type(kind)
    return None if not _is_number(kind) else "int32" if kind == pa.int32() else "int64"


def keys_of(batch: Any, dtype: str) -> Any:
    """Integers, or the offsets and the bytes of strings."""
    keys = _without_nulls(batch.column(0), name := batch.schema.names[0])
    if dtype != "string":
        integers = _numbers(keys)
        if integers.dtype.kind == "f":
            exact = np.abs(integers) < 2.0 ** (np.finfo(integers.dtype).nmant + 1)
            whole = exact & (integers == np.floor(integers))
            _refuse(~whole, f"keys are strings or integers, but the key in {name!r} is a float")
        _refuse(integers > np.iinfo(dtype).max, f"the key in {name!r} does not fit in {dtype}")
        return np.ascontiguousarray(integers, dtype)
    _, offsets, text = (keys := keys.cast(pa.large_binary())).buffers()
    return (
        np.frombuffer(offsets, np.int64)[keys.offset : keys.offset + len(keys) + 1],
        np.frombuffer(text or b"", np.uint8),
    )


def _parsed(cells: Any, name: str) -> Any:
    """Vectors as JSON, NumPy, Python or PostgreSQL print them."""
    text = cells.cast(pa.large_binary()).view(pa.large_string())
    if pc.any(pc.match_substring(text, "np.")).as_py():
        text = pc.replace_substring_regex(text, r"np\.float[0-9]+\(|\)", "")
    items = pc.ascii_split_whitespace(
        pc.ascii_trim(pc.replace_substring(text, ",", " "), "[](){} \t\r\n")
    )
    try:
        return items.cast(pa.large_list(pa.float64()))
    except pa.ArrowInvalid:
        for row in range(len(items)):
            try:
                items.slice(row, 1).flatten().cast(pa.float64())
            except pa.ArrowInvalid:
                cell = cells.slice(row, 1).cast(pa.large_binary())[0].as_py()
                if b"..." in cell:
                    raise BadRow(
                        row,
                        f"the vector in {name!r} was printed with '...' for most of its numbers",
                    ) from None
                raise BadRow(row, f"the column {name!r} has no vector, but {cell[:60]!r}") from None
        raise


def _vectors(cells: Any, name: str, width: int | None) -> NDArray[Any]:
    if is_text(cells.type):
        cells = _parsed(cells, name)
    elif pa.types.is_struct(cells.type):
        _refuse(
            cells.field("type").fill_null(0).to_numpy() != 1,
            f"the vector in {name!r} is sparse; apply Spark's vector_to_array to that column",
        )
        cells = _without_nulls(cells.field("values"), name)
    lengths = _numbers(pc.list_value_length(cells))
    width = int(lengths[0]) if width is None else width
    if (ragged := lengths != width).any():
        length = lengths[ragged.argmax()]
        _refuse(ragged, f"the vector in {name!r} has {length} values, and those before it {width}")
    _refuse(lengths == 0, f"the vector in {name!r} is empty")
    if (flat := cells.flatten()).null_count:
        nulls = np.reshape(flat.is_null(), (-1, width)).any(1)
        _refuse(nulls, f"the vector in {name!r} holds a null")
    return _numbers(flat).reshape(-1, width)


def _is_number(kind: Any) -> bool:
    return kind is not None and (pa.types.is_integer(kind) or pa.types.is_floating(kind))


def values_of(batch: Any, row_shape: tuple[int, ...] | None) -> NDArray[Any]:
    """`row_shape` is that of the rows before. One column of numbers gives scalars."""
    names = batch.schema.names
    columns = list(map(_without_nulls, batch.columns, names))
    kind = columns[0].type
    if len(columns) == 1 and (is_text(kind) or _is_number(element_type(kind))):
        return _vectors(columns[0], names[0], row_shape[0] if row_shape else None)
    for name, column in zip(names, columns, strict=True):
        if not _is_number(column.type):
            raise BadRow(0, f"the column {name!r} holds {column.type}, not numbers")
    numbers = list(map(_numbers, columns))
    return np.stack(numbers, 1) if len(numbers) > 1 else numbers[0]
