"""A version is the whole model, and training goes on from it as if it had never stopped."""

import contextlib
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import optimizers

import tensorflow_ckpt_ops as ckpt
from support import zoo
from support.searching import Subject, clustered, one_at_a_time
from support.versions import EVERYONE, assert_answers_as, batch, files_of, shop, size_of, train
from tfckpt._versions import Directory

pytestmark = pytest.mark.filterwarnings("ignore:.*each step of training")

OPTIMIZERS = {
    "adamw": lambda: optimizers.AdamW(0.02, 0.3, beta_1=0.2),
    "momentum": lambda: optimizers.SGD(0.05, 0.5),
    "adagrad": lambda: optimizers.Adagrad(optimizers.schedules.CosineDecay(0.1, 50)),
    "rowwise": lambda: ckpt.optimizers.RowwiseAdagrad(0.1, weight_decay=0.1),
    "accumulating": lambda: optimizers.RMSprop(0.01, gradient_accumulation_steps=3),
    "averaging": lambda: optimizers.LossScaleOptimizer(optimizers.Nadam(0.01, use_ema=True)),
}


def manifest(directory):
    return Directory.at(str(directory)).manifest()


@pytest.mark.parametrize("kind", zoo.KINDS)
def test_any_model_comes_back_with_keras_results(kind, tmp_path):
    path = zoo.saved(tmp_path / "m.keras", kind)
    model, stock = ckpt.load_model(path, True), zoo.oracle(path)
    ckpt.publish(model, tmp_path / "v")
    zoo.fit(model), zoo.fit(stock)
    assert ckpt.publish(model, tmp_path / "v") == 2
    loaded, (ids, _) = ckpt.load_model(shutil.move(tmp_path / "v", tmp_path / "moved")), zoo.data()
    assert len(ckpt.tables(loaded)) == len(ckpt.tables(model))
    tolerance = 0.02 if kind == "mixed" else 2e-5
    np.testing.assert_allclose(loaded(ids), stock(ids), atol=tolerance)
    if kind != "lora":  # Keras saves its sum with the table, and starts it anew.
        zoo.fit(loaded, seed=1), zoo.fit(stock, seed=1)
        zoo.assert_same_state(loaded, stock, tolerance)


@pytest.mark.parametrize(
    ("name", "lazy"),
    [*((name, False) for name in OPTIMIZERS), ("averaging", True), ("adamw", True)],
)
def test_training_on_equals_a_run_that_never_stopped(name, lazy, tmp_path):
    settings = {"dropout": 0.3, "items": 4000, "tenure": {"min_count": 2, "max_idle_steps": 25}}
    whole, resumed = (shop(OPTIMIZERS[name](), lazy, **settings) for _ in range(2))
    kinds = set()
    for step in range(40):
        for model in (whole, resumed):
            train(model, step, **{"size": 3000, "items": 4000} if step == 0 else {"size": 6})
        ckpt.publish(resumed, tmp_path, keep=1)
        kinds |= {name.split("-")[-1].split(".")[0] for name in manifest(tmp_path).files}
        if step % 13 == 4:
            resumed = ckpt.load_model(tmp_path)
    assert {"whole", "delta", "merged"} <= kinds or name in ("accumulating", "averaging")
    assert {*resumed.users.embedding.keys().numpy()} == {*whole.users.embedding.keys().numpy()}
    assert_answers_as(ckpt.load_model(tmp_path), whole, 1e-4)
    zoo.assert_same_state(resumed, whole, 1e-4)


@zoo.saveable
class Towers(keras.Model):
    """Nothing but training uses its second tower."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.towers = [
            keras.Sequential([keras.layers.Embedding(50, 4), keras.layers.Dense(4)])
            for _ in range(2)
        ]

    def train_step(self, ids):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum((self.towers[0](ids) * self.towers[1](ids) - 1) ** 2)
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}


@zoo.saveable
class CalledTowers(Towers):
    def call(self, ids):
        return self.towers[0](ids)


@pytest.mark.filterwarnings("ignore:.*build")
@pytest.mark.parametrize("kind", [Towers, CalledTowers])
@pytest.mark.parametrize("on_disk", [False, True])
def test_a_tower_that_no_call_builds_comes_back(kind, on_disk, tmp_path):
    with ckpt.on_disk() if on_disk else contextlib.nullcontext():
        (model := kind()).compile("adam")
    model.fit(ids := np.arange(16), verbose=0)
    if kind is CalledTowers:
        model(ids)
    ckpt.publish(model, tmp_path)
    with ckpt.follow(tmp_path) as live, live.pinned() as served:
        np.testing.assert_allclose(served.towers[1](ids), model.towers[1](ids), 1e-5)
    loaded = ckpt.load_model(tmp_path)
    loaded.fit(ids, verbose=0), model.fit(ids, verbose=0)
    zoo.assert_same_state(loaded, model)


def test_a_version_writes_what_changed(tmp_path):
    with ckpt.on_disk():
        table = keras.layers.Embedding(20_000, 64)
        frozen = keras.layers.Dense(5000, trainable=False)
        model = keras.Sequential([keras.Input([]), table, frozen])
    model.compile(optimizers.AdamW(0.01, 0.1, beta_1=0.1), lambda _, y: tf.reduce_mean(y**2))
    model.train_on_batch(ids := np.arange(20_000), ids)
    for _ in range(20):
        model.train_on_batch(ids[:200], ids[:200])
    ckpt.publish(model, tmp_path)
    model.train_on_batch(ids[:200], ids[:200])
    ckpt.publish(model, tmp_path)
    assert manifest(tmp_path).changed_rows == 200
    assert manifest(tmp_path).written < 1.2 * 200 * 64 * 4 * 3 + 30_000
    np.testing.assert_allclose(
        ckpt.load_model(tmp_path, compile=False).layers[0](ids), table(ids), 1e-5
    )
    ckpt.publish(model, tmp_path)
    assert not [path for path in files_of(tmp_path, 3) if "table" in path.name]


def test_a_table_that_was_never_allocated_stays_small(tmp_path):
    with ckpt.on_disk():
        model = keras.Sequential(
            [keras.Input([], dtype="int64"), keras.layers.Embedding(10**10, 4)]
        )
    model.compile(optimizers.AdamW(0.1, 0.5), "mse")
    ids = np.arange(60) * 10**8
    for step in range(24):
        model.train_on_batch(ids[step : step + 2], np.ones((2, 4)))
        if step == 5:
            ckpt.add_rows(model.layers[0], 100)
            ids[-1] = 10**10 + 50
        ckpt.publish(model, tmp_path)
        if step == 20:
            ckpt.rollback(tmp_path, 20)
            model = ckpt.load_model(tmp_path)
        np.testing.assert_allclose(
            ckpt.load_model(tmp_path, compile=False)(ids), model(ids), 1e-5, 1e-8
        )
    assert size_of(tmp_path) < 200_000


def test_new_tokens_and_rows_reach_the_next_version(tmp_path):
    ckpt.publish(model := train(shop(), 1), tmp_path)
    ckpt.publish(train(model, 2), tmp_path)
    assert not [path for path in files_of(tmp_path, 2) if "vocabulary" in path.name]
    ckpt.add_tokens(model.lookup, ["odd"], model.words)
    ckpt.add_rows(model.items, 5)
    ckpt.publish(train(model, 3), tmp_path)
    for on_disk in (None, False):
        loaded = ckpt.load_model(tmp_path, on_disk)
        assert (loaded.lookup(["odd"]), loaded.items.input_dim) == (3, 405)
        assert_answers_as(loaded, model)
    ckpt.add_tokens(loaded.lookup, ["even"], loaded.words)
    ckpt.publish(train(loaded, 4), tmp_path)
    assert_answers_as(train(ckpt.load_model(tmp_path), 5), train(loaded, 5))
    model.save(tmp_path / "m.keras")
    assert ckpt.load_model(tmp_path / "m.keras", True).lookup.get_config()["vocabulary_size"] == 4
    loaded.lookup.adapt(["two\nlines"])
    with pytest.raises(ValueError, match="a token with a line break"):
        ckpt.publish(loaded, tmp_path)


def test_our_other_layers_need_no_other_file(prefix, tmp_path, words):
    tokens = keras.Input([], dtype="string")
    base = ckpt.CheckpointInitializer(prefix, "words", "m")
    layers = [
        ckpt.layers.CheckpointEmbedding(prefix, "m", keys="words"),
        ckpt.layers.TrainableEmbedding(base, optimizer="adagrad", copy_on_save=False),
        ckpt.layers.TrainableEmbedding(base, optimizer="adam", devices=["CPU:0", "CPU:0"]),
    ]
    (model := keras.Model(tokens, sum(layer(tokens) for layer in layers))).compile("sgd", "mse")
    keys, out = tf.constant([*words[:3], b"new"]), tmp_path / "out" / "v"
    for _ in range(2):
        model.train_on_batch(keys, tf.ones([4, 4]))
        ckpt.publish(model, out)
    assert not [path for path in files_of(out, 2) if "rows" in path.name]
    for path in tmp_path.glob("*.*"):
        path.unlink()
    loaded = ckpt.load_model(out)
    for each in (model, loaded):
        each.train_on_batch(keys, tf.ones([4, 4]))
    np.testing.assert_allclose(loaded(keys), model(keys), 1e-5)


def test_an_optimizer_of_the_tables_own_goes_on(tmp_path):
    path = zoo.saved(tmp_path / "m.keras")
    whole = ckpt.load_model(path, True, trainable=optimizers.Nadam(0.05))
    zoo.fit(whole), ckpt.publish(whole, tmp_path / "v")
    zoo.fit(loaded := ckpt.load_model(tmp_path / "v"), seed=1), zoo.fit(whole, seed=1)
    zoo.assert_same_state(loaded, whole)


@pytest.mark.parametrize("way", ["keras", "weights", "checkpoint", "snapshot"])
def test_a_loaded_version_can_be_saved_in_any_other_way(way, tmp_path):
    tenure = {"max_idle_steps": 6, "min_count": 2}
    ckpt.publish(whole := train(shop(tenure=tenure), 1, 2, 3, size=200), tmp_path / "v")
    model, other = ckpt.load_model(tmp_path / "v"), ckpt.load_model(tmp_path / "v")
    shutil.rmtree(tmp_path / "v")
    train(model, 4), train(whole, 4)
    if way == "keras":
        model.save(tmp_path / "m.keras")
        other = ckpt.load_model(tmp_path / "m.keras", True)
    elif way == "weights":
        model.save_weights(tmp_path / "m.weights.h5")
        other.load_weights(tmp_path / "m.weights.h5")
    elif way == "checkpoint":
        tf.train.Checkpoint(m=other).read(tf.train.Checkpoint(m=model).write(str(tmp_path / "c")))
    else:
        (other := model).set_weights(model.get_weights())
    assert_answers_as(train(other, 5, 6, 7, 8), train(whole, 5, 6, 7, 8))
    ckpt.publish(other, tmp_path / "w")
    assert_answers_as(ckpt.load_model(tmp_path / "w"), whole)


def test_weights_that_were_put_back_reach_the_next_version(tmp_path):
    (model := train(shop(), 1)).save_weights(tmp_path / "m.weights.h5")
    before = model.get_weights()
    for seed, put_back in enumerate(
        [lambda: model.load_weights(tmp_path / "m.weights.h5"), lambda: model.set_weights(before)]
    ):
        ckpt.publish(train(model, seed + 2), tmp_path / "v")
        put_back()
        ckpt.publish(model, tmp_path / "v")
        assert_answers_as(ckpt.load_model(tmp_path / "v"), model)


def test_two_directories_each_get_what_they_lack(tmp_path):
    model = train(shop("adagrad", tenure={"capacity": 150}), 0, size=900)
    for step in range(1, 8):
        ckpt.publish(train(model, step, size=3), folder := tmp_path / "ab"[step % 3 == 0])
        assert_answers_as(ckpt.load_model(folder), model)
    assert manifest(tmp_path / "b").changed_rows < 150


@pytest.mark.parametrize("spoilt", ["users", "items", "head"])
def test_values_that_are_not_finite_are_refused(spoilt, tmp_path):
    ckpt.publish(first := train(shop(), 1), tmp_path)
    model = first if spoilt == "items" else ckpt.load_model(tmp_path)
    listing, layer, good = sorted(tmp_path.rglob("*")), getattr(model, spoilt), np.ones((1, 8))
    assign = {
        "users": lambda rows: layer.embedding.assign(["u7"], rows),
        "items": lambda rows: layer.embedding.assign([7], rows),
        "head": lambda rows: layer.kernel.assign(rows.T),
    }[spoilt]
    train(model, 2), assign(good * np.inf)
    with pytest.raises(ValueError, match=r"cannot publish .*(7|values).* not finite"):
        ckpt.publish(model, tmp_path)
    assert sorted(tmp_path.rglob("*")) == listing
    assign(good)
    assert ckpt.publish(model, tmp_path) == 2
    assert_answers_as(ckpt.load_model(tmp_path), model)


def test_an_index_comes_with_its_table(tmp_path, rng):
    values, queries = clustered(rng, 30_000, 64, 60)
    items = ckpt.layers.TrainableEmbedding(optimizer="sgd", dim=64, name="items")
    model, keys = keras.Sequential([keras.Input([], dtype="int64"), items]), np.arange(30_000)
    items.embedding.assign(keys, values)
    ckpt.publish(model, tmp_path)
    with ckpt.follow(tmp_path, None) as live:
        for changed in (0, 300, 3000):
            values[:changed] = values[len(values) - changed :] * 1.1
            items.embedding.assign(keys[:changed], values[:changed])
            ckpt.publish(model, tmp_path, index={"items": "dot"})
            assert ("whole" in str(files_of(tmp_path, live.refresh()))) == (changed != 300)
            with live.pinned() as served:
                found = one_at_a_time(served.layers[0], queries, 10, "dot", recall=0.6)
            assert 0.58 < Subject(None, list(keys), values).compare(found, queries, 10, "dot") < 1
    with pytest.raises(ValueError, match=r"'users', which is no table on disk; .*'items'"):
        ckpt.publish(model, tmp_path, index={"users": "dot"})


@pytest.mark.parametrize(("every", "steps"), [("epoch", [5, 10]), (4, [4, 8, 10])])
def test_the_callback(every, steps, tmp_path):
    callback = ckpt.callbacks.Publish(tmp_path, every)
    (model := shop()).fit(*batch(1, 20), 4, epochs=2, callbacks=[callback], verbose=0)
    directory = Directory.at(str(tmp_path))
    assert [directory.manifest(number).step for number in directory.numbers] == steps
    assert callback.version == len(steps)
    np.testing.assert_allclose(ckpt.load_model(tmp_path)(EVERYONE), model(EVERYONE), atol=1e-5)


@pytest.mark.parametrize("averages", [False, True])
def test_the_callback_publishes_what_fit_ends_with(averages, tmp_path):
    model = shop(optimizers.Adam(0.3, use_ema=averages, ema_momentum=0.9), lazy=True)
    stopping = keras.callbacks.EarlyStopping("loss", 1e9, 1, restore_best_weights=not averages)
    callbacks = [ckpt.callbacks.Publish(tmp_path), stopping]
    model.fit(*batch(1, 20), 4, epochs=5, callbacks=callbacks, verbose=0)
    assert_answers_as(ckpt.load_model(tmp_path), model)


def test_bad_calls(tmp_path):
    for call, error, message in [
        (lambda: ckpt.publish(keras.Sequential(), tmp_path), ValueError, "no weights yet"),
        (lambda: ckpt.publish("m.keras", tmp_path), TypeError, "Keras model"),
        (lambda: ckpt.publish(shop(), tmp_path, keep=0), ValueError, "at least 1"),
        (lambda: ckpt.publish(shop(), tmp_path, index="dot"), TypeError, "metric for each table"),
        (lambda: ckpt.callbacks.Publish(tmp_path, "batch"), ValueError, "number of steps"),
        (lambda: ckpt.follow(tmp_path), tf.errors.NotFoundError, "no version yet"),
        (lambda: ckpt.load_model("m.keras", version=1), ValueError, "has no version"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not list(tmp_path.iterdir())
