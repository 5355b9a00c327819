"""Our table's time and memory at ten times the keys, beside its own at the usual size."""

from collections.abc import Iterator

import numpy as np

import tensorflow_ckpt_ops as ckpt
from benchmarks import data
from benchmarks.measure import added_memory, race
from benchmarks.report import Row
from benchmarks.tables import LINES, ours


def _fill(count: int) -> tuple[float, int]:
    path = data.vocabulary(count)

    def fill() -> ckpt.StaticHashTable:
        return ours(ckpt.TextFileInitializer(path, *LINES))

    def check(table: ckpt.StaticHashTable) -> None:
        if table.size() != count or table.lookup(data.tokens(np.array([count - 1]))) != count - 1:
            raise AssertionError("the table lacks some keys")

    return race({"ours": fill}, 3, check)["ours"], added_memory(fill)


def run(scale: float) -> Iterator[Row]:
    # It has its own factor of ten, and a hundred would not fit in memory.
    if scale > 1:
        return
    count = int(5_000_000 * scale)
    small, large, peer = _fill(count), _fill(10 * count), f"ten times ours for {count:,}"
    yield Row(f"Fill {10 * count:,} keys from a text file", large[0], peer, 10 * small[0])
    yield Row("Its private memory", large[1], peer, 10 * small[1], unit="B")
