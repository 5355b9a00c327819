"""Loads a file of Keras's, with large tables left on disk."""

import contextlib
import contextvars
import os
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras import creating
from tensorflow_ckpt_ops._keras.choosing import Choice
from tensorflow_ckpt_ops._keras.ours import disk_variables, shapes_on_disk
from tensorflow_ckpt_ops._keras.trainable import apply_trainable
from tensorflow_ckpt_ops._keras.vocabularies import given_tables
from tensorflow_ckpt_ops._keras.weights_file import WeightsFile
from tensorflow_ckpt_ops._keras_files import foreign
from tensorflow_ckpt_ops._keras_files.archive import KerasArchive
from tensorflow_ckpt_ops._keras_files.later_rows import Origin
from tensorflow_ckpt_ops._keras_files.skeleton import named_in_config
from tensorflow_ckpt_ops._private import keras_loading, patches
from tensorflow_ckpt_ops._runtime.graphs import path_argument
from tfckpt._drafts import ScratchDirectory

_legacy_file: contextvars.ContextVar[WeightsFile | None] = contextvars.ContextVar(
    "h5", default=None
)


def _scope(weights: WeightsFile, choice: Choice, lazy: bool) -> creating.Scope:
    sizes, is_marked = weights.survey()
    return creating.Scope(lazy, 0 if is_marked else choice.least_bytes(sizes), is_loading=True)


def _load_state(
    archive: KerasArchive, weights: WeightsFile, model: Any, lookups: list[Any]
) -> None:
    weights.shapes = shapes_on_disk(model)
    with ScratchDirectory() as scratch, given_tables(archive, model, lookups) as taken:
        root = archive.unpack_assets(scratch)

        def assets(path: str) -> str | None:
            if not any(f"{path}/".startswith(f"{each}/") for each in taken):
                archive.unpack_vocabulary(path, scratch)
            return folder if tf.io.gfile.exists(folder := os.path.join(root, path)) else None

        keras_loading.load_state(
            model,
            weights.layer,
            assets if archive.has_assets() else None,
            lambda path: weights.has_path(path) or archive.has_assets(path),
        )


def _from_archive(
    archive: KerasArchive, choice: Choice, lazy: bool, verify: bool, **keras_options: Any
) -> Any:
    origin = Origin(archive.path, "", "", archive.vocabularies_checksum(), verify)
    lasting = named_in_config(config := archive.config())
    with archive.weights() as (path, file), WeightsFile(path, file, verify, origin) as weights:
        with creating.within(_scope(weights, choice, lazy)):
            model = keras_loading.build_model(config, **keras_options)
        choice.check(model)
        _load_state(archive, weights, model, choice.lookups(model))
    for table in (variable._table for variable in disk_variables(model)):
        if table.origin is not None and table.layer().name not in lasting:
            table.origin = replace(table.origin, weight="")
    return model


@patches.around("legacy_weights")
def _legacy_weights(stock: Any, group: Any) -> Any:
    if (weights := _legacy_file.get()) is None:
        return stock(group)
    datasets = keras_loading.legacy_datasets(group)
    weights.shapes = {dataset.shape for dataset in datasets if dataset.ndim == 2}
    return [weights.value_of(dataset, dataset.__array__) for dataset in datasets]


def _from_legacy(path: str, choice: Choice, lazy: bool, verify: bool, **keras_options: Any) -> Any:
    with WeightsFile.at(path, verify, Origin(path, "", "", None, verify)) as weights:
        token = _legacy_file.set(weights)
        try:
            with creating.within(_scope(weights, choice, lazy)):
                model = keras_loading.load_legacy(weights.h5_file, **keras_options)
        finally:
            _legacy_file.reset(token)
    choice.check(model)
    return model


def settle(model: Any, chosen: list[Any], trainable: Any) -> None:
    """Ends a load. The tables that were not chosen move to memory."""
    for variable in disk_variables(model):
        if variable._own is None and not any(variable is each for each in chosen):
            variable._move_to_memory()
        elif variable._store.tensor is not None:
            creating.equip(variable._table.layer(), variable)
    apply_trainable(model, trainable)
    if disk_variables(model) and getattr(model, "jit_compile", False):
        model.jit_compile = False


@contextlib.contextmanager
def _explained(path: Any) -> Iterator[None]:
    try:
        yield
    except zipfile.BadZipFile as error:
        raise tf.errors.DataLossError(None, None, f"{path!r} is damaged: {error}") from error
    except Exception as error:
        if (cause := foreign.what_it_is(path)) is None:
            raise
        raise cause from error


def _load(path: Any, choice: Choice, lazy: bool, verify: bool, options: dict[str, Any]) -> Any:
    # The parts of a model are opened in turn, and a save may land between two of them.
    for _ in range(5):
        if (archive := KerasArchive.at(path)) is None:
            break
        version = archive.version()
        try:
            model = _from_archive(archive, choice, lazy, verify, **options)
        except Exception:
            if archive.is_still(version):
                raise
            continue
        if archive.is_still(version):
            return model
    else:
        raise tf.errors.AbortedError(None, None, f"{path!r} keeps changing while it is loaded")
    if str(path).endswith((".h5", ".hdf5")) and tf.io.gfile.exists(os.fspath(path)):
        return _from_legacy(os.fsdecode(path_argument(path)), choice, lazy, verify, **options)
    choice.check(model := keras.models.load_model(path, **options))
    return model


def load_saved_model(
    path: Any, choice: Choice, trainable: Any, lazy: bool, verify: bool, options: dict[str, Any]
) -> keras.Model:
    with _explained(path), creating.within(None):
        model = _load(path, choice, lazy, verify, options)
    settle(model, choice.tables(model), trainable)
    return model
