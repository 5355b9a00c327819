"""A recommender with every kind of table, and what the tests of versions do with it."""

import keras
import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support import zoo

TRACES = []
"""Grows whenever a Shop is traced."""


@zoo.saveable
class Shop(keras.Model):
    """Users by any key, items by id, words through a vocabulary, and dense weights."""

    def __init__(self, items=400, tenure=None, dropout=0.0, **kwargs):
        super().__init__(**kwargs)
        self.settings = {"items": items, "tenure": tenure, "dropout": dropout}
        self.users = ckpt.layers.TrainableEmbedding(
            optimizer=keras.optimizers.Adam(0.05), dim=8, key_dtype="string", **tenure or {}
        )
        self.items = keras.layers.Embedding(items, 8)
        self.lookup, self.words = keras.layers.StringLookup(), keras.layers.Embedding(3, 8)
        self.drop, self.head = keras.layers.Dropout(dropout), keras.layers.Dense(1)

    def call(self, inputs, training=False):
        TRACES.extend([1] * (not tf.executing_eagerly()))
        rows = self.users(inputs["user"]) + self.items(inputs["item"])
        return self.head(
            self.drop(rows + self.words(self.lookup(inputs["word"])), training=training)
        )

    def build(self, shapes):
        self.lookup.adapt(["new", "new", "old"])
        self.items.build(), self.words.build(), self.head.build((None, 8))

    def get_config(self):
        return super().get_config() | self.settings


def batch(seed, size=12, users=200, items=400):
    rng = np.random.default_rng(seed)
    inputs = {
        "user": tf.constant([f"u{n}" for n in rng.integers(users, size=size)]),
        "item": tf.constant(rng.integers(items, size=size)),
        "word": tf.constant(rng.choice(["new", "old", "odd", "even"], size)),
    }
    return inputs, np.float32(rng.normal(size=(size, 1)))


EVERYONE = batch(0, 2000)[0]


def shop(optimizer="adam", lazy=False, **settings):
    keras.utils.set_random_seed(0)
    with ckpt.on_disk(lazy):
        (model := Shop(**settings))(batch(0)[0])
    model.compile(optimizer, "mse")
    model.optimizer.build(model.trainable_variables)
    return model


def train(model, *seeds, **sizes):
    for seed in seeds:
        model.train_on_batch(*batch(seed, **sizes))
    return model


def assert_answers_as(model, expected, tolerance=1e-5):
    """`expected` is a model, or its answers."""
    expected = expected(EVERYONE) if callable(expected) else expected
    np.testing.assert_allclose(model(EVERYONE), expected, tolerance, tolerance)


def size_of(directory):
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def files_of(directory, number):
    return sorted((directory / "ckpt-data").glob(f"{number:08}-*"))
