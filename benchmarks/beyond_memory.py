"""A float32 matrix of 64 columns that is a third larger than memory. fio gives the disk's rates."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from benchmarks import data, peers
from benchmarks.measure import MemoryPeak, alternate, evict
from benchmarks.report import Row

_ROW_BYTES, _BATCH, _LABELS = 4 * peers.WIDTH, 4096, 1000


def _write(prefix: str, rows: int) -> None:
    """Row r holds r // 4096, and then r % 4096, both exactly."""

    def blocks() -> Iterator[np.ndarray]:
        block = np.random.default_rng(0).random((1 << 14, peers.WIDTH), np.float32)
        for start in range(0, rows, len(block)):
            block[:, 0], block[:, 1] = np.divmod(np.arange(start, start + len(block)), 4096)
            yield block[: rows - start]

    with tfckpt.create(prefix) as out:
        out.write("m", (rows, peers.WIDTH), np.float32, blocks())


def _ids_of(rows: tf.Tensor) -> tf.Tensor:
    return tf.cast(rows[:, 0], tf.int64) * 4096 + tf.cast(rows[:, 1], tf.int64)


def _disk(file: str, seconds: int, *options: str) -> dict[str, float]:
    """Without fio, the rates are unknown."""
    if not shutil.which("fio"):
        return {"iops": np.nan, "bw_bytes": np.nan}
    command = [
        "fio",
        "--name=disk",
        f"--filename={file}",
        "--readonly",
        "--direct=1",
        "--ioengine=io_uring",
    ]
    command += [
        f"--runtime={seconds}",
        "--ramp_time=3",
        "--group_reporting",
        "--output-format=json",
        *options,
    ]
    return json.loads(subprocess.check_output(command))["jobs"][0]["read"]


def _latencies(tensor: ckpt.CheckpointTensor, batches: np.ndarray) -> np.ndarray:
    times = []
    for ids in map(tf.constant, batches):
        start = time.perf_counter()
        rows = tensor.gather(ids)
        times.append(time.perf_counter() - start)
        np.testing.assert_array_equal(_ids_of(rows), ids)
    return np.array(times)


def _cold(prefix: str, rows: int, rng: np.random.Generator) -> Iterator[Row]:
    file, tensor = prefix + data.SHARD, ckpt.CheckpointReader(prefix)["m"]

    def our_turn() -> float:
        evict(file)
        return _latencies(tensor, rng.integers(0, rows, (100, _BATCH))).mean()

    def disks_turn() -> float:
        queues = ["--iodepth=128", "--iodepth_batch=32", f"--numjobs={os.cpu_count()}"]
        return _BATCH / _disk(file, 3, "--rw=randread", "--bs=4k", *queues)["iops"]

    # A shared disk's rate drifts by half within a minute.
    ours, disk = alternate(our_turn, disks_turn)
    yield Row("4,096 cold random rows", ours, "the disk, by fio", disk, at_least=0.8)
    evict(file)
    start, batches = time.perf_counter(), rng.integers(0, rows, (30, _BATCH))
    for ids in batches:
        np.testing.assert_array_equal(_ids_of(peers.pread_rows(file, ids, announce=True)), ids)
    theirs = (time.perf_counter() - start) / len(batches)
    yield Row(
        "The same", ours, "fadvise, pread", theirs, headline="Cold rows of a file beyond memory"
    )


def _pass(prefix: str, rows: int, shuffle: bool | str) -> tuple[float, int]:
    dataset = ckpt.CheckpointDataset(prefix, batch_size=_BATCH, shuffle=shuffle, seed=0)
    with MemoryPeak() as peak:
        start = time.perf_counter()
        total = dataset.reduce(
            np.int64(0), lambda total, batch: total + tf.reduce_sum(_ids_of(batch))
        )
        seconds = time.perf_counter() - start
    if total != rows * (rows - 1) // 2:
        raise AssertionError("the pass did not give each row once")
    return seconds, peak.bytes


def _passes(prefix: str, rows: int, rng: np.random.Generator) -> Iterator[Row]:
    tensor = ckpt.CheckpointReader(prefix)["m"]

    def skewed(count: int) -> np.ndarray:
        return (rng.zipf(1.2, (count, _BATCH)) % rows) * 2654435761 % rows

    _latencies(tensor, skewed(400))
    before = _latencies(tensor, skewed(300))
    rate = _disk(prefix + data.SHARD, 8, "--rw=read", "--bs=1m", "--iodepth=16")["bw_bytes"]
    in_order, _ = _pass(prefix, rows, shuffle=False)
    after = _latencies(tensor, skewed(300))
    for percent in (50, 99):
        yield Row(
            f"p{percent} of 4,096 skewed ids, after a pass",
            np.percentile(after, percent),
            "before it",
            np.percentile(before, percent),
        )
    yield Row(
        "In-order pass, verified",
        in_order,
        "the disk, by fio",
        rows * _ROW_BYTES / rate,
        at_least=0.7,
    )
    seconds, memory = _pass(prefix, rows, shuffle="blocks")
    yield Row("Block-shuffled pass", seconds, "ours in order", in_order, at_least=0.5)
    yield Row("Its private memory", memory, unit="B", under=512e6)
    for shuffle in ("blocks", True):
        batch = next(iter(ckpt.CheckpointDataset(prefix, batch_size=_BATCH, shuffle=shuffle)))
        seen = len(np.unique(_ids_of(batch) * _LABELS // rows))
        yield Row(
            f"Of {_LABELS:,} sorted labels, those in a batch with shuffle={shuffle!r}",
            seen,
            unit="",
        )


def _train(prefix: str, rows: int, rng: np.random.Generator) -> Iterator[Row]:
    # 48 steps touch 1.7 GB of rows and state.
    batches, times = rng.integers(0, rows, (48, 65_536)), []
    with MemoryPeak() as peak:
        table = ckpt.MutableEmbedding(
            ckpt.CheckpointReader(prefix)["m"],
            optimizer=keras.optimizers.Adagrad(),
            memory_limit=10**9,
            directory=os.path.dirname(prefix),
        )
        for ids in batches:
            start = time.perf_counter()
            table.apply_gradients(ids, table.lookup(ids) * (np.arange(peers.WIDTH) > 1))
            times.append(time.perf_counter() - start)
    np.testing.assert_array_equal(_ids_of(table.lookup(ids)), ids)
    yield Row("Train 65,536 cold rows, with memory_limit at 1 GB", float(np.mean(times)))
    yield Row("Its private memory", peak.bytes, unit="B", under=1.5e9)


def run(scale: float) -> Iterator[Row]:
    size = int(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 4 / 3 * min(scale, 1))
    data.DIRECTORY.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(data.DIRECTORY).free < 1.2 * size:
        print(f"Skipped: this suite needs {1.2 * size / 1e9:.0f} GB of free disk")
        return
    rows, rng = size // _ROW_BYTES, np.random.default_rng(0)
    with tempfile.TemporaryDirectory(dir=data.DIRECTORY) as folder:
        _write(prefix := f"{folder}/large", rows)
        for part in (_cold, _passes, _train):
            yield from (row for row in part(prefix, rows, rng) if not np.isnan(row.theirs))
