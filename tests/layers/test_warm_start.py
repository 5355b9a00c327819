import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.values import assert_same
from support.writers import damage, write_v2
from tensorflow_ckpt_ops._warm_start import embedding as _warm_start

NEW = [b"w7", b"new", b"w0", b"other", b"w7"]


def test_every_kind_of_vocabulary(prefix, matrix, words, tmp_path):
    def forms(name, tokens):
        (path := tmp_path / f"{name}.txt").write_bytes(b"\r\n".join(tokens))
        return [
            path,
            [token.decode() for token in tokens],
            ckpt.CheckpointReader(write_v2(tmp_path / name, {"k": np.array(tokens, object)}))["k"],
        ]

    expected = np.float32([matrix[7], [1] * 4, matrix[0], [1] * 4, matrix[7]])
    for old, new in itertools.product(forms("old", words), forms("new", NEW)):
        assert_same(ckpt.warm_start_embedding(prefix, "m", old, new, "ones"), expected)
    (numbers := tmp_path / "numbers.txt").write_text("30\n20\n" + "\n".join("23456789"))
    assert_same(ckpt.warm_start_embedding(prefix, "m", numbers, [20]), matrix[[1]])


@pytest.mark.parametrize("make", [tf.Variable, keras.Variable])
def test_fills_a_variable_in_chunks(make, prefix, matrix, words, monkeypatch):
    monkeypatch.setattr(_warm_start, "_CHUNK_BYTES", 64)
    out, initializer = (
        make(np.zeros((5, 4)), dtype="float64"),
        keras.initializers.RandomNormal(seed=1),
    )
    assert ckpt.warm_start_embedding(prefix, "m", words, NEW, initializer, out) is out
    assert_same(out.numpy()[[0, 2, 4]], matrix[[7, 0, 7]].astype(float))
    assert_same(out.numpy()[[1, 3]], initializer([2, 4], "float64"))


def test_mismatches(prefix, words):
    with pytest.raises(ValueError, match="11 tokens.*10 rows"):
        ckpt.warm_start_embedding(prefix, "m", [*words, b"more"], NEW)
    with pytest.raises(ValueError, match="shape"):
        ckpt.warm_start_embedding(prefix, "m", words, NEW, out=tf.Variable(tf.zeros([4, 4])))
    with pytest.raises(TypeError, match="strings and the other integers"):
        ckpt.warm_start_embedding(prefix, "m", words, [1])


def test_a_token_numbered_past_the_last_row(prefix, words, tmp_path):
    (gapped := tmp_path / "old.txt").write_bytes(b"\n".join([b"", *words]))
    for old, options in [
        ([words[0], *words], {"on_duplicate": "first"}),
        ([*words, words[-1]], {"on_duplicate": "last"}),
        (gapped, {"on_blank": "keep"}),
    ]:
        with pytest.raises(ValueError, match="number 10.*10 rows"):
            ckpt.warm_start_embedding(prefix, "m", old, [words[-1]], **options)


def test_assign_variables_is_all_or_nothing(prefix, matrix):
    weights, step = keras.Variable(np.zeros((10, 4)), dtype="float16"), tf.Variable(0.0)
    damage(prefix, b"w8w9")
    for name, variable, error in [
        ("absent", step, tf.errors.NotFoundError),
        ("step", tf.Variable([0]), ValueError),
        ("words", tf.Variable([0] * 10), tf.errors.InvalidArgumentError),
        ("words", tf.Variable([""] * 10), tf.errors.DataLossError),
        ("step", np.zeros(()), TypeError),
    ]:
        with pytest.raises(error):
            ckpt.assign_variables(prefix, {"m": weights, name: variable})
        assert not weights.numpy().any()
    ckpt.assign_variables(prefix, {"m": weights, "step": step})
    assert_same(weights.numpy(), matrix.astype(np.float16))
    assert step == 7


def test_blank_lines_and_duplicates(prefix, matrix, tmp_path):
    (new := tmp_path / "new.txt").write_text("b\n\na\n")
    found = ckpt.warm_start_embedding(
        prefix, "m", list("aba3456789"), new, on_blank="keep", on_duplicate="last"
    )
    assert_same(found, np.float32([matrix[1], [0] * 4, matrix[2]]))


def test_in_graphs(prefix, matrix, words):
    assert_same(
        tf.function(lambda: ckpt.warm_start_embedding(prefix, "m", words, ["w3"]))(), matrix[[3]]
    )
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        whole, row = tf.Variable(tf.zeros([10, 4])), tf.Variable(tf.zeros([1, 4]))
        session.run(row.initializer)
        session.run(
            [
                ckpt.assign_variables(prefix, {"m": whole}),
                ckpt.warm_start_embedding(prefix, "m", words, ["w3"], out=row),
            ]
        )
        assert_same(session.run(whole), matrix)
        assert_same(session.run(row), matrix[[3]])
