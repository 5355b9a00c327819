"""Vocabulary.from_keras, with the saved layer as the oracle."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.values import assert_same
from tensorflow_ckpt_ops.layers import CheckpointEmbedding, VocabularyLookup

WORDS = ["b", "a", "a", "c\u2028d", "e\r", "é"]
PROBES = {
    "string": tf.constant([[*WORDS, "", "[UNK]", "e", *map(str, range(20))]]),
    "int64": tf.range(-15, 15, dtype=tf.int64)[None],
}
String, Integer = keras.layers.StringLookup, keras.layers.IntegerLookup


def saved_model(lookup, path, dtype, **options):
    tokens = keras.Input([None], dtype=dtype)
    embedding = keras.layers.Embedding(lookup.vocabulary_size(), 2, name="emb")
    inner = keras.Sequential(
        [String(vocabulary=["other"]) if dtype == "string" else Integer(vocabulary=[1])]
    )
    model = keras.Model(tokens, [embedding(lookup(tokens)), inner(tokens)])
    model.save(path, **options)
    return embedding


@pytest.mark.parametrize("adapted", [True, False])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (String, {}),
        (String, {"mask_token": "", "num_oov_indices": 3}),
        (String, {"mask_token": "<pad>", "oov_token": "", "num_oov_indices": 2, "salt": [1, 2]}),
        (Integer, {"mask_token": 0, "num_oov_indices": 4}),
        (Integer, {"num_oov_indices": 3, "oov_method": "farmhash"}),
    ],
)
def test_ids_and_rows(kind, options, adapted, tmp_path):
    dtype, data = ("string", WORDS) if kind is String else ("int64", [7, 3, 3, -9])
    listed = None if adapted else list(dict.fromkeys(data))
    lookup = kind(vocabulary=listed, name="ids", **options)
    if adapted:
        lookup.adapt(tf.constant(data, dtype))
    embedding = saved_model(lookup, path := tmp_path / "m.keras", dtype)
    vocabulary, probes = ckpt.Vocabulary.from_keras(path, "ids"), PROBES[dtype]
    ours, ids = VocabularyLookup(vocabulary), lookup(probes)
    assert_same(ours(probes), ids)
    assert_same(ours.to_stock()(probes), ids)
    assert ours.get_vocabulary() == lookup.get_vocabulary()
    layer = CheckpointEmbedding(path, "emb", vocabulary=vocabulary)
    assert_same(layer(probes), embedding(ids))
    assert_same(layer.to_stock()(probes), embedding(ids))
    for new in (vocabulary, lookup.get_vocabulary()):
        warm = ckpt.warm_start_embedding(path, "emb", vocabulary, new)
        assert_same(warm, embedding.embeddings.numpy())


def test_an_empty_token_and_no_buckets(tmp_path):
    (lookup := String(num_oov_indices=0, name="ids")).adapt(["a", "a", ""])
    saved_model(lookup, path := tmp_path / "unzipped", "string", zipped=False)
    ours = VocabularyLookup(ckpt.Vocabulary.from_keras(path, "ids"))
    assert_same(ours(["", "a"]), lookup(["", "a"]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="emu"):
        ours(["emu"])


def test_a_line_break_in_a_token_is_an_error(tmp_path):
    (lookup := String(name="ids")).adapt(["a\nb", "c"])
    saved_model(lookup, path := tmp_path / "m.keras", "string")
    with pytest.raises(ValueError, match="line break"):
        VocabularyLookup(ckpt.Vocabulary.from_keras(path, "ids"))
    with pytest.raises(ValueError, match="no lookup layer 'id'.*ids"):
        ckpt.Vocabulary.from_keras(path, "id")


def test_text_vectorization_and_feature_space(tmp_path):
    (text := keras.layers.TextVectorization(name="text")).adapt(["The cat, the dog."])
    space = keras.utils.FeatureSpace({"color": "string_categorical"})
    space.adapt(tf.data.Dataset.from_tensor_slices({"color": ["red", "blue", "red"]}))
    line, features = keras.Input([], dtype="string"), space.get_inputs()
    keras.Model({"line": line, **features}, [text(line), space.get_encoded_features()]).save(
        tmp_path / "m.keras"
    )
    color = space.preprocessors["color"]
    words = tf.constant(["the", "dog", "emu", "", "red", "blue"])
    for name, expected in [
        ("text", [2, 3, 1, 0, 1, 1]),
        (color.name, color(words).numpy().tolist()),
    ]:
        ours = VocabularyLookup(ckpt.Vocabulary.from_keras(tmp_path / "m.keras", name))
        assert ours(words).numpy().tolist() == expected
    space.save(tmp_path / "space.keras")
    ours = VocabularyLookup(ckpt.Vocabulary.from_keras(tmp_path / "space.keras", color.name))
    assert_same(ours(words), color(words))


def test_a_warm_start_keeps_the_special_rows(tmp_path):
    (old := String(mask_token="", name="ids")).adapt(["a", "a", "b"])
    rows = saved_model(old, tmp_path / "old.keras", "string").embeddings.numpy()
    new = String(mask_token="<pad>", num_oov_indices=2, vocabulary=["b", "new"], name="ids")
    saved_model(new, tmp_path / "new.keras", "string")
    both = [ckpt.Vocabulary.from_keras(tmp_path / f"{n}.keras", "ids") for n in ("old", "new")]
    warm = ckpt.warm_start_embedding(tmp_path / "old.keras", "emb", *both)
    assert_same(warm, np.concatenate([rows[[0, 1, 1, 3]], np.zeros((1, 2), np.float32)]))


def test_an_exports_emptied_counts_are_an_error(tmp_path):
    (lookup := String()).adapt(["a"])
    keras.Sequential([keras.Input([], dtype="string"), lookup]).export(
        tmp_path / "e", verbose=False
    )
    (keys,) = (name for name in ckpt.CheckpointReader(tmp_path / "e") if name.endswith("-keys"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="from_keras"):
        VocabularyLookup(tmp_path / "e", keys=keys)
    empty = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    path = tf.train.Checkpoint(t=empty).write(tmp_path / "c")
    assert VocabularyLookup(path, keys="t/.ATTRIBUTES/table-keys")(["a"]) == [0]
