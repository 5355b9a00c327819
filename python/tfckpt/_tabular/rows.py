"""The keys and values of several files, each in a pass of its own, as packing.cc takes them."""

import bisect
import contextlib
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfckpt._errors import DataLossError
from tfckpt._tabular import cells, files
from tfckpt._tabular.columns import Column, Implied, Names
from tfckpt._tabular.implied_columns import with_implied_columns
from tfckpt._tabular.parts import ArrowPart, Batches, ParquetPart, Part, TextPart
from tfckpt._tabular.read_ahead import read_ahead
from tfckpt._tabular.text_layout import TextLayout

_BATCHES_AHEAD = 48
_KEY_BYTES = 32


def _parts(paths: Sequence[str], header: bool | None) -> list[Part]:
    """Text files without rows are left out."""
    kinds = {files.kind_of(path) or files.TEXT: path for path in paths}
    if len(kinds) > 1:
        named = " and ".join(f"{path!r} is {kind}" for kind, path in kinds.items())
        raise ValueError(f"the files of one table must be of one kind, but {named}")
    if files.TEXT not in kinds:
        return list(map(ParquetPart if files.PARQUET in kinds else ArrowPart, paths))
    parts: list[Part] = []
    for path in paths:
        first = parts[0].table if parts else None
        if layout := TextLayout.of(path, header):
            if first and not first.has_names and len(layout.table.columns) != len(first.columns):
                raise ValueError(f"{path!r} has another number of columns than {first.path!r}")
            parts.append(TextPart(layout))
    return parts


class Rows:
    """`count` is known once `key_blocks` has been read, which comes first also without keys."""

    def __init__(
        self,
        paths: Sequence[str],
        keys: str | None,
        values: Names | None,
        header: bool | None,
        wants_keys: bool,
        progress: Callable[[float], None],
    ) -> None:
        self._revisions = {path: files.revision_of(path) for path in paths}
        stored, self._progress = _parts(paths, header), progress
        self._empty = ValueError(f"{paths[0]!r} has no rows")
        if not stored:
            raise self._empty
        self._parts = with_implied_columns(stored)
        self._key, self._columns = self._parts[0].table.choose(keys, values, wants_keys)
        self.is_text = isinstance(stored[0], TextPart)
        self.keys_were_text = self._key is not None and (
            self._key.implied is Implied.PARTITION or (self.is_text and not self._key.has_points)
        )
        names = [column.name for column in self._columns]
        for part in self._parts:
            part.table.find(names + ([self._key.name] if self._key else []))
            key = self._key.name if self._key else None
            if values is None and len(part.table.choose(key, None, False)[1]) > len(names):
                raise ValueError(
                    f"{part.table.path!r} has more columns of values than {paths[0]!r}"
                )
        for part in stored:
            if isinstance(part, TextPart):
                part.numbers = set(names if len(names) > 1 or self._columns[0].is_number else [])
                part.numbers |= {self._key.name} if self._key and self._key.has_points else set()

        first = self._first(self._columns, partial(cells.values_of, row_shape=None))
        self.dtype: str = first.dtype.name
        self.row_shape: tuple[int, ...] = first.shape[1:]
        self._row_bytes: int = first[:1].nbytes
        self.key_dtype = self._first([self._key], self._dtype_of_keys) if self._key else None
        self.count = 0
        # The first row of each part, among all.
        self._starts: list[int] = []

    @staticmethod
    def _dtype_of_keys(batch: Any) -> str:
        field = batch.schema.field(0)
        if (dtype := cells.key_dtype(field.type)) is None:
            raise cells.BadRow(
                0, f"keys are strings or integers, but {field.name!r} holds {field.type}"
            )
        return dtype

    def _first(self, columns: Sequence[Column], convert: Callable[[Any], Any]) -> Any:
        for part in self._parts:
            for before, batches in part.stretches(columns, 1 << 20):
                with contextlib.closing(self._converted(part, before, batches, convert)) as blocks:
                    for _, _, block in blocks:
                        return block
        raise self._empty

    @staticmethod
    def _converted(
        part: Part, row: int, batches: Batches, convert: Callable[[Any], Any]
    ) -> Generator[tuple[Part, int, Any], None, None]:
        for batch in filter(len, batches()):
            try:
                yield part, len(batch), convert(batch)
            except cells.BadRow as bad:
                number = part.first_row + row + bad.args[0]
                raise ValueError(f"{part.table.path!r}, row {number}: {bad.args[1]}") from None
            row += len(batch)

    def _pass(
        self, columns: Sequence[Column], row_bytes: int, convert: Callable[[Any], Any]
    ) -> Iterator[tuple[Part, int, Any]]:
        jobs = (
            partial(self._converted, part, before, batches, convert)
            for part in self._parts
            for before, batches in part.stretches(columns, row_bytes)
        )
        # A reader holds a page of each column.
        threads = 1 if len(columns) > 32 else min(len(os.sched_getaffinity(0)), 4)
        yield from read_ahead(jobs, threads, _BATCHES_AHEAD // max(threads, 2))
        for path, revision in self._revisions.items():
            if files.revision_of(path) != revision:
                raise DataLossError(f"{path!r} changed while it was read")

    def _keys_of(self, batch: Any) -> Any:
        if ((dtype := self._dtype_of_keys(batch)) == "string") != (self.key_dtype == "string"):
            raise cells.BadRow(0, f"its keys are {dtype}, and those before it {self.key_dtype}")
        return cells.keys_of(batch, str(self.key_dtype))

    def key_blocks(self) -> Iterator[Any]:
        counts = dict.fromkeys(self._parts, 0)
        if self._key:
            blocks = self._pass([self._key], _KEY_BYTES, self._keys_of)
        else:
            blocks = self._pass(self._columns[:1], self._row_bytes, lambda _: None)
        for part, count, keys in blocks:
            counts[part] += count
            if keys is not None:
                yield keys
        *self._starts, self.count = np.cumsum([0, *counts.values()]).tolist()

    def _values_of(self, batch: Any) -> NDArray[Any]:
        values = cells.values_of(batch, self.row_shape)
        if values.shape[1:] != self.row_shape or not np.can_cast(values.dtype, self.dtype):
            found, before = (
                f"{values.dtype}{[*values.shape[1:]]}",
                f"{self.dtype}{[*self.row_shape]}",
            )
            raise cells.BadRow(0, f"its values are {found}, and those before it {before}")
        return np.ascontiguousarray(values, self.dtype)

    def value_blocks(self) -> Iterator[NDArray[Any]]:
        done, ends = 0, dict(zip(self._parts, [*self._starts[1:], self.count], strict=True))
        starts = dict(zip(self._parts, self._starts, strict=True))
        for part, count, values in self._pass(self._columns, self._row_bytes, self._values_of):
            if not starts[part] <= done <= ends[part] - count:
                break
            yield values
            self._progress((done := done + count) / self.count)
        else:
            if done == self.count:
                return
        raise DataLossError(
            f"{self.place(done)}: the file is damaged, or changed while it was read"
        )

    def place(self, row: int) -> str:
        number = bisect.bisect_right(self._starts, row) - 1
        part = self._parts[number]
        return f"{part.table.path!r}, row {part.first_row + row - self._starts[number]}"
