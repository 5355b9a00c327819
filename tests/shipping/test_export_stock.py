"""export_stock, with the live model as the oracle."""

import os
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.environment import peak_private_bytes
from support.stock_server import served
from tensorflow_ckpt_ops.layers import CheckpointEmbedding, TrainableEmbedding, VocabularyLookup

INPUTS = {
    "tokens": np.array([[b"w3", b"", b"?"], [b"w0", b"w9", b"\xff"], [b"", b"", b""]], object),
    "ids": np.array([[0, 9, 2], [4, 4, 1], [0, 0, 0]]),
    "weights": np.float32([[1, 2, 3], [0.5, 1, 1], [1, 1, 1]]),
}


def every_layer(prefix, tmp_path):
    ckpt.pack(
        ckpt.CheckpointInitializer(prefix, "words", "m"),
        packed := tmp_path / "source/p",
        quantize="int4",
    )
    inputs = {
        name: keras.Input([3], dtype="string" if name == "tokens" else value.dtype.name, name=name)
        for name, value in INPUTS.items()
    }
    tokens, ids, weights = inputs.values()
    trained = TrainableEmbedding(
        packed, optimizer="sgd", initializer="normal", combiner="mean", mask_token=""
    )
    trained.embedding.apply_gradients(["w3", "?"], tf.ones([2, 4]))
    unknown = ckpt.Vocabulary(["w0", "w3"], first_row=4, oov_token="w3")
    outputs = {
        "plain": keras.layers.Dense(2)(CheckpointEmbedding(prefix, "m", mask_token=0)(ids)),
        "packed": CheckpointEmbedding(packed, combiner="sqrtn", mask_token="")(tokens, weights),
        "vocabulary": CheckpointEmbedding(prefix, "m", vocabulary=unknown, dtype="float16")(tokens),
        "pooled": CheckpointEmbedding(prefix, "m", combiner="mean", mask_zero=True)(ids),
        "lookup": VocabularyLookup(prefix, keys="words", num_oov_indices=3)(tokens),
        "stock": keras.layers.StringLookup(vocabulary=["w3"])(tokens),
        "trained": trained(tokens, weights),
        "grown": TrainableEmbedding(ckpt.CheckpointReader(prefix)["m"], optimizer="sgd")(ids - 2),
    }
    return keras.Model(inputs, outputs)


@pytest.mark.parametrize("mapped", [False, True])
def test_a_stock_server_gives_the_same(mapped, prefix, tmp_path):
    model, deployed = every_layer(prefix, tmp_path), tmp_path / "deployed"
    expected = model({name: tf.constant(value) for name, value in INPUTS.items()})
    ckpt.export_stock(model, tmp_path / "export", mapped_at=deployed if mapped else None)
    shutil.move(tmp_path / "export", deployed)
    shutil.rmtree(tmp_path / "source")
    assert os.listdir(tmp_path) == ["deployed"]
    in_python = tf.saved_model.load(deployed)
    for outputs in (served(deployed, INPUTS)[0], in_python.serve(INPUTS)):
        assert outputs.keys() == expected.keys()
        for name, found in outputs.items():
            np.testing.assert_allclose(
                np.ravel(found), np.ravel(expected[name]), 1e-6, 1e-6, err_msg=name
            )


@pytest.mark.parametrize("kind", [tf.RaggedTensorSpec, tf.SparseTensorSpec])
def test_ragged_and_sparse_inputs(kind, prefix, tmp_path):
    class Pooled(keras.Model):
        def __init__(self):
            super().__init__()
            self.pool = CheckpointEmbedding(prefix, "m", combiner="mean")

        def call(self, ids):
            return self.pool(ids)

    ids = tf.ragged.constant([[1, 2], [], [7]], tf.int64)
    ids, model = ids if kind is tf.RaggedTensorSpec else ids.to_sparse(), Pooled()
    expected = model(ids)
    ckpt.export_stock(model, tmp_path / "e", input_signature=[kind([None, None], tf.int64)])
    exported = tf.saved_model.load(tmp_path / "e")
    np.testing.assert_array_equal(exported.serve(ids), expected)


def test_a_loaded_model_and_a_second_export(tmp_path):
    lookup = keras.layers.StringLookup(name="words")
    lookup.adapt(["a", "b"])
    stock = keras.Sequential(
        [keras.Input([], dtype="string"), lookup, keras.layers.Embedding(3, 2, name="e")]
    )
    stock.save(tmp_path / "m.keras")
    for _ in range(2):
        ckpt.export_stock(ckpt.load_model(tmp_path / "m.keras", ["words", "e"]), tmp_path / "e")
    tokens = tf.constant(["b", "?"])
    exported = tf.saved_model.load(tmp_path / "e")
    np.testing.assert_array_equal(exported.serve(tokens), stock(tokens))


def test_errors_lose_nothing(prefix, tmp_path):
    tensor = ckpt.CheckpointReader(prefix)["m"]
    search = keras.Sequential(
        [keras.Input([4]), keras.layers.Lambda(lambda x: x + tensor[0], (4,))]
    )
    with pytest.raises(ValueError, match="ckpt_slice"):
        ckpt.export_stock(search, tmp_path / "e")
    with pytest.raises(ValueError, match="absolute"):
        ckpt.export_stock(search, tmp_path / "e", mapped_at="here")
    assert os.listdir(tmp_path) == ["source"]


@pytest.mark.parametrize("gigabytes", [0.4, pytest.param(3, marks=pytest.mark.soak)])
def test_neither_side_holds_the_rows(gigabytes, tmp_path):
    rows = int(gigabytes * 1e9) // 4096 // 1024 * 1024
    with tfckpt.create(tmp_path / "c") as out:
        blocks = (np.full((1024, 1024), start, np.float32) for start in range(0, rows, 1024))
        out.write("m", (rows, 1024), np.float32, blocks)
    model = keras.Sequential(
        [keras.Input([], dtype="int64", name="ids"), CheckpointEmbedding(tmp_path / "c")]
    )
    with peak_private_bytes() as peak:
        ckpt.export_stock(model, tmp_path / "e")
        ckpt.export_stock(model, tmp_path / "e", mapped_at=tmp_path / "e")
    outputs, added = served(tmp_path / "e", {"ids": np.array([rows - 1])})
    assert set(outputs["output_0"]) == {rows - 1024}
    assert max(*peak, added) < 200e6
