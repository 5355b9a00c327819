"""Lets a loaded model be saved to the file that it reads its rows from."""

import functools
import os
import tempfile
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._keras_files.archive import KerasArchive
from tensorflow_ckpt_ops._private.keras_names import layers_within
from tensorflow_ckpt_ops.layers._loaded_trainable import LoadedTrainableEmbedding


def _refuse_to_orphan_deltas(model: Any, source: str) -> None:
    for layer in layers_within(model):
        if isinstance(layer, LoadedTrainableEmbedding) and (delta := layer.embedding._last_delta):
            base = layer.embedding._base
            if base is not None and base.is_on_disk() and tf.io.gfile.exists(delta + b".index"):
                raise ValueError(
                    f"{source!r} is the base of the delta {os.fsdecode(delta)!r}, which cannot "
                    "open without it; save the model somewhere else"
                )


def guard_source(model: Any, archive: KerasArchive) -> None:
    """Keras empties a file before it saves to it, which would destroy the rows to be saved."""
    source = os.path.realpath(archive.path)

    def save(filepath: Any, overwrite: bool = True, zipped: Any = None, **options: Any) -> Any:
        stock_save = functools.partial(type(model).save, model, zipped=zipped, **options)
        if not overwrite or os.path.realpath(str(filepath)) != source:
            return stock_save(filepath, overwrite)
        if os.path.isdir(source):
            raise ValueError(f"the model serves its rows from {source!r}; save it somewhere else")
        _refuse_to_orphan_deltas(model, source)
        with tempfile.TemporaryDirectory(dir=os.path.dirname(source)) as beside:
            stock_save(written := os.path.join(beside, "model.keras"))
            with open(written, "rb") as file:
                os.fsync(file.fileno())
            os.replace(written, source)
        return None

    vars(model)["save"] = save
