"""Passes over float32 [4,000,000, 64], against stock on the same data already in RAM."""

from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from benchmarks import data
from benchmarks.measure import added_memory, race, warm
from benchmarks.report import Row


def _loop(dataset: tf.data.Dataset) -> tf.data.Dataset:
    for _ in dataset:
        pass
    return dataset


def _consume(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Takes every element inside TensorFlow, as a training loop does."""
    dataset.reduce(0, lambda count, _: count + 1)
    return dataset


def _row_sums(dataset: tf.data.Dataset) -> np.ndarray:
    return np.concatenate([np.asarray(batch).view(np.uint64).sum(1) for batch in dataset])


def run(scale: float) -> Iterator[Row]:
    rows = int(4_000_000 * scale)
    prefix = data.matrix(rows)
    memory = added_memory(lambda: _consume(ckpt.CheckpointDataset(prefix, "m", 1024)))
    in_ram = tf.data.Dataset.from_tensor_slices(data.restore(prefix))
    rounds = 3 if scale <= 1 else 0

    def compare(
        ours: tf.data.Dataset,
        stock: tf.data.Dataset,
        order: np.ufunc,
        rounds: int,
        consume: Callable[..., tf.data.Dataset] = _consume,
    ) -> tuple[float, str, float]:
        warm(prefix + ".data-00000-of-00001")
        times = race(
            {"ours": lambda: consume(ours), "stock": lambda: consume(stock)},
            rounds,
            lambda dataset: order(_row_sums(dataset)).tobytes(),
        )
        return times["ours"], "from_tensor_slices", times["stock"]

    in_order = compare(
        ckpt.CheckpointDataset(prefix, "m", 1024), in_ram.batch(1024), np.asarray, rounds
    )
    yield Row(
        "Full pass in batches of 1,024, verified",
        *in_order,
        at_least=8,
        headline="tf.data pass (stock: from RAM)",
    )
    yield Row("Its private memory", memory, unit="B", under=100e6)
    looped = compare(
        ckpt.CheckpointDataset(prefix, "m", 1024),
        in_ram.batch(1024),
        np.asarray,
        min(rounds, 1),
        _loop,
    )
    yield Row("The same, in a Python loop", *looped)
    # Single rows are gathered by stock's batch on both sides, or Python's loop would be the cost.
    yield Row(
        "Full pass in single rows",
        *compare(
            ckpt.CheckpointDataset(prefix, "m").batch(1024),
            in_ram.batch(1024),
            np.asarray,
            min(rounds, 1),
        ),
        at_least=1,
    )
    shuffled = compare(
        ckpt.CheckpointDataset(prefix, "m", 1024, shuffle=True),
        # A larger buffer would not fit in memory beside the data. A smaller one only helps stock.
        in_ram.shuffle(min(rows, 4_000_000)).batch(1024),
        np.sort,
        0,
    )
    yield Row(
        "Shuffled pass", *shuffled, at_least=5, headline="Shuffled tf.data pass (stock: from RAM)"
    )
