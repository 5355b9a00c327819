"""Deltas over deltas, with a dictionary as the oracle."""

import keras
import numpy as np
import pytest

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.writers import write_npy, write_v2


def depth_of(prefix):
    return tfckpt.open(prefix)._native.delta()["deltas_below"] + 1


@pytest.mark.parametrize("root", ["none", "rows", "words"])
def test_a_chain_of_any_length_opens(root, tmp_path, rng):
    name = (lambda key: f"w{key}") if root == "words" else int
    values = np.float16(rng.normal(size=(300, 2)))
    rows = {} if root == "none" else {name(key): row for key, row in enumerate(values)}
    stored = {"k": np.array([str(key).encode() for key in rows], object), "m": values}
    base = {
        "none": lambda: None,
        "rows": lambda: write_npy(tmp_path / "root", values),
        "words": lambda: ckpt.CheckpointInitializer(write_v2(tmp_path / "root", stored), "k", "m"),
    }[root]()
    everyone = [name(key) for key in range(400)]
    for day in range(40):
        table = ckpt.MutableEmbedding(base, optimizer="sgd", dim=2)
        for _ in range(2):
            gone, changed = ([name(key) for key in rng.integers(400, size=9)] for _ in range(2))
            table.remove(gone), table.assign(changed, np.full((9, 2), day))
            rows = {key: row for key, row in rows.items() if key not in gone}
            rows |= dict.fromkeys(changed, (day, day))
        base = table.save(tmp_path / f"day{day}", copy_base=day % 2 == 0)
        assert depth_of(base) <= 16
        expected = [rows.get(key, (-1, -1)) for key in everyone]
        np.testing.assert_array_equal(tfckpt.open_table(base).lookup(everyone, -1), expected)
        assert sorted(tfckpt.open_table(base)) == sorted(rows)
        if day == 16:
            layer = ckpt.layers.TrainableEmbedding(tmp_path / "day15", optimizer="sgd")
            layer.reload(base)
            assert layer.embedding.size() == ckpt.MutableEmbedding.load(base).size() == len(rows)
    tfckpt.open(base).verify()


@pytest.mark.parametrize("decay", [0, 0.5])
@pytest.mark.parametrize("has_root", [False, True])
def test_a_keras_weight_that_goes_on_from_each_delta(decay, has_root, tmp_path, rng):
    ids, path = np.arange(3000), write_npy(tmp_path / "root", np.float32(rng.random((3000, 4))))
    for day in range(20):
        with ckpt.on_disk():
            layer = keras.layers.Embedding(3000, 4, keras.initializers.RandomNormal(seed=day // 3))
            model = keras.Sequential([keras.Input([]), layer])
        if day or has_root:
            layer.reload(path, same_vocabulary=True)
        model.compile(keras.optimizers.SGD(0.1, weight_decay=decay), "mse", run_eagerly=True)
        ckpt.add_rows(layer, has_root * (day == 7))
        model.train_on_batch(rng.integers(3000, size=50), np.ones((50, 4)))
        rows = tfckpt.open(path := layer.embeddings.save(tmp_path / f"day{day}"))["rows"]
        assert depth_of(path) <= 16
        expected, order = layer.embeddings.numpy(), rng.permutation(ids)
        np.testing.assert_allclose(np.asarray(rows), expected, 1e-5)
        for _ in range(3):
            np.testing.assert_allclose(rows[order], expected[order], 1e-5)
            np.testing.assert_allclose(
                rows.pool(order[None, :9])[0], expected[order[:9]].sum(0), 1e-4, 1e-6
            )
