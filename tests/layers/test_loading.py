"""What loading a model, its weights or its config may and may not do."""

import gc
import json
import os
import shutil
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.environment import holds_on
from support.values import assert_same
from support.writers import data_file, write_v2
from tensorflow_ckpt_ops.layers import CheckpointEmbedding, VocabularyLookup

IDS = np.array([1, 8])


def model_of(layer):
    dtype = layer.compute_dtype
    return keras.Sequential([keras.Input([], dtype=dtype), layer, keras.layers.Dense(1)])


@pytest.mark.parametrize("copy_on_save", [True, False])
@pytest.mark.parametrize("name", ["new.keras", "new.weights.h5"])
def test_load_weights_needs_the_same_table(name, copy_on_save, prefix, matrix, tmp_path):
    def saved(path):
        model = model_of(CheckpointEmbedding(path, "m", copy_on_save=copy_on_save))
        (model.save if name.endswith(".keras") else model.save_weights)(tmp_path / name)
        return model

    live = model_of(CheckpointEmbedding(prefix, "m"))
    new = saved(write_v2(tmp_path / "elsewhere", {"m": matrix}))
    live.load_weights(tmp_path / name)
    assert_same(live(IDS), new(IDS))
    saved(write_v2(tmp_path / "other", {"m": matrix + 1}))
    with pytest.raises(ValueError, match="another table"):
        live.load_weights(tmp_path / name)
    with pytest.warns(UserWarning, match="another table"):
        live.load_weights(tmp_path / name, skip_mismatch=True)


def test_load_weights_needs_the_same_vocabulary(prefix, tmp_path):
    def model(text):
        (tmp_path / "v.txt").write_text(text + "\n".join("23456789"))
        return model_of(CheckpointEmbedding(prefix, "m", vocabulary=tmp_path / "v.txt"))

    model("a\nb\n").save(tmp_path / "m.keras")
    model("a\nb\n").load_weights(tmp_path / "m.keras")
    keras.models.load_model(tmp_path / "m.keras").load_weights(tmp_path / "m.keras")
    with pytest.raises(ValueError, match="another table"):
        model("b\na\n").load_weights(tmp_path / "m.keras")


def edited(source, target, edit):
    """Writes the archive without its assets, after `edit` has changed the layer's config."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        config = json.loads(old.read("config.json"))
        edit(config["config"]["layers"][1]["config"])
        new.writestr("config.json", json.dumps(config))
        for name in ("metadata.json", "model.weights.h5"):
            new.writestr(name, old.read(name))
    return target


@pytest.mark.parametrize("copy_on_save", [True, False])
@pytest.mark.parametrize("how", ["argument", "no stored", "unpinned", "other file", "bad lines"])
def test_safe_mode_reads_no_unknown_file(how, copy_on_save, tmp_path):
    (tmp_path / "v.txt").write_text("a\nb\n")
    (secret := tmp_path / "secret").write_text("hunter2\nhunter3\n")
    layer = VocabularyLookup(tmp_path / "v.txt", invert=True, copy_on_save=copy_on_save)
    keras.Sequential([keras.Input([], dtype="int64"), layer]).save(tmp_path / "m.keras")

    def edit(config):
        stored = config["stored"]
        table, stored["facts"]["lineage"] = stored["sources"]["table"], "new"
        if how in ("argument", "no stored"):
            config |= {"vocabulary": str(secret), "stored": stored if how == "argument" else None}
        table["path"] = str(secret)
        table["attributes"] |= {"unpinned": {"text_crc": -1}, "bad lines": {"column": 1}}.get(
            how, {}
        )

    path = edited(tmp_path / "m.keras", tmp_path / "edited.keras", edit)
    with pytest.raises(Exception, match="safe_mode=False|is different from") as caught:
        keras.models.load_model(path)(np.array([1]))
    error = caught.value
    while error is not None:
        assert "hunter" not in str(error)
        error = error.__context__
    if how == "argument":
        config = json.loads(zipfile.ZipFile(path).read("config.json"))
        model = keras.saving.deserialize_keras_object(config, safe_mode=False)
        assert model(np.array([1])) == "hunter2"


def test_a_directory_of_relative_links(prefix, tmp_path):
    model = model_of(CheckpointEmbedding(prefix, "m"))
    model.save(snapshot := tmp_path / "snapshot", zipped=False)
    (blobs := tmp_path / "blobs").mkdir()
    for i, path in enumerate([path for path in snapshot.rglob("*") if path.is_file()]):
        path.symlink_to(os.path.relpath(path.rename(blobs / str(i)), path.parent))
    assert_same(keras.models.load_model(snapshot)(IDS), model(IDS))


def test_a_loaded_config_outlives_its_model(prefix, matrix, tmp_path):
    reader = ckpt.CheckpointReader(prefix, mmap=False)
    model_of(CheckpointEmbedding(reader, "m")).save(tmp_path / "m.keras")
    config = keras.models.load_model(tmp_path / "m.keras").layers[0].get_config()
    reader.close()
    gc.collect()
    layer = CheckpointEmbedding.from_config(config)
    assert_same(layer(IDS), matrix[IDS])
    assert holds_on(data_file(prefix)) == 1  # A descriptor, and no mapping.


def test_a_clone_of_a_reference_shares_its_data(prefix, tmp_path):
    model = model_of(CheckpointEmbedding(prefix, "m", keys="words", copy_on_save=False))
    shutil.rmtree(tmp_path / "source")
    clone, tokens = keras.models.clone_model(model), tf.constant(["w3"])
    assert_same(clone.layers[0](tokens), model.layers[0](tokens))
