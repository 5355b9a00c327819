"""pool, with NumPy and stock's embedding_lookup_sparse as the oracles."""

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.faces import both_faces
from support.tensors import KINDS, stored_matrix
from support.writers import boxes, write_v2

COMBINERS = ["sum", "mean", "sqrtn"]


def expected_pool(matrix, bags, weights, combiner):
    pooled = np.zeros((len(bags), *matrix.shape[1:]), np.result_type(matrix.dtype, float))
    for out, ids, factors in zip(pooled, bags, weights, strict=True):
        divisor = {"sum": 1, "mean": factors.sum(), "sqrtn": np.linalg.norm(factors)}[combiner]
        if len(ids):
            out[:] = np.tensordot(factors, matrix[ids], 1) / divisor
    return pooled


@pytest.mark.parametrize("kind", KINDS)
def test_numpy_agrees(kind, tmp_path):
    for seed, width in enumerate([1, 7, 16, 50, 64, 131]):
        rng, combiner = np.random.default_rng(seed), COMBINERS[seed % 3]
        path, matrix = stored_matrix(kind, (300, width), rng, tmp_path / str(seed))
        tensor = ckpt.CheckpointReader(path, mmap=seed != 3)["values"]
        array = tfckpt.open(path)["values"]
        bags = [rng.integers(300, size=size) for size in [0, *rng.choice([0, 1, 9, 40], 200), 3000]]
        weights = [rng.uniform(0.5, 2, len(bag)) for bag in bags]
        ids = tf.RaggedTensor.from_row_lengths(np.concatenate(bags), list(map(len, bags)))
        factors = ids.with_values(np.concatenate(weights))
        mixed = rng.permutation(len(ids.values))
        sparse = [
            tf.SparseTensor(*(tf.gather(p, mixed) for p in (x.indices, x.values)), x.dense_shape)
            for x in (ids.to_sparse(), factors.to_sparse())
        ]
        expected = expected_pool(matrix, bags, weights, combiner)
        tolerance = {
            "rtol": 1e-12 if kind == "float64" else 1e-4,
            "atol": 1e-9 if kind == "float64" else 2e-3,
        }
        for found in (
            tensor.pool(ids, factors, combiner),
            tf.function(tensor.pool)(*sparse, combiner),
            array.pool(bags, weights, combiner),
        ):
            np.testing.assert_allclose(found, expected, **tolerance)
        dense = rng.integers(300, size=(2, 3, 5))
        expected = expected_pool(matrix, dense.reshape(6, 5), np.ones((6, 5)), combiner)
        for found in (tensor.pool(dense, None, combiner), array.pool(dense, None, combiner)):
            np.testing.assert_allclose(found, expected.reshape(2, 3, -1), **tolerance)


def test_sixteen_bits_accumulate_in_float32(tmp_path):
    path = write_v2(tmp_path / "c", {"m": np.ones((1, 2), ml_dtypes.bfloat16)})
    assert tfckpt.open(path)["m"].pool(np.zeros(1001, int)).tolist() == [1001, 1001]


def test_a_cast_tensor_pools_what_it_gathers(tmp_path):
    path = write_v2(tmp_path / "c", {"m": np.float32([[0.75], [1.75]])})
    assert ckpt.CheckpointReader(path).tensor("m", tf.int32).pool([0, 1]).numpy() == [1]


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("traced", [False, True])
def test_gradients_of_the_weights(combiner, traced, prefix, matrix, rng):
    ids = tf.ragged.constant([[1, 2, 1], [], [7], [0, 9]], tf.int64)
    weights, upstream = tf.constant(rng.uniform(0.5, 2, 6), tf.float32), rng.normal(size=(4, 4))
    tensor = ckpt.CheckpointReader(prefix)["m"]

    def gradient(params):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            pooled = tf.nn.embedding_lookup_sparse(params, ids, ids.with_values(weights), combiner)
            loss = tf.reduce_sum(pooled * upstream)
        return tape.gradient(loss, weights)

    found = (tf.function(gradient) if traced else gradient)(tensor)
    np.testing.assert_allclose(found, gradient(tf.constant(matrix)), atol=1e-4)


def test_layers_and_lookups_use_the_kernel(prefix):
    tensor, ids = ckpt.CheckpointReader(prefix)["m"], tf.ragged.constant([[1, 2], [3]], tf.int64)
    for call in (
        lambda: ckpt.layers.CheckpointEmbedding(prefix, "m", combiner="sum")(ids),
        lambda: tf.nn.embedding_lookup_sparse(tensor, ids.to_sparse(), None),
        lambda: tf.nn.safe_embedding_lookup_sparse(tensor, ids),
    ):
        graph = tf.function(call).get_concrete_function().graph
        assert {op.type for op in graph.get_operations() if ">" in op.type} & {
            "Ckpt>Pool",
            "Ckpt>Gather",
        } == {"Ckpt>Pool"}
        assert graph.outputs[0].shape[1:] == [4]


def test_a_layer_takes_weights(prefix, matrix):
    layer = ckpt.layers.CheckpointEmbedding(
        prefix, "m", keys="words", combiner="mean", mask_token=""
    )
    weights = tf.Variable([[3.0, 5.0, 1.0]])
    with tf.GradientTape() as tape:
        pooled = layer(tf.constant([["w1", "", "?"]]), weights)
    np.testing.assert_allclose(pooled, matrix[[1]] * 3 / 4)
    np.testing.assert_allclose(tape.gradient(pooled, weights), np.array([[1, 0, -3]]) * 22 / 16)


@both_faces
def test_bad_arguments(face, prefix):
    tensor = face.open(prefix)["m"]
    for bad in (10, -1):
        with pytest.raises(face.bad_index, match=f"id {bad} .at position 1"):
            tensor.pool([[0, bad]])
    with pytest.raises(face.bad_argument, match="do not match"):
        tensor.pool([[0, 1]], [[1.0]])
    with pytest.raises(face.bad_argument, match="string"):
        face.open(prefix)["words"].pool([[0]])
    with pytest.raises(TypeError, match="integers"):
        tensor.pool([[0.5]])
    assert np.asarray(tensor.pool(np.zeros((2, 0), int), combiner="mean")).tolist() == [[0] * 4] * 2


def test_weights_need_the_structure_of_the_ids(prefix):
    tensor, ids = ckpt.CheckpointReader(prefix)["m"], tf.ragged.constant([[1, 2], [3]])
    with pytest.raises(tf.errors.InvalidArgumentError, match="same row_splits"):
        tensor.pool(ids, tf.ragged.constant([[1.0], [2.0, 3.0]]))


@both_faces
def test_a_remote_pool_takes_one_stat(face, remote, matrix):
    tensor = face.open(
        write_v2(remote.url("c"), {"m": matrix}, {"m": boxes(matrix.shape, [[4], []])})
    )["m"]
    tensor.pool([1, 8])
    remote.reset()
    np.testing.assert_array_equal(tensor.pool([1, 8]), matrix[1] + matrix[8])
    assert remote.count("stat") == 1
