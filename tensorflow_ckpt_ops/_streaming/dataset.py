"""CheckpointDataset: the rows of stored tensors, as a tf.data source."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._private.tensorflow_names import DatasetSource
from tensorflow_ckpt_ops._reading.reader import CheckpointReader, PathOrReader, as_reader
from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.graphs import is_v1_graph, name_argument, run_now
from tensorflow_ckpt_ops._runtime.ids import as_int64
from tensorflow_ckpt_ops._runtime.library import ops


def _without_lists(structure: Any) -> Any:
    """tf.data takes a list for a tensor, not for a structure."""
    if isinstance(structure, Mapping):
        return {key: _without_lists(value) for key, value in structure.items()}
    if type(structure) in (list, tuple):
        return tuple(map(_without_lists, structure))
    return structure


def _stored_rows(reader: CheckpointReader, names: list[Any]) -> list[tf.TensorSpec]:
    if not reader._is_known or not all(isinstance(name, bytes) for name in names):
        raise ValueError(
            "pass `row_spec`: shapes and dtypes are unknown "
            "while tracing with a symbolic path or name"
        )
    specs = [reader.spec(name) for name in names]
    # The kernel has the full messages, but in a graph it would run only later.
    if not tf.executing_eagerly():
        for name, spec in zip(names, specs, strict=True):
            if spec.shape.rank == 0:
                raise ValueError(f"tensor {name!r} is a scalar, so it has no rows")
            if spec.shape[0] != specs[0].shape[0]:
                raise ValueError(
                    f"the first dimensions must be equal, but {name!r} has {spec.shape[0]} "
                    f"rows and {names[0]!r} has {specs[0].shape[0]}"
                )
    return [tf.TensorSpec(spec.shape[1:], spec.dtype) for spec in specs]


def _handle_for_graph(reader: CheckpointReader) -> tf.Tensor:
    """In a cluster a function may run on a worker, and a dataset cannot leave its process."""
    if tf.inside_function() and reader._eager is not None and not is_v1_graph():
        with run_now():
            devices = tf.config.list_logical_devices("CPU")
        if len({tf.DeviceSpec.from_string(device.name).job for device in devices}) > 1:
            return reader._files().released().open()
    return reader.handle


class CheckpointDataset(DatasetSource):
    """Streams rows in bounded memory. An in-order pass verifies checksums.

    Args:
        path: The checkpoint, or an open reader.
        tensors: A name, or a tuple or dict of names with one first dimension. Elements have the
            same structure. By default, the only tensor.
        batch_size: Rows in an element, batched in the kernel. None gives single rows.
        drop_remainder: Gives only full batches, and equally many in every shard.
        shuffle: Permutes all of the shard's rows, anew for each epoch. "blocks" reads large blocks
            in a random order and mixes their rows, which is much faster for a file beyond memory.
        seed: Fixes the sequence of permutations. By default, TensorFlow's global seed does.
        num_shards, shard_index: Shard i of k reads only rows `[i * n // k, (i + 1) * n // k)`.
        row_spec: A `tf.TensorSpec` of one row for each name, in the same structure. Needed only
            with a symbolic path or name.

    >>> for words in ckpt.CheckpointDataset("model", "words", batch_size=2):
    ...     print(words.numpy())
    [b'cat' b'dog']
    [b'fox']
    """

    def __init__(
        self,
        path: PathOrReader,
        tensors: Any = None,
        batch_size: Any = None,
        drop_remainder: bool = False,
        shuffle: bool | str = False,
        seed: Any = None,
        num_shards: Any = 1,
        shard_index: Any = 0,
        *,
        row_spec: Any = None,
    ) -> None:
        tensors = _without_lists(tensors)
        names = [name_argument(name) for name in tf.nest.flatten(tensors)]
        batch, shards, shard = map(tf.get_static_value, (batch_size, num_shards, shard_index))
        if not names:
            raise ValueError("a dataset needs at least one tensor")
        if isinstance(shuffle, str):
            check_choice("shuffle", shuffle, (False, True, "blocks"))
        if batch is not None and batch <= 0:
            raise ValueError(f"batch_size must be positive, or None for single rows; got {batch}")
        if shards is not None and shard is not None and not 0 <= shard < shards:
            raise ValueError(
                f"shard_index must lie in [0, num_shards); got {shard} with num_shards {shards}"
            )

        reader = as_reader(path)
        specs = _stored_rows(reader, names) if row_spec is None else tf.nest.flatten(row_spec)
        if batch_size is not None:
            leading = tf.TensorShape([batch if drop_remainder else None])
            specs = [tf.TensorSpec(leading.concatenate(spec.shape), spec.dtype) for spec in specs]
        self._element_spec = tf.nest.pack_sequence_as(tensors, specs)
        if seed is None:
            seed = tf.random.uniform([], maxval=tf.int64.max, dtype=tf.int64) if shuffle else 0
        # The op takes 0 for single rows, so a symbolic batch_size of 0 must not reach it.
        size = (
            as_int64(0)
            if batch_size is None
            else tf.where(as_int64(batch_size) == 0, as_int64(-1), as_int64(batch_size))
        )
        super().__init__(
            ops.ckpt_checkpoint_dataset(
                _handle_for_graph(reader),
                names,
                size,
                as_int64(num_shards),
                as_int64(shard_index),
                as_int64(seed),
                drop_remainder=bool(drop_remainder),
                shuffle=bool(shuffle),
                blocks=isinstance(shuffle, str) and shuffle == "blocks",
                output_types=[spec.dtype for spec in specs],
                output_shapes=[spec.shape for spec in specs],
            )
        )

    @property
    def element_spec(self) -> Any:
        return self._element_spec
