"""A reader as the argument of a tf.function."""

import gc

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.environment import holds_on
from support.writers import write_v2


def reader_of(path, values, **others):
    return ckpt.CheckpointReader(write_v2(path, {"m": np.asarray(values), **others}))


def test_equal_layouts_share_a_trace_that_holds_no_file(tmp_path):
    @tf.function
    def inner(reader):
        return reader["m"][-1]

    @tf.function
    def last(reader):
        assert "m" in reader
        rows = ckpt.CheckpointDataset(reader, "m").reduce(0, lambda count, _: count + 1)
        return inner(reader), rows, reader.spec("m").shape[0]

    for i in range(4):
        assert last(reader_of(tmp_path / f"c{i}", [0, i])) == (i, 2, 2)
    assert last.experimental_get_tracing_count() == 1
    assert last(reader_of(tmp_path / "longer", [0, 1, 2.5])) == (2.5, 3, 3)
    gc.collect()
    assert holds_on(tmp_path) == 0


def test_other_variable_names_trace_again(tmp_path):
    read = tf.function(lambda reader: reader.read("x"))
    for i, names in enumerate(["xy", "yx"]):
        a, b = tf.Variable(1.5, name=names[0]), tf.Variable(2, name=names[1])
        path = tf.train.Checkpoint(a=a, b=b).write(tmp_path / names)
        assert read(ckpt.CheckpointReader(path)).dtype == (a, b)[i].dtype


def test_a_table_belongs_to_its_own_reader(tmp_path):
    @tf.function
    def find(reader):
        return ckpt.StaticHashTable(ckpt.CheckpointInitializer(reader, "m"), -1).lookup(7)

    readers = [reader_of(tmp_path / "a", [7, 8, 9, 10]), reader_of(tmp_path / "b", [8, 7, 9, 10])]
    assert [find(reader) for reader in readers * 2] == [0, 1, 0, 1]


def test_a_subclass_keeps_its_state(prefix, matrix):
    class Named(ckpt.CheckpointReader):
        pass

    read = tf.function(lambda reader: reader.read(reader.wanted))
    for name, expected in [("step", 7), ("m", matrix)]:
        (reader := Named(prefix)).wanted = name
        np.testing.assert_array_equal(read(reader), expected)


def test_closing_inside_and_before(prefix):
    reader, read = ckpt.CheckpointReader(prefix), tf.function(lambda reader: reader.read("step"))
    assert read(reader) == 7
    tf.function(lambda reader: [reader.close(), None][1])(reader)
    with pytest.raises(tf.errors.FailedPreconditionError):
        read(reader)
