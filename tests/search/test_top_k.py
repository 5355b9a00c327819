"""top_k, with NumPy as the oracle."""

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.faces import both_faces
from support.searching import METRICS, all_scores
from support.tensors import KINDS, stored_matrix
from support.writers import write_v2


@pytest.mark.parametrize("kind", KINDS)
def test_numpy_agrees(kind, tmp_path):
    for seed, (rows, width, count) in enumerate(
        [(1, 1, 1), (77, 7, 2), (5000, 64, 70), (300, 50, 5), (9000, 131, 3), (40, 16, 17)]
    ):
        rng, k = np.random.default_rng(seed), min(rows, 40)
        path, matrix = stored_matrix(kind, (max(rows, 3), width), rng, tmp_path / str(seed))
        queries = rng.normal(size=(count, width)).astype(np.float32)
        searches = [
            tf.function(ckpt.CheckpointReader(path, mmap=seed != 3)["values"].top_k),
            tfckpt.open(path)["values"].top_k,
        ]
        for metric in METRICS:
            exact, sign = (
                all_scores(matrix, queries.astype(float), metric),
                1 if metric == "l2" else -1,
            )
            for search in searches:
                scores, best = map(np.asarray, search(queries, k, metric))
                np.testing.assert_allclose(scores, sign * np.sort(sign * exact)[:, :k], 1e-4, 1e-4)
                np.testing.assert_allclose(scores, np.take_along_axis(exact, best, 1), 1e-4, 1e-4)
                assert all(len(set(found)) == k for found in best)


@both_faces
@pytest.mark.parametrize("count", [1, 9])
@pytest.mark.parametrize("metric", METRICS)
def test_ties_and_nan(face, metric, count, tmp_path, rng):
    matrix = np.tile(rng.normal(size=19).astype(np.float32), (40_000, 1))
    matrix[[0, 2], 18] = np.nan
    tensor, queries = face.open(write_v2(tmp_path / "c", {"m": matrix}))["m"], matrix[3 : 3 + count]
    assert np.asarray(tensor.top_k(queries, 3, metric)[1]).tolist() == [[1, 3, 4]] * count
    scores, best = map(np.asarray, tensor.top_k(queries, len(matrix), metric))
    assert best[0, -3:].tolist() == [39_999, 0, 2]
    assert np.isnan(scores[0, -3:]).tolist() == [False, True, True]


def test_extreme_values(tmp_path):
    matrix = np.float32([[1e4, 1e4], [1e4, 1e4 + 0.01], [0, 0], [3e30, 0], [0, 1e-30]])
    array = tfckpt.open(write_v2(tmp_path / "c", {"m": matrix}))["m"]
    scores, best = array.top_k([matrix[1]] * 8, 1, "l2")
    assert (scores.tolist(), best.tolist()) == ([[0]] * 8, [[1]] * 8)
    scores, best = array.top_k([3, -4], 5, "cosine")
    assert best[[0, 1, 4]].tolist() == [3, 2, 4]
    np.testing.assert_allclose(scores[[0, 1, 4]], [0.6, 0, -0.8], 1e-6)


@both_faces
def test_bad_arguments(face, prefix):
    tensor = face.open(prefix)["m"]
    for k in (11, -1):
        with pytest.raises(face.bad_argument, match=f"k is {k}, but .* has 10 rows"):
            tensor.top_k(np.ones(4), k)
    with pytest.raises(face.bad_argument, match="do not fit"):
        tensor.top_k(np.ones(5), 1)
    with pytest.raises(face.bad_argument, match="real numbers"):
        face.open(prefix)["words"].top_k(np.ones(4), 1)
    assert tuple(tensor.top_k(np.ones((2, 3, 4)), 0)[1].shape) == (2, 3, 0)


def test_a_table_gives_only_its_own_keys(prefix, tmp_path):
    initializer = ckpt.CheckpointInitializer(prefix, "words", "m", ignore_keys=["w8"])
    table = ckpt.StaticHashTable(initializer, 0)
    search = tf.function(table.top_k).get_concrete_function(tf.TensorSpec([None, 4]), 2)
    assert search.outputs[1].shape.as_list() == [None, 2]
    assert search(tf.ones([1, 4]))[1].numpy().tolist() == [[b"w9", b"w7"]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="has 9 rows"):
        table.top_k(tf.ones(4), 10)
    ckpt.pack(table, tmp_path / "p", quantize="int8")
    assert tfckpt.open_table(tmp_path / "p").top_k(np.ones(4), 2)[1].tolist() == ["w9", "w7"]


@pytest.mark.parametrize("metric", ["dot", "cosine", "l2"])
@pytest.mark.parametrize("width", [16, 37, 64])
def test_many_queries_find_what_few_do(metric, width, tmp_path, rng):
    """Many queries first rule rows out in 8-bit integers, which must change no result."""
    rows = rng.normal(size=(20_000, width)).astype(np.float32)
    rows[5000:6000] = rows[0] + rng.normal(0, 1e-3, (1000, width))
    rows[7000:7100] *= 1e-30
    rows[8000], rows[8001, 3], rows[19_999, :2] = 0, np.nan, (1e15, -1e15)
    queries = np.concatenate([rows[:3], rng.normal(size=(97, width)).astype(np.float32)])
    array = tfckpt.open(write_v2(tmp_path / "c", {"m": rows}))["m"]
    scores, best = array.top_k(queries, 5, metric)
    for first in range(0, 100, 20):
        few = array.top_k(queries[first : first + 20], 5, metric)
        np.testing.assert_array_equal(scores[first : first + 20], few[0])
        np.testing.assert_array_equal(best[first : first + 20], few[1])
