"""Admission, eviction and removal, with a plain dictionary as the oracle."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.environment import private_bytes
from support.tenure import PlainTable
from support.writers import write_npy

TENURES = [
    {"min_count": 3},
    {"max_idle_steps": 4},
    {"capacity": 150},
    {"min_count": 2, "max_idle_steps": 9, "capacity": 200},
]


@keras.saving.register_keras_serializable("tenure")
class OwnCode(keras.optimizers.Adagrad):
    def update_step(self, gradient, variable, learning_rate):
        super().update_step(gradient, variable, learning_rate)


@pytest.mark.parametrize("tenure", TENURES, ids=str)
@pytest.mark.parametrize("kind", ["kernel", "own code", "base"])
def test_keys_come_and_go_as_in_a_dictionary(tenure, kind, tmp_path, rng):
    optimizer = (OwnCode if kind == "own code" else keras.optimizers.Adagrad)(0.5)
    values = np.float32(rng.normal(size=(100, 3)))
    base = write_npy(tmp_path / "base", values) if kind == "base" else None
    options = {"optimizer": optimizer, "dim": 3, "initializer": "normal", "seed": 1}
    plain = PlainTable(ckpt.MutableEmbedding(**options).lookup(range(3000)).numpy(), **tenure)
    if base:
        plain.rows[:100], plain.ages = values, dict.fromkeys(range(100), 0)
    table = ckpt.MutableEmbedding(base, **options, **tenure)
    for step in range(60):
        keys = (3000 * rng.random(rng.integers(150)) ** 3).astype("int64")
        gradients = np.float32(rng.normal(size=(len(keys), 3)))
        table.apply_gradients(keys, gradients), plain.step(keys, gradients)
        table.remove(keys[:2]), plain.remove(keys[:2].tolist())
        if step % 20 == 3:
            table = ckpt.MutableEmbedding.load(table.save(tmp_path / "delta"))
            saved = ckpt.load_table(tmp_path / "delta", 0).export()
            np.testing.assert_allclose(saved[1], plain.rows[saved[0].numpy()], 1e-4, 1e-5)
        assert sorted(table.keys().numpy()) == sorted(plain.ages)
        assert table.size() == len(plain.ages)
        np.testing.assert_allclose(table.lookup(range(3000)), plain.rows, 1e-4, 1e-5)


def test_only_training_counts(tmp_path):
    layer = ckpt.layers.TrainableEmbedding(
        optimizer="adam", dim=2, key_dtype="string", combiner="sum", mask_token="", min_count=3
    )
    (model := keras.Sequential([keras.Input([2], dtype="string"), layer])).compile("sgd", "mse")
    x, y = tf.constant([["a", "b"], ["a", ""]]), tf.ones([2, 2])
    for _ in range(3):
        model.predict(x, verbose=0), model.evaluate(x, y, verbose=0), layer(x, training=True)
    model.fit(x, y, verbose=0)
    assert layer.embedding.size() == 0
    model.save(tmp_path / "m.keras")
    (model := keras.models.load_model(tmp_path / "m.keras")).fit(x, y, verbose=0)
    assert model.layers[0].embedding.keys().numpy().tolist() == [b"a"]


@pytest.mark.parametrize("way", ["remove", "capacity", "max_idle_steps", "min_count"])
def test_memory_stays_flat_while_keys_pass_through(way):
    tenure = {"capacity": 10_000, "max_idle_steps": 1, "min_count": 2}
    table = ckpt.MutableEmbedding(
        dim=64, optimizer="adam", **{way: tenure[way]} if way in tenure else {}
    )
    gradients, sizes = tf.ones([10_000, 64]), []
    for step in range(150):
        keys = tf.range(10_000, dtype=tf.int64) + 10_000 * step
        table.apply_gradients(keys, gradients)
        table.remove(keys[: 10_000 * (way == "remove")])
        sizes.append((private_bytes(), ckpt.stats(table)["memory_bytes"]))
    assert np.max(sizes, 0)[1] < 40e6
    assert sizes[-1][0] - sizes[40][0] < 50e6


def test_the_counts_of_keys_that_keep_coming_survive_a_flood():
    table = ckpt.MutableEmbedding(dim=1, optimizer="sgd", min_count=12)
    for step in range(12):
        assert table.size() == 0
        keys = np.append(np.arange(100_000) + 100_000 * step, -1)
        table.apply_gradients(keys, np.ones((len(keys), 1)))
    assert table.keys().numpy().tolist() == [-1]


def test_removing_the_keys_of_a_base_takes_no_rows(tmp_path):
    base = write_npy(tmp_path / "base", np.ones((100_000, 64), np.float32))
    (table := ckpt.MutableEmbedding(base, optimizer="adam")).remove(range(1, 100_000))
    assert (table.size(), ckpt.stats(table)["memory_bytes"] < 100_000) == (1, True)


@pytest.mark.parametrize(
    "options", [{"min_count": 0}, {"capacity": -1}, {"capacity": 5, "devices": ["CPU:0"]}], ids=str
)
def test_bad_settings(options):
    with pytest.raises(ValueError, match=r"at least 1|without `devices`"):
        ckpt.MutableEmbedding(dim=1, optimizer="sgd", **options)
