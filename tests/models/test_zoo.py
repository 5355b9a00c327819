"""Every way to read a table gives Keras's outputs, trained weights, files and exports."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support import zoo
from tensorflow_ckpt_ops._keras import views

IDS, TARGETS = zoo.data(seed=5)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(views, "_BLOCK_BYTES", 16 * 4 * zoo.DIM)


@pytest.mark.parametrize("kind", zoo.KINDS)
def test_serves_trains_saves_and_exports(kind, tmp_path):
    tolerance = 2e-2 if kind == "mixed" else 2e-5
    stock = zoo.oracle(path := zoo.saved(tmp_path / "m.keras", kind, trained=False))
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        model = ckpt.load_model(path, True)
        np.testing.assert_allclose(model(IDS), stock(IDS), atol=1e-6)
        assert model.evaluate(IDS, TARGETS, verbose=0) == pytest.approx(
            stock.evaluate(IDS, TARGETS, verbose=0), 1e-5
        )
        assert not caught
        np.testing.assert_allclose(zoo.fit(model), zoo.fit(stock), tolerance)
    assert ["lazy=True" in str(each.message) for each in caught] == [True] * (kind in zoo.EVERY_ROW)
    assert len(ckpt.tables(model)) == (kind not in zoo.IN_MEMORY) + (kind == "nested")
    assert model.count_params() == stock.count_params()
    if kind == "lora":  # Its random half is zero once it has been loaded, as in Keras.
        assert not any(each.trainable for each in ckpt.tables(model).values())
    zoo.assert_same_state(model, stock, tolerance)

    model.save(path)
    signature = [tf.TensorSpec([None, zoo.LENGTH], tf.int32)]
    model.export(tmp_path / "ours", input_signature=signature, verbose=False)
    ckpt.export_stock(model, tmp_path / "stock", input_signature=signature)
    exports = [tf.saved_model.load(tmp_path / name) for name in ("ours", "stock")]
    for call in (keras.models.load_model(path), *(each.serve for each in exports)):
        np.testing.assert_allclose(call(IDS), model(IDS), atol=1e-6)
