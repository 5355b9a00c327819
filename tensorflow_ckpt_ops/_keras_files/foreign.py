"""Says what a file is that Keras 3 could not load as a model, and what would work."""

import json
import os
import zipfile
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._keras_files.archive import FilePart, KerasArchive

_KERAS_2 = (
    "Load it with the package tf_keras, which is Keras 2, and save it as a legacy .h5 file. Or "
    "build the model in Keras 3 and fill it with ckpt.assign_variables. Its tables can also be "
    "read as they are, with ckpt.CheckpointReader or ckpt.layers.CheckpointEmbedding."
)


def _of_file(path: str) -> Exception | None:
    with tf.io.gfile.GFile(path, "rb") as file:
        start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        return ValueError(f"{path!r} is a Git LFS pointer, not the model; run `git lfs pull`")
    if not path.endswith(".keras"):
        return None
    if start.startswith(b"\x89HDF"):
        return ValueError(
            f"{path!r} is an HDF5 file, as Keras 2 wrote them; rename it to end in .h5"
        )
    if start.startswith(b"PK") and not zipfile.is_zipfile(FilePart(path)):
        return tf.errors.DataLossError(None, None, f"{path!r} is a zip archive that is cut short")  # type: ignore[no-any-return]
    return None


def what_it_is(given: Any) -> Exception | None:
    """None if Keras's own error says as much."""
    if not isinstance(given, str | os.PathLike) or (path := os.fspath(given)).startswith("hf://"):
        return None
    if (archive := KerasArchive.at(path)) is not None:
        try:
            version = json.loads(archive.read("metadata.json")).get("keras_version", "")
        except (KeyError, ValueError, zipfile.BadZipFile, tf.errors.NotFoundError):
            version = ""
        if version.startswith("2."):
            return ValueError(
                f"Keras {version} saved {path!r}, and Keras 3 cannot load it. {_KERAS_2}"
            )
        path = archive.weights_path
    if not tf.io.gfile.isdir(path):
        return _of_file(path) if tf.io.gfile.exists(path) else None
    if tf.io.gfile.exists(f"{path}/keras_metadata.pb"):
        return ValueError(
            f"{path!r} is a SavedModel of Keras 2, which Keras 3 cannot load. {_KERAS_2}"
        )
    return None
