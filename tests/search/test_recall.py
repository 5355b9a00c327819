"""A search through an index finds the share of NumPy's rows that was asked for."""

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.environment import bytes_read_by
from support.searching import (
    METRICS,
    SUBJECTS,
    Subject,
    all_scores,
    clustered,
    one_at_a_time,
    subject,
)
from support.writers import write_npy


def indexed(values, folder, metric, **options):
    source = ckpt.CheckpointReader(write_npy(folder / "source", values)).tensor()
    ckpt.pack(source, folder / "p", index=metric, **options)
    array = tfckpt.open(folder / "p")["values"]
    return Subject(array, list(range(len(values))), np.asarray(array, np.float32))


def recall_of(rows, queries, k, metric, recall, **filters):
    found = one_at_a_time(rows.searched, queries, k, metric, recall=recall, **filters)
    return rows.compare(found, queries, k, metric, **filters)


def share_read(folder, queries, metric, **options):
    """Of the table's rows, by a query."""
    array = tfckpt.open(folder / "p", mmap=False)["values"]
    array.top_k(queries[0], 10, metric, **options)
    read = bytes_read_by(lambda: one_at_a_time(array, queries, 10, metric, **options))
    return read / len(queries) / (array.shape[0] * array.shape[1] * array.dtype.itemsize)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("sampled", [False, True])
def test_any_k_and_any_filter(metric, sampled, tmp_path, rng):
    values, queries = clustered(rng, 60_000, 48, 1200)
    rows = indexed(values, tmp_path, metric, sample_queries=queries[200:] if sampled else None)
    queries = queries[:200]
    assert share_read(tmp_path, queries[:20], metric, recall=0.95) < 0.005
    for k, recall in [(1, 0.95), (5, 0.8), (10, 0.95), (50, 0.99), (100, 0.9)]:
        assert recall_of(rows, queries, k, metric, recall) >= recall - 0.02
    queries, leaning = queries[:120], values @ values[0]
    best = np.argsort(all_scores(values, queries, metric) * (1 if metric == "l2" else -1))
    for filters in [
        *({"exclude": best[:, :count].tolist()} for count in (5, 30, 300)),
        {"allow": leaning > np.quantile(leaning, 0.7)},
        *({"allow": rng.random(len(values)) < share} for share in (0.5, 0.1, 0.01, 0.0001)),
    ]:
        assert recall_of(rows, queries, 10, metric, 0.95, **filters) >= 0.93


@pytest.mark.parametrize("sampled", [False, True])
def test_queries_of_another_tower(sampled, tmp_path, rng):
    values, queries = clustered(rng, 60_000, 48, 1200)
    queries = np.float32(np.tanh(queries @ rng.normal(size=(48, 48))))
    rows = indexed(values, tmp_path, "dot", sample_queries=queries[200:] if sampled else None)
    assert recall_of(rows, queries[:200], 10, "dot", 0.9) >= 0.88


@pytest.mark.parametrize("kind", SUBJECTS)
def test_everything_that_searches(kind, tmp_path, rng):
    values, queries = clustered(rng, 24_000, 128, 400)
    rows = subject(kind, values, tmp_path, rng, index="dot", sample_queries=queries[100:])
    # Rows that were missed show that the index was used.
    assert 0.58 <= recall_of(rows, queries[:100], 10, "dot", 0.6) < 1
    seen = [rows.keys[::50]] * 100
    assert recall_of(rows, queries[:100], 10, "dot", 0.95, exclude=seen) >= 0.93


@pytest.mark.parametrize(
    "packing", [{"quantize": "int8"}, {"quantize": "int4"}, {"dtype": "bfloat16"}], ids=str
)
def test_smaller_rows(packing, tmp_path, rng):
    values, queries = clustered(rng, 40_000, 130)
    rows = indexed(values, tmp_path, "cosine", **packing)
    assert 0.88 <= recall_of(rows, queries, 10, "cosine", 0.9) < 1


@pytest.mark.parametrize(("count", "width"), [(50_000, 1), (50_000, 3), (6000, 777), (1500, 4096)])
def test_any_width(count, width, tmp_path, rng):
    values, queries = clustered(rng, count, width, 40)
    assert recall_of(indexed(values, tmp_path, "l2"), queries, 10, "l2", 0.95) >= 0.93
    assert share_read(tmp_path, queries[:5], "l2", recall=0.9) < 0.1 or width == 1


@pytest.mark.parametrize("metric", METRICS)
def test_zero_equal_and_non_finite_rows(metric, tmp_path, rng):
    values, queries = clustered(rng, 60_000, 40, 100)
    values[::3], values[1::6] = 0, values[1]
    values[[4, 40, 400, 4000], 7] = np.nan, np.inf, -np.inf, 3e38
    queries[0], queries[1], queries[2, 0] = 0, values[1], np.nan
    array = indexed(values, tmp_path, metric).searched
    exact = array.top_k(queries, 10, metric)[0]
    found = one_at_a_time(array, queries, 10, metric, recall=0.95)[0]
    assert np.isclose(found[:3], exact[:3], 1e-4, 1e-5, equal_nan=True).all()
    sign = -1 if metric == "l2" else 1
    assert (sign * found[3:] >= sign * exact[3:, -1:] - 1e-5).mean() >= 0.93
    assert (np.isinf(found) == np.isinf(exact)).all()
    assert share_read(tmp_path, queries[3:20], metric, recall=0.9) < 0.1


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("scale", [1e-12, 1e9])
def test_rows_of_any_size(metric, scale, tmp_path, rng):
    values, queries = ((x + (metric == "l2") * 100) * scale for x in clustered(rng, 30_000, 40))
    array = indexed(values, tmp_path, metric).searched
    found = one_at_a_time(array, queries, 10, metric, recall=0.95)[1]
    best = np.argsort(all_scores(values, queries, metric) * (1 if metric == "l2" else -1))[:, :10]
    assert (found[:, :, None] == best[:, None]).any(2).mean() >= 0.93


@pytest.mark.parametrize("metric", METRICS)
def test_tables_that_an_index_cannot_help(metric, tmp_path, rng):
    queries = np.float32(rng.normal(size=(30, 64)))
    for values in [
        np.zeros((0, 64)),
        queries[:1],
        rng.normal(size=(100, 64)),
        np.zeros((3000, 64)),
        np.ones((3000, 64)),
        np.full((300, 64), np.nan),
    ]:
        array, k = indexed(np.float32(values), tmp_path, metric).searched, min(len(values), 5)
        found = one_at_a_time(array, queries, k, metric, recall=0.9)
        np.testing.assert_allclose(found[0], array.top_k(queries, k, metric)[0], 1e-4, 1e-4)
    rows = indexed(np.float32(rng.normal(size=(20_000, 64))), tmp_path, metric)
    assert recall_of(rows, queries, 10, metric, 0.95) >= 0.93


def test_what_is_searched_exactly(tmp_path, rng):
    values, queries = clustered(rng, 30_000, 64, 60)
    rows = indexed(values, tmp_path, "dot")
    assert recall_of(rows, queries, 10, "dot", None) == recall_of(rows, queries, 10, "l2", 0.5) == 1
    assert recall_of(rows, queries, 10, "dot", 0.5, bias=rng.normal(size=30_000)) == 1
    for recall in (0, 95, np.nan):
        with pytest.raises(ValueError, match="recall must be above 0 and at most 1"):
            rows.searched.top_k(queries, 10, recall=recall)


def test_a_batch_a_graph_and_a_remote_file_find_the_same(tmp_path, remote, rng):
    values, queries = clustered(rng, 100_000, 64, 6)
    expected = one_at_a_time(
        indexed(values, tmp_path, "dot").searched, queries, 9, "dot", recall=0.7
    )
    for path in (tmp_path / "p", remote.url("p")):
        search = tf.function(ckpt.CheckpointReader(path)["values"].top_k)
        np.testing.assert_array_equal(search(queries, 9, recall=0.7)[1], expected[1])
