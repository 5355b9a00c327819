"""Tables on disk under Keras's optimizers and their settings."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import optimizers

import tensorflow_ckpt_ops as ckpt
from support import zoo

NAMES = sorted(
    name
    for name, kind in vars(optimizers).items()
    if isinstance(kind, type)
    and issubclass(kind, optimizers.Optimizer)
    and name not in ("Optimizer", "LossScaleOptimizer", "MultiOptimizer")
)
FUSED = {"SGD", "Adagrad", "RMSprop", "Adam", "AdamW"}
NEED_EVERY_ROW = {"Adafactor", "Lamb", "ScheduleFreeAdamW"}


def cosine():
    return optimizers.schedules.CosineDecay(0.05, 20)


SETTINGS = {
    "momentum": lambda: optimizers.SGD(0.05, 0.9, weight_decay=0.1),
    "nesterov": lambda: optimizers.SGD(cosine(), 0.8, nesterov=True),
    "centered": lambda: optimizers.RMSprop(0.01, momentum=0.5, centered=True, epsilon=1e-4),
    "amsgrad": lambda: optimizers.AdamW(cosine(), 0.3, beta_2=0.7, amsgrad=True),
    "clipnorm": lambda: optimizers.Adam(0.02, clipnorm=0.05),
    "clipvalue": lambda: optimizers.Adagrad(0.1, clipvalue=0.02),
    "global_clipnorm": lambda: optimizers.SGD(0.3, global_clipnorm=0.1),
    "accumulation": lambda: optimizers.AdamW(cosine(), gradient_accumulation_steps=4, clipnorm=0.1),
    "accumulation, no kernel": lambda: optimizers.Lion(0.01, gradient_accumulation_steps=4),
    "static scale": lambda: optimizers.Adam(0.02, loss_scale_factor=64),
    "dynamic scale": lambda: optimizers.LossScaleOptimizer(optimizers.Adam(0.02), 2.0**127, 2),
    "ema": lambda: optimizers.Adam(0.02, use_ema=True, ema_momentum=0.7),
    "ema overwritten": lambda: optimizers.SGD(0.1, use_ema=True, ema_overwrite_frequency=4),
}
EVERY_ROW = {"accumulation, no kernel", "ema", "ema overwritten"}


def through_a_file(path, warns, **options):
    """Fit, save, load and more fit."""
    stock = zoo.oracle(path)
    for seed in range(2):
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            model = ckpt.load_model(path, True)
            np.testing.assert_allclose(
                zoo.fit(model, seed, **options), zoo.fit(stock, seed, **options), 1e-4
            )
        assert ["lazy=True" in str(each.message) for each in caught] == [True] * warns
        zoo.assert_same_state(model, stock)
        model.save(path)
    assert ckpt.tables(model)


@pytest.mark.parametrize("name", NAMES)
def test_each_optimizer(name, tmp_path):
    path = zoo.saved(tmp_path / "m.keras", optimizer=getattr(optimizers, name)(0.02))
    through_a_file(path, name not in FUSED)


@pytest.mark.parametrize("name", SETTINGS)
def test_settings(name, tmp_path):
    through_a_file(zoo.saved(tmp_path / "m.keras", optimizer=SETTINGS[name]()), name in EVERY_ROW)


@pytest.mark.parametrize("options", [{"run_eagerly": True}, {"steps_per_execution": 4}], ids=str)
@pytest.mark.parametrize("name", ["accumulation", "dynamic scale", "ema overwritten"])
def test_ways_to_run(name, options, tmp_path):
    path = zoo.saved(tmp_path / "m.keras", optimizer=SETTINGS[name](), **options)
    through_a_file(path, name in EVERY_ROW)


@pytest.mark.filterwarnings("ignore:.*is on disk")
@pytest.mark.parametrize("seed", range(8))
def test_any_model_under_any_optimizer(seed, tmp_path):
    rng = np.random.default_rng(seed)
    kind = rng.choice([each for each in zoo.KINDS if each not in ("mixed", "lora")])
    clipping = rng.choice(["clipnorm", "clipvalue", "global_clipnorm", "loss_scale_factor"])
    settings = {
        str(clipping): 0.25,
        "weight_decay": float(rng.choice([0, 0.2])),
        "gradient_accumulation_steps": [None, None, 4][rng.integers(3)],
        "use_ema": bool(rng.random() < 0.2),
    }
    name = rng.choice(sorted(FUSED) if seed % 2 else [each for each in NAMES if each != "Lion"])
    optimizer = getattr(optimizers, name)(cosine() if rng.random() < 0.5 else 0.02, **settings)
    stock = zoo.oracle(path := zoo.saved(tmp_path / "m.keras", str(kind), optimizer))
    model = ckpt.load_model(path, True)
    for round_number in range(2):
        zoo.fit(model, round_number), zoo.fit(stock, round_number)
        model.save_weights(weights := tmp_path / "m.weights.h5")
        if round_number:
            model.save(path)
        model = ckpt.load_model(path, True)
        if not round_number:
            model.load_weights(weights)
    zoo.assert_same_state(model, stock, 1e-4)


def test_callbacks_change_the_rate_and_a_new_compile_starts_anew(tmp_path):
    stock, model = zoo.oracle(path := zoo.saved(tmp_path / "m.keras")), ckpt.load_model(path, True)
    for each in (stock, model):
        plateau = keras.callbacks.ReduceLROnPlateau("loss", 0.5, patience=1, min_delta=9)
        zoo.fit(each, epochs=3, callbacks=[plateau])
        assert each.optimizer.learning_rate < 1e-3
        for optimizer in (optimizers.SGD(0.1, 0.9), optimizers.AdamW(0.01)):
            optimizer.exclude_from_weight_decay(var_names=["embeddings"])
            each.compile(optimizer, "mse")
            zoo.fit(zoo.with_dense_gradients(each) if each is stock else each)
    zoo.assert_same_state(model, stock)


def lazy_reference(stock, batches):
    """Keras's steps, after each of which the other rows and their state are put back."""
    table = stock.items.embeddings
    own = [table, *(each for each in stock.optimizer.variables if each.shape == table.shape)]
    for ids, targets in batches:
        before = [each.numpy() for each in own]
        stock.train_on_batch(ids, targets)
        touched = np.isin(np.arange(zoo.ROWS), ids)[:, None]
        for variable, earlier in zip(own, before, strict=True):
            variable.assign(np.where(touched, variable.numpy(), earlier))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", NAMES)
def test_lazy(name, tmp_path):
    optimizer = getattr(optimizers, name)(0.02, weight_decay=0.1)
    path = zoo.saved(tmp_path / "m.keras", "regularized", optimizer)
    stock, model = zoo.oracle(path), ckpt.load_model(path, True, lazy=True)
    batches = [zoo.data(3, seed) for seed in range(5)]
    if name in NEED_EVERY_ROW:
        with pytest.raises(ValueError, match=f"{name} updates each row"):
            model.train_on_batch(*batches[0])
        return
    lazy_reference(stock, batches)
    for batch in batches:
        model.train_on_batch(*batch)
    zoo.assert_same_state(model, stock)


def test_lazy_average_and_constraint(tmp_path):
    optimizer = optimizers.SGD(0.5, use_ema=True, ema_momentum=0.5)
    path = zoo.saved(tmp_path / "m.keras", "constrained", optimizer, trained=False)
    model = ckpt.load_model(path, True, lazy=True)
    before = model.items.embeddings.numpy()
    zoo.fit(model)
    touched = np.isin(np.arange(zoo.ROWS), zoo.data()[0])
    after = model.items.embeddings.numpy()
    assert (after != before).any(1).tolist() == touched.tolist()


def shaped_by(change):
    def train(model, is_stock, traced):
        optimizer = optimizers.Adagrad(0.1)
        optimizer.build(weights := model.trainable_weights)

        def gradients(ids, targets):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((model(ids) - targets) ** 2)
            found = tape.gradient(loss, weights)
            return [tf.convert_to_tensor(each) for each in found] if is_stock else found

        def step(*batches):
            optimizer.apply(change(*(gradients(*batch) for batch in batches)), weights)

        step = tf.function(step) if traced else step
        for seed in range(3):
            step(*(tuple(map(tf.constant, zoo.data(4, seed + n))) for n in (0, 7)))

    return train


LOOPS = {
    "global norm": lambda found, _: tf.clip_by_global_norm(found, 0.05)[0],
    "norm": lambda found, _: [tf.clip_by_norm(each, 0.05) for each in found],
    "value": lambda found, _: [tf.clip_by_value(each, -0.01, 0.01) for each in found],
    "normalised": lambda found, _: [each / (tf.norm(each) + 1e-8) for each in found],
    "averaged": lambda *both: [(a + b) / 2 for a, b in zip(*both, strict=True)],
    "summed": lambda *both: [0.5 * sum(pair) for pair in zip(*both, strict=True)],
    "dense": lambda *both: [tf.add_n(pair) for pair in zip(*both, strict=True)],
}


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("loop", LOOPS)
def test_tape_loops(loop, traced, tmp_path):
    path = zoo.saved(tmp_path / "m.keras", "twice", trained=False)
    stock, model = (load(path, compile=False) for load in (keras.models.load_model, on_disk))
    for each in (stock, model):
        shaped_by(LOOPS[loop])(each, each is stock, traced)
    zoo.assert_same_state(model, stock)


def on_disk(path, **options):
    return ckpt.load_model(path, True, **options)


@pytest.mark.skipif(not hasattr(optimizers, "MultiOptimizer"), reason="a later Keras has it")
def test_an_optimizer_of_optimizers(tmp_path):
    path = zoo.saved(tmp_path / "m.keras", trained=False)
    stock, model = keras.models.load_model(path), on_disk(path)
    for each in (stock, model):
        table, rest = optimizers.Adam(0.02), optimizers.SGD(0.1)
        each.compile(
            optimizers.MultiOptimizer(lambda v, a=table, b=rest: a if v.ndim == 2 else b), "mse"
        )
        zoo.fit(zoo.with_dense_gradients(each) if each is stock else each)
    zoo.assert_same_state(model, stock)
