"""Tokens to vectors, with 1,000,000 tokens of 256 floats."""

from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from benchmarks import data
from benchmarks.measure import added_memory, race, relay, rounds_at
from benchmarks.report import Row


def run(scale: float) -> Iterator[Row]:
    count, rng = int(1_000_000 * scale), np.random.default_rng(0)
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
        lookup = keras.layers.StringLookup(vocabulary=vocabulary, num_oov_indices=0)
        return keras.Sequential([keras.Input([], dtype="string"), lookup, embedding])

    few, peer = data.tokens(rng.integers(0, count, 32)), "StringLookup, Embedding"
    jobs = {"ours": lambda: ours()(few), "stock": lambda: stock()(few)}
    times = race(jobs, rounds_at(scale))
    yield Row(
        "From nothing to the first prediction",
        times["ours"],
        peer,
        times["stock"],
        at_least=10,
        headline="Keras: load, then predict",
    )
    yield Row(
        "Its private memory",
        added_memory(jobs["ours"]),
        peer,
        added_memory(jobs["stock"]),
        "B",
        at_least=5,
    )

    first, second, batch = (
        tf.function(ours()),
        tf.function(stock()),
        data.tokens(rng.integers(0, count, 65_536)),
    )
    times = relay({"ours": lambda: first(batch), "stock": lambda: second(batch)}, 5)
    yield Row("A steady batch of 65,536 tokens", times["ours"], peer, times["stock"], at_least=1.5)
