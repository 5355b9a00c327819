"""shuffle="blocks", on a file of three windows that is sorted by label."""

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.values import assert_same

ROWS, LABELS = 300_007, 100


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    ids = np.arange(ROWS, dtype=np.int32)
    with tfckpt.create(path := tmp_path_factory.mktemp("blocks") / "c") as out:
        out["id"], out["name"] = ids, ids.astype("S").astype(object)
        blocks = (part[:, None].repeat(250, 1) for part in np.array_split(ids, 50))
        out.write("x", (ROWS, 250), np.int32, blocks)
    return path


def dataset(path, **options):
    return ckpt.CheckpointDataset(
        path, ("id", "name", "x"), 1024, shuffle="blocks", seed=1, **options
    )


def ids_of(batches):
    found = []
    for ids, names, rows in batches:
        assert_same(rows[:, -1], ids)
        assert_same(tf.strings.to_number(names, tf.int32), ids)
        found.append(ids.numpy())
    return found


def test_each_row_comes_once_and_labels_mix(large):
    stream = dataset(large)
    first, second = ids_of(stream), ids_of(stream)
    for epoch in (first, second):
        assert_same(np.sort(np.concatenate(epoch)), np.arange(ROWS, dtype=np.int32))
        assert min(len(set(batch * LABELS // ROWS)) for batch in epoch[:-1]) > 0.9 * LABELS
    assert first[0].tolist() != second[0].tolist()
    for index in (0, 97, 98, len(first) - 1):
        assert_same(tf.data.experimental.at(stream, index)[0], first[index])


def test_an_iterator_resumes_exactly(large, tmp_path):
    saved, restored = (tf.train.Checkpoint(i=iter(dataset(large).skip(90))) for _ in range(2))
    for _ in range(5):
        next(saved.i)
    restored.read(path := saved.write(tmp_path / "state"))
    assert_same(np.concatenate(ids_of(restored.i)), np.concatenate(ids_of(saved.i)))
    exact = ckpt.CheckpointDataset(large, ("id", "name", "x"), 1024, shuffle=True).skip(90)
    with pytest.raises(tf.errors.FailedPreconditionError):
        tf.train.Checkpoint(i=iter(exact)).read(path)


def test_shards(large):
    found = np.concatenate(ids_of(dataset(large, num_shards=7, shard_index=3)))
    assert sorted(found) == [*range(3 * ROWS // 7, 4 * ROWS // 7)]


@pytest.mark.parametrize("rows", [0, 1, 2, 77])
def test_small_tensors(rows, tmp_path):
    with tfckpt.create(tmp_path / "c") as out:
        out["id"] = np.arange(rows)
    assert sorted(map(int, ckpt.CheckpointDataset(tmp_path / "c", shuffle="blocks"))) == [
        *range(rows)
    ]


@pytest.mark.parametrize("word", ["block", "false"])
def test_another_word_is_refused(word, prefix):
    with pytest.raises(ValueError, match="'blocks'"):
        ckpt.CheckpointDataset(prefix, "embedding", shuffle=word)
