"""Every way to keep, copy and resume a model that trains from disk."""

import copy
import gc
import os
import pickle
import shutil
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support import zoo

IDS = zoo.data(seed=5)[0]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "first").mkdir()
    return zoo.saved(tmp_path / "first/m.keras", optimizer=keras.optimizers.AdamW(0.02, 0.1))


def by_weights(name, **options):
    def carry(model, fresh, folder):
        model.save_weights(folder / name, **options)
        fresh.load_weights(folder / name)

    return carry


def by_model_file(model, fresh, folder):
    model.save(folder / "later.keras")
    fresh.load_weights(folder / "later.keras")


def by_checkpoint(**options):
    def carry(model, fresh, folder):
        state = tf.train.Checkpoint(model=model)
        for _ in range(2):
            saved = state.save(folder / "state", tf.train.CheckpointOptions(**options))
            if options:
                kept = model.get_state_tree("numpy_array")
                zoo.fit(model, 8)
                state.sync()
                model.set_state_tree(kept)
        tf.train.Checkpoint(model=fresh).restore(saved).assert_existing_objects_matched()

    return carry


def by_tree(value_format):
    def carry(model, fresh, folder):
        tree = model.get_state_tree(value_format)
        for variables, into in [
            (model.variables, fresh.variables),
            (model.optimizer.variables, fresh.optimizer.variables),
        ]:
            for source, target in zip(variables, into, strict=True):
                target.assign(source.value if value_format == "backend_tensor" else source.numpy())
        model.set_state_tree(tree)

    return carry


WAYS = {
    "weights": by_weights("m.weights.h5"),
    "shards": by_weights("m.weights.json", max_shard_size=2e-6),
    "model file": by_model_file,
    "checkpoint": by_checkpoint(),
    "async checkpoint": by_checkpoint(enable_async=True),
    "tensors": by_tree("backend_tensor"),
    "arrays": by_tree("numpy_array"),
}


@pytest.mark.parametrize("ends", ["disk to disk", "disk to memory", "memory to disk"])
@pytest.mark.parametrize("way", WAYS)
def test_resuming(way, ends, path, tmp_path):
    if way == "async checkpoint" and ends == "memory to disk":
        pytest.skip("Keras's own variables cannot be saved so twice")
    stock = zoo.oracle(path)
    model, fresh = (ckpt.load_model(path, end == "disk") for end in ends.split(" to "))
    for each in (model, fresh):
        if not ckpt.tables(each):
            zoo.with_dense_gradients(each)
    zoo.fit(model), zoo.fit(stock)
    fresh(IDS)
    WAYS[way](model, fresh, tmp_path)
    for each in (model, fresh, stock):
        zoo.fit(each, 1)
    zoo.assert_same_state(model, stock), zoo.assert_same_state(fresh, stock)
    assert bool(ckpt.tables(fresh)) == ends.endswith("disk")


@pytest.mark.parametrize("way", ["weights", "checkpoint"])
def test_what_changed_opens_after_its_base_was_saved_over(way, path, tmp_path):
    zoo.fit(model := ckpt.load_model(path, True))
    (folder := tmp_path / "run").mkdir()
    model.save_weights(folder / "m.weights.h5") if way == "weights" else tf.train.Checkpoint(
        model
    ).write(folder / "c")
    expected = zoo.state_of(model)
    zoo.fit(model, 1)
    model.save(path)
    shutil.move(folder, folder := tmp_path / "moved")
    later = ckpt.load_model(path, True)
    later.load_weights(folder / "m.weights.h5") if way == "weights" else tf.train.Checkpoint(
        later
    ).read(str(folder / "c"))
    for found, wanted in zip(zoo.state_of(later), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_weights_cost_what_changed(tmp_path):
    model = keras.Sequential([keras.Input([], dtype="int32"), keras.layers.Embedding(100_000, 64)])
    model.compile("adamw", "mse")
    model.optimizer.build(model.weights)
    model.save(path := tmp_path / "m.keras")
    (model := ckpt.load_model(path)).fit(np.arange(50), np.ones((50, 64)), verbose=0)
    model.save_weights(weights := tmp_path / "m.weights.h5")
    tf.train.Checkpoint(model).write(tmp_path / "c")
    assert os.path.getsize(weights) < 100_000
    assert sum(os.path.getsize(each) for each in tmp_path.glob("c.*")) < 100_000
    assert {each.stat().st_ino for each in tmp_path.glob("base-*/*.keras")} == {path.stat().st_ino}


def test_callbacks(path, tmp_path):
    class Interruption(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            if epoch == 2:
                raise KeyboardInterrupt

    def callbacks(name):
        return [
            keras.callbacks.BackupAndRestore(tmp_path / f"{name} backup"),
            keras.callbacks.ModelCheckpoint(tmp_path / f"{name}.keras"),
        ]

    with pytest.raises(KeyboardInterrupt):
        zoo.fit(
            ckpt.load_model(path, True), epochs=4, callbacks=[*callbacks("ours"), Interruption()]
        )
    zoo.fit(model := ckpt.load_model(path, True), epochs=4, callbacks=callbacks("ours"))
    zoo.fit(stock := zoo.oracle(path), epochs=4)
    zoo.assert_same_state(keras.models.load_model(tmp_path / "ours.keras"), stock)
    for each in (model, stock):
        stop = keras.callbacks.EarlyStopping("loss", 9, patience=2, restore_best_weights=True)
        assert len(zoo.fit(each, epochs=9, callbacks=[stop])) == 3
    zoo.assert_same_state(model, stock)


@pytest.mark.parametrize("how", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies(how, path):
    zoo.fit(model := ckpt.load_model(path, True))
    zoo.assert_same_state(how(model), model, 0)


@pytest.mark.parametrize("name", ["m.keras", "folder", "m.h5", "remote"])
def test_plain_keras_opens_what_is_saved(name, tmp_path):
    layers = [
        keras.Input([zoo.LENGTH], dtype="int32"),
        zoo.table(),
        keras.layers.Flatten(),
        keras.layers.Dense(1),
    ]
    (stock := keras.Sequential(layers)).compile("adam", keras.losses.MeanSquaredError())
    zoo.fit(stock)
    path = f"file://{tmp_path}/m.keras" if name == "remote" else str(tmp_path / name)
    options = {"zipped": False} if name == "folder" else {}
    stock.save(path, **options)
    stock, model = zoo.oracle(path), ckpt.load_model(path, True)
    if name == "m.h5":  # Keras's optimizer comes back from it without the layers' weights.
        stock.compile("adam", stock.loss), model.compile("adam", model.loss)
        zoo.with_dense_gradients(stock)
    zoo.fit(stock), zoo.fit(model)
    zoo.assert_same_state(model, stock)
    assert len(ckpt.tables(model)) == 1
    model.save(path, **options)
    np.testing.assert_array_equal(keras.models.load_model(path)(IDS), model(IDS))


@pytest.mark.parametrize("optimizer", ["adagrad", "nadam"])
@pytest.mark.parametrize("way", [*list(WAYS)[:1], *list(WAYS)[2:5], "load_model"])
def test_a_tables_own_optimizer_resumes(way, optimizer, path, tmp_path):
    zoo.fit(model := ckpt.load_model(path, True, trainable=optimizer))
    if way == "load_model":
        model.save(tmp_path / "m.keras")
        np.testing.assert_array_equal(
            keras.models.load_model(tmp_path / "m.keras")(IDS), model(IDS)
        )
        fresh = ckpt.load_model(tmp_path / "m.keras")
    elif way == "async checkpoint":
        fresh = ckpt.load_model(path, True, trainable=optimizer)
        state = tf.train.Checkpoint(model)
        saved = state.save(tmp_path / "c", tf.train.CheckpointOptions(enable_async=True))
        state.sync()
        tf.train.Checkpoint(fresh).restore(saved)
    else:
        WAYS[way](model, fresh := ckpt.load_model(path, True, trainable=optimizer), tmp_path)
    zoo.fit(model, 1), zoo.fit(fresh, 1)
    zoo.assert_same_state(fresh, model, 1e-7)


def test_a_failed_load_changes_nothing(path, tmp_path):
    zoo.fit(model := ckpt.load_model(path, True))
    before = zoo.state_of(model)
    weights = keras.models.load_model(path).get_weights()
    with pytest.raises(ValueError, match="shape"):
        model.set_weights([*weights[:-1], np.ones(9)])
    (other := zoo.Net()).head = keras.layers.Dense(2)
    other(IDS), other.save_weights(tmp_path / "other.weights.h5")
    with pytest.raises(ValueError, match="could not be loaded"):
        model.load_weights(tmp_path / "other.weights.h5")
    for found, wanted in zip(zoo.state_of(model), before, strict=True):
        np.testing.assert_array_equal(found, wanted)


def open_files():
    return [os.path.realpath(f"/proc/self/fd/{n}") for n in os.listdir("/proc/self/fd")]


@pytest.mark.parametrize("trainable", [None, "adagrad", False])
def test_a_deleted_model_frees_its_tables(trainable, path):
    zoo.fit(model := ckpt.load_model(path, True, trainable=trainable))
    store = weakref.ref(model.items.embeddings._store)
    del model
    gc.collect(), gc.collect()
    assert store() is None
    assert str(path) not in open_files()


@pytest.mark.parametrize("around", ["function", "cond", "both"])
def test_a_deleted_model_frees_a_frozen_table_read_in_a_nested_graph(around, tmp_path):
    class Nested(keras.Model):
        def __init__(self):
            super().__init__()
            self.items, self.head = keras.layers.Embedding(50, 4), keras.layers.Dense(1)

        def call(self, ids):
            def rows():
                return self.items(ids)

            read = rows if around == "cond" else tf.function(rows)
            if around == "function":
                return self.head(read())
            return self.head(tf.cond(tf.size(ids) > 1, read, read))

    ids, path = np.arange(8), tmp_path / "m.weights.h5"
    (stock := Nested())(ids), stock.save_weights(path)
    with ckpt.on_disk():
        (model := Nested())(ids), model.load_weights(path)
    model.items.trainable = False
    model.compile("sgd", "mse")
    model.fit(ids, np.ones(8), batch_size=3, verbose=0)
    assert str(path) in open_files()
    del model
    gc.collect(), gc.collect()
    assert str(path) not in open_files()
