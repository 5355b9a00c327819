"""What stands for a table in a file of Keras weights, on its way there and back."""

import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._keras import deltas
from tensorflow_ckpt_ops._rows.store import Layout, RowStore, Saved
from tensorflow_ckpt_ops._saving.files import SUFFIXES
from tfckpt._drafts import ScratchDirectory

_MAGIC, _HEADER, _CHUNK = b"CKPTDLT1", struct.Struct("<8sQ"), 4 << 20
"""Users store these: a delta is one array of bytes, with the size of its index and its files."""


@dataclass(frozen=True)
class Blocks:
    """An array that is written a part at a time."""

    shape: tuple[int, ...]
    dtype: Any
    parts: Callable[[], Iterator[Any]]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.concatenate(list(self.parts()), dtype=dtype)


def packed_delta(variable: Any, saved: Saved, **options: Any) -> tuple[Blocks, list[bytes]]:
    """The options and the second result are those of `deltas.write`."""
    scratch = ScratchDirectory(variable._store.placement.directory)
    kept = deltas.write(variable, os.fsencode(f"{scratch.path}/delta"), saved, **options)
    sizes = [os.path.getsize(f"{scratch.path}/delta{end}") for end in SUFFIXES.values()]

    def parts() -> Iterator[Any]:
        yield np.frombuffer(_HEADER.pack(_MAGIC, sizes[0]), np.uint8)
        for end in SUFFIXES.values():
            with open(f"{scratch.path}/delta{end}", "rb") as file:
                while chunk := file.read(_CHUNK):
                    yield np.frombuffer(chunk, np.uint8)

    return Blocks((_HEADER.size + sum(sizes),), np.dtype(np.uint8), parts), kept


class Stored(np.lib.mixins.NDArrayOperatorsMixin):
    """A DiskVariable takes it where it lies. To other code, it is the array that Keras gives."""

    def load_into(self, variable: Any) -> None:
        raise NotImplementedError

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise NotImplementedError

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> tf.Tensor:
        return tf.convert_to_tensor(np.asarray(self), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        arrays = (np.asarray(each) if isinstance(each, Stored) else each for each in inputs)
        return getattr(ufunc, method)(*arrays, **kwargs)

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)


class PackedDelta(Stored):
    def __init__(self, index: tuple[Any, int, int], data: tuple[Any, int, int], owner: str) -> None:
        """Each file is a range of an array of bytes. `owner` is the file that those are in."""
        self._files, self._owner = (index, data), os.fsencode(owner)

    @staticmethod
    def is_in(array: Any) -> bool:
        is_bytes = len(array.shape) == 1 and array.dtype == np.uint8
        return is_bytes and len(array) >= _HEADER.size and bytes(array[: len(_MAGIC)]) == _MAGIC

    @classmethod
    def of(cls, array: Any, owner: str = "") -> Self:
        if not cls.is_in(array):
            raise ValueError(f"expected a table's rows, but found {len(array)} other bytes")
        middle = _HEADER.size + _HEADER.unpack(bytes(array[: _HEADER.size]))[1]
        return cls((array, _HEADER.size, middle), (array, middle, len(array)), owner)

    def _unpack(self, folder: str) -> bytes:
        for (array, start, stop), end in zip(self._files, SUFFIXES.values(), strict=True):
            with open(f"{folder}/delta{end}", "wb") as file:
                for first in range(start, min(stop, len(array)), _CHUNK):
                    file.write(array[first : min(first + _CHUNK, stop)])
        return os.fsencode(f"{folder}/delta")

    def load_into(self, variable: Any, resizes: bool = False) -> None:
        with ScratchDirectory(variable._store.placement.directory) as scratch:
            deltas.restore(variable, self._unpack(scratch), self._owner, resizes)

    def matrix(self, dtype: tf.DType = tf.float32) -> Any:
        """All rows, as a CheckpointTensor."""
        with ScratchDirectory() as scratch:
            dim = deltas.settings_of(prefix := self._unpack(scratch))["dim"]
            store = RowStore(Layout(dim, rows=0, dtype=dtype), {})
            store.restore([prefix], Saved(), self._owner, resizes=True)
        return store.tensor

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self.matrix().read(), dtype)

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> tf.Tensor:
        return self.matrix(tf.as_dtype(dtype or tf.float32)).read()


def as_stored(value: Any) -> Any:
    """Keras's own loader hands a delta over as its bytes."""
    is_delta = isinstance(value, np.ndarray) and PackedDelta.is_in(value)
    return PackedDelta.of(value) if is_delta else value
