import os
import uuid

import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support import handmade
from support.environment import holds_on
from support.writers import damage, data_file, write_v2


def queue_of(*paths):
    queue = tf.queue.FIFOQueue(10, tf.string, [[]])
    for path in paths:
        queue.enqueue(path)
    queue.close()
    return queue


def next_key(reader, queue):
    return reader.read(queue).key.numpy().decode().rpartition("/")[2]


def counters(reader):
    return int(reader.num_records_produced()), int(reader.num_work_units_completed())


def test_tensors_are_serialized_as_stock_would(prefix, matrix, words):
    reader, queue = ckpt.CheckpointRecordReader(), queue_of(prefix, prefix)
    keys, values = reader.read_up_to(queue, 2**62)
    assert keys.numpy().tolist() == [f"{prefix}:{name}".encode() for name in ("m", "step", "words")]
    assert values.numpy().tolist() == [
        tf.io.serialize_tensor(v).numpy() for v in (matrix, tf.constant(7, tf.int64), words)
    ]
    assert [next_key(reader, queue) for _ in range(3)] == ["model:m", "model:step", "model:words"]
    with pytest.raises(tf.errors.OutOfRangeError):
        reader.read(queue)
    assert counters(reader) == (6, 2)
    reader.reset()
    assert counters(reader) == (0, 0)


def test_rows_in_a_function(prefix, matrix):
    queue = queue_of(prefix)
    read = tf.function(lambda: ckpt.CheckpointRecordReader("m").read(queue))
    for row in range(10):
        key, value = read()
        assert (key, value) == (f"{prefix}:m:{row}", tf.io.serialize_tensor(matrix[row]))


def test_session_with_a_filename_queue(prefix):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        queue = tf.compat.v1.train.string_input_producer([prefix], num_epochs=2)
        keys, _ = ckpt.CheckpointRecordReader("words").read_up_to(queue, 6)
        session.run(tf.compat.v1.local_variables_initializer())
        coordinator = tf.train.Coordinator()
        threads = tf.compat.v1.train.start_queue_runners(session, coordinator)
        assert [len(session.run(keys)) for _ in range(4)] == [6, 4, 6, 4]
        with pytest.raises(tf.errors.OutOfRangeError):
            session.run(keys)
        coordinator.request_stop()
        coordinator.join(threads)


def test_state_from_the_middle_of_a_checkpoint(prefix, matrix):
    reader, other, queue = (
        ckpt.CheckpointRecordReader("m"),
        ckpt.CheckpointRecordReader("m"),
        queue_of(prefix),
    )
    reader.read_up_to(queue, 4)
    state = reader.serialize_state()
    tf.random.set_seed(0)
    assert (counters(reader), counters(other)) == ((4, 0), (0, 0))
    other.restore_state(state)
    assert next_key(other, queue) == next_key(reader, queue) == "model:m:4"
    for bad in (b"", b"junk", state.numpy()[:-3], ckpt.CheckpointRecordReader().serialize_state()):
        with pytest.raises(tf.errors.InvalidArgumentError):
            other.restore_state(bad)
    write_v2(prefix, {"m": -matrix})
    with pytest.raises(tf.errors.FailedPreconditionError, match="different"):
        other.restore_state(state)
    assert next_key(other, queue) == "model:m:5"


def test_lifetime(prefix):
    name = uuid.uuid4().hex
    for _ in range(2):
        ckpt.CheckpointRecordReader(shared_name=name).read(queue_of(prefix))
        shared = ckpt.CheckpointRecordReader(shared_name=name)
        assert counters(shared) == (1, 0)
        with pytest.raises(tf.errors.InvalidArgumentError, match="in use"):
            ckpt.CheckpointRecordReader("m", shared_name=name)
        tf.raw_ops.DestroyResourceOp(resource=shared.reader_ref)
    reader = ckpt.CheckpointRecordReader()
    reader.read(queue_of(prefix))
    assert holds_on(data_file(prefix)) == 1
    del reader
    assert holds_on(prefix) == 0


def test_errors_lose_no_record_and_the_next_read_moves_on(prefix):
    damage(prefix, b"w8w9")
    reader, queue = ckpt.CheckpointRecordReader(), queue_of(prefix + "-absent", prefix, prefix)
    with pytest.raises(tf.errors.NotFoundError):
        reader.read(queue)
    assert len(reader.read_up_to(queue, 5).keys) == 2
    with pytest.raises(tf.errors.DataLossError):
        reader.read(queue)
    assert next_key(reader, queue) == "model:m"

    rows, queue = ckpt.CheckpointRecordReader("words"), queue_of(prefix)
    with pytest.raises(tf.errors.DataLossError, match="checksum"):
        rows.read(queue)
    numbers = tf.queue.FIFOQueue(1, tf.int32)
    numbers.enqueue(1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="one string"):
        ckpt.CheckpointRecordReader().read(numbers)


CRC_OF_2_GIB = 0x49258FD2  # Masked, and of zeros.


def test_a_record_past_2_gib(tmp_path):
    path = handmade.write_index(
        tmp_path / "c",
        {"t": handmade.entry(tf.int8, [2**21, 1024], size=2**31, crc32c=CRC_OF_2_GIB)},
    )
    data_file(path).touch()
    os.truncate(data_file(path), 2**31)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="tensor="):
        ckpt.CheckpointRecordReader().read(queue_of(path))
    assert next_key(ckpt.CheckpointRecordReader("t"), queue_of(path)) == "c:t:0"
