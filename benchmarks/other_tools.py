"""Packing 1 GB of Parquet, and the first rows of a PyTorch file."""

import os
import tempfile
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tensorflow_ckpt_ops as ckpt
import tfckpt
from benchmarks import data, in_new_process, torch_peer
from benchmarks.measure import added_memory, alternate, digest, relay, timed, warm
from benchmarks.report import Row


def _write_parquet(prefix: str, path: str) -> None:
    """With pyarrow's defaults, which are Snappy and a million rows in a group."""
    rows = np.asarray(tfckpt.open(prefix)["m"])
    keys = pa.array(data.tokens(np.arange(len(rows))).numpy(), pa.string())
    vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
    pq.write_table(pa.table({"id": keys, "embedding": vectors.cast(pa.list_(pa.float32()))}), path)


def _pack(path: str, prefix: str) -> float:
    return timed(lambda: ckpt.pack(path, prefix))[0]


def _memory(path: str, prefix: str) -> tuple[int, int]:
    return added_memory(lambda: ckpt.pack(path, prefix)), added_memory(lambda: pq.read_table(path))


def _write_as_many_bytes(prefix: str) -> float:
    size, block = os.path.getsize(prefix + data.SHARD), os.urandom(2 << 20)
    os.remove(prefix + data.SHARD), os.sync()
    with open(prefix + ".bytes", "wb", buffering=0) as file:
        start = time.perf_counter()
        for offset in range(0, size, len(block)):
            file.write(block)
            # This starts the write to the disk.
            os.posix_fadvise(file.fileno(), offset, len(block), os.POSIX_FADV_DONTNEED)
        os.fsync(file.fileno())
    return time.perf_counter() - start


def _read_in_batches(path: str) -> None:
    for _ in pq.ParquetFile(path).iter_batches(8192):
        pass


def _read(path: str, prefix: str) -> tuple[float, float]:
    batched = timed(lambda: _read_in_batches(path))[0]
    seconds, table = timed(lambda: pq.read_table(path))
    ours = tfckpt.open(prefix)
    values = table["embedding"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    keys = table["id"].cast(pa.binary()).to_numpy()
    if digest(values) != digest(ours["values"]) or (keys != ours["keys"][:]).any():
        raise AssertionError("the packed table differs from what pyarrow reads")
    return seconds, batched


def _parquet(matrix: str) -> Iterator[Row]:
    path = data.cached(matrix + ".parquet", partial(in_new_process, _write_parquet, matrix))
    runs = []
    for _ in range(3):
        with tempfile.TemporaryDirectory(dir=data.DIRECTORY) as folder:
            os.sync(), warm(path)
            packing = in_new_process(_pack, path, prefix := f"{folder}/t")
            reading = in_new_process(_read, path, prefix)
            runs.append([packing, *reading, _write_as_many_bytes(prefix)])
    with tempfile.TemporaryDirectory(dir=data.DIRECTORY) as folder:
        memory, their_memory = in_new_process(_memory, path, f"{folder}/t")
    ours, whole, batched, disk = np.median(runs, 0)
    costs = {"ours": ours, "pyarrow, in batches": batched, "read_table": whole}
    yield Row.of("Pack Parquet with string keys", costs, "read_table", at_least=0.7)
    yield Row("The same, beside the disk's rate", ours, "a bare write and sync", disk)
    yield Row("Its private memory", memory, "read_table", their_memory, unit="B", under=512e6)


def _pytorch(matrix: str) -> Iterator[Row]:
    batches = np.random.default_rng(0).integers(len(tfckpt.open(matrix)["m"]), size=(4, 4096))
    path = f"{matrix}{data.SHARD}.pt"
    plain = data.cached(f"{matrix}-plain.safetensors", lambda to: ckpt.extract(matrix, ["m"], to))
    with torch_peer.started("first_rows", matrix + data.SHARD, batches) as (expected, take_turn):
        for file in (path, plain):
            os.sync(), warm(file)

        def first_rows(file: str, ids: np.ndarray) -> np.ndarray:
            return tfckpt.open(file)["m"][ids]

        np.testing.assert_array_equal(first_rows(path, batches[0]), expected)
        ours, theirs = alternate(
            partial(torch_peer.turn, partial(first_rows, path), batches), take_turn
        )
    yield Row("Open a PyTorch file, then 4,096 rows", ours, "torch.load(mmap=True)", theirs)
    files = {"ours": path, "ours on safetensors": plain}
    times = relay({name: partial(first_rows, file, batches[0]) for name, file in files.items()}, 5)
    yield Row(
        "The same", times["ours"], "ours on safetensors", times["ours on safetensors"], at_least=1
    )


def run(scale: float) -> Iterator[Row]:
    if scale > 1:
        return
    matrix = data.matrix(int(4_000_000 * scale))
    yield from _parquet(matrix)
    if "TORCH_PYTHON" in os.environ:
        yield from _pytorch(matrix)
