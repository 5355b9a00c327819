"""What an expert would write without this package, given the offset of a matrix in its file."""

import importlib.util
import mmap
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from benchmarks import LIGHT

WIDTH = 64
_ROW_BYTES = 4 * WIDTH


def has_indexes() -> bool:
    """Whether FAISS and ScaNN take part. `make bench` installs them, and the tests do without."""
    return not LIGHT and bool(importlib.util.find_spec("scann"))


def import_faiss() -> ModuleType:
    """Its wheel's OpenBLAS takes narrow kernels on a CPU newer than itself, unless it is told."""
    flags = set(Path("/proc/cpuinfo").read_text().split())
    kernels = "SkylakeX" if "avx512vl" in flags else "Haswell" if "avx2" in flags else ""
    with mock.patch.dict(os.environ, {"OPENBLAS_CORETYPE": kernels} if kernels else {}):
        return importlib.import_module("faiss")


def threaded_read(file: str, offset: int = 0, size: int = 0) -> np.ndarray:
    """The whole matrix, unverified, by pread on every core into aligned huge pages."""
    size, step = size or os.path.getsize(file) - offset, 16 << 20
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    view = memoryview(memory)
    with open(file, "rb") as opened, ThreadPoolExecutor(os.cpu_count()) as pool:

        def read(start: int) -> int:
            return os.preadv(opened.fileno(), [view[start : start + step]], offset + start)

        if sum(pool.map(read, range(0, size, step))) != size:
            raise EOFError(file)
    return np.frombuffer(memory, np.float32).reshape(-1, WIDTH)


def bare_pass(file: str) -> Callable[[], int]:
    """A job that loads every mapped byte once, on every core, and so shows the memory's rate."""
    words = np.asarray(np.memmap(file, np.uint32, "r"))
    parts, pool = np.array_split(words, 4 * os.cpu_count()), ThreadPoolExecutor(os.cpu_count())
    return lambda: max(pool.map(np.max, parts))


def mapped_rows(
    file: str, ids: np.ndarray, offset: int = 0, advice: int = mmap.MADV_NORMAL
) -> np.ndarray:
    mapped = np.memmap(file, np.float32, "r", offset)
    mapped.base.madvise(advice)
    return np.asarray(mapped).reshape(-1, WIDTH).take(ids, 0)


def pread_rows(file: str, ids: np.ndarray, offset: int = 0, announce: bool = False) -> np.ndarray:
    """With `announce`, the disk is asked for every row before the first is read."""
    starts = (ids * _ROW_BYTES + offset).tolist()
    with open(file, "rb") as opened:
        descriptor = opened.fileno()
        for start in starts if announce else ():
            os.posix_fadvise(descriptor, start, _ROW_BYTES, os.POSIX_FADV_WILLNEED)
        rows = b"".join([os.pread(descriptor, _ROW_BYTES, start) for start in starts])
    return np.frombuffer(rows, np.float32).reshape(-1, WIDTH)


def first_rows(file: str, ids: np.ndarray, offset: int = 0) -> dict[str, Callable[[], np.ndarray]]:
    """The ways to open a warm file and read scattered rows."""
    return {
        "np.memmap": lambda: mapped_rows(file, ids, offset),
        "os.pread": lambda: pread_rows(file, ids, offset),
    }


def static_table(keys: tf.Tensor, values: tf.Tensor) -> tf.lookup.StaticHashTable:
    initializer = tf.lookup.KeyValueTensorInitializer(keys, values)
    return tf.lookup.StaticHashTable(initializer, -1, experimental_is_anonymous=True)


def dense_table(keys: tf.Tensor, values: tf.Tensor) -> tf.lookup.experimental.DenseHashTable:
    """Stock's open-addressing table, with enough buckets that it never grows."""
    markers = ("<empty>", "<deleted>") if keys.dtype == tf.string else (-1, -2)
    table = tf.lookup.experimental.DenseHashTable(
        keys.dtype,
        values.dtype,
        -1,
        *markers,
        initial_num_buckets=1 << (len(keys) * 5 // 4).bit_length(),
        experimental_is_anonymous=True,
    )
    table.insert(keys, values)
    return table


def numbered_lines(path: str) -> tuple[tf.Tensor, tf.Tensor]:
    lines = tf.raw_ops.StringSplit(input=[tf.io.read_file(path)], delimiter="\n").values
    return lines, tf.range(len(lines), dtype=tf.int64)


def string_lookup(vocabulary: str) -> keras.layers.StringLookup:
    """One that reads the file. Stock would reuse any table that was once filled from that path."""
    with tempfile.TemporaryDirectory() as directory:
        os.symlink(vocabulary, link := os.path.join(directory, "vocabulary.txt"))
        return keras.layers.StringLookup(vocabulary=link, num_oov_indices=0)
