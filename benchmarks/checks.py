"""What safety costs: the first check of 1 GB, and an export that is safe on the disk."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from benchmarks import data, in_new_process, keras_files
from benchmarks.measure import Job, added_memory, race, relay, rounds_at, warm
from benchmarks.report import Row

_THREADS = len(os.sched_getaffinity(0))


def _forgetting(job: Job) -> Job:
    """The same job where no check is remembered."""

    def run() -> Any:
        with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ):
            os.environ["XDG_CACHE_HOME"] = empty
            return job()

    return run


def _unchecked_reads(file: str) -> dict[str, Job]:
    """Each brings every byte to a core once, and keeps none."""
    size = os.path.getsize(file) // 8 // _THREADS * 8

    def by_pread(part: int) -> None:
        buffer = bytearray(1 << 18)
        with open(file, "rb", buffering=0) as opened:
            for offset in range(part * size, (part + 1) * size, len(buffer)):
                os.preadv(opened.fileno(), [buffer], offset)

    def by_mapping(part: int) -> None:
        np.bitwise_or.reduce(np.memmap(file, np.uint64, "r", part * size, size // 8))

    def on_threads(read: Any) -> Job:
        def run() -> None:
            with ThreadPoolExecutor(_THREADS) as threads:
                list(threads.map(read, range(_THREADS)))

        return run

    return {
        "pread on threads": on_threads(by_pread),
        "np.memmap on threads": on_threads(by_mapping),
    }


def _check(kind: str, path: str, name: str, file: str) -> Row:
    warm(file)
    jobs = {"ours": _forgetting(lambda: tfckpt.open(path)[name][0]), **_unchecked_reads(file)}
    return Row.of(f"The check itself, {kind}", relay(jobs, 1, lambda _: 0), at_least=0.8)


def _first_open(path: str, count: int, rounds: int) -> Iterator[Row]:
    few = data.tokens(np.random.default_rng(0).integers(0, count, 32))
    jobs = {
        "ours": _forgetting(lambda: ckpt.load_model(path)(few)),
        "load_model": lambda: keras.models.load_model(path)(few),
    }
    warm(path)
    work = "From a `.keras` file to the first prediction, checked"
    yield Row.of(work, race(jobs, rounds), at_least=15)
    memory = {name: added_memory(job) for name, job in jobs.items()}
    yield Row.of("Its private memory", memory, unit="B", under=100e6)


def _open_and_gather(prefix: str, rows: int, verify: bool) -> float:
    ids = np.random.default_rng(0).integers(0, rows, 4096)
    tfckpt.open(prefix).close()
    start = time.perf_counter()
    tfckpt.open(prefix, verify)["m"][ids]
    return time.perf_counter() - start


def _later_open(prefix: str, rows: int) -> Row:
    tfckpt.open(prefix)["m"][0]
    seconds = [
        [in_new_process(_open_and_gather, prefix, rows, verify) for verify in (True, False)]
        for _ in range(5)
    ]
    ours, unchecked = np.median(seconds, 0)
    work = "A later open in a new process, then 4,096 rows"
    return Row(work, ours, "ours with verify=False", unchecked, at_least=0.8)


def _export(prefix: str, rows: int, rounds: int) -> Row:
    embedding = keras.layers.Embedding(rows, 64, lambda shape, dtype: data.restore(prefix))
    ours, stock = (
        keras.Sequential([keras.Input([], dtype="int64"), layer])
        for layer in (ckpt.layers.CheckpointEmbedding(prefix), embedding)
    )
    times: dict[str, list[float]] = {"ours": [], "model.export, sync": []}
    for _ in range(rounds):
        served = []
        for name in times:
            os.sync()
            folder, start = tempfile.mkdtemp(dir=data.DIRECTORY), time.perf_counter()
            if name == "ours":
                ckpt.export_stock(ours, folder)
            else:
                stock.export(folder, verbose=False)
                os.sync()
            times[name].append(time.perf_counter() - start)
            served.append((_kept := tf.saved_model.load(folder)).serve([0, rows - 1]))
            shutil.rmtree(folder)
        np.testing.assert_array_equal(*served)
    return Row.of("`export_stock`", {name: np.median(t) for name, t in times.items()}, at_least=1)


def run(scale: float) -> Iterator[Row]:
    rows = int(4_000_000 * min(scale, 3))
    prefix, (model, count) = data.matrix(rows), keras_files.saved_model(scale)
    yield _check("CRC32C", prefix, "m", prefix + data.SHARD)
    yield _check("zip's CRC-32", model, "layers/embedding/vars/0", model)
    yield _later_open(prefix, rows)
    yield from _first_open(model, count, rounds_at(scale, 3))
    yield _export(prefix, rows, rounds_at(scale, 3))
