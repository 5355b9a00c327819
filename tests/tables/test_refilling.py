"""A table is filled once. The same data again is harmless, and other data is an error."""

import shutil

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.writers import write_v2

both_tables = pytest.mark.parametrize(
    "table_class", [ckpt.StaticHashTable, tf.lookup.StaticHashTable], ids=["ours", "stock"]
)


def from_checkpoint(path, entries):
    tensors = {"k": np.array(list(entries), object), "v": np.int64(list(entries.values()))}
    return ckpt.CheckpointInitializer(write_v2(path, tensors), "k", "v")


def from_text(path, entries):
    path.write_text("".join(f"{key}\t{value}\n" for key, value in entries.items()))
    return ckpt.TextFileInitializer(path, tf.string, 0, tf.int64, 1)


def from_dataset(path, entries):
    pairs = list(entries), np.int64(list(entries.values()))
    return ckpt.DatasetInitializer(tf.data.Dataset.from_tensors(pairs))


@both_tables
@pytest.mark.parametrize("source", [from_checkpoint, from_text, from_dataset])
def test_initializing_again(table_class, source, tmp_path):
    first = source(tmp_path / "a", {"x": 0, "y": 1})
    table = table_class(first, -1)
    first.initialize(table)
    source(tmp_path / "same", {"y": 1, "x": 0}).initialize(table)
    others = [{"x": 0, "y": 2}, {"z": 0, "y": 1}, {"x": 0}, {"x": 0, "y": 1, "z": 2}]
    for path, entries in zip("abcd", others, strict=True):
        with pytest.raises(tf.errors.FailedPreconditionError, match="other data"):
            source(tmp_path / path, entries).initialize(table)
    assert table.lookup(tf.constant(["x", "y", "z"])).numpy().tolist() == [0, 1, -1]


def test_importing_again():
    table = ckpt.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1, 2], [3.0, np.nan]), 0)
    tf.lookup.KeyValueTensorInitializer([2, 1], [np.nan, 3.0]).initialize(table)
    with pytest.raises(tf.errors.FailedPreconditionError, match="other data"):
        tf.lookup.KeyValueTensorInitializer([1, 2], [3.0, 4.0]).initialize(table)


def test_a_function_called_with_another_path(prefix, words, matrix, tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def look_up(path):
        types = {"key_dtype": tf.string, "value_dtype": tf.float32}
        source = ckpt.CheckpointInitializer(path, "words", "m", **types)
        return ckpt.StaticHashTable(source, 0).lookup("w1")

    copy = shutil.copytree(tmp_path / "source", tmp_path / "copy")
    for path in (prefix, prefix, str(copy)):
        assert look_up(path).numpy().tolist() == matrix[1].tolist()
    matrix[9, 3] += 1
    with pytest.raises(tf.errors.FailedPreconditionError, match="other data"):
        look_up(write_v2(tmp_path / "other", {"words": words, "m": matrix}))


@both_tables
def test_the_same_file_is_not_read_again(table_class, remote):
    (remote.directory / "v").write_text("a\n")
    source = ckpt.TextFileInitializer(remote.url("v"), tf.string, -2, tf.int64, -1)
    table = table_class(source, -1)
    remote.reset()
    source.initialize(table)
    assert remote.count("read") == 0
