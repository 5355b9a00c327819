"""The rules that find a tensor by its name."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from support.faces import both_faces
from support.values import assert_same
from support.writers import write_v2

pytestmark = both_faces


@pytest.mark.parametrize("how", ["checkpoint", "with_optimizer", "export"])
@pytest.mark.parametrize("kind", ["functional", "sequential"])
def test_keras_weights_by_their_own_names(face, how, kind, tmp_path):
    dense, head, inputs = (
        keras.layers.Dense(3, name="dense"),
        keras.layers.Dense(2, name="head"),
        keras.Input([4]),
    )
    model = (
        keras.Sequential([inputs, dense, head])
        if kind == "sequential"
        else keras.Model(inputs, head(dense(inputs)))
    )
    objects = {"model": model}
    if how == "with_optimizer":
        objects["optimizer"] = keras.optimizers.Adam()
        objects["optimizer"].build(model.trainable_variables)
    if how == "export":
        model.export(tmp_path, verbose=False)
    else:
        tf.train.Checkpoint(**objects).save(tmp_path / "c")
    reader = face.open(tmp_path)
    assert_same(face.read(reader, "dense/kernel"), dense.kernel.numpy())
    with pytest.raises(face.bad_argument, match="(?s)ambiguous(?=.*dense/kernel)(?=.*head/kernel)"):
        reader["kernel"]
    assert "kernel" not in reader
    assert "ense/kernel" not in reader
    with pytest.raises(face.missing_name, match="closest names are [^,]*dense/kernel"):
        reader["dense/kernal"]


def test_order_of_the_rules(face, tmp_path):
    variables = {
        "a": tf.Variable(1, name="b"),
        "b": tf.Variable(2, name="x/c"),
        "d": tf.Variable(3, name="c"),
        "e": tf.Variable(4, name="twin"),
        "f": tf.Variable(5, name="twin"),
    }
    reader = face.open(tf.train.Checkpoint(**variables).write(str(tmp_path / "c")))
    assert [
        face.read(reader, name) for name in ("a/.ATTRIBUTES/VARIABLE_VALUE", "b", "c", "x/c")
    ] == [1, 2, 3, 2]
    with pytest.raises(face.bad_argument, match="ambiguous"):
        reader["twin"]


def test_keys_are_the_names_where_there_is_no_object_graph(face, tmp_path):
    values = {
        "bert/embeddings/words": np.int32(1),
        b"raw\xff\n": np.int32(2),
        "\0zero": np.int32(3),
    }
    reader = face.open(write_v2(tmp_path / "c", values))
    assert face.read(reader, "embeddings/words") == face.read(reader, "words") == 1
    assert [face.read(reader, name) for name in reader] == [3, 1, 2]
    assert face.read(reader, b"raw\xff\n") == 2
