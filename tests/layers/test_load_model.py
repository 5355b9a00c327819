"""ckpt.load_model, with Keras's own loader as the oracle."""

import os
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import tensorflow_ckpt_ops as ckpt
from support.environment import run_python
from support.values import assert_same
from tensorflow_ckpt_ops.layers import CheckpointEmbedding


def assert_equal_outputs(found, expected):
    for a, b in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(np.asarray(a, float), np.asarray(b, float), 1e-5, 1e-6)


def check(model, inputs, on_disk, directory, **options):
    """Loads, saves and exports. Returns the loaded model."""
    model.save(path := directory / "m.keras")
    expected = model(inputs)
    with warnings.catch_warnings(action="error", category=UserWarning):
        warnings.filterwarnings("ignore", module="keras")
        loaded = ckpt.load_model(path, on_disk, **options)
    assert [layer.name for layer in loaded.layers] == [layer.name for layer in model.layers]
    assert_equal_outputs(loaded(inputs), expected)
    loaded.save(directory / "again.keras")
    loaded.export(directory / "exported", verbose=False)
    again = keras.models.load_model(directory / "again.keras", **options)
    exported = tf.saved_model.load(directory / "exported")
    for call in (again, exported.serve):
        assert_equal_outputs(call(inputs), expected)
    return loaded


def test_two_towers_from_model_checkpoint(tmp_path, rng):
    data = {
        "user": tf.constant([f"u{i}" for i in rng.integers(50, size=256)]),
        "item": tf.constant(rng.integers(1, 99, size=256)),
    }
    inputs, vectors = {}, []
    for name, lookup in [
        ("user", layers.StringLookup()),
        ("item", layers.IntegerLookup(num_oov_indices=2)),
    ]:
        lookup.adapt(data[name][:200])
        inputs[name] = keras.Input([], dtype=data[name].dtype.name, name=name)
        embedding = layers.Embedding(70_000, 64, name=f"{name}_emb")
        vectors.append(
            keras.Sequential([lookup, embedding, layers.Dense(8)], name=f"{name}_tower")(
                inputs[name]
            )
        )
    model = keras.Model(inputs, layers.Dot(1)(vectors))
    model.compile("adam", "mse")
    callback = keras.callbacks.ModelCheckpoint(path := tmp_path / "best.keras")
    targets = rng.random(256)
    model.fit(data, targets, batch_size=128, epochs=2, callbacks=[callback], verbose=0)

    with warnings.catch_warnings(action="error", category=UserWarning):
        served = ckpt.load_model(path)
    assert_equal_outputs(served.predict(data, verbose=0), model.predict(data, verbose=0))
    lookup, embedding, _ = served.get_layer("user_tower").layers
    assert isinstance(embedding, CheckpointEmbedding)
    assert isinstance(lookup.lookup_table, ckpt.StaticHashTable)
    assert served.count_params() == 2 * (64 * 8 + 8)
    kept = [v for v in model.optimizer.variables if "emb" not in v.name]
    assert_equal_outputs([v.numpy() for v in served.optimizer.variables], [v.numpy() for v in kept])
    served.fit(data, targets, verbose=0)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
def test_masks_and_shared_layers(dtype, policy, tmp_path):
    shared = layers.Embedding(9, 3, mask_zero=True, name="shared", dtype=policy)
    ids = keras.Input([None], dtype=dtype)
    outputs = [
        layers.SimpleRNN(2)(shared(ids)),
        layers.GlobalAveragePooling1D()(shared(ids)),
        layers.Embedding(9, 2, name="small")(ids),
    ]
    inputs = tf.constant([[3, 1, 0, 0], [8, -1, 2, 0]], dtype)
    loaded = check(keras.Model(ids, outputs), inputs, ["shared"], tmp_path)
    assert isinstance(loaded.get_layer("shared"), CheckpointEmbedding)
    assert type(loaded.get_layer("small")) is layers.Embedding


@pytest.mark.parametrize("listed", [None, ["the", "dog"]])
def test_text_vectorization(listed, tmp_path):
    text = layers.TextVectorization(vocabulary=listed, name="text")
    if not listed:
        text.adapt(["The cat and the dog"])
    steps = [
        text,
        layers.Embedding(9, 3, mask_zero=True, name="emb"),
        layers.GlobalAveragePooling1D(),
    ]
    model = keras.Sequential([keras.Input([], dtype="string"), *steps])
    loaded = check(model, tf.constant(["the emu, the DOG", "cat"]), ["text", "emb"], tmp_path)
    assert loaded.layers[0].get_vocabulary() == text.get_vocabulary()


def test_feature_space(tmp_path):
    kinds = keras.utils.FeatureSpace
    features = {
        "color": kinds.string_categorical(output_mode="int"),
        "size": kinds.integer_categorical(),
        "age": "float_normalized",
    }
    data = {
        "color": tf.constant([["red"], ["blue"], ["red"]]),
        "size": tf.constant([[3], [4], [9]]),
        "age": tf.constant([[1.0], [2.0], [4.0]]),
    }
    space = kinds(features, output_mode="dict", name="space")
    space.adapt(tf.data.Dataset.from_tensor_slices(data).take(2).batch(2))
    inputs, encoded = space.get_inputs(), space.get_encoded_features()
    outputs = [
        layers.Embedding(5, 2, name="emb")(encoded["color"]),
        encoded["size"],
        encoded["age"],
    ]
    color = space.preprocessors["color"].name
    loaded = check(keras.Model(inputs, outputs), data, [color, "emb"], tmp_path)
    assert isinstance(loaded.get_layer(color).lookup_table, ckpt.StaticHashTable)
    space.save(tmp_path / "space.keras")
    loaded = ckpt.load_model(tmp_path / "space.keras", [color])
    assert isinstance(loaded.preprocessors["color"].lookup_table, ckpt.StaticHashTable)
    assert_equal_outputs(loaded(data), space(data))


class Scaled(layers.Embedding):
    def call(self, inputs):
        return 2 * super().call(inputs)


@pytest.mark.parametrize("kind", ["lora", "quantized", "subclass", "legacy"])
def test_what_cannot_stay_on_disk(kind, tmp_path):
    make = Scaled if kind == "subclass" else layers.Embedding
    embedding = make(70_000, 64, name="emb", lora_rank=2 if kind == "lora" else None)
    model = keras.Sequential([keras.Input([], dtype="int32"), embedding])
    if kind == "quantized":
        model.quantize("int8")
    model.save(path := tmp_path / ("m.h5" if kind == "legacy" else "m.keras"))
    options = {"custom_objects": {"Scaled": Scaled}}
    with pytest.warns(UserWarning, match="'emb' cannot stay on disk"):
        loaded = ckpt.load_model(path, **options)
    assert_equal_outputs(loaded(np.array([5])), model(np.array([5])))
    with pytest.raises(ValueError, match="'emb' cannot stay on disk"):
        ckpt.load_model(path, ["emb"], **options)


@pytest.fixture
def small():
    return keras.Sequential([keras.Input([], dtype="int32"), layers.Embedding(9, 3, name="emb")])


def test_directories_and_bad_names(small, tmp_path):
    small.save(tmp_path / "m", zipped=False)
    assert_same(ckpt.load_model(tmp_path / "m", "emb")(np.array([4])), small(np.array([4])))
    assert type(ckpt.load_model(tmp_path / "m").layers[0]) is layers.Embedding
    with pytest.raises(ValueError, match=r"\['emv'\].*\['emb'\]"):
        ckpt.load_model(tmp_path / "m", ["emv"])


def test_saving_over_the_source_loses_nothing(small, tmp_path):
    small.save(path := tmp_path / "m.keras")
    loaded = ckpt.load_model(path, ["emb"])
    loaded.save(path)
    for model in (loaded, ckpt.load_model(path)):
        assert_same(model(np.array([4])), small(np.array([4])))
    assert os.listdir(tmp_path) == ["m.keras"]


def test_nothing_is_allocated(tmp_path):
    embedding = layers.Embedding(400_000, 128, "ones")
    keras.Sequential([keras.Input([], dtype="int32"), embedding]).save(tmp_path / "m.keras")
    code = """
        import sys
        import numpy as np, tensorflow_ckpt_ops as ckpt
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        before = peak()
        print(float(ckpt.load_model(sys.argv[1])(np.array([7]))[0, 0]), peak() - before < 80_000)
    """
    assert run_python(code, tmp_path / "m.keras") == "1.0 True\n"
