"""RowwiseAdagrad, with FBGEMM's formula in NumPy as the oracle."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support import zoo
from tensorflow_ckpt_ops.optimizers import RowwiseAdagrad


def formula(values, sums, gradient, decay=0.0):
    sums = sums + (gradient**2).mean(tuple(range(1, gradient.ndim)), keepdims=True)
    return values * (1 - 0.1 * decay) - 0.1 * gradient / (np.sqrt(sums) + 1e-8), sums


@pytest.mark.parametrize("shape", [(), (5,), (5, 3), (5, 2, 3)])
def test_ordinary_weights(shape, rng):
    values, sums = rng.normal(size=shape), 0
    weight, optimizer = (
        keras.Variable(values, dtype="float32"),
        RowwiseAdagrad(0.1, weight_decay=0.2),
    )
    for step in range(4):
        gradient = tf.constant(rng.normal(size=shape), tf.float32)
        if shape and step % 2:
            gradient = tf.IndexedSlices(gradient, tf.constant([0, 3, 3, 1, 0]), tf.constant(shape))
        optimizer.apply([gradient], [weight])
        values, sums = formula(values, sums, np.asarray(tf.convert_to_tensor(gradient)), 0.2)
    np.testing.assert_allclose(weight, values, 1e-5, 1e-6)
    assert np.size(optimizer.variables[-1].numpy()) == (shape[0] if shape else 1)


@pytest.mark.parametrize("dim", [1, 7, 8, 37])
def test_a_table_of_any_keys_holds_one_number_for_each_row(dim, tmp_path, rng):
    table = ckpt.MutableEmbedding(dim=dim, optimizer=RowwiseAdagrad(0.1))
    values, sums = np.zeros((20, dim)), 0
    for _ in range(5):
        keys, gradients = rng.integers(20, size=9), np.float32(rng.normal(size=(9, dim)))
        table.apply_gradients(keys, gradients)
        np.add.at(dense := np.zeros_like(values), keys, gradients)
        values, sums = formula(values, sums, dense)
        table = ckpt.MutableEmbedding.load(table.save(tmp_path / "delta"))
    np.testing.assert_allclose(table.lookup(range(20)), values, 1e-4, 1e-6)
    assert tf.train.load_variable(str(tmp_path / "delta"), "_DELTA/state").shape[1] == 1


@pytest.mark.filterwarnings("ignore:.*each step of training")
@pytest.mark.parametrize(
    "options", [{"weight_decay": 0.3}, {"use_ema": True, "clipnorm": 0.1}], ids=str
)
@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5", "checkpoint"])
def test_a_model_on_disk_trains_and_resumes_as_in_memory(options, name, tmp_path):
    path = zoo.saved(tmp_path / "first.keras", "twice", RowwiseAdagrad(0.1, **options))
    model, stock, resumed = (
        ckpt.load_model(path, True),
        zoo.oracle(path),
        ckpt.load_model(path, True),
    )
    zoo.fit(model), zoo.fit(stock)
    if name == "m.keras":
        model.save(tmp_path / name)
        zoo.assert_same_state(keras.models.load_model(tmp_path / name), stock)
        resumed = ckpt.load_model(tmp_path / name, True)
    elif name == "checkpoint":
        tf.train.Checkpoint(m=resumed).read(
            tf.train.Checkpoint(m=model).write(str(tmp_path / name))
        )
    else:
        model.save_weights(tmp_path / name), resumed.load_weights(tmp_path / name)
    for each in (resumed, stock):
        zoo.fit(each, seed=1)
    zoo.assert_same_state(resumed, stock)
    for each in (resumed, stock):
        (
            ckpt.add_rows(each.items, 2),
            each.train_on_batch(np.full((2, 4), zoo.ROWS + 1), np.ones((2, 1))),
        )
        assert (zoo.ROWS + 2, 1) in [tuple(slot.shape) for slot in each.optimizer.variables]
