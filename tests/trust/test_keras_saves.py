"""No route by which Keras saves or loads loses a file, or leaves half a model."""

import io
import os
import resource
import shutil
import subprocess
import sys

import keras
import numpy as np
import pytest
from keras import layers

import tensorflow_ckpt_ops as ckpt
from support.values import assert_same
from tensorflow_ckpt_ops.layers import CheckpointEmbedding, TrainableEmbedding

X, Y = np.array([1, 4999]), np.ones([2, 1], "float32")


def compiled(*parts):
    model = keras.Sequential([keras.Input([], dtype="int64"), *parts])
    model.compile("sgd", "mse")
    return model


def stock():
    return compiled(layers.Embedding(5000, 16, name="e"), layers.Dense(1, name="d"))


def checkpointed(model, path):
    model.fit(X, Y, epochs=2, verbose=0, callbacks=[keras.callbacks.ModelCheckpoint(path)])


@pytest.fixture
def path(tmp_path):
    stock().save(path := tmp_path / "m.keras")
    return path


@pytest.mark.parametrize("trainable", [False, True])
@pytest.mark.parametrize(
    ("saved", "save"),
    [
        (lambda live: live, keras.Model.save),
        (lambda live: live, keras.saving.save_model),
        (lambda live: live, lambda model, path: model.save(path, overwrite=False)),
        (lambda live: live, checkpointed),
        (compiled, keras.Model.save),
        (compiled, checkpointed),
        (lambda live: stock(), keras.Model.save),
        (lambda live: stock(), checkpointed),
    ],
)
def test_saving_over_a_served_file(saved, save, trainable, path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    untouched = keras.models.load_model(path).get_layer("e")(np.array([7]))
    live = ckpt.load_model(path, "e", trainable=trainable)
    save(model := saved(live), path)
    assert_same(keras.models.load_model(path)(X), model(X))
    assert_same(live.get_layer("e")(np.array([7])), untouched)
    assert os.listdir(path.parent) == ["m.keras"]


@pytest.mark.parametrize("name", ["m.weights.h5", "m.h5", "unzipped"])
def test_a_stock_model_saves_over_any_served_file(name, tmp_path):
    def save(model):
        if name == "m.weights.h5":
            return model.save_weights(path)
        return model.save(path, zipped=name == "m.h5")

    path, first = tmp_path / name, stock()
    save(first)
    reader = ckpt.CheckpointReader(path / "model.weights.h5" if name == "unzipped" else path)
    (rows,) = [reader[key] for key in reader if reader.spec(key).shape == (5000, 16)]
    save(second := stock())
    assert_same(rows.read(), first.get_weights()[0])
    first.load_weights(path / "model.weights.h5" if name == "unzipped" else path)
    assert_same(first(X), second(X))


def test_a_file_that_another_process_serves(path):
    code = "import sys, tfckpt; e = tfckpt.open(sys.argv[1])['e']; print(e[7, 0], flush=True)\n"
    with subprocess.Popen(
        [sys.executable, "-c", code + "input(); print(e[7, 0])", path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as server:
        before = server.stdout.readline()
        stock().save(path)
        assert server.communicate(b"\n")[0] == before


@pytest.mark.parametrize("name", ["m.weights.h5", "folder"])
def test_a_full_disk_is_an_error_in_any_file_of_weights(name, path):
    model, limits = ckpt.load_model(path, "e"), resource.getrlimit(resource.RLIMIT_FSIZE)
    save = model.save_weights if name.endswith(".h5") else lambda to: model.save(to, zipped=False)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 13, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            save(path.parent / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    save(path.parent / name)


def test_a_full_disk_keeps_the_file_of_the_day_before(path):
    for _ in range(2):
        model = ckpt.load_model(path, "e", trainable=True)
        model.train_on_batch(X, Y)
        before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 17, limits[1]))
        try:
            with pytest.raises(Exception, match="too large"):
                model.save(path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert (path.read_bytes(), os.listdir(path.parent)) == (before, ["m.keras"])
        model.save(path)


@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5"])
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_failed_save_keeps_the_old_file(name, is_remote, prefix, remote, tmp_path):
    class Failing(layers.Identity):
        fails = False

        def save_own_variables(self, store):
            if self.fails:
                raise KeyboardInterrupt

    model = compiled(CheckpointEmbedding(prefix, "m"), layers.Dense(1), last := Failing())
    save, path = model.save if name == "m.keras" else model.save_weights, tmp_path / "out" / name
    save(target := remote.url(f"out/{name}") if is_remote else path)
    before, last.fails = path.read_bytes(), True
    with pytest.raises(KeyboardInterrupt):
        save(target)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, [name])
    model.load_weights(path)


@pytest.mark.parametrize("trains", [False, True])
def test_a_relative_folder_holds_its_tables(trains, prefix, matrix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ckpt.CheckpointReader(prefix)["m"]
    layer = (
        TrainableEmbedding(rows, optimizer="sgd") if trains else CheckpointEmbedding(prefix, "m")
    )
    (tmp_path / "out").mkdir()
    (notes := tmp_path / "out/notes.txt").write_text("mine")
    compiled(layer).save("out", zipped=False)
    shutil.rmtree("source")
    assert (notes.read_text(), len(list(notes.parent.glob("assets/**/*.index")))) == ("mine", 1)
    assert_same(keras.models.load_model("out")(np.array([3])), matrix[[3]])


def test_links_and_permissions_stay(path, tmp_path):
    path.rename(blob := tmp_path / "blob")
    path.symlink_to(blob)
    blob.chmod(0o640)
    (model := ckpt.load_model(path, "e", trainable=True)).train_on_batch(X, Y)
    model.save(path)
    assert (path.is_symlink(), blob.stat().st_mode & 0o777) == (True, 0o640)
    assert_same(keras.models.load_model(path)(X), model(X))


def test_fewer_shards_replace_all_earlier_ones(prefix, tmp_path):
    model = compiled(CheckpointEmbedding(prefix, "m"), layers.Dense(4000), layers.Dense(4))
    model.save_weights(path := tmp_path / "out/m.weights.json", max_shard_size=1e-4)
    assert len(os.listdir(path.parent)) > 2
    model.save_weights(path, max_shard_size=1)
    assert sorted(os.listdir(path.parent)) == ["m.weights.json", "m_00000.weights.h5"]


def test_a_failed_load_changes_nothing(prefix, tmp_path):
    def trained(width, steps):
        rows = TrainableEmbedding(ckpt.CheckpointReader(prefix)["m"], optimizer="sgd")
        model = compiled(rows, layers.Dense(2), layers.Dense(width))
        model.fit(X % 10, Y, epochs=steps, verbose=0)
        return model

    model, other = trained(1, 1), trained(3, 2)
    other.save_weights(path := tmp_path / "other.weights.h5")
    before = model(X % 10)
    with pytest.raises(ValueError, match="could not be loaded"):
        model.load_weights(path)
    with pytest.raises(ValueError, match="shape"):
        model.set_weights([*model.get_weights()[:-4], *other.get_weights()[-4:]])
    assert_same(model(X % 10), before)
    assert model.optimizer.iterations.numpy() == 1


def test_other_models_are_saved_and_loaded_as_without_us(path, tmp_path):
    """Keras writes in place, and a failed load keeps the layers that fit."""
    inode = path.stat().st_ino
    with path.open("rb"):
        (model := stock()).save(path)
    assert path.stat().st_ino == inode
    small = compiled(layers.Embedding(3, 16), layers.Dense(1))
    with pytest.raises(ValueError, match="could not be loaded"):
        small.load_weights(path)
    assert_same(small.get_weights()[1], model.get_weights()[1])
    with pytest.raises(FileNotFoundError):
        model.save(tmp_path / "absent/m.keras")


def test_files_that_are_named_like_shards_stay(prefix, tmp_path):
    model = compiled(CheckpointEmbedding(prefix, "m"), layers.Dense(1))
    model.save_weights(epoch := tmp_path / "m_00003.weights.h5")
    model.save_weights(tmp_path / "m.weights.json", max_shard_size=1)
    assert epoch.exists()


@pytest.mark.parametrize("name", ["m.weights.h5", "m.h5", "m.keras"])
def test_no_save_takes_the_place_of_rows_that_it_lacks(name, tmp_path):
    def save(model):
        (model.save_weights if name == "m.weights.h5" else model.save)(path)

    path = tmp_path / name
    save(stock())
    before, reader = path.read_bytes(), ckpt.CheckpointReader(path)
    (key,) = [key for key in reader if reader.spec(key).shape == (5000, 16)]
    with pytest.raises(ValueError, match="holds the data of layer"):
        save(compiled(CheckpointEmbedding(path, key, copy_on_save=False)))
    with pytest.raises(ValueError, match="cannot hold the data"):
        compiled(CheckpointEmbedding(path, key)).save(tmp_path / "other.h5")
    assert path.read_bytes() == before


def test_the_file_editor(tmp_path):
    (model := stock()).save_weights(path := tmp_path / "m.weights.h5")
    rows = ckpt.CheckpointReader(path)["e"]
    (editor := keras.saving.KerasFileEditor(str(path))).delete_object("layers/embedding")
    editor.save(path)
    assert_same(rows.read(), model.get_weights()[0])


@pytest.mark.parametrize("how", ["export", "save"])
def test_a_folder_keeps_no_earlier_tables(how, prefix, tmp_path):
    for count in (2, 1):
        tables = [CheckpointEmbedding(prefix, "m") for _ in range(count)]
        model = keras.Model(ids := keras.Input([], dtype="int64"), [table(ids) for table in tables])
        getattr(model, how)(tmp_path / "m", **{"zipped" if how == "save" else "verbose": False})
    assert len(list(tmp_path.glob("m/assets/**/*.index"))) == 1
