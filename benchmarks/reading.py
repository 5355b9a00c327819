"""Whole reads and gathers on float32 [4,000,000, 64]."""

import functools
import mmap
import statistics
from collections.abc import Iterable, Iterator

import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from benchmarks import data, peers
from benchmarks.measure import (
    added_memory,
    cold,
    digest,
    evict,
    per_batch,
    prefetched,
    race,
    relay,
    rounds_at,
)
from benchmarks.report import Row


def _whole(prefix: str, file: str, rounds: int) -> Iterator[Row]:
    verified = {
        "RestoreV2": lambda: data.restore(prefix),
        "load_checkpoint": lambda: tf.train.load_checkpoint(prefix).get_tensor("m"),
    }
    unverified = {
        "threaded pread": lambda: peers.threaded_read(file),
        "np.fromfile": lambda: np.fromfile(file, np.float32).reshape(-1, 64),
    }
    ours = {
        "TensorFlow": lambda: ckpt.CheckpointReader(prefix).read("m"),
        "NumPy": lambda: np.asarray(tfckpt.open(prefix)["m"]),
    }
    # TensorFlow may keep the memory of its results, so the jobs that do without it go first.
    times = race({"NumPy": ours["NumPy"]} | unverified | ours | verified, rounds)

    def costs(package: str, others: Iterable[str]) -> dict[str, float]:
        return {"ours": times[package]} | {name: times[name] for name in others}

    for package, headline in [("TensorFlow", "Read 1 GB, verified"), ("NumPy", "")]:
        yield Row.of(
            f"Whole read, verified, into {package}",
            costs(package, verified),
            at_least=2.5,
            headline=headline,
        )
    yield Row.of(
        "The same, against unverified reads",
        costs("NumPy", unverified),
        "np.fromfile",
        usual_at_least=1,
    )


def _first_gather(prefix: str, file: str, ids: np.ndarray, rounds: int) -> Iterator[Row]:
    usual = "RestoreV2, tf.gather"
    experts = peers.first_rows(file, ids)
    jobs = {
        "ours": lambda: ckpt.CheckpointReader(prefix)["m"].gather(ids),
        **{name: lambda job=job: tf.constant(job()) for name, job in experts.items()},
    }
    restoring = {"ours": jobs["ours"], usual: lambda: tf.gather(data.restore(prefix), ids)}
    work = "Open, then gather 4,096 rows"
    yield Row.of(
        work, race(restoring, rounds) | relay(jobs, 5), usual, usual_at_least=50, headline=work
    )
    memory = {name: added_memory(job) for name, job in (jobs | restoring).items()}
    yield Row.of("Its private memory", memory, usual, unit="B", under=20e6)
    yield Row.of(
        "The same, into NumPy", relay({"ours": lambda: tfckpt.open(prefix)["m"][ids], **experts}, 5)
    )


def _steady(prefix: str, rows: int, rng: np.random.Generator) -> Iterator[Row]:
    tensor = ckpt.CheckpointReader(prefetched(prefix))["m"]
    variable = tf.Variable(0.0, shape=tf.TensorShape(None))
    variable.assign(data.restore(prefix))
    # Several sets of ids, so that the rows are not in the CPU's cache.
    batches = [tf.constant(rng.integers(0, rows, 65_536)) for _ in range(8)]
    gathers = {
        "ours": tensor.gather,
        "tf.gather in RAM": lambda ids: tf.gather(variable, ids),
        "ResourceGather in RAM": lambda ids: tf.raw_ops.ResourceGather(
            resource=variable.handle, indices=ids, dtype=tf.float32
        ),
    }
    yield Row.of(
        "Gather 65,536 rows, steady, in tf.function",
        per_batch({name: tf.function(gather) for name, gather in gathers.items()}, batches),
        "tf.gather in RAM",
        at_least=1.1,
        usual_at_least=1.5,
        headline="Gather 65,536 rows (peer: from RAM)",
    )
    few = batches[0][:8]
    times = relay({name: functools.partial(gather, few) for name, gather in gathers.items()}, 501)
    yield Row.of("Gather 8 rows, eagerly", times, "tf.gather in RAM", usual_at_least=1)


def _cold(prefix: str, file: str, ids: np.ndarray) -> Iterator[Row]:
    usual = "np.memmap, MADV_RANDOM"
    jobs = {
        "ours": lambda: ckpt.CheckpointReader(prefix)["m"].gather(ids),
        "fadvise, pread": lambda: peers.pread_rows(file, ids, announce=True),
        usual: lambda: peers.mapped_rows(file, ids, advice=mmap.MADV_RANDOM),
    }
    runs = [{name: cold(job, file) for name, job in jobs.items()} for _ in range(5)]
    if len({digest(result) for run in runs for _, _, result in run.values()}) != 1:
        raise AssertionError("the cold gathers differ")
    seconds, read = (
        {name: statistics.median(run[name][field] for run in runs) for name in jobs}
        for field in (0, 1)
    )
    work = "Gather 4,096 rows, cold cache"
    yield Row.of(work, seconds, usual, usual_at_least=3, headline=work)
    read["np.memmap"] = cold(lambda: peers.mapped_rows(file, ids), file)[1]
    yield Row.of("Its bytes from disk", read, "np.memmap", unit="B", under=40e6)


def run(scale: float) -> Iterator[Row]:
    rows, rng = int(4_000_000 * scale), np.random.default_rng(0)
    prefix = data.matrix(rows)
    file, ids = prefix + data.SHARD, rng.integers(0, rows, 4096)
    yield from _whole(prefix, file, rounds_at(scale))
    yield from _first_gather(prefix, file, ids, rounds_at(scale))
    yield from _steady(prefix, rows, rng)
    yield from _cold(prefix, file, ids)
    # Or later suites would find the file cached in the small pages that those gathers left.
    evict(file)
