"""What Keras training wrote: 1,000,000 adapted tokens of 256 floats."""

import contextlib
import functools
import io
import math
import struct
import zipfile
from collections.abc import Callable, Iterator
from typing import BinaryIO

import h5py
import keras
import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from benchmarks import data, in_new_process, peers
from benchmarks.measure import added_memory, race, relay, rounds_at, warm
from benchmarks.report import Row

_KEY = "layers/embedding/vars/0"


def _write(count: int, path: str) -> None:
    lookup = keras.layers.StringLookup()
    tokens = tf.data.Dataset.from_tensor_slices(data.tokens(np.arange(count)))
    with contextlib.redirect_stdout(io.StringIO()):
        lookup.adapt(tokens.batch(1 << 16))
    embedding = keras.layers.Embedding(lookup.vocabulary_size(), 256)
    model = keras.Sequential([keras.Input([], dtype="string"), lookup, embedding])
    model.save_weights(path.removesuffix(".keras") + ".weights.h5")
    model.save(path)


def _by_hand(path: str, tokens: tf.Tensor) -> np.ndarray:
    """Finds the matrix inside the archive, maps it, and fills stock's quickest table."""
    with zipfile.ZipFile(path) as archive, open(path, "rb") as file:
        lines = archive.read("assets/layers/string_lookup/vocabulary.txt")
        file.seek(archive.getinfo("model.weights.h5").header_offset + 26)
        start = sum(struct.unpack("<HH", file.read(4))) + file.tell()
        with h5py.File(_Shifted(file, start)) as weights:
            offset, shape = weights[_KEY].id.get_offset(), weights[_KEY].shape
    keys = tf.strings.split(lines, "\n")
    table = peers.dense_table(keys, tf.range(len(keys), dtype=tf.int64))
    return np.memmap(path, np.float32, "r", start + offset, shape)[table.lookup(tokens).numpy()]


class _Shifted:
    """The end of a file, as h5py takes one."""

    def __init__(self, file: BinaryIO, start: int) -> None:
        self._file, self._start, self.read, self.readinto = file, start, file.read, file.readinto

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset + self._start * (whence == 0), whence) - self._start

    def tell(self) -> int:
        return self._file.tell() - self._start


def _first_prediction(path: str, count: int, rounds: int) -> Iterator[Row]:
    few, usual = data.tokens(np.random.default_rng(0).integers(0, count, 32)), "load_model"
    jobs = {
        "ours": lambda: ckpt.load_model(path)(few),
        "np.memmap, DenseHashTable": lambda: _by_hand(path, few),
        usual: lambda: keras.models.load_model(path)(few),
    }
    warm(path)
    yield Row.of(
        "From a `.keras` file to the first prediction, in a later open",
        race(jobs, rounds),
        usual,
        usual_at_least=30,
        headline="Keras: open a saved model, then predict",
    )
    memory = {name: added_memory(job) for name, job in jobs.items()}
    yield Row.of("Its private memory", memory, usual, unit="B", usual_at_least=10)


def _weights(path: str, count: int, rounds: int) -> Iterator[Row]:
    def by_offset(read: Callable[..., np.ndarray]) -> np.ndarray:
        with h5py.File(path) as file:
            return read(file[_KEY].id.get_offset(), file[_KEY].shape)

    def with_h5py(index: object) -> np.ndarray:
        with h5py.File(path) as file:
            return file[_KEY][index]

    warm(path)
    jobs = {
        "ours": lambda: np.asarray(tfckpt.open(path)[_KEY]),
        "h5py": functools.partial(with_h5py, ()),
        "pread on threads": lambda: by_offset(
            lambda at, shape: peers.threaded_read(path, at, 4 * math.prod(shape)).reshape(shape)
        ),
    }
    yield Row.of("Whole read of a `.weights.h5`", race(jobs, rounds), "h5py", usual_at_least=1.2)
    # h5py takes only ascending, distinct rows.
    ids = np.sort(np.random.default_rng(0).choice(count, 4096, replace=False))
    jobs = {
        "ours": lambda: tfckpt.open(path)[_KEY][ids],
        "h5py": functools.partial(with_h5py, ids),
        "np.memmap": lambda: by_offset(
            lambda at, shape: np.memmap(path, np.float32, "r", at, shape)[ids]
        ),
    }
    yield Row.of("Open it, then 4,096 scattered rows", relay(jobs, 3), "h5py", usual_at_least=20)


def saved_model(scale: float) -> tuple[str, int]:
    """Its path, and the number of its tokens."""
    # Stock's loader holds the matrix three times, which rules out a larger one.
    count = int(1_000_000 * min(scale, 3))
    write = functools.partial(in_new_process, _write, count)
    return data.cached(f"model-{count}.keras", write), count


def run(scale: float) -> Iterator[Row]:
    path, count = saved_model(scale)
    yield from _first_prediction(path, count, rounds_at(scale, 3))
    yield from _weights(path.removesuffix(".keras") + ".weights.h5", count, rounds_at(scale))
