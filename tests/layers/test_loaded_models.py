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
    ckpt.load_model(path, ["user"], trainable=True).save(tuned := tmp_path / "tuned.keras")
    for other in (towers(tmp_path / "other.keras", a=7.0, b=8.0), tuned):
        with pytest.raises(ValueError, match="no single stock Embedding named 'user'"):
            user.reload(other)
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
    assert served([1]) == tuned([1])


@pytest.mark.filterwarnings("ignore:cannot tell")
def test_load_weights_never_shifts_or_drops_rows(path, tmp_path):
    model, later = (
        ckpt.load_model(path, ["user"], compile=False),
        towers(tmp_path / "later.keras", user=10.0, item=20.0),
    )
    fit(tuned := ckpt.load_model(path, ["user"], trainable=True))
    tuned.save_weights(tuned_weights := tmp_path / "tuned.weights.h5")
    for weights in (tuned_weights, later):
        with pytest.raises(ValueError, match="cannot replace the rows of layer 'user'"):
            model.load_weights(weights)
    with pytest.warns(UserWarning, match="could not be loaded"):
        model.load_weights(later, skip_mismatch=True)
    model.get_layer("user").reload(later)
    assert values(model) == [10, 20]
    with pytest.raises(ValueError, match="pass that to ckpt.load_model"):
        tuned.load_weights(later)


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
    model.compile("adam", "mse")
    with pytest.raises(ValueError, match="cannot follow this Adam"):
        fit(model)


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


def test_trainable_applies_to_a_file_that_was_saved_again(path, tmp_path):
    tuned = ckpt.load_model(path, ["user"], trainable=True)
    user = fit(tuned)[0]
    tuned.save(again := tmp_path / "again.keras")
    assert fit(ckpt.load_model(again))[0] == user
    assert fit(ckpt.load_model(again, trainable=SGD(0.0)))[0] == user
    assert fit(ckpt.load_model(again, trainable=True))[0] == fit(tuned)[0] != user
    with pytest.raises(ValueError, match="only its learning rate"):
        ckpt.load_model(again, trainable="adam")

    (served := ckpt.load_model(path, ["user"])).save(again)
    assert values(ckpt.load_model(again, ["user"])) == [1, 2]
    with pytest.raises(ValueError, match="served it frozen"):
        ckpt.load_model(again, trainable=True)
    with pytest.warns(UserWarning, match="'user' stays frozen"):
        served.get_layer("user").trainable = True
    with pytest.warns(UserWarning, match="no embedding stays on disk"):
        ckpt.load_model(path, trainable=SGD())


def test_a_layer_that_was_saved_frozen_stays_so(tmp_path):
    path = towers(tmp_path / "m.keras", frozen=["user"], user=1.0, item=2.0)
    with pytest.warns(UserWarning, match="'user' was saved frozen"):
        model = ckpt.load_model(path, ["user", "item"], trainable=True)
    assert fit(model) == pytest.approx(fit(keras.models.load_model(path)))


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
