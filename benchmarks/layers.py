"""Tokens to vectors, with 1,000,000 tokens of 256 floats."""

import functools
from collections.abc import Callable, Iterator

import keras
import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from benchmarks import data, peers
from benchmarks.measure import added_memory, race, relay, rounds_at
from benchmarks.report import Row


def run(scale: float) -> Iterator[Row]:
    # Each round's stock model keeps its matrix until Python's next garbage collection.
    count, rng = int(1_000_000 * min(scale, 4)), np.random.default_rng(0)
    prefix, vocabulary = data.matrix(count, 256), data.vocabulary(count)

    def ours() -> keras.Model:
        return keras.Sequential(
            [
                keras.Input([], dtype="string"),
                ckpt.layers.CheckpointEmbedding(prefix, "m", vocabulary=vocabulary),
            ]
        )

    def stock() -> keras.Model:
        # Restoring in the initializer is stock's quickest way: nothing is filled twice.
        embedding = keras.layers.Embedding(
            count, 256, lambda shape, dtype: data.restore(prefix), trainable=False
        )
        lookup = peers.string_lookup(vocabulary)
        return keras.Sequential([keras.Input([], dtype="string"), lookup, embedding])

    def mapped() -> Callable[[tf.Tensor], tf.Tensor]:
        # The data file is just the matrix, so an expert can map it instead of restoring it.
        table = peers.dense_table(*peers.numbered_lines(vocabulary))
        rows = tf.raw_ops.ImmutableConst(
            dtype=tf.float32, shape=[count, 256], memory_region_name=prefix + data.SHARD
        )
        return lambda tokens: tf.gather(rows, table.lookup(tokens))

    few, usual = data.tokens(rng.integers(0, count, 32)), "StringLookup, Embedding"
    models = {"ours": ours, usual: stock, "DenseHashTable, ImmutableConst": mapped}
    jobs = {name: lambda make=make: make()(few) for name, make in models.items()}
    yield Row.of(
        "From nothing to the first prediction",
        race(jobs, rounds_at(scale)),
        usual,
        usual_at_least=10,
        headline="Keras: make the layer, then predict",
    )
    memory = {name: added_memory(job) for name, job in jobs.items()}
    yield Row.of("Its private memory", memory, usual, unit="B", usual_at_least=5)

    batch = data.tokens(rng.integers(0, count, 65_536))
    traced = {name: functools.partial(tf.function(make()), batch) for name, make in models.items()}
    yield Row.of("A steady batch of 65,536 tokens", relay(traced, 5), usual, usual_at_least=1.5)
