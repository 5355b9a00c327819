"""MutableEmbedding, against a dense NumPy reference and Keras's own optimizers."""

import resource

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.environment import private_bytes, run_python
from support.training import OPTIMIZERS, Reference
from support.values import assert_same
from support.writers import write_v2

IN_BASE, KEYS, DIM = 300, 900, 19


def make_base(kind, rng, directory):
    """The base, and the key of each row of the reference."""
    keys = {
        "tensor": np.arange(KEYS),
        "packed": np.array([b"k%d" % i + b"_" * (i % 30) for i in range(KEYS)], object),
        "int32": np.arange(KEYS, dtype=np.int32) * -7,
    }.get(kind, np.arange(KEYS) << 40)
    if kind == "none":
        return None, keys
    path = write_v2(
        directory / "base", {"k": keys[:IN_BASE], "m": rng.normal(size=(IN_BASE, DIM)).astype("f2")}
    )
    initializer = ckpt.CheckpointInitializer(path, "k", "m")
    if kind == "packed":
        ckpt.pack(initializer, path, quantize="int8")
        return path, keys
    return ckpt.CheckpointReader(path)["m"] if kind == "tensor" else ckpt.StaticHashTable(
        initializer, 0
    ), keys


@pytest.mark.parametrize("memory_limit", [None, 20_000])
@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_the_reference_agrees(kind, memory_limit, tmp_path):
    for seed, base_kind in enumerate(["tensor", "packed", "int32", "none"]):
        rng = np.random.default_rng(seed)
        base, keys = make_base(base_kind, rng, tmp_path / base_kind)
        options = {
            "optimizer": OPTIMIZERS[kind](),
            "dim": DIM,
            "initializer": "uniform",
            "seed": seed,
        }
        placement = {"memory_limit": memory_limit, "directory": tmp_path}
        table = ckpt.MutableEmbedding(base, **options, **placement)
        initial = ckpt.MutableEmbedding(key_dtype=table.key_dtype, **options).lookup(keys).numpy()
        reference, present = (
            Reference(kind, table.lookup(keys)),
            np.arange(KEYS) < IN_BASE * (base is not None),
        )
        assert_same(table.lookup(keys[IN_BASE:]), initial[IN_BASE:])
        for action in rng.permutation(["apply"] * 6 + ["assign", "remove", "remove", "resume"]):
            ids = rng.integers(KEYS, size=rng.choice([0, 40, 2500 if action == "apply" else 90]))
            rows = rng.normal(size=(len(ids), DIM)).astype(np.float32)
            if action == "apply":
                (tf.function(table.apply_gradients) if len(ids) == 40 else table.apply_gradients)(
                    tf.constant(keys[ids], table.key_dtype), rows
                )
                reference.apply(ids, rows)
            elif action == "assign":
                table.assign(keys[ids], rows)
                reference.rows[ids] = rows
            elif action == "remove":
                table.remove(keys[ids])
                reference.rows[ids] = initial[ids]
                reference.reset(ids)
            else:
                table = ckpt.MutableEmbedding.load(table.save(tmp_path / "delta"), **placement)
                continue
            present[ids] = action != "remove"
            np.testing.assert_allclose(table.lookup(keys), reference.rows, atol=2e-4)
            assert table.size() == present.sum()

        expected = np.where(present[:, None], table.lookup(keys), np.float32(7))
        ckpt.pack(table, tmp_path / "merged")
        for path in (table.save(tmp_path / "delta"), tmp_path / "merged"):
            served = ckpt.load_table(path, 7)
            assert_same(served.lookup(keys), expected)
            assert sorted(served.export()[0].numpy()) == sorted(keys[present])
            ckpt.CheckpointReader(path).verify()


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_keras_agrees_where_every_row_is_touched(kind, prefix, matrix, rng):
    variable, optimizer = keras.Variable(matrix), OPTIMIZERS[kind]()
    table = ckpt.MutableEmbedding(ckpt.CheckpointReader(prefix)["m"], optimizer=OPTIMIZERS[kind]())
    for gradient in rng.normal(size=(5, 10, 4)).astype(np.float32):
        optimizer.apply([tf.constant(gradient)], [variable])
        table.apply_gradients(np.arange(10), gradient)
    np.testing.assert_allclose(table.lookup(np.arange(10)), variable.numpy(), atol=2e-5)


def test_initial_rows_depend_only_on_the_seed_and_the_key():
    def rows(initializer, keys, **options):
        return (
            ckpt.MutableEmbedding(optimizer="sgd", dim=50, initializer=initializer, **options)
            .lookup(keys)
            .numpy()
        )

    normal = rows(keras.initializers.RandomNormal(1, 2), np.arange(2000), seed=3)
    np.testing.assert_allclose([normal.mean(), normal.std()], [1, 2], atol=0.03)
    assert np.abs(np.corrcoef(normal.T) - np.eye(50)).max() < 0.12
    assert_same(rows(keras.initializers.RandomNormal(1, 2, seed=3), [9, 5]), normal[[9, 5]])
    uniform = rows("uniform", np.arange(2000))
    np.testing.assert_allclose([uniform.min(), uniform.max()], [-0.05, 0.05], atol=1e-4)
    assert (uniform != rows("uniform", np.arange(2000), seed=1)).mean() > 0.99


def test_pool(prefix, matrix):
    table = ckpt.MutableEmbedding(
        ckpt.CheckpointReader(prefix)["m"], optimizer="sgd", initializer="ones"
    )
    table.assign([2], [[5, 5, 5, 5]])
    keys = tf.ragged.constant([[1, 2, 77], []])
    expected = [(matrix[1] + 2 * 5 + 1) / 4, np.zeros(4)]
    np.testing.assert_allclose(
        table.pool(keys, keys.with_values([1.0, 2.0, 1.0]), "mean"), expected
    )
    assert table.size() == 10


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"optimizer": "lamb"}, "Lamb updates each row"),
        ({"initializer": "glorot_uniform"}, "RandomUniform"),
        ({"dim": None}, "dim"),
        ({"memory_limit": -1}, "negative"),
    ],
)
def test_what_is_not_honoured_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        ckpt.MutableEmbedding(**{"optimizer": "sgd", "dim": 2} | options)


def test_a_full_disk_leaves_the_table_as_it_was(tmp_path):
    table = ckpt.MutableEmbedding(
        optimizer="adam", dim=64, memory_limit=1 << 20, directory=tmp_path
    )
    table.apply_gradients([1], tf.ones([1, 64]))
    before, limits = table.lookup([1, 2]), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
    try:
        with pytest.raises(tf.errors.ResourceExhaustedError, match=str(tmp_path)):
            table.apply_gradients(np.arange(9000), tf.ones([9000, 64]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_same(table.lookup([1, 2]), before)
    assert table.size() == 1
    table.apply_gradients(np.arange(9000), tf.ones([9000, 64]))
    assert table.size() == 9000


def test_memory_stays_within_the_limit(tmp_path):
    table = ckpt.MutableEmbedding(
        optimizer="adagrad", dim=64, memory_limit=16 << 20, directory=tmp_path
    )
    ones, before = tf.ones([10_000, 64]), private_bytes()
    for step in range(40):
        table.apply_gradients(np.arange(10_000) + 10_000 * step, ones)
    assert private_bytes() - before < 50 << 20
    assert len(np.unique(table.lookup(np.arange(0, 400_000, 7)))) == 1


def test_rows_spill_by_default_once_memory_is_short(tmp_path):
    code = """
        import resource, sys, numpy as np, tensorflow as tf, tensorflow_ckpt_ops as ckpt
        options = {"dim": 64, "optimizer": "adam", "directory": sys.argv[1]}
        tables = [ckpt.MutableEmbedding(**options) for _ in "ab"]
        ones = tf.ones([20_000, 64])
        tables[0].apply_gradients(np.arange(20_000), ones)
        used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + (300 << 20), -1))
        for step in range(30):
            tables[step % 2].apply_gradients(np.arange(20_000) + 20_000 * (step + 1), ones)
        last = tables[1].lookup([600_000, 619_999])
        print(*(int(table.size()) for table in tables), len(np.unique(last)))
    """
    assert run_python(code, tmp_path) == "320000 300000 1\n"


def test_a_fork_has_spilled_rows_of_its_own():
    code = """
        import os, signal, tensorflow as tf, tensorflow_ckpt_ops as ckpt
        table = ckpt.MutableEmbedding(dim=1, optimizer="sgd", memory_limit=0)

        def show():
            try:
                print(table.lookup([1]).numpy().item(), flush=True)
            except tf.errors.FailedPreconditionError as error:
                print("fork" in error.message, flush=True)

        def fork(child, parent):
            waiting, go = os.pipe()
            if os.fork() == 0:
                signal.alarm(20), os.read(waiting, 1), child(), show(), os._exit(0)
            parent(), os.write(go, b"."), os.wait(), show()

        table.assign([1], [[1.0]]), show()
        fork(lambda: table.assign([1], [[2.0]]), tuple)
        fork(tuple, lambda: table.assign([1], [[3.0]]))
    """
    assert run_python(code).split() == ["1.0", "2.0", "1.0", "True", "3.0"]
