"""Whole reads and gathers on float32 [4,000,000, 64]."""

import mmap
import statistics
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from benchmarks import data
from benchmarks.measure import added_memory, cold, digest, evict, race, relay, rounds_at
from benchmarks.report import Row


def _whole(prefix: str, file: str, rounds: int) -> Iterator[Row]:
    times = race(
        {
            "TensorFlow": lambda: ckpt.CheckpointReader(prefix).read("m"),
            "NumPy": lambda: np.asarray(tfckpt.open(prefix)["m"]),
            "RestoreV2": lambda: data.restore(prefix),
            "load_checkpoint": lambda: tf.train.load_checkpoint(prefix).get_tensor("m"),
            "np.fromfile, unverified": lambda: np.fromfile(file, np.float32).reshape(-1, 64),
        },
        rounds,
    )
    stock = min("RestoreV2", "load_checkpoint", key=times.get)
    for face, headline in [("TensorFlow", "Read 1 GB, verified"), ("NumPy", "")]:
        yield Row(
            f"Whole read, verified, {face} face",
            times[face],
            stock,
            times[stock],
            at_least=2.5,
            headline=headline,
        )
    yield Row(
        "The same",
        times["NumPy"],
        "np.fromfile, unverified",
        times["np.fromfile, unverified"],
        at_least=1,
    )


def _plain_mapping(file: str, ids: np.ndarray, advice: int = mmap.MADV_NORMAL) -> np.ndarray:
    mapped = np.memmap(file, np.float32, "r")
    mapped.base.madvise(advice)
    return mapped.reshape(-1, 64)[ids]


def _first_gather(prefix: str, file: str, ids: np.ndarray, rounds: int) -> Iterator[Row]:
    jobs = {
        "ours": lambda: ckpt.CheckpointReader(prefix)["m"].gather(ids),
        "RestoreV2, tf.gather": lambda: tf.gather(data.restore(prefix), ids),
    }
    times, stock = race(jobs, rounds), "RestoreV2, tf.gather"
    yield Row(
        "Open, then gather 4,096 rows",
        times["ours"],
        stock,
        times[stock],
        at_least=50,
        headline="Open, then gather 4,096 rows",
    )
    yield Row(
        "Its private memory",
        added_memory(jobs["ours"]),
        stock,
        added_memory(jobs[stock]),
        "B",
        under=20e6,
    )
    times = race(
        {
            "ours": lambda: tfckpt.open(prefix)["m"][ids],
            "np.memmap": lambda: _plain_mapping(file, ids),
        },
        9,
    )
    yield Row("The same, NumPy face", times["ours"], "np.memmap", times["np.memmap"])


def _steady(prefix: str, rows: int, rng: np.random.Generator) -> Iterator[Row]:
    tensor = ckpt.CheckpointReader(prefix)["m"]
    variable = tf.Variable(0.0, shape=tf.TensorShape(None))
    variable.assign(data.restore(prefix))
    # Several sets of ids, so that the rows are not in the CPU's cache.
    batches = [tf.constant(rng.integers(0, rows, 65_536)) for _ in range(8)]

    def each_batch(function: tf.types.experimental.PolymorphicFunction) -> tf.Tensor:
        # Each result is dropped before the next, or both sides would mostly time page faults.
        for ids in batches[1:]:
            function(ids)
        return function(batches[0])

    ours, stock = tf.function(tensor.gather), tf.function(lambda ids: tf.gather(variable, ids))
    times = relay({"ours": lambda: each_batch(ours), "stock": lambda: each_batch(stock)}, 5)
    yield Row(
        "Gather 65,536 rows, steady, in tf.function",
        times["ours"] / 8,
        "tf.gather in RAM",
        times["stock"] / 8,
        at_least=1.1,
        headline="Gather 65,536 rows (stock: from RAM)",
    )
    few = batches[0][:8]
    times = relay(
        {"ours": lambda: tensor.gather(few), "stock": lambda: tf.gather(variable, few)}, 501
    )
    yield Row(
        "Gather 8 rows, eagerly", times["ours"], "tf.gather in RAM", times["stock"], at_least=1
    )


def _cold(prefix: str, file: str, ids: np.ndarray) -> Iterator[Row]:
    jobs = [
        lambda: ckpt.CheckpointReader(prefix)["m"].gather(ids),
        lambda: _plain_mapping(file, ids, mmap.MADV_RANDOM),
    ]
    runs = [[cold(job, file) for job in jobs] for _ in range(5)]
    if any(digest(ours[2]) != digest(plain[2]) for ours, plain in runs):
        raise AssertionError("the cold gathers differ")
    seconds, read = (
        [statistics.median(run[side][field] for run in runs) for side in (0, 1)] for field in (0, 1)
    )
    yield Row(
        "Gather 4,096 rows, cold cache",
        seconds[0],
        "np.memmap, MADV_RANDOM",
        seconds[1],
        at_least=3,
    )
    yield Row(
        "Its bytes from disk",
        read[0],
        "np.memmap",
        cold(lambda: _plain_mapping(file, ids), file)[1],
        "B",
        under=40e6,
    )


def run(scale: float) -> Iterator[Row]:
    rows, rng = int(4_000_000 * scale), np.random.default_rng(0)
    prefix = data.matrix(rows)
    file, ids = prefix + ".data-00000-of-00001", rng.integers(0, rows, 4096)
    yield from _whole(prefix, file, rounds_at(scale))
    yield from _first_gather(prefix, file, ids, rounds_at(scale))
    yield from _steady(prefix, rows, rng)
    yield from _cold(prefix, file, ids)
    # Or later suites would find the file cached in the small pages that those gathers left.
    evict(file)
