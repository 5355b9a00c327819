"""Saving, resuming and serving what training has changed."""

import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.environment import run_python
from support.values import assert_same
from support.writers import data_file, flip, write_v2
from tensorflow_ckpt_ops.layers import CheckpointEmbedding
from tfckpt.cli.main import main


def trained(prefix):
    table = ckpt.MutableEmbedding(
        ckpt.CheckpointReader(prefix)["m"], optimizer="adam", initializer="uniform"
    )
    table.apply_gradients([3, 12], tf.ones([2, 4]))
    table.remove([5])
    return table


def test_a_delta_holds_only_the_changes(tmp_path):
    base = write_v2(tmp_path / "base", {"m": np.ones((100_000, 4), np.float32)})
    stock = tf.train.load_checkpoint(delta := trained(base).save(tmp_path / "delta"))
    assert stock.get_tensor("_DELTA/keys").tolist() == [3, 12]
    assert data_file(delta).stat().st_size < 5000


def test_everything_serves_a_delta(prefix, tmp_path):
    table, ids = trained(prefix), np.arange(13)
    delta, expected = table.save(tmp_path / "delta"), table.lookup(ids).numpy()
    tensor, layer = ckpt.CheckpointReader(prefix)["m"], CheckpointEmbedding(prefix, "m")
    by_word = CheckpointEmbedding(prefix, "m", vocabulary=list("abcdefghij"))
    for served in (tensor, layer, by_word):
        served.reload(delta)
    for found in (
        tensor.read(),
        tensor.pool(ids[:, None]),
        layer(ids),
        np.asarray(tfckpt.open(delta)["rows"]),
    ):
        assert_same(found, expected)
    assert_same(tensor[::-2, 1::2], expected[::-2, 1::2])
    assert_same(by_word(["d"]), expected[[3]])
    assert list(tfckpt.open_table(delta)) == [0, 1, 2, 3, 4, 6, 7, 8, 9, 12]
    assert_same(CheckpointEmbedding(delta)([12, 6]), expected[[12, 6]])
    assert ckpt.load_table(delta, 0).top_k(expected[12], 1, "l2")[1] == 12
    assert main(["verify", delta]) == main(["pack", delta, "-o", str(tmp_path / "p")]) == 0
    assert_same(tfckpt.open_table(tmp_path / "p")[12], expected[12])


def test_deltas_over_a_packed_table_and_over_each_other(prefix, tmp_path):
    ckpt.pack(ckpt.CheckpointInitializer(prefix, "words", "m"), path := tmp_path / "packed")
    layer, served = CheckpointEmbedding(path), ckpt.load_table(path, 0)
    for number in (1, 2):
        table = ckpt.MutableEmbedding(path, optimizer="sgd")
        table.assign([f"new{number}", f"w{number}"], np.full((2, 4), -number))
        table.remove(f"w{number + 4}")
        path = table.save(tmp_path / f"delta{number}")
    for base in ("delta1", "packed"):
        with pytest.raises(ValueError, match="base"):
            table.save(tmp_path / base)
    for item, call in [(layer, layer), (served, served.lookup)]:
        item.reload(path)
        found = call(tf.constant(["new1", "w1", "new2", "w2", "w5", "w6", "w7"]))
        assert found[:, 0].numpy().tolist() == [-1, -1, -2, -2, 0, 0, 28]


def test_a_base_that_moves_or_differs(prefix, matrix, tmp_path):
    table = trained(prefix)
    expected = table.lookup([3, 4])
    table.save(tmp_path / "source/delta", copy_base=False)
    del table
    shutil.move(tmp_path / "source", tmp_path / "together")
    assert_same(ckpt.load_table(tmp_path / "together/delta", 0).lookup([3, 4]), expected)
    os.mkdir(tmp_path / "apart")
    for file in (tmp_path / "together").glob("model*"):
        shutil.move(file, tmp_path / "apart")
    delta, moved = tmp_path / "together/delta", tmp_path / "apart/model"
    for load in (ckpt.MutableEmbedding.load, lambda path: ckpt.load_table(path, 0)):
        with pytest.raises(tf.errors.NotFoundError, match="moved"):
            load(delta)
    for base in (moved, ckpt.CheckpointReader(moved)["m"]):
        assert_same(ckpt.MutableEmbedding.load(delta, base).lookup([3, 4]), expected)
    write_v2(prefix, {"m": matrix + 1})
    with pytest.raises(tf.errors.FailedPreconditionError, match="another base"):
        ckpt.MutableEmbedding.load(delta, prefix)
    with pytest.raises(tf.errors.FailedPreconditionError, match="different"):
        ckpt.load_table(delta, 0)


def test_a_base_without_a_lasting_file_goes_with_the_delta(prefix, words, matrix, tmp_path):
    in_memory = ckpt.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, matrix), 0)
    ckpt.MutableEmbedding(in_memory, optimizer="sgd").save(tmp_path / "a/delta")
    table = trained(prefix)
    shutil.rmtree(tmp_path / "source")
    table.save(tmp_path / "b/delta")
    code = (
        "import sys, tfckpt; print(*(tfckpt.open(path)['values'][4, 0] for path in sys.argv[1:]))"
    )
    assert run_python(code, tmp_path / "a/delta", tmp_path / "b/delta") == "16.0 16.0\n"


def test_damage_to_any_byte(prefix, tmp_path):
    table = trained(prefix)
    delta, expected = table.save(tmp_path / "d/delta"), table.lookup([3, 12, 9])
    for file in (tmp_path / "d").glob("delta*"):
        for offset in range(0, file.stat().st_size, 2):
            flip(file, offset, 0x81)
            try:
                with tfckpt.open_table(delta) as served:
                    found = served.lookup([3, 12, 9], 0)
                    served.checkpoint.verify()
                assert_same(found, expected)
            except (OSError, ValueError):
                pass
            flip(file, offset, 0x81)


def test_a_checkpoint_brings_its_initializer_and_refuses_another_optimizer(prefix, tmp_path):
    path = tf.train.Checkpoint(table=(table := trained(prefix))).write(tmp_path / "c")
    rows = ckpt.CheckpointReader(prefix)["m"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="optimizer"):
        tf.train.Checkpoint(table=(other := ckpt.MutableEmbedding(rows, optimizer="sgd"))).read(
            path
        )
    assert other.size() == 10
    tf.train.Checkpoint(table=(other := ckpt.MutableEmbedding(rows, optimizer="adam"))).read(path)
    assert_same(other.lookup([1, 999]), table.lookup([1, 999]))


RUN = """
import os, signal, sys, keras, numpy as np, tensorflow as tf, tensorflow_ckpt_ops as ckpt
keras.utils.set_random_seed(0)
schedule = keras.optimizers.schedules.CosineDecay(0.1, 30)
table = ckpt.MutableEmbedding(
    ckpt.CheckpointReader(sys.argv[1])["m"], optimizer=keras.optimizers.Adam(schedule),
    initializer="normal", memory_limit=50_000)
step = tf.Variable(0)
manager = tf.train.CheckpointManager(tf.train.Checkpoint(t=table, step=step), sys.argv[2], 1)
manager.restore_or_initialize()
while step < 20:
    keys = np.random.default_rng(int(step)).integers(3000, size=500)
    table.apply_gradients(keys, tf.sin(table.lookup(keys)))
    if step.assign_add(1) % 4 == 0:
        manager.save()
    if step == int(sys.argv[3]):
        os.kill(os.getpid(), signal.SIGKILL)
print(int(table.size()), table.lookup(np.arange(3000)).numpy().tobytes().hex())
"""


def test_a_killed_run_resumes_exactly(prefix, tmp_path):
    killed = subprocess.run([sys.executable, "-c", RUN, prefix, tmp_path / "a", "14"])
    assert killed.returncode == -signal.SIGKILL
    assert run_python(RUN, prefix, tmp_path / "a", 3) == run_python(RUN, prefix, tmp_path / "b", 0)
    assert len(list((tmp_path / "a").glob("*.index"))) == 1


def test_a_saved_model_serves_the_rows_of_that_moment(prefix, tmp_path):
    module = tf.Module()
    module.table = trained(prefix)
    module.serve = tf.function(
        module.table.lookup, input_signature=[tf.TensorSpec([None], tf.int64)]
    )
    for name in "ab":
        module.table.apply_gradients([1], tf.ones([1, 4]))
        tf.saved_model.save(module, tmp_path / name)
    shutil.rmtree(tmp_path / "source")
    assert_same(
        tf.saved_model.load(tmp_path / "b").serve(np.arange(15)), module.serve(np.arange(15))
    )
