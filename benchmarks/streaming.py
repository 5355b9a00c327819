"""Passes over float32 [4,000,000, 64], against stock on the same data already in RAM."""

import functools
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


def _shuffled_ids(matrix: tf.Tensor, rows: int) -> tf.data.Dataset:
    """Shuffles the ids anew for each pass, and gathers each batch. `rows` make whole batches."""

    def batches(_: tf.Tensor) -> tf.data.Dataset:
        ids = tf.random.shuffle(tf.range(len(matrix)))
        whole = tf.data.Dataset.from_tensor_slices(tf.reshape(ids[:rows], [-1, 1024]))
        return whole.concatenate(tf.data.Dataset.from_tensors(ids[rows:]))

    return (
        tf.data.Dataset.range(1)
        .flat_map(batches)
        .map(lambda ids: tf.gather(matrix, ids), tf.data.AUTOTUNE)
    )


def run(scale: float) -> Iterator[Row]:
    # from_tensor_slices copies the matrix, and crashes when there is no memory for that.
    count = int(4_000_000 * min(scale, 4))
    # Whole batches, so that the matrix can be reshaped into them.
    rows, prefix = count // 1024 * 1024, data.matrix(count)

    def ours(**options: bool) -> tf.data.Dataset:
        return ckpt.CheckpointDataset(prefix, "m", 1024, **options)

    memory = added_memory(lambda: _consume(ours()))
    matrix, rounds = data.restore(prefix), 3 if scale <= 1 else 0
    in_ram, usual = tf.data.Dataset.from_tensor_slices(matrix), "from_tensor_slices, batch"
    rest = tf.data.Dataset.from_tensors(matrix[rows:])

    def compare(
        fast: dict[str, tf.data.Dataset],
        slow: tf.data.Dataset | None,
        order: Callable[[np.ndarray], np.ndarray] = np.asarray,
        consume: Callable[..., tf.data.Dataset] = _consume,
    ) -> dict[str, float]:
        def timed(datasets: dict[str, tf.data.Dataset], rounds: int) -> dict[str, float]:
            warm(prefix + data.SHARD)
            jobs = {name: functools.partial(consume, found) for name, found in datasets.items()}
            return race(jobs, rounds, lambda dataset: order(_row_sums(dataset)).tobytes())

        if slow is None:
            return timed(fast, min(rounds, 1))
        return timed({"ours": fast["ours"], usual: slow}, 0) | timed(fast, max(rounds, 1))

    reshaped = tf.data.Dataset.from_tensor_slices(tf.reshape(matrix[:rows], [-1, 1024, 64]))
    in_order = {"ours": ours(), "slices of the reshaped matrix": reshaped.concatenate(rest)}
    yield Row.of(
        "Full pass in batches of 1,024, verified",
        compare(in_order, in_ram.batch(1024)),
        usual,
        headline="tf.data pass (peer: from RAM)",
    )
    yield Row(
        "Its private memory",
        memory,
        "the matrix in RAM",
        matrix.shape.num_elements() * 4,
        unit="B",
        under=100e6,
    )
    yield Row.of(
        "The same, in a Python loop", compare(in_order, in_ram.batch(1024), consume=_loop), usual
    )
    # Single rows are gathered by stock's batch on both sides, or Python's loop would be the cost.
    single = {"ours": ckpt.CheckpointDataset(prefix, "m").batch(1024), usual: in_ram.batch(1024)}
    yield Row.of("Full pass in single rows", compare(single, None), at_least=1)
    shuffled = {"ours": ours(shuffle=True), "shuffled ids, gather": _shuffled_ids(matrix, rows)}
    # A larger buffer would not fit in memory beside the data. A smaller one only helps stock.
    buffered = in_ram.shuffle(min(len(matrix), 4_000_000)).batch(1024)
    yield Row.of(
        "Shuffled pass",
        compare(shuffled, buffered, np.sort),
        usual,
        headline="Shuffled tf.data pass (peer: from RAM)",
    )
