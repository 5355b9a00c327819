"""What happens to a model after load_model: later files, other optimizers, and saving again."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from keras.optimizers import SGD

import tensorflow_ckpt_ops as ckpt

IDS = np.arange(3)


def towers(path, frozen=(), **values):
    ids = keras.Input([], dtype="int32", name="ids")
    outputs = {
        name: layers.Embedding(
            3, 1, keras.initializers.Constant(value), name=name, trainable=name not in frozen
        )(ids)
        for name, value in values.items()
    }
    model = keras.Model(ids, layers.Concatenate()(list(outputs.values())))
    model.compile(SGD(0.25), "mse")
    model.save(path)
    return path


@pytest.fixture
def path(tmp_path):
    return towers(tmp_path / "first.keras", user=1.0, item=2.0)


def values(model):
    return model(IDS).numpy()[0].tolist()


def fit(model, **options):
    model.fit(IDS, np.zeros((3, 2)), batch_size=3, verbose=0, **options)
    return values(model)


def test_reload_goes_by_the_name_of_the_layer(path, tmp_path):
    model = ckpt.load_model(path, ["user", "item"])
    user = model.get_layer("user")
    user.reload(towers(tmp_path / "swapped.keras", item=20.0, user=10.0))
    assert values(model) == [10, 2]
    user.reload(towers(tmp_path / "longer.keras", country=99.0, user=30.0))
    assert values(model) == [30, 2]
    fit(tuned := ckpt.load_model(path, ["user"]))
    tuned.save(tmp_path / "tuned.keras"), tuned.save_weights(tmp_path / "tuned.weights.h5")
    for name in ("tuned.keras", "tuned.weights.h5"):
        user.reload(tmp_path / "swapped.keras"), user.reload(tmp_path / name)
        assert values(model) == [values(tuned)[0], 2]
    with pytest.raises(ValueError, match="no single weight 'user/0'"):
        user.reload(towers(tmp_path / "other.keras", a=7.0, b=8.0))
    user.reload()
    assert values(model) == [1, 2]


def test_reload_refuses_the_delta_of_another_layer(path, tmp_path):
    fit(tuned := ckpt.load_model(path, ["user", "item"], trainable=True))
    delta, model = (
        tuned.get_layer("item").embedding.save(tmp_path / "delta"),
        ckpt.load_model(path, ["user", "item"]),
    )
    with pytest.raises(ValueError, match="trained on the rows of 'item/0'"):
        model.get_layer("user").reload(delta)
    model.get_layer("item").reload(delta)
    assert values(model) == [1, values(tuned)[1]]
    resumed = ckpt.load_model(path, ["item"], trainable=True)
    resumed.get_layer("item").reload(delta)
    assert fit(resumed)[1] == fit(tuned)[1]


def test_reload_minds_the_vocabulary_behind_a_delta_or_weights(tmp_path):
    def save(name, words):
        lookup = layers.StringLookup(vocabulary=words)
        model = keras.Sequential(
            [keras.Input([], dtype="string"), lookup, layers.Embedding(3, 1, name="e")]
        )
        model.save(tmp_path / f"{name}.keras")
        model.save_weights(tmp_path / f"{name}.weights.h5")
        return ckpt.load_model(
            tmp_path / f"{name}.keras", "e", trainable=name == "b" and SGD()
        ).get_layer("e")

    served, tuned = save("a", ["x", "y"]), save("b", ["y", "x"])
    with pytest.raises(ValueError, match="other vocabularies"):
        served.reload(tuned.embedding.save(tmp_path / "delta"))
    with pytest.raises(ValueError, match="same_vocabulary=True"):
        served.reload(tmp_path / "b.weights.h5")
    served.reload(tmp_path / "b.weights.h5", same_vocabulary=True)
    assert served(IDS[1:2]) == tuned(IDS[1:2])


def test_a_saved_model_reloads_its_tables(path, tmp_path):
    fit(model := ckpt.load_model(path, ["user"]))
    model.export(tmp_path / "exported", verbose=False)
    user = ckpt.saved_layers(loaded := tf.saved_model.load(tmp_path / "exported"))["user"]
    model.save_weights(weights := tmp_path / "m.weights.h5")
    delta = model.get_layer("user").embedding.save(tmp_path / "delta")
    swapped = towers(tmp_path / "swapped.keras", item=20.0, user=10.0)
    for later, expected in [
        (swapped, 10),
        (delta, values(model)[0]),
        (None, 1),
        (weights, values(model)[0]),
    ]:
        user.reload(later)
        assert loaded.serve(IDS.astype("int32")).numpy()[0, 0] == expected


@pytest.mark.parametrize("saved_again", [False, True])
def test_rows_follow_the_optimizer_of_a_new_compile(saved_again, path, tmp_path):
    stock, model = keras.models.load_model(path), ckpt.load_model(path, ["user"], trainable=True)
    assert fit(model) == pytest.approx(fit(stock))
    if saved_again:
        model.save(tmp_path / "tuned.keras")
        model = ckpt.load_model(tmp_path / "tuned.keras", ["user"], trainable=True)
    halving = [keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)]
    for rate, callbacks in [
        (0.01, halving),
        (keras.optimizers.schedules.ExponentialDecay(0.5, 1, 0.5), []),
    ]:
        for each in (stock, model):
            each.compile(SGD(rate), "mse")
            fit(each, epochs=2, callbacks=callbacks)
        assert values(model) == pytest.approx(values(stock))


def test_a_shared_optimizer_is_still_shared_after_saving(tmp_path):
    layer = ckpt.layers.TrainableEmbedding(
        optimizer=(shared := SGD(0.25)), dim=2, initializer="ones"
    )
    model = keras.Sequential([keras.Input([], dtype="int32"), layer])
    model.compile(shared, "mse")
    trained = fit(model)
    model.save(tmp_path / "m.keras")
    loaded = keras.models.load_model(tmp_path / "m.keras")
    loaded.optimizer.learning_rate = 0.0
    assert fit(loaded) == trained != [1, 1]


def test_an_optimizer_of_the_tables_own_is_saved_with_them(path, tmp_path):
    tuned = ckpt.load_model(path, ["user"], trainable=SGD(0.1, 0.5))
    assert fit(tuned) == pytest.approx([1 - 0.1 / 3, 2 - 0.5 / 3])
    user = values(tuned)[0]
    tuned.save(again := tmp_path / "again.keras")
    assert fit(ckpt.load_model(again, trainable=False))[0] == user
    assert fit(ckpt.load_model(again, trainable=SGD(0.0, 0.5)))[0] == pytest.approx(user - 0.05 / 3)
    assert fit(ckpt.load_model(again, trainable=keras.optimizers.Adam(0.25)))[0] == pytest.approx(
        user - 0.25, 1e-4
    )
    assert fit(ckpt.load_model(again)) == fit(tuned)
    with pytest.warns(UserWarning, match="no table that trains stays on disk"):
        ckpt.load_model(path, trainable=SGD())


@pytest.mark.filterwarnings("error:Skipping variable", "ignore:The model does not have")
@pytest.mark.parametrize("trainable", [None, True, False])
def test_trainable_overrides_the_file(trainable, tmp_path):
    towers(path := tmp_path / "m.keras", frozen=["user"], user=1.0, item=2.0)
    (stock := keras.models.load_model(path)).compile("adam", "mse")
    before = fit(stock)
    stock.save(path)
    model = ckpt.load_model(path, "user" if trainable else "item", trainable=trainable)
    moved = np.array(fit(model)) != before
    assert moved.tolist() == [trainable is True, trainable is not False]
    assert trainable is False or values(model)[1] == pytest.approx(fit(stock)[1])
    model.save(path)
    assert fit(keras.models.load_model(path)) == pytest.approx(fit(model))


def test_saving_does_not_take_a_delta_its_base(path, tmp_path):
    fit(model := ckpt.load_model(path, ["user"], trainable=True))
    delta = model.get_layer("user").embedding.save(tmp_path / "delta")
    model.save(path)
    assert ckpt.load_table(delta, 0).lookup([0])[0, 0] == values(model)[0]


def test_an_export_maps_only_its_own_rows(path, tmp_path):
    for version in "12":
        ckpt.export_stock(
            ckpt.load_model(path, ["user"]), tmp_path / version, mapped_at=tmp_path / "1"
        )
    with pytest.raises(FileNotFoundError, match="rows_"):
        tf.saved_model.load(tmp_path / "2")
