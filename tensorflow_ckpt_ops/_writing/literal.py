"""XLA's text literals: a shape line, then `(i, j): value` for each cell."""

from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.graphs import Path, in_file_order, path_argument
from tensorflow_ckpt_ops._runtime.library import ops


def write_text_literal(path: Path, tensor: Any) -> tf.Operation | None:
    """Writes what XLA's TextLiteralWriter would. The file appears whole or not at all.

    A CheckpointTensor is streamed in bounded memory.

    >>> ckpt.write_text_literal("pair.txt", tf.constant([1.5, 1e6]))
    >>> print(tf.io.read_file("pair.txt").numpy().decode(), end="")
    f32[2]
    (0): 1.5
    (1): 1e+06
    """
    path = path_argument(path)
    if isinstance(tensor, CheckpointTensor):
        return in_file_order(
            lambda: ops.ckpt_stream_text_literal(tensor.handle, path, dtype=tensor.dtype)
        )
    return ops.ckpt_write_text_literal(path, tf.convert_to_tensor(tensor))


def read_text_literal(path: Path, dtype: Any) -> tf.Tensor:
    """Reads a text literal bit for bit. `dtype` must be the one in its first line."""
    return ops.ckpt_read_text_literal(path_argument(path), dtype=dtype)
