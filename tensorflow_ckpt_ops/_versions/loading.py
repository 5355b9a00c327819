"""load_model, for a file of Keras's and for a directory of versions."""

import operator
import os
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras.choosing import Choice
from tensorflow_ckpt_ops._keras.load_model import load_saved_model
from tensorflow_ckpt_ops._serving.servers import addresses_of, loading_onto
from tensorflow_ckpt_ops._versions import history
from tensorflow_ckpt_ops._versions.directory import absolute, tensorflow_errors
from tensorflow_ckpt_ops._versions.files import LocalCopies, VersionFiles
from tensorflow_ckpt_ops._versions.reading import VersionReader
from tfckpt._versions import Directory


def _load_version(path: str, version: int | None, verify: bool, **options: Any) -> Any:
    while True:
        directory, copies = Directory.at(path, rolls_back=version is None), LocalCopies()
        try:
            manifest = directory.manifest(version)
            reader = VersionReader(VersionFiles(directory, manifest, copies, False, verify))
            model = reader.load_model(**options)
        except (OSError, ValueError, tf.errors.OpError):
            # The publisher may have deleted it meanwhile.
            if version is not None or directory.current in {0, *Directory.at(path).numbers}:
                raise
            if Directory.at(path).current == directory.current:
                raise
            continue
        reader.standing.newest, reader.standing.files = directory.newest, copies
        history.note(model, history.key_of(path), reader.standing)
        return model


def load_model(
    path: Any,
    on_disk: bool | str | Iterable[str] | None = None,
    *,
    version: int | None = None,
    trainable: Any = None,
    lazy: bool = False,
    verify: bool = True,
    devices: Sequence[str] | None = None,
    **keras_options: Any,
) -> keras.Model:
    """`keras.models.load_model`, except that large tables stay on disk and are never allocated.

    The layers are the model's own, and give Keras's results when they serve and when they train.
    Lookup layers get our compact table, straight from the file.

    Args:
        path: A `.keras` file, its directory, a legacy `.h5` file, or a directory that `publish`
            writes to.
        on_disk: Which tables and lookup layers. By default, every table of 1 MiB or more if they
            come to 16 MiB, and with those the lookup layers. True takes all. A name or a list
            takes layers or variables by name, attribute path or glob. For a version, the default is
            those that were on disk when it was published, as lazy as they were.
        version: Which version of such a directory. By default it is the current one.
        trainable: By default the tables train as the file says. True and False override that, and
            a Keras optimizer trains them lazily in place of the model's.
        lazy: Whether an optimizer, its weight decay and a regularizer act only on the rows that a
            step touches.
        verify: Whether to check the weights against the file's checksum, in one pass whose result
            is remembered.
        devices: As for `load_table`, for the stored rows of the tables on disk.
        keras_options: `custom_objects`, `compile` and `safe_mode`.
    """
    servers = addresses_of(devices)
    if isinstance(path, str | bytes | os.PathLike) and Directory.holds_versions(absolute(path)):
        options = {"on_disk": on_disk, "trainable": trainable, "lazy": bool(lazy)}
        number = None if version is None else operator.index(version)
        with tensorflow_errors(), loading_onto(servers):
            return _load_version(absolute(path), number, verify, **options, **keras_options)
    if version is not None:
        raise ValueError(
            f"{path!r} is no directory that ckpt.publish writes to, so it has no version"
        )
    with loading_onto(servers):
        return load_saved_model(path, Choice(on_disk), trainable, bool(lazy), verify, keras_options)
