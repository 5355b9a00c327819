"""What Keras and NumPy write, with h5py and NumPy as the oracles."""

import io
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support import writers
from support.environment import CORPUS, corpus_items, needs_corpus, run_python
from support.faces import both_faces
from support.values import assert_same
from tfckpt.cli.main import main


@pytest.fixture(scope="module")
def model():
    layers = [
        keras.Input([], dtype="int32"),
        keras.layers.Embedding(300, 4, name="user_emb"),
        keras.layers.Dense(300, name="head", bias_initializer="ones"),
    ]
    return keras.Sequential(layers)


SAVES = {
    "m.keras": lambda model, path: model.save(path),
    "unzipped": lambda model, path: model.save(path, zipped=False),
    "m.weights.h5": lambda model, path: model.save_weights(path),
    "m.weights.json": lambda model, path: model.save_weights(path, max_shard_size=5e-6),
    "legacy.h5": lambda model, path: model.save(path),
}


@both_faces
@pytest.mark.parametrize("name", SAVES)
def test_layers_are_found_by_name(face, name, model, tmp_path):
    SAVES[name](model, str(tmp_path / name))
    for path in [tmp_path / name] + [tmp_path] * (name != "unzipped"):
        reader = face.open(path)
        for key, weight in zip(["user_emb", "head/0", "head/1"], model.weights, strict=True):
            assert_same(face.read(reader, key), weight.numpy())
        with pytest.raises(face.bad_argument, match="ambiguous"):
            reader["head"]


def datasets_of(path):
    source = zipfile.is_zipfile(path) and zipfile.ZipFile(path).read("model.weights.h5")
    found = {}
    with h5py.File(io.BytesIO(source) if source else path) as file:
        file.visititems(
            lambda key, item: found.update({key: item[()]} if hasattr(item, "shape") else {})
        )
    return found


@needs_corpus
@both_faces
@pytest.mark.parametrize("item", corpus_items("hdf5") + corpus_items("numpy"))
def test_real_files(face, item):
    reader = face.open(path := CORPUS / item["path"])
    if "ids" in path.name:
        with pytest.raises(face.unsupported, match="pickled"):
            face.read(reader, "array")
        return
    expected = datasets_of(path) if item["kind"] == "hdf5" else np.load(path)
    expected = {"array": expected} if path.suffix == ".npy" else expected
    assert list(reader) == sorted(expected)
    for name, value in expected.items():
        assert_same(face.read(reader, name), value)
    reader.verify()


def test_a_large_group_and_compact_data(tmp_path):
    values = {f"g/{i}": np.int32([i]) for i in range(3000)}
    with h5py.File(path := writers.write_hdf5(tmp_path / "c", values), "a") as file:
        (layout := h5py.h5p.create(h5py.h5p.DATASET_CREATE)).set_layout(h5py.h5d.COMPACT)
        file.create_dataset("compact", data=np.arange(5.0), dcpl=layout)
        file["padded"], file["type"] = np.array([b"a", b"bcd"]), np.dtype("f4")
    found = {name: array[...].tolist() for name, array in tfckpt.open(path).items()}
    assert found == {name: value.tolist() for name, value in datasets_of(path).items()}


def test_cycles_end_in_an_error(matrix, tmp_path):
    with h5py.File(path := writers.write_hdf5(tmp_path / "c", {"a/b/m": matrix}), "a") as file:
        file["a/b/up"] = file["a"]
    with pytest.raises(tfckpt.DataLossError, match="a/b/up.*cycle"):
        tfckpt.open(path).verify()
    # No cycle, but 2 ** 40 paths.
    with h5py.File(path, "w") as file:
        group = file
        for _ in range(40):
            group["right"] = group.create_group("left")
            group = group["left"]
    with pytest.raises(tfckpt.DataLossError, match="without end"):
        tfckpt.open(path)


def test_zip64(matrix, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    for write in (writers.write_keras, writers.write_npz):
        path = write(tmp_path / "c", {"first": matrix, "m": -matrix})
        assert b"PK\6\6" in Path(path).read_bytes()
        assert_same(tfckpt.open(path)["m"][...], -matrix)


@pytest.mark.parametrize("write", [writers.write_keras, writers.write_npz])
def test_a_members_checksum_counts(write, tmp_path, rng, capfd):
    values = rng.random(5000)
    path = write(tmp_path / "c", {"m": values})
    writers.flip(path, Path(path).read_bytes().index(values.tobytes()) + 9000)
    for check in [
        lambda reader: reader.verify(),
        lambda reader: reader["m"].verify(),
        lambda reader: ckpt.extract(reader, "m", tmp_path / "out"),
    ]:
        with pytest.raises(tf.errors.DataLossError, match="checksum"):
            check(ckpt.CheckpointReader(path))
    assert main(["verify", path]) == 1
    assert "1 failed" in capfd.readouterr().out


@pytest.mark.parametrize("write", [writers.write_keras, writers.write_npz])
def test_inflating_takes_little_memory(write, tmp_path):
    values = np.zeros((200_000, 256), np.float32)
    values[-1] = 7
    code = """
        import sys, tfckpt
        from tfckpt._loader import native_module
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        native_module()
        before = peak()
        print(tfckpt.open(sys.argv[1])["m"][-1, 0], peak() - before < 30_000)
    """
    assert run_python(code, write(tmp_path / "c", {"m": values}, True)) == "7.0 True\n"


@both_faces
def test_older_formats_rank_first(face, prefix, matrix, tmp_path):
    writers.write_npy(prefix, -matrix), writers.write_hdf5(prefix, {"m": -matrix})
    writers.write_hdf5(f"{prefix}/inside", {"m": -matrix})
    for path in (tmp_path / "source", prefix):
        assert_same(face.read(face.open(path), "m"), matrix)


@both_faces
def test_the_end_of_a_name_after_a_dot(face, matrix, tmp_path):
    names = ["bert.word_embeddings.weight", "a/w", "b.w"]
    path = writers.write_safetensors(tmp_path / "c", {n: matrix + i for i, n in enumerate(names)})
    assert_same(face.read(face.open(path), "word_embeddings.weight"), matrix)
    assert_same(face.read(face.open(path), "w"), matrix + 1)
    assert "embeddings.weight" not in face.open(path)


def test_the_only_tensor_needs_no_name(prefix, matrix, tmp_path, capfd):
    path = writers.write_npy(tmp_path / "c", matrix)
    assert_same(ckpt.CheckpointReader(path).read(), matrix)
    assert_same(next(iter(ckpt.CheckpointDataset(path))), matrix[0])
    assert_same(ckpt.layers.CheckpointEmbedding(path)([3]), matrix[[3]])
    assert main(["show", path]) == main(["dump", path]) == 0
    assert main(["extract", path, "-o", str(tmp_path / "out")]) == 0
    assert_same(tf.train.load_variable(str(tmp_path / "out"), "array"), matrix)
    with pytest.raises(tf.errors.NotFoundError, match='name is needed.*"m", "step"'):
        ckpt.layers.CheckpointEmbedding(prefix)


def test_a_user_block_is_named(tmp_path):
    with h5py.File(tmp_path / "u.h5", "w", userblock_size=512) as file:
        file["x"] = [1, 2]
    with pytest.raises(tf.errors.UnimplementedError, match="user block"):
        ckpt.CheckpointReader(tmp_path / "u.h5")
