"""The layers against Keras's own."""

import os

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support import handmade
from support.values import assert_same
from support.writers import data_file, write_v2
from tensorflow_ckpt_ops import CheckpointReader
from tensorflow_ckpt_ops.layers import CheckpointEmbedding, VocabularyLookup

IDS = np.array([[1, 2, 0], [9, 0, 0], [0, 0, 0], [3, 3, 4]])
TOKENS = tf.strings.join(["w", tf.strings.as_string(IDS)])


def stock_embedding(matrix, **options):
    return keras.layers.Embedding(*matrix.shape, weights=matrix, trainable=False, **options)


class Subclassed(keras.Model):
    def __init__(self, *steps):
        super().__init__()
        self.steps = steps

    def call(self, x):
        for step in self.steps:
            x = step(x)
        return x


def assemble(kind, dtype, steps):
    if kind == "subclassed":
        return Subclassed(*steps)
    if kind == "sequential":
        return keras.Sequential(steps)
    x = inputs = keras.Input([None], dtype=dtype)
    for step in steps:
        x = step(x)
    return keras.Model(inputs, x)


@pytest.mark.filterwarnings("ignore:.*jit_compile")
@pytest.mark.parametrize("kind", ["sequential", "functional", "subclassed"])
@pytest.mark.parametrize("source", ["ids", "keys", "lookup"])
def test_trains_like_stock(kind, source, prefix, matrix):
    def run(first_steps, inputs, **options):
        head = keras.layers.Dense(1, kernel_initializer="ones")
        model = assemble(
            kind, inputs.dtype.name, [*first_steps, keras.layers.GlobalAveragePooling1D(), head]
        )
        model.compile(keras.optimizers.SGD(1e-4), "mse", **options)
        data = tf.data.Dataset.from_tensors((tf.gather(inputs, [0, 1, 3]), tf.ones([3, 1])))
        model.fit(data, epochs=2, verbose=0, shuffle=False)
        return model.evaluate(data, verbose=0), model.predict(data, verbose=0), head.kernel.numpy()

    steps = [
        CheckpointEmbedding(prefix, "m", keys="words" if source == "keys" else None, mask_zero=True)
    ]
    if source == "lookup":
        steps.insert(0, VocabularyLookup(prefix, keys="words", mask_token="w0", num_oov_indices=0))
    assert not any(step.weights for step in steps)
    found = run(steps, tf.constant(IDS) if source == "ids" else TOKENS, jit_compile=True)
    for ours, stock in zip(
        found, run([stock_embedding(matrix, mask_zero=True)], tf.constant(IDS)), strict=True
    ):
        np.testing.assert_allclose(ours, stock, rtol=1e-5)
    assert (found[2] != 1).all()


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16", "mixed_float16"])
def test_ids_are_never_rounded(policy, tmp_path):
    rows = 2**24 + 2
    path = handmade.write_index(
        tmp_path / "c", {"t": handmade.entry(tf.uint8, [rows, 1], size=rows)}
    )
    with open(data_file(path), "wb") as file:
        os.pwrite(file.fileno(), b"\3", 257)
        os.pwrite(file.fileno(), b"\5", rows - 1)
    keras.config.set_dtype_policy(policy)
    try:
        model = keras.Sequential([CheckpointEmbedding(ckpt.CheckpointReader(path, False), "t")])
    finally:
        keras.config.set_dtype_policy("float32")
    ids = np.array([[257, 2**24 + 1]])
    assert model(ids).dtype == policy.removeprefix("mixed_")
    assert model.predict(ids, verbose=0).ravel().tolist() == [3, 5]


def test_bad_inputs(prefix, tmp_path):
    layer = CheckpointEmbedding(prefix, "m")
    for floats in (tf.constant([1.0]), np.array([1.5]), [[2.0]], keras.Input([3])):
        with pytest.raises(TypeError, match="float"):
            layer(floats)
    with pytest.raises(tf.errors.InvalidArgumentError, match="id 10"):
        layer([10])
    with pytest.raises(TypeError, match="strings"):
        VocabularyLookup(prefix, keys="words")([1])
    (long := tmp_path / "long.txt").write_text("\n".join("abcdefghijk"))
    for tensor, options in [
        ("words", {}),
        ("step", {}),
        ("m", {"vocabulary": long}),
        ("m", {"combiner": "max"}),
        ("m", {"keys": "words", "vocabulary": long}),
    ]:
        with pytest.raises(ValueError):
            CheckpointEmbedding(prefix, tensor, **options)
    with pytest.raises(tf.errors.NotFoundError):
        CheckpointEmbedding(prefix + "-absent", "m")


def test_another_backend(prefix, monkeypatch):
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    with pytest.raises(RuntimeError, match="KERAS_BACKEND=tensorflow"):
        CheckpointEmbedding(prefix, "m")


def test_tokens_from_a_file_in_a_dataset(prefix, matrix, tmp_path):
    (path := tmp_path / "vocab.txt").write_text("header\npad\n\nb\n" + "\n".join("3456789"))
    with CheckpointReader(prefix) as reader:
        layer = CheckpointEmbedding(
            reader, "m", vocabulary=path, mask_zero=True, skip_lines=1, on_blank="keep"
        )
    tokens = tf.ragged.constant([["b", "nope"], ["pad"]])
    (vectors,) = tf.data.Dataset.from_tensors(tokens).map(layer)
    assert vectors.to_list() == [[matrix[2].tolist(), [0] * 4], [matrix[0].tolist()]]
    assert layer.compute_mask(tokens).to_list() == [[True, True], [False]]


@pytest.mark.parametrize("mask_zero", [False, True])
@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
def test_combiners(combiner, mask_zero, prefix, matrix):
    def pooled(ids):
        ids = [i for i in ids if i or not mask_zero]
        return matrix[ids].sum(0) / max(
            {"sum": 1, "mean": len(ids), "sqrtn": len(ids) ** 0.5}[combiner], 1
        )

    layer = CheckpointEmbedding(prefix, "m", combiner=combiner, mask_zero=mask_zero)
    lists = [[1, 0, 5], [], [0], [7], []]
    ragged = tf.ragged.constant(lists)
    model = assemble("functional", "int64", [layer])
    for found in (layer(IDS), model(IDS), layer.to_stock()(IDS), layer(IDS[None])[0]):
        np.testing.assert_allclose(found, [pooled(row) for row in IDS], rtol=1e-6)
    inputs = keras.Input([None], dtype="int32", ragged=True)
    for found in (
        layer(ragged),
        layer(ragged.to_sparse()),
        layer(ragged[None])[0],
        keras.Model(inputs, layer(inputs))(ragged),
    ):
        np.testing.assert_allclose(found, [pooled(row) for row in lists], rtol=1e-6)


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(("oov", "masked"), [(1, False), (1, True), (3, False), (3, True)])
@pytest.mark.parametrize("source", ["file", "checkpoint", "checkpoint with special tokens"])
@pytest.mark.parametrize("strings", [True, False])
def test_ids_are_stocks(strings, source, oov, masked, invert, tmp_path):
    tokens, mask, unknown = (
        (["x", "é y", "z"], "<pad>", "[UNK]") if strings else ([12, -5, 2**40], 0, -1)
    )
    options = {"num_oov_indices": oov, "mask_token": mask if masked else None, "invert": invert}
    probes = [
        *tokens,
        mask,
        unknown,
        *([f"other{i}" for i in range(20)] if strings else range(-30, -10)),
    ]
    inputs = tf.constant(
        [list(range(-2, 10)) if invert else probes],
        tf.string if strings and not invert else tf.int64,
    )
    stock_class = keras.layers.StringLookup if strings else keras.layers.IntegerLookup
    if source == "file":
        (path := tmp_path / "vocab.txt").write_text("\n".join(map(str, tokens)))
        stock = stock_class(vocabulary=str(path), **options)
        layer = VocabularyLookup(path, key_dtype=None if strings else "int64", **options)
    else:
        listed = ([mask] * masked + [unknown] * oov) * ("special" in source) + tokens
        stock = stock_class(vocabulary=listed, **options)
        layer = VocabularyLookup(
            write_v2(tmp_path / "c", {"k": tf.constant(listed).numpy()}), keys="k", **options
        )
    for candidate in (layer, layer.to_stock(), tf.function(layer)):
        assert_same(candidate(inputs), stock(inputs))
    assert layer(tf.RaggedTensor.from_tensor(inputs)).to_list() == stock(inputs).numpy().tolist()
    assert layer.vocabulary_size() == stock.vocabulary_size()
    assert layer.get_vocabulary() == stock.get_vocabulary()


def test_a_mask_token_within_a_file_keeps_its_line(tmp_path):
    (path := tmp_path / "vocab.txt").write_text("w\nx\npad\ny\n")
    tokens = ["[UNK]", "x", "pad", "y", "z"]
    layer = VocabularyLookup(path, mask_token="pad")
    for candidate in (layer, layer.to_stock()):
        assert_same(
            candidate(tokens),
            keras.layers.StringLookup(vocabulary=str(path), mask_token="pad")(tokens),
        )


def test_int32_keys_with_markers_and_no_oov(tmp_path):
    path = write_v2(tmp_path / "c", {"k": np.int32([[-9], [7], [-9], [5]])})
    assert VocabularyLookup(path, keys="k", ignore_keys=[-9])(
        [5, 7, -9, 2**32 + 7]
    ).numpy().tolist() == [2, 1, 0, 0]
    assert VocabularyLookup(path, keys="k", ignore_keys=[-9], invert=True)(
        [2, 3]
    ).numpy().tolist() == [5, -1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="(?s)num_oov_indices=0.*8"):
        VocabularyLookup(path, keys="k", ignore_keys=-9, num_oov_indices=0)([7, 8])


def test_a_stock_equivalent_keeps_large_tokens(tmp_path, matrix):
    path = write_v2(tmp_path / "c", {"k": np.int64([2**24, 2**24 + 1]), "m": matrix[:2]})
    layer = CheckpointEmbedding(path, "m", keys="k", ignore_keys=tf.constant([-1]))
    assert_same(keras.Sequential([layer.to_stock()])(np.array([[2**24 + 1]])), matrix[None, [1]])
