"""CheckpointRecordReader: checkpoints as records, for TensorFlow's reader ops."""

from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._runtime.graphs import graph_shared_name
from tensorflow_ckpt_ops._runtime.ids import as_int64
from tensorflow_ckpt_ops._runtime.library import ops
from tfckpt import _names

# Stock's ReaderReadUpToV2 reserves room for every record asked for, and aborts if it cannot.
_MAX_RECORDS_AT_ONCE = 1 << 20


def _queue_handle(queue: Any) -> tf.Tensor:
    return queue if isinstance(queue, tf.Tensor) else queue.queue_ref


class CheckpointRecordReader:
    """Reads the checkpoints whose paths a queue holds. It has `tf.compat.v1.ReaderBase`'s methods.

    A record's value is a serialized TensorProto, for `tf.io.parse_tensor`. A path or record that
    cannot be read is an error, and the next read moves on.

    Args:
        tensor: Without it, a record is a tensor, with the key `path:name`. With it, a record is
            one row of that tensor, with the key `path:name:row`.
        shared_name: Readers with one name share their state, until it is destroyed. Without a
            name, the reader is freed with its last handle.

    >>> queue = tf.queue.FIFOQueue(1, tf.string, [])
    >>> queue.enqueue("model")
    >>> key, value = ckpt.CheckpointRecordReader("words").read(queue)
    >>> key.numpy(), tf.io.parse_tensor(value, tf.string).numpy()
    (b'model:words:0', b'cat')
    """

    supports_serialize = True

    def __init__(self, tensor: _names.Name | None = None, shared_name: str | None = None) -> None:
        name = b"" if tensor is None else _names.encode(tensor)
        if tensor is not None and not name:
            raise ValueError("tensor cannot be empty; pass None to read whole tensors")
        with tf.init_scope():
            self._handle = ops.ckpt_record_reader(
                tensor=name, shared_name=shared_name or graph_shared_name()
            )

    @property
    def reader_ref(self) -> tf.Tensor:
        return self._handle

    def read(self, queue: Any, name: str | None = None) -> Any:
        """The next key and value. Raises OutOfRangeError once the queue is closed and empty."""
        return tf.raw_ops.ReaderReadV2(
            reader_handle=self._handle, queue_handle=_queue_handle(queue), name=name
        )

    def read_up_to(self, queue: Any, num_records: Any, name: str | None = None) -> Any:
        """Up to `num_records` keys and values, all from one checkpoint."""
        known = tf.get_static_value(num_records)
        if known is not None and known < 0:
            raise ValueError(f"num_records cannot be negative; got {known}")
        count = tf.clip_by_value(as_int64(num_records), 0, _MAX_RECORDS_AT_ONCE)
        return tf.raw_ops.ReaderReadUpToV2(
            reader_handle=self._handle,
            queue_handle=_queue_handle(queue),
            num_records=tf.reshape(count, []),
            name=name,
        )

    def num_records_produced(self, name: str | None = None) -> tf.Tensor:
        return tf.raw_ops.ReaderNumRecordsProducedV2(reader_handle=self._handle, name=name)

    def num_work_units_completed(self, name: str | None = None) -> tf.Tensor:
        """How many paths have been read to their end, or have failed to open."""
        return tf.raw_ops.ReaderNumWorkUnitsCompletedV2(reader_handle=self._handle, name=name)

    def serialize_state(self, name: str | None = None) -> tf.Tensor:
        """The counters and the place in the current checkpoint. The queue is not included."""
        return tf.raw_ops.ReaderSerializeStateV2(reader_handle=self._handle, name=name)

    def restore_state(self, state: Any, name: str | None = None) -> tf.Operation | None:
        """Resumes at the next record. A state that is refused leaves the reader as it was."""
        return tf.raw_ops.ReaderRestoreStateV2(reader_handle=self._handle, state=state, name=name)

    def reset(self, name: str | None = None) -> tf.Operation | None:
        return tf.raw_ops.ReaderResetV2(reader_handle=self._handle, name=name)
