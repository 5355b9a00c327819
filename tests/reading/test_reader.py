"""The reader in every execution mode, and its lifetime."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.environment import holds_on
from support.faces import both_faces
from support.values import assert_same
from support.writers import write_v2


def test_arguments_of_every_kind(prefix, matrix):
    for path in (prefix, os.fsencode(prefix), Path(prefix), tf.constant(prefix)):
        reader = ckpt.CheckpointReader(path)
        for name in ("m", b"m", tf.constant("m")):
            assert reader.spec(name) == tf.TensorSpec([10, 4], tf.float32)
            assert_same(reader.read(name), matrix)
    assert reader.names() == ["m", "step", "words"]
    assert [reader.spec(name).shape for name in reader.names()] == [[10, 4], [], [10]]
    for bad in (None, 3, tf.constant([prefix]), tf.constant(1)):
        with pytest.raises(TypeError):
            ckpt.CheckpointReader(bad)


def test_function_has_static_shapes(prefix, matrix):
    @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.int32), tf.TensorSpec([], tf.int32)])
    def read(ids, start):
        with ckpt.CheckpointReader(prefix) as reader:
            t = reader["m"]
            return t.read(), t.gather(ids), t[1:8:3, None], t[start:, 1], t[start], t[ids - 10]

    shapes = [out.shape.as_list() for out in read.get_concrete_function().structured_outputs]
    assert shapes == [[10, 4], [None, 2, 4], [3, 1, 4], [None], [4], [None, 2, 4]]
    expected = [
        matrix,
        matrix[[[1, 9]]],
        matrix[1:8:3, None],
        matrix[-2:, 1],
        matrix[-2],
        matrix[[[1, 9]]],
    ]
    for _ in range(2):
        for found, value in zip(read([[1, 9]], -2), expected, strict=True):
            assert_same(found, value)


def test_symbolic_path_and_name(prefix, matrix, tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([], tf.string)] * 2)
    def read(path, name):
        with ckpt.CheckpointReader(path) as reader:
            with pytest.raises(ValueError, match="dtype"):
                reader[name]
            t = reader.tensor(name, tf.float64)
            return t[..., -1], t[[-1]], tf.shape(t)

    other = write_v2(tmp_path / "other", {"v": np.arange(3)})
    for arguments, value in [((prefix, "m"), matrix), ((other, "v"), np.arange(3))]:
        last, row, shape = read(*arguments)
        assert_same(last, value[..., -1].astype(float))
        assert_same(row, value[[-1]].astype(float))
        assert tuple(shape) == value.shape
    with pytest.raises(
        tf.errors.InvalidArgumentError, match="string, which cannot be cast to float64"
    ):
        read(prefix, "words")


def test_tensor_as_argument_retraces_for_another_shape(prefix, tmp_path, matrix):
    other = ckpt.CheckpointReader(write_v2(tmp_path / "other", {"same": -matrix, "wide": matrix.T}))
    row = tf.function(lambda t: t.gather([1]))
    assert_same(row(ckpt.CheckpointReader(prefix)["m"]), matrix[[1]])
    assert_same(row(other["same"]), -matrix[[1]])
    assert row.experimental_get_tracing_count() == 1
    assert_same(row(other["wide"]), matrix.T[[1]])
    assert row.experimental_get_tracing_count() == 2
    typed = tf.function(
        lambda t: t.gather([1]), input_signature=[ckpt.CheckpointTensorSpec([None, 4])]
    )
    assert typed.get_concrete_function().structured_outputs.shape == [1, 4]
    assert_same(typed(other["same"]), -matrix[[1]])


def test_control_flow_keeps_shapes_and_gradients(prefix, matrix):
    t, scale = ckpt.CheckpointReader(prefix)["m"], tf.Variable(2.0)

    @tf.function
    def total(flag, count):
        chosen = tf.cond(flag, lambda: t, lambda: t)
        rows = tf.cond(flag, lambda: chosen.gather([0, 1]) * scale, lambda: t.gather([2, 3]))
        _, rows = tf.while_loop(
            lambda i, _: i < count, lambda i, r: (i + 1, r + scale * t.gather([i, i])), (0, rows)
        )
        assert rows.shape == [2, 4]
        return tf.reduce_sum(rows)

    with tf.GradientTape() as tape:
        result = total(tf.constant(True), tf.constant(3))
    expected = matrix[:2].sum() + 2 * matrix[:3].sum()
    assert result == 2 * expected
    assert tape.gradient(result, scale) == expected


def test_parallel_map(prefix, matrix):
    t = ckpt.CheckpointReader(prefix)["m"]
    rows = tf.data.Dataset.range(10).repeat(20).batch(5).map(t.gather, num_parallel_calls=8)
    assert rows.element_spec == tf.TensorSpec([None, 4])
    assert_same(np.concatenate(list(rows)), np.tile(matrix, (20, 1)))


def test_session_opens_once(prefix, matrix):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        reader = ckpt.CheckpointReader(prefix)
        ids = tf.compat.v1.placeholder(tf.int64, [None])
        rows = reader["m"].gather(ids)
        assert rows.shape.as_list() == [None, 4]
        assert_same(session.run(rows, {ids: [3]}), matrix[[3]])
        write_v2(prefix, {"m": -matrix})
        assert_same(session.run(rows, {ids: [4]}), matrix[[4]])
        session.run(reader.close())
        with pytest.raises(tf.errors.FailedPreconditionError, match="closed"):
            session.run(rows, {ids: [4]})


def test_gather_defaults(prefix, matrix):
    reader = ckpt.CheckpointReader(prefix)
    for default in (7.0, [1.0, 2.0, 3.0, 4.0], [5.0]):
        expected = [np.broadcast_to(default, 4), matrix[2], np.broadcast_to(default, 4)]
        assert_same(reader["m"].gather([-1, 2, 10], default), np.float32(expected))
    assert reader["words"].gather([2**40, 1], "?").numpy().tolist() == [b"?", b"w1"]
    assert reader.tensor("m", tf.int8).gather(np.uint8([200, 0]), -1).numpy().tolist() == [
        [-1] * 4,
        [0, 1, 2, 3],
    ]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r'"m".*id -1 .*\[0, 10\).*default'):
        reader["m"].gather([0, -1])
    with pytest.raises(tf.errors.InvalidArgumentError, match="scalar"):
        reader["step"].gather([0])
    with pytest.raises(TypeError, match="integers"):
        reader["m"].gather([1.0])


def test_prefetch_checks_ids(prefix):
    reader = ckpt.CheckpointReader(prefix)
    for name in ("m", "words"):
        reader[name].prefetch()
        reader[name].prefetch(tf.ragged.constant([[1], [2, 3]]))
        with pytest.raises(tf.errors.InvalidArgumentError, match="id 10"):
            reader[name].prefetch([10])
        # So a function does not prune it, though it has no result.
        with pytest.raises(tf.errors.InvalidArgumentError, match="id 10"):
            tf.function(lambda t: [t.prefetch([10]), None][1])(reader[name])


def test_variants_are_read_whole(tmp_path):
    options = [tf.experimental.Optional.from_value(float(i))._variant_tensor for i in range(3)]
    path = str(tmp_path / "v")
    tf.raw_ops.SaveV2(
        prefix=path, tensor_names=["v"], shape_and_slices=[""], tensors=[tf.stack(options)]
    )
    ckpt.extract(path, "v", tmp_path / "copy")
    (copied,) = tf.raw_ops.RestoreV2(
        prefix=str(tmp_path / "copy"),
        tensor_names=["v"],
        shape_and_slices=[""],
        dtypes=[tf.variant],
    )
    t = ckpt.CheckpointReader(path)["v"]
    for variants in (t.read(), copied):
        found = [
            tf.raw_ops.OptionalGetValue(optional=v, output_types=[tf.float32], output_shapes=[[]])[
                0
            ]
            for v in tf.unstack(variants)
        ]
        assert found == [0, 1, 2]
    for index in (slice(1), [0]):
        with pytest.raises(tf.errors.InvalidArgumentError, match="only be read whole"):
            t[index]


def test_sharding_policy_that_switches_axes(tmp_path, rng):
    values = {"a": rng.random((40, 900)).astype(np.float16), "b": rng.random((110, 30, 5))}
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=50_000)
    path = tf.train.Checkpoint(
        **{name: tf.Variable(value) for name, value in values.items()}
    ).write(str(tmp_path / "c"), tf.train.CheckpointOptions(experimental_sharding_callback=policy))
    reader = ckpt.CheckpointReader(path)
    for name, value in values.items():
        assert_same(reader.read(name), value)
        assert_same(reader[name].gather([3, 0]), value[[3, 0]])


@both_faces
def test_files_are_released_with_the_last_reference(face, prefix, matrix):
    directory = Path(prefix).parent
    tensor = face.open(prefix)["m"]
    assert holds_on(directory) == 3
    assert_same(tensor[1], matrix[1])
    del tensor
    assert holds_on(directory) == 0
    with face.open(prefix, mmap=False) as reader:
        assert holds_on(directory) == 2
    assert holds_on(directory) == 0
    reader.close()


def test_shared_name(prefix, matrix, tmp_path):
    ckpt.CheckpointReader(prefix, shared_name="shared")
    write_v2(prefix, {"m": -matrix})
    tf.random.set_seed(0)
    reader = ckpt.CheckpointReader(prefix + ".index", shared_name="shared")
    assert_same(reader.read("m"), matrix)
    with pytest.raises(tf.errors.InvalidArgumentError, match="in use"):
        ckpt.CheckpointReader(write_v2(tmp_path / "other", {"m": matrix}), shared_name="shared")
    reader.close()
    with ckpt.CheckpointReader(prefix, shared_name="shared") as again:
        assert_same(again.read("m"), -matrix)


def test_close_inside_a_function_waits_for_reads(prefix, matrix):
    reader = ckpt.CheckpointReader(prefix)

    @tf.function
    def last_read():
        with reader:
            return reader.read("m")

    assert_same(last_read(), matrix)
    with pytest.raises(tf.errors.FailedPreconditionError):
        reader.read("m")


@both_faces
def test_threads_read_while_another_closes(face, prefix, matrix, words):
    reader, started = face.open(prefix), threading.Barrier(9)
    numbers, strings = reader["m"], reader["words"]

    def read_until_closed(seed):
        ids = np.random.default_rng(seed).integers(0, 10, 50)
        assert_same(strings[ids], words[ids])
        started.wait(60)
        with pytest.raises(face.closed):  # noqa: PT012
            while True:
                assert_same(numbers[ids], matrix[ids])

    with ThreadPoolExecutor(8) as pool:
        results = pool.map(read_until_closed, range(8))
        started.wait(60)
        reader.close()
        list(results)
