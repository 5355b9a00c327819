"""Columns that are in no file's rows: pandas's RangeIndex, and the partitions of a folder."""

import dataclasses
import re
import urllib.parse
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tfckpt._tabular.columns import Column, Holds, Implied
from tfckpt._tabular.parts import Batches, Part

Cells = Callable[[int, int], Any]
"""From a first row and a count."""


class _WithColumn:
    def __init__(self, part: Part, column: Column, cells: Cells) -> None:
        self._part, self._column, self._cells = part, column, cells
        self.table = dataclasses.replace(part.table, columns=[*part.table.columns, column])
        self.first_row, self.ranges = part.first_row, part.ranges

    def stretches(self, columns: Sequence[Column], row_bytes: int) -> list[tuple[int, Batches]]:
        if [column.name for column in columns] != [self._column.name]:
            return self._part.stretches(columns, row_bytes)

        def batches(row: int, counted: Batches) -> Iterator[Any]:
            for count in map(len, counted()):
                yield pa.record_batch({self._column.name: self._cells(row, count)})
                row += count

        stretches = self._part.stretches(self._part.table.columns[:1], 1 << 10)
        return [(row, partial(batches, row, counted)) for row, counted in stretches]


def _numbers_in(index: range, first: int, count: int) -> Any:
    wanted = index[first : first + count]
    return pa.array(np.arange(wanted.start, wanted.stop, wanted.step))


def _repeated(value: str | None, first: int, count: int) -> Any:
    return pa.repeat(pa.scalar(value, pa.string()), count)


def _partitions_of(path: str) -> dict[str, str | None]:
    return {
        name: None if value == "__HIVE_DEFAULT_PARTITION__" else urllib.parse.unquote(value)
        for name, value in re.findall("([^/=]+)=([^/]*)/", path)
    }


def with_implied_columns(parts: Sequence[Part]) -> list[Part]:
    partitions = [_partitions_of(part.table.path) for part in parts]
    varying = [
        name
        for name, value in partitions[0].items()
        if any(other.get(name) != value for other in partitions)
    ]
    wrapped = []
    for part, values in zip(parts, partitions, strict=True):
        stored = {column.name: column.holds for column in part.table.columns}
        has_keys = bool({Holds.TEXT, Holds.INTEGERS}.intersection(stored.values()))
        for name, index in part.ranges.items():
            only_counts = name is None and (has_keys or (index.start, index.step) == (0, 1))
            holds = Holds.NOTHING_LIKELY if only_counts else Holds.INTEGERS
            column = Column(name or "__index_level_0__", holds, implied=Implied.INDEX)
            if column.name not in stored:
                part = _WithColumn(part, column, partial(_numbers_in, index))
        for name in varying:
            column = Column(name, Holds.NOTHING_LIKELY, implied=Implied.PARTITION)
            if name not in stored:
                part = _WithColumn(part, column, partial(_repeated, values.get(name)))
        wrapped.append(part)
    return wrapped
