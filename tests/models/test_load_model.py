"""ckpt.load_model, with Keras's own loader as the oracle."""

import io
import os
import warnings
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import tensorflow_ckpt_ops as ckpt
from support import zoo
from support.environment import run_python
from support.values import assert_same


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
    assert type(embedding) is layers.Embedding
    assert len(ckpt.tables(served)) == 2
    assert isinstance(lookup.lookup_table, ckpt.StaticHashTable)
    assert served.count_params() == model.count_params()
    assert_equal_outputs(*([v.numpy() for v in m.optimizer.variables] for m in (served, model)))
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
    assert list(ckpt.tables(loaded)) == ["shared/embeddings"]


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


@pytest.mark.parametrize("mode", ["int8", "int4"])
@pytest.mark.parametrize("is_tied", [False, True])
def test_quantized_embeddings(mode, is_tied, tmp_path):
    ids, embedding = keras.Input([2], dtype="int32"), layers.ReversibleEmbedding(300, 8, name="e")
    model = keras.Model(ids, embedding(embedding(ids), reverse=True) if is_tied else embedding(ids))
    model.quantize(mode)
    loaded = check(model, tf.constant([[5, 299]]), "e", tmp_path)
    assert [table.dtype for table in ckpt.tables(loaded).values()] == ["int8"]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_floats(dtype, tmp_path):
    model = keras.Sequential([keras.Input([], dtype="int32"), layers.Embedding(9, 4, dtype=dtype)])
    loaded = check(model, tf.constant([5, 8]), True, tmp_path)
    assert [table.dtype for table in ckpt.tables(loaded).values()] == [dtype]
    assert_same(loaded.get_weights()[0], model.get_weights()[0])


def rewritten(path, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as old:
        parts = {name: io.BytesIO(old.read(name)) for name in old.namelist()}
    with h5py.File(parts["model.weights.h5"], "r+") as file:
        change(file)
    with zipfile.ZipFile(path, "w", compression) as new:
        for name, part in parts.items():
            new.writestr(name, part.getvalue())
    return path


@pytest.mark.parametrize("deflated", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_only_a_compressed_table_goes_to_memory(deflated, tmp_path):
    def compress(file):
        for key in ("layers/embedding_1/vars/0", "layers/dense/vars/0"):
            values = file.pop(key)[()]
            file.create_dataset(key, data=values, compression="gzip")

    ids = keras.Input([], dtype="int32")
    total = layers.Embedding(9, 3, name="plain")(ids) + layers.Embedding(9, 3, name="gzipped")(ids)
    (model := keras.Model(ids, layers.Dense(2)(total))).save(path := tmp_path / "m.keras")
    loaded = ckpt.load_model(rewritten(path, compress, deflated), True)
    assert list(ckpt.tables(loaded)) == ["plain/embeddings"]
    assert_same(loaded(np.arange(9)), model(np.arange(9)))


@pytest.mark.parametrize(
    ("on_disk", "count"),
    [
        ("towers.user", 1),
        ("towers.*", 2),
        (["towers.item.0.w"], 1),
        ("*/embeddings", 1),
        (False, 0),
    ],
)
def test_paths_and_globs(on_disk, count, tmp_path):
    path = zoo.saved(tmp_path / "m.keras", "nested", trained=False)
    loaded = ckpt.load_model(path, on_disk)
    assert len(ckpt.tables(loaded)) == count
    zoo.assert_same_state(loaded, keras.models.load_model(path), 0)


def test_the_default_takes_many_middling_tables(tmp_path):
    for count, expected in [(7, 0), (8, 8)]:
        ids = keras.Input([], dtype="int32")
        found = [layers.Embedding(rows, 64, "ones")(ids) for rows in [8192] * count + [4000]]
        keras.Model(ids, layers.Dense(9000)(layers.Add()(found))).save(path := tmp_path / "m.keras")
        assert len(ckpt.tables(ckpt.load_model(path))) == expected


def test_what_keras_cannot_load_fails_with_its_cause(small, tmp_path):
    small.save(path := tmp_path / "m.keras")
    whole = path.read_bytes()
    for contents, error, cause in [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", ValueError, "git lfs pull"),
        (b"\x89HDF\r\n\x1a\n", ValueError, "Keras 2.*rename"),
        (whole[:-99], tf.errors.DataLossError, "cut short"),
        (whole.replace(b"Sequential", b"Sequentia1", 1), tf.errors.DataLossError, "config.json"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(error, match=cause):
            ckpt.load_model(path)
    with zipfile.ZipFile(path, "w") as archive, zipfile.ZipFile(io.BytesIO(whole)) as new:
        archive.writestr("metadata.json", '{"keras_version": "2.15.0"}')
        archive.writestr(
            "config.json", '{"module": "keras.src.engine", "class_name": "F", "config": {}}'
        )
        archive.writestr("model.weights.h5", new.read("model.weights.h5"))
    with pytest.raises(ValueError, match="Keras 2.15.0 saved.*tf_keras"):
        ckpt.load_model(path)


@pytest.mark.parametrize("is_functional", [False, True])
def test_a_bad_vocabulary_fails_at_load(is_functional, tmp_path):
    (lookup := layers.StringLookup()).adapt(["cat", "dog"])
    text, embedding = keras.Input([], dtype="string"), layers.Embedding(5, 2)
    model = (
        keras.Model(text, embedding(lookup(text)))
        if is_functional
        else keras.Sequential([text, lookup, embedding])
    )
    model.save(path := tmp_path / "m.keras")
    path.write_bytes(path.read_bytes().replace(b"dog\ncat", b"dog\ncar"))
    with pytest.raises(tf.errors.DataLossError):
        ckpt.load_model(path, True)


@pytest.fixture
def small():
    return keras.Sequential([keras.Input([], dtype="int32"), layers.Embedding(9, 3, name="emb")])


def test_directories_and_bad_names(small, tmp_path):
    small.save(tmp_path / "m", zipped=False)
    assert_same(ckpt.load_model(tmp_path / "m", "emb")(np.array([4])), small(np.array([4])))
    assert type(ckpt.load_model(tmp_path / "m").layers[0]) is layers.Embedding
    with pytest.raises(ValueError, match=r"'emv'.*\['emb'\]"):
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
