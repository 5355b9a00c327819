"""Training on float32 [4,000,000, 64], with 2,048 bags of 32 ids in a step."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from benchmarks import data, torch_peer
from benchmarks.measure import alternate, prefetched, race, warm
from benchmarks.report import Row


def _median_step(step: Callable[[Any], Any], batches: Iterable[Any]) -> float:
    times = []
    for batch in batches:
        start = time.perf_counter()
        step(batch)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def _two_epochs(step: Callable[[Any], Any], batches: np.ndarray) -> list[float]:
    return [_median_step(step, batches) for _ in range(2)]


def _base(prefix: str) -> ckpt.CheckpointTensor:
    """Its pages have been read once, as a peer's have: a virtual machine maps each at first use."""
    warm(prefetched(prefix) + data.SHARD)
    return ckpt.CheckpointReader(prefix)["m"]


def _by_hand(prefix: str) -> Callable[[Any], tf.Tensor]:
    """The step of the model below, with the sparse update that Keras's Adagrad lacks.

    It returns the rows as they were before it.
    """
    rows = tf.Variable(data.restore(prefix))
    slots, head = tf.Variable(tf.fill(rows.shape, 0.1)), _head()
    head.build([None, 64])
    optimizer = keras.optimizers.Adagrad(1e-5)

    @tf.function
    def step(ids: tf.Tensor) -> tf.Tensor:
        vectors = rows.sparse_read(ids)
        pooled = tf.reduce_sum(vectors, 1)
        with tf.GradientTape() as tape:
            tape.watch(pooled)
            loss = tf.reduce_mean((head(pooled) - 1) ** 2)
        of_bags, of_head = tape.gradient(loss, [pooled, head.weights])
        optimizer.apply(of_head, head.weights)
        distinct, places = tf.unique(tf.reshape(ids, [-1]))
        sums = tf.math.unsorted_segment_sum(
            tf.repeat(of_bags, ids.shape[1], 0), places, tf.size(distinct)
        )
        tf.raw_ops.ResourceSparseApplyAdagrad(
            var=rows.handle, accum=slots.handle, lr=1e-5, grad=sums, indices=distinct
        )
        return vectors

    return step


def _head() -> keras.Layer:
    return keras.layers.Dense(1, kernel_initializer=keras.initializers.Constant(0.01))


def _keras_step(prefix: str, rows: int, batches: np.ndarray) -> Iterator[Row]:
    ids, targets = keras.Input([32], dtype="int64"), tf.ones([batches.shape[1], 1])

    def train(layer: keras.Layer, pooled: Any, optimizer: Any) -> list[float]:
        model = keras.Model(ids, _head()(pooled))
        model.compile(optimizer, "mse", jit_compile=False)
        model.make_train_function()
        steps = iter(
            tf.data.Dataset.from_tensor_slices(batches).repeat().map(lambda batch: (batch, targets))
        )
        return _two_epochs(lambda _: model.train_function(steps), batches)

    times, trained = {}, {}
    for kind in (keras.optimizers.Adagrad, keras.optimizers.SGD):
        ours = ckpt.layers.TrainableEmbedding(_base(prefix), optimizer=kind(1e-5), combiner="sum")
        stock = keras.layers.Embedding(rows, 64, lambda shape, dtype: data.restore(prefix))
        times[kind] = (
            train(ours, ours(ids), kind(1e-5)),
            train(stock, keras.ops.sum(stock(ids), 1), kind(1e-5)),
        )
        trained[kind] = ours.embedding.lookup(batches[-1])
        np.testing.assert_allclose(trained[kind], stock(batches[-1]), atol=2e-7)
    (ours, adagrad), (_, sgd) = times.values()
    expert = _two_epochs(by_hand := _by_hand(prefix), batches)
    np.testing.assert_allclose(by_hand(batches[-1]), trained[keras.optimizers.Adagrad], atol=2e-7)
    usual_ways = [("Embedding, Adagrad", adagrad, 15), ("Embedding, SGD", sgd, 4)]
    for epoch, which in enumerate(["not touched before", "touched before"]):
        work = f"A Keras step with Adagrad, on rows {which}"
        for usual, cost, target in usual_ways:
            costs = {"ours": ours[epoch], "a step by hand": expert[epoch], usual: cost[epoch]}
            yield Row.of(work, costs, usual, usual_at_least=target)
            work = "The same"


def _embedding(prefix: str) -> ckpt.MutableEmbedding:
    return ckpt.MutableEmbedding(
        _base(prefix), optimizer=keras.optimizers.Adagrad(0.1, epsilon=0.0)
    )


def _update_and_save(prefix: str, rows: int, batches: np.ndarray) -> Iterator[Row]:
    variable = tf.Variable(data.restore(prefix))
    slots, flat = (
        tf.Variable(tf.fill(variable.shape, 0.1)),
        [tf.constant(batch.ravel()) for batch in batches],
    )

    table = _embedding(prefix)

    @tf.function
    def ours(ids: tf.Tensor) -> None:
        table.apply_gradients(ids, table.lookup(ids))

    @tf.function
    def stock(ids: tf.Tensor) -> None:
        distinct, places = tf.unique(ids)
        sums = tf.math.unsorted_segment_sum(variable.sparse_read(ids), places, tf.size(distinct))
        tf.raw_ops.ResourceSparseApplyAdagrad(
            var=variable.handle, accum=slots.handle, lr=0.1, grad=sums, indices=distinct
        )

    peer = "unique, segment sum, ResourceSparseApplyAdagrad"
    for work, target in [("for the first time", 0), ("again", 3)]:
        times = [_median_step(step, flat) for step in (ours, stock)]
        np.testing.assert_allclose(table.lookup(flat[0]), tf.gather(variable, flat[0]), atol=1e-5)
        yield Row(
            f"Look up and update 65,536 rows {work}",
            times[0],
            peer,
            times[1],
            at_least=target,
        )

    changed, table = np.unique(batches)[: rows // 100], _embedding(prefix)
    table.apply_gradients(changed, table.lookup(changed))
    with tempfile.TemporaryDirectory(dir=data.DIRECTORY) as folder:
        jobs = {
            "ours": lambda: table.save(f"{folder}/delta"),
            "tf.train.Checkpoint": lambda: tf.train.Checkpoint(v=variable, s=slots).write(
                f"{folder}/all"
            ),
        }
        times = race(jobs, 3, lambda _: True)
        np.testing.assert_array_equal(
            ckpt.MutableEmbedding.load(f"{folder}/delta").lookup(changed), table.lookup(changed)
        )
    yield Row.of("Save after 1% of the rows changed", times, at_least=20)


def _against_fbgemm(prefix: str, batches: np.ndarray) -> Row:
    layer = ckpt.layers.TrainableEmbedding(
        ckpt.CheckpointReader(prefix)["m"],
        optimizer=keras.optimizers.Adagrad(0.1, epsilon=0.0),
        combiner="sum",
    )
    optimizer = keras.optimizers.SGD()

    @tf.function
    def step(ids: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            pooled = layer(ids)
        optimizer.apply(
            tape.gradient(pooled, layer.trainable_weights, pooled), layer.trainable_weights
        )
        return pooled

    with torch_peer.started("training", prefix + data.SHARD, batches) as (result, their_turn):
        step(batches[0])
        np.testing.assert_allclose(step(batches[0]), result, atol=1e-3)
        ours, theirs = alternate(lambda: torch_peer.turn(step, batches), their_turn)
    return Row("Pool and update 65,536 rows", ours, "FBGEMM", theirs, at_least=1)


def run(scale: float) -> Iterator[Row]:
    # Stock's Adagrad holds the matrix five times in a step, and TensorFlow may keep what it frees.
    rows, rng = int(4_000_000 * min(scale, 2)), np.random.default_rng(0)
    prefix = data.matrix(rows)
    # Stock's Embedding squares each gradient of a repeated id on its own, so these have no repeats.
    bags = min(2048, rows // (8 * 32))
    yield from _keras_step(prefix, rows, rng.permutation(rows)[: 8 * bags * 32].reshape(8, -1, 32))
    batches = rng.integers(0, rows, (12, bags, 32))
    yield from _update_and_save(prefix, rows, batches)
    if "TORCH_PYTHON" in os.environ:
        yield _against_fbgemm(prefix, batches[:4])
