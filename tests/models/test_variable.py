"""What programs do with a weight itself gives Keras's result for one on disk."""

import copy
import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt

X, Y = np.arange(8, dtype="int32"), np.ones((8, 1), "float32")
USES = []


def use(function):
    USES.append(function)
    return function


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    ids = keras.Input([], dtype="int32")
    model = keras.Model(ids, keras.layers.Dense(1)(keras.layers.Embedding(20, 4, name="e")(ids)))
    model.compile(keras.optimizers.SGD(0.1), "mse")
    model.save(path := tmp_path_factory.mktemp("model") / "m.keras")
    return path


def fitted(model):
    model.fit(X, Y, epochs=2, verbose=0)
    return model


@use
def rematerialized(load):
    with keras.RematScope(mode="list_of_layers", layer_names=["e"]):
        model = load()
    return fitted(model).weights


@use
def recomputed(load):
    model = load()
    with tf.GradientTape() as tape:
        loss = tf.recompute_grad(lambda factor: model(X) * factor)(tf.constant(2.0))
    return tape.gradient(loss, model.trainable_variables)


@use
def second_order(load):
    model = load()
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            loss = model(X) ** 2
        penalty = tf.convert_to_tensor(inner.gradient(loss, model.weights[0])) ** 2
    return outer.gradient(penalty, model.trainable_variables)


@use
def traced_while_frozen(load):
    (model := load()).trainable = False
    (function := tf.function(lambda ids: model(ids)))(X)
    model.trainable = True
    with tf.GradientTape() as tape:
        loss = function(X)
    return tape.gradient(loss, model.trainable_variables)


@use
def watched_while_frozen(load):
    (model := load()).trainable = False
    with tf.GradientTape() as tape:
        tape.watch([model.weights[0].value])
        loss = model(X)
    return [tape.gradient(loss, model.weights[0].value)]


@use
def vectorized(load):
    table = load().weights[0]
    with tf.GradientTape() as tape:
        rows = keras.ops.vectorized_map(lambda i: keras.ops.take(table, i, 0) ** 2, tf.constant(X))
    return [rows, tape.gradient(rows, table)]


@use
def copied(load):
    kept = copy.deepcopy((model := load()).weights)
    other = copy.deepcopy(fitted(model).weights)
    other[0].assign(other[0] * 2)
    return kept + other + model.weights + pickle.loads(pickle.dumps(model.weights))


@use
def indexed_by_tensors(load):
    table = load().weights[0]
    mapped = tf.function(lambda ids: tf.map_fn(lambda i: table[i, 1:], ids, tf.float32))
    return [table[tf.constant(-2)], mapped(X), table[tf.constant(3) : 5], table[:, 1]]


@use
def scattered(load):
    table = load().weights[0]

    def change():
        table.value.scatter_nd_update([[0], [5]], tf.ones([2, 4]))
        table.value.scatter_nd_add([[1, 2], [1, 2], [7, 0]], [1.0, 2.0, 3.0])
        table.value.scatter_sub(tf.IndexedSlices(tf.ones([3, 4]), tf.constant([2, 9, 2])))
        table[-1].assign(tf.zeros(4))
        table[3:9:2, 1].assign([7.0, 8.0, 9.0])

    change(), tf.function(change)()
    return [table.value.read_value(), table.value.sparse_read([1, 1])]


@use
def saved_by_tensorflow(load):
    tf.saved_model.save(fitted(load()), "saved")
    loaded = tf.saved_model.load("saved")
    return list(loaded.signatures["serving_default"](tf.constant(X)).values())


@pytest.mark.parametrize("function", USES)
def test_keras_agrees(function, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours = function(lambda: ckpt.load_model(path, True))
    for found, expected in zip(ours, function(lambda: keras.models.load_model(path)), strict=True):
        np.testing.assert_allclose(*map(tf.convert_to_tensor, (found, expected)), atol=1e-6)


@pytest.mark.parametrize("view", [keras.ops.transpose, lambda w: keras.ops.cast(w, "float32")])
def test_a_view_never_shows_later_values(view, path):
    model = fitted(ckpt.load_model(path, True))

    @tf.function
    def step(keep):
        before = view(keep(model.weights[0]))
        model.train_step((X, Y))
        return tf.norm(before - view(model.weights[0]))

    assert step(tf.identity) > 0
    with pytest.raises(ValueError, match="take tf.identity"):
        step(lambda weight: weight)
