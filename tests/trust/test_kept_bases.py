"""A delta keeps its base alive, whatever is saved, packed or moved later."""

import os
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.values import assert_same


def pack(path, *rows):
    ckpt.pack(tf.lookup.KeyValueTensorInitializer(["a", "b"], [[row] for row in rows]), path)
    return path


def changed(base, key, value):
    (table := ckpt.MutableEmbedding(base, optimizer="sgd")).assign([key], [[value]])
    return table


def rows(path):
    served = ckpt.load_table(path, 0).lookup(["a", "b"])
    assert_same(ckpt.MutableEmbedding.load(path).lookup(["a", "b"]), served)
    assert_same(tfckpt.open_table(path).lookup(["a", "b"], 0), served)
    return served.numpy().ravel().tolist()


def test_packing_over_the_base(tmp_path):
    table = changed(base := pack(tmp_path / "base", 1.0, 2.0), "a", 5.0)
    table.save(tmp_path / "first")
    table.assign(["b"], [[6.0]])
    ckpt.pack(table, base)
    table.save(tmp_path / "second")
    assert [rows(tmp_path / name) for name in ("first", "second")] == [[5, 2], [5, 6]]
    assert len(list(tmp_path.glob("base-*"))) == 1


def test_saving_again_under_a_later_delta(tmp_path):
    first = changed(pack(tmp_path / "base", 1.0, 2.0), "a", 7.0)
    changed(first.save(tmp_path / "first"), "b", 8.0).save(tmp_path / "later/second")
    first.assign(["a"], [[9.0]])
    first.save(tmp_path / "first")
    assert rows(tmp_path / "first") == [9, 2]
    moved = shutil.copytree(tmp_path / "later", tmp_path.with_name(f"{tmp_path.name}_moved"))
    shutil.rmtree(tmp_path)
    assert rows(moved / "second") == [7, 8]


@pytest.mark.parametrize("saver", ["resumed", "frozen", "stock"])
def test_saving_a_model_over_the_base(saver, tmp_path):
    def stock():
        model = keras.Sequential([keras.Input([]), keras.layers.Embedding(4, 1, name="e")])
        model.compile("sgd", "mse")
        return model

    stock().save(path := tmp_path / "m.keras")
    (tuned := ckpt.load_model(path, "e", trainable=True)).train_on_batch(np.ones(1), np.ones(1))
    expected, delta = tuned(np.arange(4)), tuned.get_layer("e").embedding.save(tmp_path / "day")
    (stock() if saver == "stock" else ckpt.load_model(path, "e", trainable=saver != "frozen")).save(
        path
    )
    assert_same(ckpt.load_table(delta, 0).lookup([0, 1, 2, 3]), expected)


def test_a_link_costs_no_room_and_goes_with_its_last_delta(tmp_path):
    changed(base := pack(tmp_path / "base", 1.0, 2.0), "a", 5.0).save(tmp_path / "out/delta")
    assert os.stat(f"{base}.data-00000-of-00001").st_nlink == 2
    (mine := tmp_path / "out/base-0123456789abcdef").mkdir()
    changed(pack(tmp_path / "other", 3.0, 4.0), "a", 5.0).save(tmp_path / "out/delta")
    assert (os.stat(f"{base}.data-00000-of-00001").st_nlink, mine.exists()) == (1, True)
    changed(base, "a", 5.0).save(tmp_path / "bare/delta", copy_base=False)
    assert len(os.listdir(tmp_path / "bare")) == 2


def test_a_remote_folder_gets_one_copy(remote, tmp_path):
    table = changed(pack(tmp_path / "local/base", 1.0, 2.0), "a", 5.0)
    table.save(remote.url("out/first"))
    (kept,) = (tmp_path / "out").glob("base-*/*.data-*")
    written = kept.stat().st_mtime_ns
    table.save(remote.url("out/second"))
    shutil.rmtree(tmp_path / "local")
    assert (rows(remote.url("out/second")), kept.stat().st_mtime_ns) == ([5, 2], written)


def test_no_save_replaces_a_chain_that_has_moved(tmp_path):
    changed(pack(tmp_path / "a/base", 1.0, 2.0), "a", 5.0).save(tmp_path / "a/day")
    (tmp_path / "a").rename(tmp_path / "b")
    for name in ("base", "day"):
        with pytest.raises(ValueError, match=r"^\S+ is this embedding's base; save .* elsewhere$"):
            changed(tmp_path / "b/day", "b", 6.0).save(tmp_path / "b" / name)
    assert rows(tmp_path / "b/day") == [5, 2]


def test_training_outlives_a_base_that_was_overwritten_in_place(tmp_path):
    np.save(path := tmp_path / "m.npy", np.float32([[1], [2]]))
    shutil.copy(path, backup := tmp_path / "backup.npy")
    table = changed(ckpt.CheckpointReader(path)["array"], 0, 5.0)
    np.save(path, np.float32([[3], [4], [5]]))
    with pytest.warns(UserWarning, match="changed rows are saved"):
        delta = table.save(tmp_path / "delta")
    resumed = ckpt.MutableEmbedding.load(delta, backup)
    assert resumed.lookup([0, 1]).numpy().tolist() == [[5], [2]]


def test_numpy_saves_over_the_base(tmp_path):
    np.save(path := tmp_path / "m.npy", np.float32([[1], [2]]))
    delta = changed(ckpt.CheckpointReader(path)["array"], 0, 5.0).save(tmp_path / "delta")
    np.save(path, np.float32([[3], [4]]))
    assert ckpt.load_table(delta, 0).lookup([0, 1]).numpy().tolist() == [[5], [2]]


def test_other_files_neither_go_nor_keep_bases(tmp_path):
    def save_over(value):
        changed(pack(tmp_path / "base", value, value), "a", 5.0).save(tmp_path / "out/delta")
        return set(tmp_path.glob("out/base-*"))

    (first,) = save_over(1.0)
    (first / "notes.txt").write_text("mine")
    (tmp_path / "out/faiss.index").write_text("IxF2")
    save_over(2.0)
    assert len(left := save_over(3.0)) == 2
    assert first in left


def test_paths_through_links(tmp_path):
    (tmp_path / "deep/er").mkdir(parents=True)
    (tmp_path / "link").symlink_to("deep/er")
    changed(pack(tmp_path / "base", 1.0, 2.0), "a", 5.0).save(f"{tmp_path}/link/../out/delta")
    pack(tmp_path / "base", 3.0, 4.0)
    for file in tmp_path.glob("deep/out/delta*"):
        (tmp_path / file.name).symlink_to(file)
    assert rows(tmp_path / "delta") == [5, 2]
