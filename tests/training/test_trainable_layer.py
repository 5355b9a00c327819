"""TrainableEmbedding, against a model whose embedding is a Dense layer on one-hot rows."""

import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import tensorflow_ckpt_ops as ckpt
from support.environment import run_python
from support.values import assert_same
from support.writers import write_v2
from tensorflow_ckpt_ops.layers import CheckpointEmbedding, TrainableEmbedding

ROWS, DIM = 12, 3
START = np.random.default_rng(1).normal(size=(ROWS, DIM)).astype(np.float32)
IDS = np.random.default_rng(2).integers(ROWS - 2, size=(32, 4))
TARGETS = np.random.default_rng(3).normal(size=(32, 1)).astype(np.float32)


class OneHot(layers.Layer):
    """With Adagrad, a row whose gradient is zero stays as it is, so this is an exact reference."""

    def __init__(self, combiner=None, mask_token=None, **kwargs):
        super().__init__(**kwargs)
        self.rows = self.add_weight((ROWS, DIM), keras.initializers.Constant(START), autocast=False)
        self.combiner, self.padding = combiner, -1 if mask_token is None else mask_token

    def call(self, ids, weights=None):
        kept = tf.cast(ids != self.padding, tf.float32) * (1 if weights is None else weights)
        vectors = tf.tensordot(tf.one_hot(ids, ROWS), self.rows, 1) * kept[..., None]
        if self.combiner:
            sizes = {
                "sum": 1,
                "mean": tf.reduce_sum(kept, -1, True),
                "sqrtn": tf.norm(kept, axis=-1, keepdims=True),
            }
            vectors = tf.reduce_sum(vectors, -2) / sizes[self.combiner]
        return tf.cast(vectors, self.compute_dtype)


def adagrad(**options):
    return keras.optimizers.Adagrad(0.2, **options)


@pytest.fixture
def base(tmp_path):
    return write_v2(tmp_path / "base/c", {"m": START})


def ours(base, **options):
    return TrainableEmbedding(
        ckpt.CheckpointReader(base)["m"], optimizer=adagrad(), name="e", **options
    )


def rows_of(layer):
    return (
        layer.rows.numpy()
        if isinstance(layer, OneHot)
        else layer.embedding.lookup(np.arange(ROWS)).numpy()
    )


def twice(layer, optimizer=None, **options):
    ids = keras.Input([4], dtype="int64")
    both = [layers.Flatten()(layer(part)) for part in (ids, ids[:, 1:])]
    head = layers.Dense(
        1, kernel_initializer=keras.initializers.RandomNormal(0, 0.3, seed=0), dtype="float32"
    )
    model = keras.Model(ids, head(layers.Concatenate()(both)))
    model.compile(optimizer or adagrad(), "mse", **options)
    return model


def fit(model, epochs=2, **options):
    return model.fit(IDS, TARGETS, batch_size=8, epochs=epochs, shuffle=False, verbose=0, **options)


def scaled(scale):
    return lambda: keras.optimizers.LossScaleOptimizer(adagrad(), scale, dynamic_growth_steps=3)


@pytest.mark.parametrize(
    ("layer", "optimizer", "options"),
    [
        ({}, adagrad, {}),
        ({"combiner": "mean", "mask_token": 2}, adagrad, {"steps_per_execution": 3}),
        ({"combiner": "sqrtn"}, lambda: adagrad(loss_scale_factor=64), {}),
        ({"mask_token": 0}, scaled(1024), {}),
        ({"dtype": "mixed_float16"}, scaled(2.0**20), {}),
        ({"dtype": "mixed_float16"}, scaled(2.0**20), {"run_eagerly": True}),
    ],
    ids=["plain", "steps", "static scale", "dynamic scale", "overflow", "eager overflow"],
)
def test_fit(layer, optimizer, options, base):
    pair = ours(base, **layer), OneHot(**layer)
    for embedding in pair:
        fit(model := twice(embedding, optimizer(), **options))
        if "dtype" in layer:
            assert 0 < model.optimizer.inner_optimizer.iterations.numpy() < 8
    found, expected = map(rows_of, pair)
    assert np.abs(expected - START).max() > 0.05
    np.testing.assert_allclose(found, expected, atol=2e-3 if "dtype" in layer else 1e-5)


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("form", ["dense", "ragged", "sparse"])
def test_a_tape_with_weights_and_accumulation(form, traced, base):
    def shaped(values):
        ragged = tf.RaggedTensor.from_tensor(values)
        return {"dense": values, "ragged": ragged, "sparse": ragged.to_sparse()}[form]

    def train(layer, shape):
        weights, optimizer = keras.Variable(np.full((8, 4), 0.5, np.float32)), adagrad()
        variables = [weights, *layer.trainable_weights]

        def gradients(start):
            with tf.GradientTape() as tape:
                inputs = tf.constant(IDS[start : start + 8]), tf.convert_to_tensor(weights)
                loss = tf.reduce_sum(tf.sin(layer(*map(shape, inputs))))
            return tape.gradient(loss, variables)

        def step():
            gradients(16)  # Computed, and never applied.
            optimizer.apply(
                [(a + b) / 2 for a, b in zip(gradients(0), gradients(8), strict=True)], variables
            )

        step = tf.function(step) if traced else step
        step(), step()
        return rows_of(layer), weights.numpy()

    found, expected = (
        train(ours(base, combiner="sqrtn"), shaped),
        train(OneHot("sqrtn"), tf.identity),
    )
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


def test_only_fit_changes_rows(base):
    model = twice(layer := ours(base))
    model.evaluate(IDS + 5, TARGETS, verbose=0), model.predict(IDS + 5, verbose=0)
    layer.trainable = False
    model.compile("sgd", "mse")
    fit(model)
    assert_same(rows_of(layer), START)
    assert layer.embedding.size() == ROWS


def test_strings_and_masks():
    layer = TrainableEmbedding(optimizer="adam", dim=2, key_dtype=tf.string, mask_token="")
    model = keras.Sequential(
        [keras.Input([None], dtype="string"), layer, layers.GlobalAveragePooling1D()]
    )
    model.compile("sgd", "mse")
    tokens = tf.constant([["a", ""], ["b", "c"]])
    model.fit(tokens, tf.ones([2, 2]), verbose=0)
    assert layer.embedding.size() == 3
    assert_same(model(tokens)[0], layer.embedding.lookup("a"))


SETTINGS = [
    {"gradient_accumulation_steps": 3, "global_clipnorm": 0.1},
    {"clipvalue": 0.02},
    {"use_ema": True, "ema_momentum": 0.0, "ema_overwrite_frequency": 2},
]


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
@pytest.mark.parametrize("is_shared", [True, False])
def test_an_optimizers_settings_reach_the_rows(is_shared, setting, base, tmp_path):
    if not is_shared:
        setting = {name: value for name, value in setting.items() if name != "global_clipnorm"}
    optimizer = adagrad(**setting)
    layer = TrainableEmbedding(ckpt.CheckpointReader(base)["m"], optimizer=optimizer, name="e")
    fit(model := twice(layer, optimizer if is_shared else adagrad(**setting)), 1)
    model.save(tmp_path / "m.keras")
    fit(model := keras.models.load_model(tmp_path / "m.keras"), 1)
    fit(expected := twice(reference := OneHot(), adagrad(**setting)), 1), fit(expected, 1)
    assert np.abs(rows_of(reference) - START).max() > 0.005
    np.testing.assert_allclose(rows_of(model.get_layer("e")), rows_of(reference), atol=1e-5)


@pytest.mark.parametrize("keys", [IDS, IDS.astype(str)], ids=["numbers", "strings"])
def test_gradients_from_functions_and_control_flow(keys):
    keys = tf.constant(keys)

    def train(through, run=lambda step: step):
        layer = TrainableEmbedding(optimizer=adagrad(), dim=2, key_dtype=keys.dtype, seed=0)
        (optimizer := adagrad()).build(layer.trainable_weights)

        def step():
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(through(layer) ** 2)
            optimizer.apply(tape.gradient(loss, layer.trainable_weights))

        run(step)()
        return layer.embedding.lookup(keys)

    def looping(layer):
        def look_up(row):
            return tf.cond(tf.size(row) > 0, lambda: layer(row), lambda: tf.zeros([4, 2]))

        return tf.map_fn(look_up, keys, fn_output_signature=tf.float32)

    expected = train(lambda layer: layer(keys))
    np.testing.assert_allclose(train(lambda layer: tf.function(layer)(keys)), expected, atol=1e-6)
    np.testing.assert_allclose(train(looping, tf.function), expected, atol=1e-6)


def test_a_dense_gradient_is_refused(base):
    with pytest.raises(ValueError, match="cannot be a dense tensor"):
        adagrad().apply([tf.zeros([0, DIM])], ours(base).trainable_weights)
    with pytest.warns(UserWarning, match="TrainableEmbedding"):
        CheckpointEmbedding(base, trainable=True)


def test_weights_hold_the_rows(base):
    fit(model := twice(ours(base)), 1)
    weights, expected = model.get_weights(), model(IDS + 5)
    fit(model)
    for each in (model, keras.models.clone_model(model)):
        each.set_weights(weights)
        assert_same(each(IDS + 5), expected)
    with pytest.raises(ValueError, match="save_weights"):
        model.set_weights([np.array(each) for each in weights])


def test_seeds_follow_keras():
    def first_rows(seed):
        keras.utils.set_random_seed(seed)
        layers = [TrainableEmbedding(optimizer="sgd", dim=4) for _ in range(2)]
        return [layer(IDS[0, 0]).numpy().tolist() for layer in layers]

    assert first_rows(1) == first_rows(1) != first_rows(2)
    assert first_rows(1)[0] != first_rows(1)[1]


@pytest.mark.parametrize("combiner", [None, "mean"])
def test_mask_zero(combiner, base):
    stock = layers.Embedding(ROWS, DIM, weights=START, mask_zero=True)
    layer = ours(base, mask_zero=True, combiner=combiner)
    mean = layers.GlobalAveragePooling1D()
    found = layer(IDS) if combiner else mean(layer(IDS))
    np.testing.assert_allclose(found, mean(stock(IDS)), atol=1e-6)
    assert combiner or (layer(IDS).numpy() == stock(IDS).numpy()).all()


@pytest.mark.parametrize("copy_on_save", [True, False])
def test_a_saved_model_trains_on_exactly(copy_on_save, base, tmp_path):
    model = twice(layer := ours(base, copy_on_save=copy_on_save))
    fit(model, callbacks=[keras.callbacks.ModelCheckpoint(path := tmp_path / "m.keras")])
    model.export(tmp_path / "exported", verbose=False)
    state = tf.train.Checkpoint(model=model).write(tmp_path / "state")
    predicted, loaded, restored = model(IDS + 5), keras.models.load_model(path), twice(ours(base))
    tf.train.Checkpoint(model=restored).read(state).expect_partial()
    assert_same(restored(IDS + 5), predicted)
    fit(model), fit(loaded)
    assert_same(rows_of(loaded.get_layer("e")), rows_of(layer))

    shutil.rmtree(tmp_path / "base")
    exported = tf.saved_model.load(tmp_path / "exported")
    np.testing.assert_allclose(exported.serve(IDS + 5), predicted, 1e-5, 1e-6)
    code = """
        import sys, keras, numpy as np, tensorflow_ckpt_ops
        try:
            keras.models.load_model(sys.argv[1]).save(sys.argv[1])
            print(float(keras.models.load_model(sys.argv[1])(np.array([eval(sys.argv[2])]))[0, 0]))
        except Exception as error:
            print("gone or different" in str(error))
    """
    found = eval(run_python(code, path, (IDS[0] + 5).tolist()))
    assert found == pytest.approx(float(predicted[0, 0])) if copy_on_save else found is True


def test_backup_and_restore(base, tmp_path):
    class Interruption(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            if epoch == 2:
                raise KeyboardInterrupt

    def backup():
        return keras.callbacks.BackupAndRestore(tmp_path / "backup")

    with pytest.raises(KeyboardInterrupt):
        fit(twice(ours(base)), 4, callbacks=[backup(), Interruption()])
    fit(twice(resumed := ours(base)), 4, callbacks=[backup()])
    fit(twice(whole := ours(base)), 4)
    assert_same(rows_of(resumed), rows_of(whole))
