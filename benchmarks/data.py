"""The benchmarks' inputs, written by stock TensorFlow and kept under build/."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from benchmarks import in_new_process, report

DIRECTORY = report.RESULTS.parent
SHARD = ".data-00000-of-00001"


def cached(name: str, write: Callable[[str], object]) -> str:
    path, done = DIRECTORY / name, DIRECTORY / f"{name}.done"
    if not done.exists():
        DIRECTORY.mkdir(parents=True, exist_ok=True)
        write(str(path))
        done.touch()
    return str(path)


def save(prefix: str, tensors: dict[str, tf.Tensor]) -> None:
    tf.raw_ops.SaveV2(
        prefix=prefix,
        tensor_names=list(tensors),
        shape_and_slices=[""] * len(tensors),
        tensors=list(tensors.values()),
    )


def restore(prefix: str, name: str = "m", dtype: tf.DType = tf.float32) -> tf.Tensor:
    return tf.raw_ops.RestoreV2(
        prefix=prefix, tensor_names=[name], shape_and_slices=[""], dtypes=[dtype]
    )[0]


def _write_matrix(prefix: str, shape: list[int]) -> None:
    # The raw op holds the values once, and tf.random.stateless_uniform three times.
    save(prefix, {"m": tf.raw_ops.StatelessRandomUniform(shape=shape, seed=[0, 0])})


def matrix(rows: int, columns: int = 64) -> str:
    """A checkpoint of one float32 tensor, "m"."""
    # TensorFlow may keep the writer's memory, which would push the file out of the page cache.
    return cached(
        f"matrix-{rows}x{columns}",
        lambda prefix: in_new_process(_write_matrix, prefix, [rows, columns]),
    )


def tokens(numbers: np.ndarray) -> tf.Tensor:
    """Distinct numbers give distinct tokens, of about 13 bytes."""
    return tf.strings.join(
        ["tok", tf.strings.as_string(numbers.astype(np.int64) * 2654435761 % 2**32)]
    )


def uneven_tokens(numbers: np.ndarray) -> tf.Tensor:
    """As `tokens`, but one in nine has 35 bytes."""
    short, is_long = tokens(numbers), numbers * 2654435761 % 2**32 % 9 == 0
    return tf.where(is_long, tf.strings.substr(short + "_" * 35, 0, 35), short)


def vocabulary(count: int, tokens_of: Callable[[np.ndarray], tf.Tensor] = tokens) -> str:
    def write(path: str) -> None:
        with open(path, "wb") as file:
            for start in range(0, count, 1 << 20):
                lines = tokens_of(np.arange(start, min(start + (1 << 20), count)))
                file.write(tf.strings.reduce_join(lines, separator="\n").numpy() + b"\n")

    return cached(f"{tokens_of.__name__}-{count}.txt", write)
