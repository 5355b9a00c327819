"""`load_weights` and `set_weights`, which change all of a model with our tables or none of it."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import h5py
import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras.ours import disk_variables, has_our_tables, shapes_on_disk
from tensorflow_ckpt_ops._keras.variable import DiskVariable
from tensorflow_ckpt_ops._keras.weights_file import WeightsFile
from tensorflow_ckpt_ops._keras.writing import NEEDED_BASES
from tensorflow_ckpt_ops._keras_files.archive import KerasArchive
from tensorflow_ckpt_ops._private import keras_loading, patches
from tensorflow_ckpt_ops._runtime.graphs import path_argument


@contextlib.contextmanager
def _all_or_nothing(model: keras.Layer) -> Iterator[None]:
    variables = [*model.variables, *getattr(getattr(model, "optimizer", None), "variables", [])]
    # A variable's value is shared until it is assigned, so this copies nothing.
    values = [(v.value, tf.identity(v.value)) for v in variables if not isinstance(v, DiskVariable)]
    tables = [variable._table for variable in disk_variables(model)]
    copies = [(store, store.blank()) for table in tables for store in table.stores()]
    for store, copy in copies:
        copy.copy_from(store)
    try:
        yield
    except BaseException:
        for store, copy in copies:
            store.copy_from(copy)
        for table in tables:
            table.note_size()
        for variable, value in values:
            variable.assign(value)
        raise


@patches.around("set_weights")
def _set_weights(stock: Any, layer: Any, weights: Any) -> Any:
    if not (has_our_tables(layer) and tf.executing_eagerly()):
        return stock(layer, weights)
    with _all_or_nothing(layer):
        return stock(layer, weights)


def _load_in_place(
    model: Any, path: str, skip_mismatch: bool = False, objects_to_skip: Any = None
) -> None:
    with contextlib.ExitStack() as opened:
        if (archive := KerasArchive.at(path)) is None:
            weights = opened.enter_context(WeightsFile.at(path))
        else:
            stored = opened.enter_context(archive.weights())
            weights = opened.enter_context(WeightsFile(*stored, verify=True))
        weights.shapes = shapes_on_disk(model)
        keras_loading.load_state(
            model, weights.layer, None, weights.has_path, skip_mismatch, objects_to_skip or ()
        )


def _holds_deltas(path: str) -> bool:
    if not (path.endswith(".weights.h5") and os.path.isfile(path) and h5py.is_hdf5(path)):
        return False
    with h5py.File(path) as file:
        return NEEDED_BASES in file


@patches.around("load_weights")
def _load_weights(stock: Any, model: Any, filepath: Any, *args: Any, **options: Any) -> Any:
    path = os.fsdecode(path_argument(filepath))
    if not (has_our_tables(model) or _holds_deltas(path)) or not model.built:
        return stock(model, filepath, *args, **options)
    with _all_or_nothing(model):
        if path.endswith((".weights.h5", ".keras")) and tf.io.gfile.exists(path):
            return _load_in_place(model, path, *args, **options)
        return stock(model, filepath, *args, **options)
