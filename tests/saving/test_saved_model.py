"""Tensors and tables in SavedModels."""

import gc
import os
import shutil
import tempfile
import uuid
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.environment import run_python
from support.values import assert_same
from support.writers import data_file, write_v2
from tfckpt._loader import library_folder


class Model(tf.Module):
    def __init__(self, first, second, vocabulary):
        self.rows = ckpt.CheckpointReader(first)["m"]
        self.other_rows = ckpt.CheckpointReader(second).tensor("m", tf.float64)
        self.vectors = ckpt.StaticHashTable(
            ckpt.CheckpointInitializer(first, "words", "m", ignore_keys=["w1"]), -1
        )
        lines = ckpt.TextFileInitializer(vocabulary, tf.string, -2, tf.int64, -1)
        self.lines = ckpt.StaticHashTable(lines, -1)
        pairs = tf.data.Dataset.from_tensor_slices((["w2"], ["two"]))
        self.pairs = ckpt.StaticHashTable(ckpt.DatasetInitializer(pairs), "?")

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def serve(self, words):
        ids = tf.maximum(self.lines.lookup(words), 0)
        return {
            "rows": self.rows.gather(ids),
            "other": tf.gather(self.other_rows, ids),
            "vectors": self.vectors.lookup(words),
            "pairs": self.pairs.lookup(words),
        }


WORDS = ["w2", "w1", "nope"]


@pytest.fixture
def model(prefix, matrix, tmp_path):
    (vocabulary := tmp_path / "source/vocab.txt").write_text("w1\nw2\n")
    return Model(
        prefix,
        write_v2(tmp_path / "source/second/model", {"m": -matrix, "unused": np.ones(100_000)}),
        vocabulary,
    )


def assert_serves(results, matrix):
    assert_same(results["rows"], matrix[[1, 0, 0]])
    assert_same(results["other"], -matrix[[1, 0, 0]].astype(float))
    assert_same(results["vectors"], np.float32([matrix[2], [-1] * 4, [-1] * 4]))
    assert_same(results["pairs"], np.array([b"two", b"?", b"?"], object))


@pytest.mark.parametrize("source", ["deleted before", "deleted after", "replaced"])
def test_moved_and_saved_again(source, model, prefix, matrix, tmp_path):
    if source == "deleted before":
        shutil.rmtree(tmp_path / "source")
    elif source == "replaced":
        write_v2(prefix, {"m": matrix * 9})
        (tmp_path / "source/vocab.txt").write_text("other\n")
    tf.saved_model.save(model, tmp_path / "first")
    shutil.rmtree(tmp_path / "source", ignore_errors=True)
    assert sum(file.stat().st_size for file in (tmp_path / "first/assets").iterdir()) < 5000
    loaded = tf.saved_model.load(shutil.move(tmp_path / "first", tmp_path / "moved"))
    shutil.rmtree(tmp_path / "moved")
    tf.saved_model.save(loaded, tmp_path / "second", signatures=loaded.serve)
    again = tf.saved_model.load(tmp_path / "second")
    for serve in (loaded.serve, again.serve, again.signatures["serving_default"]):
        assert_serves(serve(words=tf.constant(WORDS)), matrix)
    assert again.serve.get_concrete_function().structured_outputs["rows"].shape.as_list() == [
        None,
        4,
    ]
    assert ckpt.get_handle_shape_and_type(again.rows.handle) == [tf.TensorSpec([10, 4])]
    assert_same(again.rows[3], matrix[3])
    assert again.lines.lookup("w2") == 1


def test_session_loaders(model, matrix, tmp_path):
    tf.saved_model.save(model, tmp_path / "saved", signatures=model.serve)
    shutil.rmtree(tmp_path / "source")
    moved = shutil.move(tmp_path / "saved", str(tmp_path / "moved"))
    # This is what TensorFlow Serving does.
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], moved).signature_def[
            "serving_default"
        ]
        outputs = {name: info.name for name, info in signature.outputs.items()}
        assert_serves(session.run(outputs, {signature.inputs["words"].name: WORDS}), matrix)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        outputs = tf.saved_model.load(moved).serve(WORDS)
        session.run(tf.compat.v1.tables_initializer())
        assert_serves(session.run(outputs), matrix)


def test_the_op_library_alone_can_load_it(model, tmp_path):
    tf.saved_model.save(model, tmp_path / "saved")
    shutil.rmtree(tmp_path / "source")
    code = """
        import sys, tensorflow as tf
        tf.load_op_library(sys.argv[1])
        print(tf.saved_model.load(sys.argv[2]).serve(["w2"])["rows"].numpy().tolist())
    """
    library = Path(ckpt.__file__).parent / library_folder(tf.__version__) / "_ckpt_ops.so"
    assert run_python(code, library, tmp_path / "saved") == "[[4.0, 5.0, 6.0, 7.0]]\n"


@pytest.mark.parametrize(
    "make",
    [lambda i: tf.lookup.StaticHashTable(i, 2), lambda i: tf.lookup.StaticVocabularyTable(i, 1)],
    ids=["hash", "vocabulary"],
)
def test_stock_tables(make, tmp_path):
    (path := tmp_path / "vocab.txt").write_text("a\nb\n")
    module = tf.Module()
    module.table = make(ckpt.TextFileInitializer(path, tf.string, -2, tf.int64, -1))
    module.serve = tf.function(
        module.table.lookup, input_signature=[tf.TensorSpec([None], tf.string)]
    )
    path.unlink()
    tf.saved_model.save(module, tmp_path / "first")
    loaded = tf.saved_model.load(shutil.move(tmp_path / "first", tmp_path / "moved"))
    tf.saved_model.save(loaded, tmp_path / "second")
    shutil.rmtree(tmp_path / "moved")
    assert tf.saved_model.load(tmp_path / "second").serve(["b", "z"]).numpy().tolist() == [1, 2]
    with pytest.raises(tf.errors.FailedPreconditionError, match="changed or deleted"):
        tf.saved_model.save(loaded, tmp_path / "third")


def test_a_saved_function_opens_each_path_that_it_is_given(prefix, tmp_path):
    module = tf.Module()
    module.step = tf.function(
        lambda path: ckpt.CheckpointReader(path).read("step", tf.int32),
        input_signature=[tf.TensorSpec([], tf.string)],
    )
    tf.saved_model.save(module, tmp_path / "saved")
    loaded = tf.saved_model.load(tmp_path / "saved")
    assert [loaded.step(prefix), loaded.step(write_v2(tmp_path / "other", {"step": 8}))] == [7, 8]


def test_what_cannot_be_saved(prefix, matrix, tmp_path):
    remote = write_v2(f"ram://{uuid.uuid4().hex}/c", {"m": matrix})
    readers = [ckpt.CheckpointReader(path) for path in (prefix, prefix, remote)]
    tensors = [reader["m"] for reader in readers]
    readers[0].close()
    os.truncate(data_file(prefix), 0)
    tf.io.gfile.rmtree(os.path.dirname(remote))
    for tensor in tensors:
        with pytest.raises(tf.errors.FailedPreconditionError):
            tf.saved_model.save(tf.train.Checkpoint(t=tensor), tmp_path / "saved")


def test_temporary_files_go_and_checkpoints_stay_small(model, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    checkpoint = tf.train.Checkpoint(model=model)
    checkpoint.read(checkpoint.write(str(tmp_path / "c"))).assert_consumed()
    assert model.variables == ()
    tf.saved_model.save(model, tmp_path / "saved")
    gc.collect()
    assert not list(scratch.glob("ckpt_*"))
