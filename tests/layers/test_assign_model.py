"""assign_variables finds a model's variables by their names."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.values import assert_same
from support.writers import write_v1, write_v2


def new_model(name="model"):
    steps = [
        keras.layers.Dense(3, name="a", bias_initializer="uniform"),
        keras.layers.Dense(3, name="b"),
    ]
    return keras.Sequential([keras.Input([3]), *steps], name=name)


def tensors_of(model):
    return {"scope/" + w.path.partition("/")[2]: w.numpy() for w in model.weights}


SAVES = {
    "tf1": lambda model, path: write_v1(path, tensors_of(model)),
    "tf2": lambda model, path: tf.train.Checkpoint(model=model).write(path),
    "export": lambda model, path: model.export(path, verbose=False) or path,
    "keras": lambda model, path: model.save(path + ".keras") or path + ".keras",
    "legacy": lambda model, path: model.save(path + ".h5") or path + ".h5",
}


@pytest.mark.parametrize("kind", SAVES)
def test_into_keras(kind, tmp_path):
    old, new = new_model("old"), new_model("new")
    SAVES[kind](old, path := str(tmp_path / "c"))
    ckpt.assign_variables(path + {"keras": ".keras", "legacy": ".h5"}.get(kind, ""), new)
    for found, expected in zip(new.weights, old.weights, strict=True):
        assert_same(found.numpy(), expected.numpy())


def new_module(value):
    module = tf.Module()
    module.first, module.more = tf.Variable(value), [tf.Variable(2 * value)]
    module.named = tf.Variable(3 * value, name="bias")
    return module


def test_into_a_module(tmp_path):
    old = new_module(1.0)
    for root in (old, tf.train.Checkpoint(model=old)):
        ckpt.assign_variables(
            tf.train.Checkpoint(root).write(tmp_path / "c"), new := new_module(0.0)
        )
        assert [new.first, new.more[0], new.named] == [1, 2, 3]


def test_every_problem_is_listed_first(tmp_path):
    model = new_model()
    before = model.get_weights()
    ones = np.ones((3, 3), np.float32)
    tensors = {"a/kernel": ones, "x/b/kernel": ones, "y/b/kernel": ones, "b/bias": ones}
    expected = "(?s)3 of 4.*a/bias' is missing.*b/kernel' is ambiguous.*x/b.*y/b.*b/bias' has shape"
    with pytest.raises(ValueError, match=expected):
        ckpt.assign_variables(write_v2(tmp_path / "c", tensors), model)
    assert_same(model.weights[0].numpy(), before[0])
    with pytest.raises(ValueError, match="build it"):
        ckpt.assign_variables(tmp_path / "c", keras.layers.Dense(1))
