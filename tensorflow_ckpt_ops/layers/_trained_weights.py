"""How trained rows travel among a Keras model's weights."""

import os
import uuid
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from tensorflow_ckpt_ops._saving.files import SUFFIXES
from tensorflow_ckpt_ops._training.mutable_embedding import MutableEmbedding
from tfckpt._drafts import ScratchDirectory


class RowsStamp(keras.Variable):
    """Stands for the trained rows in `get_weights`, so that `set_weights` can refuse other ones."""

    def __init__(self, version: Callable[[], tuple[int, ...]]) -> None:
        super().__init__("zeros", (), "int64", trainable=False, autocast=False, name="rows_stamp")
        self._version, self._owner = version, uuid.uuid4().int

    def numpy(self) -> Any:
        version = self._version()
        return np.array(hash((self._owner, version)) if any(version) else 0)

    def assign(self, value: Any) -> Any:
        if np.asarray(value) != self.numpy():
            raise ValueError(
                "set_weights cannot restore a TrainableEmbedding's rows, which get_weights does "
                "not hold. In place of restore_best_weights, use ModelCheckpoint with "
                "save_best_only and save_weights_only, and then load_weights."
            )
        return value


def store_delta(embedding: MutableEmbedding, store: Any) -> None:
    """The two files of a delta, as arrays of bytes."""
    scratch = ScratchDirectory(embedding._directory)
    embedding._write_rows(os.fsencode(prefix := f"{scratch.path}/delta"))
    for part, suffix in SUFFIXES.items():
        store[f"delta_{part}"] = np.asarray(np.memmap(prefix + suffix, np.uint8, "r"))


def unpack_delta(store: Any, directory: str | None) -> ScratchDirectory:
    """A directory that holds those files again, under the prefix "delta"."""
    scratch = ScratchDirectory(directory)
    for part, suffix in SUFFIXES.items():
        if f"delta_{part}" not in store:
            raise ValueError(
                "the weights hold no rows that a TrainableEmbedding trained. To start from a model "
                "that stock Keras saved, pass that to ckpt.load_model."
            )
        stored = store[f"delta_{part}"]
        with open(f"{scratch.path}/delta{suffix}", "wb") as file:
            for start in range(0, len(stored), 1 << 24):
                file.write(stored[start : start + (1 << 24)])
    return scratch
