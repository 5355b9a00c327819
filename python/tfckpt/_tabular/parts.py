"""One file of a table, as batches of the columns that are wanted."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet

from tfckpt._errors import DataLossError, OutOfMemoryError
from tfckpt._tabular import files
from tfckpt._tabular.columns import Column, Holds, Table
from tfckpt._tabular.text_layout import TextLayout

Batches = Callable[[], Iterator[Any]]
_BATCH_BYTES = 2 << 20


class Part(Protocol):
    table: Table
    first_row: int
    """The number that people know its first row by."""
    ranges: dict[str | None, range]
    """The index that pandas keeps in the metadata alone, by its name."""

    def stretches(self, columns: Sequence[Column], row_bytes: int) -> list[tuple[int, Batches]]:
        """What can be read side by side, each with the number of rows before it."""


def stored_type(kind: Any) -> Any:
    while isinstance(kind, pa.BaseExtensionType) or pa.types.is_dictionary(kind):
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind.storage_type
    return kind


def element_type(kind: Any) -> Any:
    """Of a list, or of Spark ML's vector. Otherwise None."""
    kind = stored_type(kind)
    if pa.types.is_struct(kind) and kind.names == ["type", "size", "indices", "values"]:
        kind = kind.field("values").type
    return kind.value_type if pa.types.is_nested(kind) and hasattr(kind, "value_type") else None


def is_text(kind: Any) -> bool:
    return bool(re.search("^(large_|fixed_size_)?(string|binary)", str(stored_type(kind))))


def _holds(kind: Any) -> Holds:
    if (element := element_type(kind)) is not None:
        return Holds.VECTORS if pa.types.is_floating(element) else Holds.NOTHING_LIKELY
    if pa.types.is_integer(stored_type(kind)):
        return Holds.INTEGERS
    if pa.types.is_floating(stored_type(kind)):
        return Holds.FLOATS
    return Holds.TEXT if is_text(kind) else Holds.NOTHING_LIKELY


def _typed_table(path: str, schema: Any) -> Table:
    return Table(path, [Column.named(f.name, _holds(f.type)) for f in schema], is_typed=True)


def _ranges_of(schema: Any, rows: Callable[[], int]) -> dict[str | None, range]:
    """Like pandas, it ignores a range that another tool has left over fewer rows."""
    try:
        index = schema.pandas_metadata["index_columns"][0]
        found = range(index["start"], index["stop"], index["step"])
        name = None if index["name"] is None else str(index["name"])
    except (LookupError, TypeError, ValueError):
        return {}
    return {name: found} if len(found) == rows() else {}


@contextlib.contextmanager
def _opened(path: str, kind: str, open_local: Callable[[str], Any]) -> Iterator[Any]:
    """Names the file in pyarrow's errors."""
    with open_local(path) if files.is_local(path) else files.open_bytes(path) as file:
        try:
            yield file
        except pa.ArrowNotImplementedError as error:
            raise NotImplementedError(f"pyarrow cannot read {path!r}: {error}") from None
        except MemoryError as error:
            raise OutOfMemoryError(f"{path!r} is damaged, or needs more memory: {error}") from None
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if getattr(error, "errno", None):
                raise
            raise DataLossError(f"{path!r} is not a whole {kind} file: {error}") from None


class ParquetPart:
    first_row = 0

    def __init__(self, path: str) -> None:
        self._open = partial(_opened, path, files.PARQUET, pa.OSFile)
        with self._open() as file:
            reader = pa.parquet.ParquetFile(file)
            self.table = _typed_table(path, reader.schema_arrow)
            self.ranges = _ranges_of(reader.schema_arrow, lambda: reader.metadata.num_rows)

    def stretches(self, columns: Sequence[Column], row_bytes: int) -> list[tuple[int, Batches]]:
        with self._open() as file:
            metadata = pa.parquet.read_metadata(file)
        names, rows = [column.name for column in columns], max(_BATCH_BYTES // row_bytes, 1)
        # Without a buffer, pyarrow would read a whole row group at once.
        options = {"buffer_size": max((4 << 20) // len(names), 1 << 14), "pre_buffer": False}

        def batches(group: int) -> Iterator[Any]:
            with self._open() as file:
                reader = pa.parquet.ParquetFile(
                    file, metadata=metadata, page_checksum_verification=True, **options
                )
                for batch in reader.iter_batches(rows, [group], names, use_threads=False):
                    yield batch.select(names)

        found, before = [], 0
        for group in range(metadata.num_row_groups):
            found.append((before, partial(batches, group)))
            before += metadata.row_group(group).num_rows
        return list(found)


class ArrowPart:
    """Arrow's file, which Feather is, or its stream."""

    first_row = 0

    def __init__(self, path: str) -> None:
        if (head := files.head_of(path)).startswith(b"FEA1"):
            raise ValueError(
                f"{path!r} is in the first version of Feather. Convert it with "
                '`pandas.read_feather(path).to_parquet("rows.parquet")`'
            )
        self._reader = pa.ipc.open_file if head.startswith(b"ARROW1") else pa.ipc.open_stream
        self._open = partial(_opened, path, files.ARROW, pa.memory_map)
        with self._open() as file:
            reader = self._reader(file)
            self.table = _typed_table(path, reader.schema)
            count = getattr(reader, "count_rows", lambda: sum(map(len, reader)))
            self.ranges = _ranges_of(reader.schema, count)

    def stretches(self, columns: Sequence[Column], row_bytes: int) -> list[tuple[int, Batches]]:
        names, rows = [column.name for column in columns], max(_BATCH_BYTES // row_bytes, 1)
        fields = [n for n, column in enumerate(self.table.columns) if column.name in names]

        def batches() -> Iterator[Any]:
            with self._open() as file:
                reader = self._reader(file, options=pa.ipc.IpcReadOptions(included_fields=fields))
                if hasattr(reader, "get_batch"):
                    reader = map(reader.get_batch, range(reader.num_record_batches))
                for batch in reader:
                    # The format trusts its offsets.
                    batch.validate(full=True)
                    for first in range(0, len(batch), rows):
                        yield batch.slice(first, rows).select(names)

        return [(0, batches)]


class TextPart:
    """Numbers come as float64, and all other cells as bytes."""

    def __init__(self, layout: TextLayout, numbers: Sequence[str] = ()) -> None:
        self._layout, self.table, self.numbers = layout, layout.table, set(numbers)
        self.first_row = layout.skipped_lines + 1
        self.ranges: dict[str | None, range] = {}

    def stretches(self, columns: Sequence[Column], row_bytes: int) -> list[tuple[int, Batches]]:
        names, last = [column.name for column in columns], self.table.columns[-1].name
        if self.table.has_names and last.isdigit() and not self.numbers.intersection(names):
            return [(0, partial(self._batches_below_one_header, names[0], last))]
        return [(0, partial(self._batches, names))]

    def _batches_below_one_header(self, keys: str, last: str) -> Iterator[Any]:
        """In files that were joined, a header of numbers would pass for a row."""
        row = self.first_row
        for batch in self._batches([*{keys: 0, last: 0}]):
            for n in pa.compute.indices_nonzero(pa.compute.equal(batch[keys], keys.encode())):
                if batch[last][n.as_py()].as_py() in (float(last), last.encode()):
                    raise ValueError(
                        f"{self.table.path!r}, row {row + n.as_py()} repeats the header"
                    )
            row += len(batch)
            yield batch.select([keys])

    def _batches(self, wanted: list[str]) -> Iterator[Any]:
        path, dialect, ragged = self.table.path, self._layout.dialect, list[Any]()
        names = [c.name if c.name in wanted else f"\0{n}" for n, c in enumerate(self.table.columns)]

        def on_ragged(row: Any) -> str:
            if row.text.strip(" \t\x1a"):
                ragged.append(row)
            return "error" if ragged else "skip"

        parsing = pa.csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char=dialect.quoted and '"',
            newlines_in_values=dialect.quoted,
            invalid_row_handler=on_ragged,
        )
        reading = pa.csv.ReadOptions(
            use_threads=False, skip_rows=self._layout.skipped_lines, column_names=names
        )
        converting = pa.csv.ConvertOptions(
            column_types={n: pa.float64() if n in self.numbers else pa.binary() for n in wanted},
            include_columns=wanted,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            decimal_point=dialect.decimal_point,
        )
        try:
            with (
                files.open_text(path) as file,
                pa.csv.open_csv(file, reading, parsing, converting) as reader,
            ):
                yield from reader
        except pa.ArrowInvalid as error:
            raise ValueError(self._explained(str(error), ragged)) from None

    def _explained(self, message: str, ragged: list[Any]) -> str:
        path = self.table.path
        if ragged:
            row = ragged[0]
            return (
                f"{path!r}, row {row.number}: it has {row.actual_columns} columns, and the rows "
                f"before it have {row.expected_columns}"
            )
        bad = re.search(r"column #([0-9]+): Row #([0-9]+): .*invalid value ('.*')", message, re.S)
        if bad is None:
            return f"{path!r}: {message}"
        name = self.table.columns[int(bad[1])].name
        return f"{path!r}, row {bad[2]}: the column {name!r} has {bad[3][:80]}, which is no number"
