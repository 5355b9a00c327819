"""Models with our layers, saved, moved, cloned and shipped."""

import gc
import shutil
import tempfile
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf

from support.environment import run_python
from support.values import assert_same
from support.writers import write_v2
from tensorflow_ckpt_ops.layers import CheckpointEmbedding, VocabularyLookup

TOKENS = [["w1", "nope", "w0"], ["w2", "w9", "w3"]]


@pytest.fixture
def vocabulary(prefix, tmp_path):
    (path := tmp_path / "source/vocab.txt").write_text("w0\nw2\nw1\n" + "\n".join("3456789"))
    return path


def build(prefix, vocabulary, convert=lambda layer: layer, **options):
    tokens = keras.Input([None], dtype="string")
    ids = convert(VocabularyLookup(vocabulary, num_oov_indices=2, **options))(tokens)
    vectors = [
        convert(CheckpointEmbedding(prefix, "m", combiner="sqrtn", **options))(ids),
        keras.layers.GlobalAveragePooling1D()(
            convert(CheckpointEmbedding(prefix, "m", keys="words", mask_zero=True, **options))(
                tokens
            )
        ),
        convert(
            CheckpointEmbedding(
                prefix, "m", vocabulary=vocabulary, mask_zero=True, combiner="mean", **options
            )
        )(tokens),
    ]
    return keras.Model(
        tokens,
        keras.layers.Dense(2, kernel_initializer=keras.initializers.RandomNormal(seed=0))(
            keras.ops.concatenate(vectors, 1)
        ),
    )


def predict(model):
    return model(tf.constant(TOKENS)).numpy()


def serve(directory):
    loaded = tf.saved_model.load(directory)
    return predict(loaded.serve)


def test_a_new_process_loads_predicts_and_saves_again(prefix, vocabulary, tmp_path):
    model = build(prefix, vocabulary)
    shutil.rmtree(tmp_path / "source")
    (saved := tmp_path / "saved").mkdir()
    model.save(saved / "m.keras")
    model.export(saved / "exported", verbose=False)
    code = f"""
        import os, shutil, tensorflow_ckpt_ops
        import keras, numpy as np, tensorflow as tf
        model, exported = keras.models.load_model("m.keras"), tf.saved_model.load("exported")
        os.remove("m.keras"), shutil.rmtree("exported")
        model.save("again.keras"), model.export("from_keras", verbose=False)
        tf.saved_model.save(exported, "again")
        served = [tf.saved_model.load(name) for name in ("from_keras", "again")]
        calls = [model, keras.models.load_model("again.keras"), exported.serve]
        calls += [loaded.serve for loaded in served]
        np.save("results", [call(tf.constant({TOKENS})) for call in calls])
    """
    moved = saved.rename(tmp_path / "moved")
    run_python(code, cwd=moved)
    np.testing.assert_allclose(np.load(moved / "results.npy"), [predict(model)] * 5, rtol=1e-5)


def test_awkward_tokens_keep_their_ids(tmp_path):
    tokens = np.array(
        [b"a\nb", "\u2028".encode(), b"\xff\xfe", b"", b"\r", b"nul\0", b"last"], object
    )
    path = write_v2(tmp_path / "source/c", {"k": tokens})
    model = keras.Sequential(
        [
            keras.Input([], dtype="string"),
            VocabularyLookup(path, keys="k"),
            VocabularyLookup(path, keys="k", invert=True),
        ]
    )
    model.save(tmp_path / "m.keras")
    shutil.rmtree(tmp_path / "source")
    loaded = keras.models.load_model(tmp_path / "m.keras")
    assert loaded.layers[0](tf.constant(tokens)).numpy().tolist() == list(range(1, 8))
    assert_same(loaded(tf.constant(tokens)), tokens)
    with pytest.raises(ValueError, match="cannot hold"):
        loaded.layers[0].to_stock()


def test_loaded_files_live_as_long_as_the_layer_and_its_clones(
    prefix, matrix, tmp_path, monkeypatch
):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    keras.Sequential([keras.Input([], dtype="int32"), CheckpointEmbedding(prefix, "m")]).save(
        tmp_path / "m.keras"
    )
    shutil.rmtree(tmp_path / "source")
    clone = keras.models.clone_model(keras.models.load_model(tmp_path / "m.keras"))
    gc.collect()
    assert len(list(scratch.glob(".ckpt-draft-*.d"))) == 1
    assert_same(clone(np.array([3])), matrix[[3]])
    del clone
    gc.collect()
    assert not list(scratch.glob(".ckpt-draft-*.d"))


def test_a_config_alone(prefix, matrix, tmp_path):
    layer = CheckpointEmbedding(prefix, "m", keys="words")
    config = layer.get_config()
    assert CheckpointEmbedding.from_config(config).get_config() == config
    del layer
    gc.collect()
    assert_same(CheckpointEmbedding.from_config(config)(["w4"]), matrix[[4]])
    gc.collect()
    shutil.rmtree(tmp_path / "source")
    unopened = CheckpointEmbedding.from_config(config)
    assert unopened(keras.Input([2], dtype="string")).shape == (None, 2, 4)
    with pytest.raises(tf.errors.NotFoundError, match="gone or different"):
        unopened(["w4"])


@pytest.mark.parametrize("dropped", ["rows.index", "assets/"])
def test_missing_files_are_an_error(dropped, prefix, tmp_path):
    keras.Sequential([keras.Input([], dtype="int32"), CheckpointEmbedding(prefix, "m")]).save(
        tmp_path / "m.keras"
    )
    with (
        zipfile.ZipFile(tmp_path / "m.keras") as whole,
        zipfile.ZipFile(tmp_path / "cut.keras", "w") as cut,
    ):
        for name in whole.namelist():
            if dropped not in name:
                cut.writestr(name, whole.read(name))
    shutil.rmtree(tmp_path / "source")
    gc.collect()
    with pytest.raises(
        (ValueError, tf.errors.NotFoundError), match="lacks the layer's file|did not get its data"
    ):
        keras.models.load_model(tmp_path / "cut.keras")(np.array([1]))


@pytest.mark.parametrize("change", ["checkpoint", "text", "gone"])
def test_without_copying(change, prefix, vocabulary, matrix, words, tmp_path):
    model = build(prefix, vocabulary, copy_on_save=False)
    model.save(tmp_path / "m.keras")
    model.export(tmp_path / "exported", verbose=False)
    assert not list(tmp_path.glob("exported/assets/*"))
    assert not any("assets" in name for name in zipfile.ZipFile(tmp_path / "m.keras").namelist())
    assert_same(predict(keras.models.load_model(tmp_path / "m.keras")), predict(model))
    np.testing.assert_allclose(serve(tmp_path / "exported"), predict(model), rtol=1e-5)
    if change == "gone":
        shutil.rmtree(tmp_path / "source")
    elif change == "text":
        vocabulary.write_text("w0\nw1\nw2\n" + "\n".join("3456789"))
    else:
        write_v2(prefix, {"m": matrix + 1, "words": words, "step": np.int64(7)})
    for load, name in [(keras.models.load_model, "m.keras"), (tf.saved_model.load, "exported")]:
        with pytest.raises(
            Exception,
            match="No such file|no checkpoint at" if change == "gone" else "is different from",
        ):
            load(tmp_path / name)


def test_stock_layers_load_without_the_package(prefix, vocabulary, tmp_path):
    build(prefix, vocabulary, lambda layer: layer.to_stock()).save(tmp_path / "stock.keras")
    code = f"""
        import sys, keras, numpy as np, tensorflow as tf
        np.save("results", keras.models.load_model("stock.keras")(tf.constant({TOKENS})))
        assert "tensorflow_ckpt_ops" not in sys.modules
    """
    run_python(code, cwd=tmp_path)
    np.testing.assert_allclose(
        np.load(tmp_path / "results.npy"), predict(build(prefix, vocabulary)), rtol=1e-5
    )


@keras.saving.register_keras_serializable("tests")
class Classifier(keras.Model):
    def __init__(self, embedding, **kwargs):
        super().__init__(**kwargs)
        self.embedding, self.head = embedding, keras.layers.Dense(1)

    def call(self, tokens):
        return self.head(self.embedding(tokens))

    def get_config(self):
        return {**super().get_config(), "embedding": keras.layers.serialize(self.embedding)}

    @classmethod
    def from_config(cls, config):
        return cls(**{**config, "embedding": keras.layers.deserialize(config["embedding"])})


def test_a_subclassed_model(prefix, tmp_path):
    model = Classifier(CheckpointEmbedding(prefix, "m", keys="words", combiner="sum"))
    expected = predict(model)
    model.save(tmp_path / "m.keras")
    model.export(
        tmp_path / "exported",
        input_signature=[tf.TensorSpec([None, None], tf.string)],
        verbose=False,
    )
    del model
    gc.collect()
    shutil.rmtree(tmp_path / "source")
    assert_same(predict(keras.models.load_model(tmp_path / "m.keras")), expected)
    np.testing.assert_allclose(serve(tmp_path / "exported"), expected, rtol=1e-5)


def test_an_edited_config_is_opened_afresh(prefix, matrix, tmp_path):
    layer = CheckpointEmbedding(prefix, "m")
    config = layer.get_config() | {"checkpoint": write_v2(tmp_path / "other", {"m": -matrix})}
    assert_same(CheckpointEmbedding.from_config(config)([1]), -matrix[[1]])


@keras.saving.register_keras_serializable("tests")
class FromPaths(keras.Model):
    def __init__(self, prefix, vocabulary, **kwargs):
        super().__init__(**kwargs)
        self.embedding = CheckpointEmbedding(prefix, "m", vocabulary=vocabulary, mask_zero=True)
        self.pool = keras.layers.GlobalAveragePooling1D()
        self.paths = prefix, vocabulary

    def get_config(self):
        return {"prefix": self.paths[0], "vocabulary": self.paths[1]}

    def call(self, tokens):
        return self.pool(self.embedding(tokens))


def test_saved_data_wins_over_a_changed_source(prefix, vocabulary, tmp_path):
    model = FromPaths(prefix=prefix, vocabulary=str(vocabulary))
    expected = predict(model)
    model.save(tmp_path / "m.keras")
    vocabulary.write_text("w1\nw0\n" + "\n".join("23456789"))
    assert_same(predict(keras.models.load_model(tmp_path / "m.keras")), expected)
    with pytest.raises(TypeError, match="input_signature"):
        model.export(tmp_path / "exported", input_signature=[tf.TensorSpec([None, 3])])
