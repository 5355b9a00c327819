"""Models that are made on disk, and tables that grow."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import initializers, layers

import tensorflow_ckpt_ops as ckpt
from support import zoo
from support.environment import run_python
from support.values import assert_same

IDS = zoo.data(seed=5)[0]


@pytest.mark.parametrize("kind", ["nested", "made in build"])
@pytest.mark.parametrize("is_built_later", [False, True])
def test_training_from_scratch(is_built_later, kind, tmp_path):
    with ckpt.on_disk():
        model = zoo.Net(kind)
        is_built_later or model(IDS)
    (stock := zoo.Net(kind))(IDS), model(IDS)
    assert ckpt.tables(model)
    assert not ckpt.tables(stock)
    stock.set_weights(model.get_weights())
    for each in (model, stock):
        each.compile(keras.optimizers.AdamW(0.02), "mse")
        zoo.fit(zoo.with_dense_gradients(each) if each is stock else each)
    zoo.assert_same_state(model, stock)
    model.save_weights(tmp_path / "m.weights.h5")
    with ckpt.on_disk():
        (other := zoo.Net(kind))(IDS)
    other.load_weights(tmp_path / "m.weights.h5")
    assert_same(other(np.full((1, 4), zoo.ROWS - 1)), model(np.full((1, 4), zoo.ROWS - 1)))


@pytest.mark.parametrize(
    "initializer",
    [
        "uniform",
        "random_normal",
        "truncated_normal",
        "glorot_uniform",
        "he_normal",
        "lecun_uniform",
        "orthogonal",
        initializers.VarianceScaling(distribution="untruncated_normal"),
        initializers.Constant(np.eye(4000, 16)),
    ],
    ids=lambda given: given if isinstance(given, str) else type(given).__name__,
)
def test_initial_rows_have_the_initializers_distribution(initializer):
    with ckpt.on_disk():
        (layer := layers.Embedding(4000, 16, initializer)).build()
    found, expected = layer.get_weights()[0], initializers.get(initializer)((4000, 16)).numpy()
    shares = [0.001, 0.1, 0.3, 0.5, 0.9, 0.999]
    np.testing.assert_allclose(
        *(np.quantile(each, shares) for each in (found, expected)), atol=0.15 * expected.std()
    )


def test_seeds():
    def first_rows(seed):
        keras.utils.set_random_seed(seed)
        shared = initializers.RandomNormal()
        with ckpt.on_disk():
            made = [layers.Embedding(9, 4, each) for each in ("uniform", "uniform", shared, shared)]
        return [tuple(layer(np.array(3)).numpy()) for layer in made]

    assert first_rows(1) == first_rows(1)
    assert len({*first_rows(1), *first_rows(2)}) == 8


def test_a_table_larger_than_memory_trains(tmp_path):
    code = """
        import resource, sys, keras, numpy as np, tensorflow_ckpt_ops as ckpt
        def make():
            with ckpt.on_disk():
                table = keras.layers.Embedding(10**11, 64)
            model = keras.Sequential([keras.Input([], dtype="int64"), table])
            model.compile(keras.optimizers.AdamW(0.1, global_clipnorm=1.0), "mse")
            return model
        ids, model = np.arange(8) * 10**10, make()
        losses = model.fit(ids, np.ones((8, 64)), epochs=9, verbose=0).history["loss"]
        model.save_weights(sys.argv[1]), (other := make()).load_weights(sys.argv[1])
        print(losses[-1] < losses[0] / 5, np.array_equal(other(ids + 1), model(ids + 1)))
    """
    assert run_python(code, tmp_path / "m.weights.h5") == "True True\n"


@pytest.mark.filterwarnings("ignore:Model doesn't support")
@pytest.mark.parametrize("make", ["on disk", "trainable", "frozen", "stock"])
def test_xla_turns_itself_off(make, prefix):
    class Model(keras.Model):
        def build(self, shape):
            self.items, self.head = makers[make](), layers.Dense(1)

        def call(self, ids):
            return self.head(self.items(ids))

    makers = {
        "on disk": ckpt.on_disk()(lambda: layers.Embedding(10, 4)),
        "trainable": lambda: ckpt.layers.TrainableEmbedding(optimizer="sgd", dim=4),
        "frozen": lambda: ckpt.layers.CheckpointEmbedding(prefix, "m"),
        "stock": lambda: layers.Embedding(10, 4),
    }
    (model := Model()).compile("adam", "mse", jit_compile=True)
    losses = model.fit(np.arange(6), np.ones(6), epochs=2, verbose=0).history["loss"]
    assert losses[1] < losses[0]
    assert model.jit_compile == (make == "stock")
    assert model.optimizer.iterations.numpy() == 2


@pytest.mark.parametrize("wrong", [zoo.ROWS, -zoo.ROWS - 1, 10**9])
def test_an_id_outside_the_table_is_an_error(wrong, tmp_path):
    model = ckpt.load_model(zoo.saved(tmp_path / "m.keras"), True)
    for _ in range(2):
        with pytest.raises(tf.errors.InvalidArgumentError, match=str(wrong)):
            model(np.full((1, 4), wrong))
        zoo.fit(model)


@pytest.mark.parametrize("on_disk", [True, False])
@pytest.mark.parametrize("optimizer", ["adam", "adagrad"])
def test_add_rows_between_two_fits(optimizer, on_disk, tmp_path):
    path = zoo.saved(tmp_path / "m.keras", optimizer=optimizer)
    stock, model = zoo.oracle(path), ckpt.load_model(path, on_disk)
    on_disk or zoo.with_dense_gradients(model)
    zoo.fit(stock), zoo.fit(model), model.predict(IDS, verbose=0)
    ckpt.add_rows(model.items, 3)
    zoo.fit(stock, 1), zoo.fit(model, 1)
    for found, expected in zip(zoo.state_of(model), zoo.state_of(stock), strict=True):
        np.testing.assert_allclose(found[: zoo.ROWS] if found.ndim else found, expected, atol=1e-5)
    new, before = np.full((1, 4), zoo.ROWS + 2), model.items.embeddings[-1].numpy()
    model.fit(new, np.ones(1), verbose=0)
    assert before.std() > 0
    assert (model.items.embeddings[-1].numpy() != before).all()
    assert_same(model.predict(new, verbose=0), model(new).numpy())
    if on_disk:  # Net's own config still has the earlier number of rows.
        model.save(path), model.save_weights(weights := tmp_path / "m.weights.h5")
        zoo.assert_same_state(ckpt.load_model(path), model, 0)
        (
            other := ckpt.load_model(zoo.saved(tmp_path / "o.keras", optimizer=optimizer), True)
        ).load_weights(weights)
        zoo.assert_same_state(other, model, 1e-7)


@zoo.saveable
class Listed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.words, self.items = (
            layers.StringLookup(vocabulary=["cat", "dog"]),
            layers.Embedding(3, 2, "zeros"),
        )
        self.items.build()

    def build(self, shape):
        pass

    def call(self, words):
        return self.items(self.words(words))


@pytest.mark.parametrize("kind", ["listed", "adapted", "text", "subclassed"])
def test_add_tokens(kind, tmp_path):
    if kind == "subclassed":
        (model := Listed())(tf.constant(["cat"]))
    else:
        options = {"vocabulary": ["cat", "dog"]} if kind == "listed" else {}
        lookup = (
            layers.TextVectorization(output_sequence_length=1)
            if kind == "text"
            else layers.StringLookup(**options)
        )
        options or lookup.adapt(["cat", "dog"])
        steps = [
            lookup,
            layers.Embedding(lookup.vocabulary_size(), 2, "zeros"),
            layers.Reshape([2]),
        ]
        model = keras.Sequential([keras.Input([], dtype="string"), *steps])
    model.compile(keras.optimizers.SGD(1.0), "mse")
    model.save(path := tmp_path / "m.keras")
    model = ckpt.load_model(path, True)
    probe, serve = tf.constant(["cat", "emu", "unknown", "dog"]), tf.function(model)
    model.fit(probe[:1], tf.ones([1, 2]), verbose=0), serve(probe)
    ckpt.add_tokens(model.layers[0], ["emu", "cat", "owl", "emu"], [model.layers[1]])
    model.fit(probe[1:2], 2 * tf.ones([1, 2]), verbose=0)
    model.save(path)
    loaders = [ckpt.load_model] + [keras.models.load_model] * (kind != "subclassed")
    for each in (model, serve, *(load(path) for load in loaders)):
        assert each(probe)[:, 0].numpy().tolist() == [1, 2, 0, 0]
    with pytest.raises(ValueError, match="cannot hold the token"):
        ckpt.add_tokens(model.layers[0], ["two\nlines"], model.layers[1])


def test_the_variables_own_methods(tmp_path):
    zoo.fit(model := ckpt.load_model(zoo.saved(tmp_path / "m.keras"), True))
    (table,) = ckpt.tables(model).values()
    rows, snapshot = table.numpy(), tf.cast(table, tf.float64)
    table.prefetch()
    assert_same(table.gather(IDS), rows[IDS])
    np.testing.assert_allclose(table.pool(IDS, combiner="mean"), rows[IDS].mean(1), atol=1e-6)
    assert table.top_k(rows[:5], 1, "l2")[1].numpy().ravel().tolist() == [0, 1, 2, 3, 4]
    for index in [3, -1, slice(2, 30, 3), slice(None, None, -2), (slice(5), 1), (..., 0), (2, 3)]:
        assert_same(table[index], rows[index])
    assert_same(-table + 1, 1 - rows)
    zoo.fit(model)
    assert_same(tf.cast(snapshot, tf.float32), rows)
    assert_same(
        model.stateless_call(
            *map(list, ([v.numpy() * 0 for v in model.trainable_variables], [])), IDS
        )[0],
        np.zeros((24, 1), "f"),
    )


def test_warm_starts(prefix, matrix, tmp_path):
    with ckpt.on_disk():
        (model := keras.Sequential([layers.Embedding(10, 4, name="e")])).build([None])
    (table,) = model.weights
    ckpt.assign_variables(prefix, {"m": table})
    assert_same(table.numpy(), matrix)
    assert not len(table._store.touched_keys())
    model.save(tmp_path / "m.keras")
    ckpt.warm_start_embedding(prefix, "m", list("abcdefghij"), list("jihgfedcbz"), out=table)
    assert_same(table.numpy(), np.concatenate([matrix[:0:-1], 0 * matrix[:1]]))
    ckpt.assign_variables(tmp_path / "m.keras", model)
    assert_same(table.numpy(), matrix)
