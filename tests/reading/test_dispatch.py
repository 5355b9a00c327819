"""TensorFlow's gathers on a CheckpointTensor, against the same on a matrix in memory."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.writers import write_v2

RAGGED = tf.ragged.constant([[3, 1, 3], [], [9]], tf.int64)
WEIGHTS = tf.ragged.constant([[0.5, 2.0, 1.0], [], [3.0]])


@pytest.fixture
def tensor(prefix, monkeypatch):
    monkeypatch.delattr(ckpt.CheckpointTensor, "read")  # Nothing may load the whole tensor.
    return ckpt.CheckpointReader(prefix)["m"]


def assert_equal_results(call, tensor, matrix):
    expected = tf.nest.flatten(call(tf.constant(matrix)), expand_composites=True)
    for found in (call(tensor), tf.function(call)(tensor)):
        for part, wanted in zip(
            tf.nest.flatten(found, expand_composites=True), expected, strict=True
        ):
            np.testing.assert_allclose(part, wanted, rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    "ids", [2, [[1, 2], [9, 0]], np.int16([4]), RAGGED], ids=["scalar", "list", "int16", "ragged"]
)
def test_gather_and_embedding_lookup(ids, tensor, matrix):
    assert_equal_results(lambda p: tf.gather(p, ids), tensor, matrix)
    assert_equal_results(lambda p: tf.compat.v1.gather(p, ids, axis=0), tensor, matrix)
    assert_equal_results(lambda p: tf.compat.v1.nn.embedding_lookup(p, ids), tensor, matrix)
    for max_norm in (None, 20.0):
        assert_equal_results(
            lambda p, m=max_norm: tf.nn.embedding_lookup(p, ids, m), tensor, matrix
        )


def test_sparse_ids_give_sparse_rows(tensor, matrix):
    expected = tf.gather(matrix, RAGGED).to_tensor()
    np.testing.assert_array_equal(
        tf.sparse.to_dense(tf.gather(tensor, RAGGED.to_sparse())), expected
    )


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
@pytest.mark.parametrize("form", [lambda r: r, lambda r: r.to_sparse()], ids=["ragged", "sparse"])
def test_sparse_lookups(combiner, form, tensor, matrix):
    for weights in (None, form(WEIGHTS)):
        assert_equal_results(
            lambda p, w=weights: tf.nn.embedding_lookup_sparse(p, form(RAGGED), w, combiner, 30.0),
            tensor,
            matrix,
        )
    ids = form(tf.ragged.constant([[3, -1, 2], [], [-4]], tf.int64))
    for weights, default_id in [(None, None), (form(WEIGHTS - 0.7), None), (form(WEIGHTS), 7)]:
        assert_equal_results(
            lambda p, w=weights, d=default_id: tf.nn.safe_embedding_lookup_sparse(
                p, ids, w, combiner, d
            ),
            tensor,
            matrix,
        )


@pytest.mark.parametrize(
    "convert",
    [
        tf.convert_to_tensor,
        tf.constant,
        tf.reduce_sum,
        np.asarray,
        list,
        keras.ops.sum,
        lambda t: tf.matmul(t, t),
        lambda t: tf.ones(4) + t,
        lambda t: tf.concat([t, t], 0),
    ],
)
def test_nothing_converts_implicitly(convert, tensor):
    for call in (convert, tf.function(convert, autograph=False)):
        # While tracing, TensorFlow replaces the message for an item of a list.
        with pytest.raises(TypeError, match=r"\.read\(\)|NOT CONVERTIBLE"):
            call(tensor)


def test_other_axes_are_refused(tensor):
    for options in ({"axis": 1}, {"batch_dims": 1}):
        with pytest.raises(ValueError, match="axis 0"):
            tf.gather(tensor, [0], **options)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_lists_of_tensors(count, matrix, tmp_path):
    parts = np.array_split(matrix, count)
    reader = ckpt.CheckpointReader(
        write_v2(tmp_path / "c", {f"p{i}": part for i, part in enumerate(parts)})
    )
    ours, stock = [reader[name] for name in reader], [tf.constant(part) for part in parts]
    ids, bags = tf.reshape(tf.range(9, -1, -1), [2, 5]), tf.ragged.constant([[9, 0, 4], [], [3]])
    for call in [
        lambda params: tf.nn.embedding_lookup(params, ids, max_norm=50.0),
        lambda params: tf.nn.embedding_lookup(params, bags).flat_values,
        lambda params: tf.compat.v1.nn.embedding_lookup(params, ids),
        lambda params: tf.nn.embedding_lookup_sparse(params, bags.to_sparse(), None, "sum"),
        lambda params: tf.nn.safe_embedding_lookup_sparse(params, bags.to_sparse()),
    ]:
        for found in (call(ours), tf.function(call)(ours)):
            np.testing.assert_allclose(found, call(stock), rtol=1e-6)
    for bad in (-1, 10, 2**40):
        with pytest.raises(tf.errors.InvalidArgumentError):
            tf.nn.embedding_lookup(ours, [bad])
