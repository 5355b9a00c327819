import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.values import assert_same
from support.writers import damage, data_file, write_v2


def test_renames_casts_and_aligns(tmp_path, matrix):
    path = write_v2(tmp_path / "c", {"a": np.int8([1, 2, 3]), "scope/m": matrix, "unused": matrix})
    ckpt.extract(path, {"a": "a", "m": "z"}, tmp_path / "new/out", tf.float16)
    stock = tf.train.load_checkpoint(str(tmp_path / "new/out"))
    assert stock.get_variable_to_shape_map() == {"a": [3], "z": [10, 4]}
    assert_same(stock.get_tensor("z"), matrix.astype(np.float16))
    assert (
        data_file(tmp_path / "new/out").read_bytes().index(matrix.astype(np.float16).tobytes())
        == 64
    )


def test_tensors_of_many_chunks(tmp_path, rng):
    values = {
        "wide": rng.random((2, 700_000)),
        "strings": np.array([b"%d" % i for i in range(400_000)], object),
    }
    path = write_v2(tmp_path / "c", values)
    ckpt.extract(path, list(values), path)
    for name, value in values.items():
        assert_same(tf.train.load_checkpoint(path).get_tensor(name), value)


def test_a_failure_leaves_the_earlier_checkpoint(prefix, matrix, tmp_path):
    out = write_v2(tmp_path / "out/c", {"earlier": matrix})
    before = {file: file.read_bytes() for file in Path(out).parent.iterdir()}
    damage(prefix, b"w8w9")
    for names, dtype, error in [
        (["m", "words"], None, tf.errors.DataLossError),
        (["m", "absent"], None, tf.errors.NotFoundError),
        (["m", "m"], None, tf.errors.InvalidArgumentError),
        (["words"], tf.float32, tf.errors.InvalidArgumentError),
    ]:
        with pytest.raises(error):
            ckpt.extract(prefix, names, out, dtype)
        assert {file: file.read_bytes() for file in Path(out).parent.iterdir()} == before


def test_a_function_reads_what_it_has_just_written(prefix, matrix, tmp_path):
    @tf.function
    def round_trip(out):
        ckpt.extract(prefix, ["m"], out)
        return ckpt.CheckpointReader(out).read("m", tf.float32)

    for i in range(20):
        assert_same(round_trip(tf.constant(f"{tmp_path}/out/{i}")), matrix)
    assert len(os.listdir(tmp_path / "out")) == 40
