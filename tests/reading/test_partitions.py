"""Partitioned variables give the rows that stock's look-up gave in training."""

import warnings

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.values import assert_same, random_values
from support.writers import boxes, damage, write_v1, write_v2


def write_partitioned(path, value, count, write=write_v2):
    """Returns the path, and the rows in the order that stock's "mod" look-up gives."""
    parts = np.array_split(value, count)
    cuts = np.cumsum([len(part) for part in parts])
    stock = tf.compat.v1.nn.embedding_lookup(list(map(tf.constant, parts)), np.arange(len(value)))
    return write(path, {"m": value}, {"m": boxes(value.shape, [cuts, []])}), stock.numpy()


@pytest.mark.parametrize("seed", range(12))
def test_mod_agrees_with_stock(seed, tmp_path):
    rng = np.random.default_rng(seed)
    rows, count = rng.integers(6, 40), rng.integers(1, 7)
    value = random_values(rng, [tf.int32, tf.string][seed % 2], (rows, 3))
    path, expected = write_partitioned(
        tmp_path / "c", value, count, [write_v2, write_v1][seed % 3 == 0]
    )
    tensor = ckpt.CheckpointReader(path).tensor("m", partition_strategy="mod")
    assert_same(tensor.read(), expected)
    for size in (1, 500):
        ids = rng.integers(0, rows, size)
        assert_same(tensor.gather(ids), expected[ids])
    for _ in range(30):
        index = np.s_[
            rng.integers(rows) : rng.integers(rows) : rng.choice([-6, -1, 1, 2, 3, 4]), ::-2
        ]
        assert_same(tensor[index], expected[index])
    module = tf.Module()
    module.tensor = tensor
    tf.saved_model.save(module, tmp_path / "saved")
    assert_same(tf.saved_model.load(tmp_path / "saved").tensor.read(), expected)


def test_mod_is_verified_and_needs_its_partitions(matrix, tmp_path):
    path, _ = write_partitioned(tmp_path / "c", matrix, 2)
    damage(path, matrix[7])
    with pytest.raises(tf.errors.DataLossError):
        ckpt.CheckpointReader(path).tensor("m", partition_strategy="mod").verify()
    uneven = write_v2(tmp_path / "u", {"m": matrix}, {"m": boxes(matrix.shape, [[3], []])})
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[3, 4\], expected \[5, 4\]"):
        ckpt.CheckpointReader(uneven).tensor("m", partition_strategy="mod")


def test_the_v1_calls_do_not_ignore_mod(prefix, matrix, tmp_path):
    path, expected = write_partitioned(tmp_path / "c", matrix, 2)
    reader, look_up = ckpt.CheckpointReader(path), tf.compat.v1.nn.embedding_lookup
    with pytest.raises(ValueError, match=r"2 partitions.*partition_strategy"):
        look_up(reader["m"], [1])
    v1, ids = tf.compat.v1.nn, tf.sparse.from_dense([[1]])
    for pool in (v1.embedding_lookup_sparse, v1.safe_embedding_lookup_sparse):
        with pytest.raises((TypeError, ValueError)):
            pool(reader["m"], ids, None, combiner="sum", partition_strategy="mod")
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert_same(look_up(reader["m"], [1], "div"), matrix[[1]])
        assert_same(look_up(reader.tensor("m", partition_strategy="mod"), [1]), expected[[1]])
        assert_same(look_up(ckpt.CheckpointReader(prefix)["m"], [1]), matrix[[1]])
