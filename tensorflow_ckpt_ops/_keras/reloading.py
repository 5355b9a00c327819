"""Switches a loaded model's table to the rows of a later file."""

import os
from typing import Any

import tensorflow as tf

import tfckpt
from tensorflow_ckpt_ops._keras import deltas
from tensorflow_ckpt_ops._keras.stored_weights import PackedDelta
from tensorflow_ckpt_ops._keras_files.later_rows import Origin, rows_in
from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._rows.store import reader_for_binding
from tensorflow_ckpt_ops._runtime.graphs import path_argument
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving import gate


def origin_of(variable: Any) -> Origin:
    """A table that came from no file goes by the name of its layer."""
    if variable._table.origin is not None:
        return variable._table.origin  # type: ignore[no-any-return]
    layer = variable._table.layer()
    place = [weight is variable for weight in layer.weights].index(True) if layer else 0
    return Origin(None, "", f"{layer.name}/{place}" if layer else "", None)


def later_rows(
    served: CheckpointTensor, origin: Origin, path: Any, same_vocabulary: bool, checks: bool = True
) -> tuple[CheckpointReader, bytes] | PackedDelta:
    """What is to replace them. Servers check their own."""
    if not tf.executing_eagerly():
        raise ValueError("a layer's reload runs eagerly; traced functions see its result")
    if (path := origin.path if path is None else getattr(path, "_path", path)) is None:
        raise ValueError("this table came from no file, so reload needs a path")
    path = os.fsdecode(path_argument(path))
    reader, key = reader_for_binding(path, origin.verify), rows_in(path, origin, same_vocabulary)
    name = ops.ckpt_successor_name(reader.handle, key, role="ids").numpy()
    rows = reader[name]
    if rows.shape.rank == 1 and rows.dtype == tf.uint8:
        return PackedDelta.of(tfckpt.open(path, origin.verify, mmap=False)[name], path)
    if rows.shape[1:] != served.shape[1:] or rows.dtype.is_floating != served.dtype.is_floating:
        raise ValueError(f"cannot reload: {path!r} has {rows!r} in the place of {served!r}")
    if checks:
        rows[:1]  # The first use checks every byte.
    return reader, name


def reload(variable: Any, path: Any, same_vocabulary: bool) -> None:
    table = variable._table
    is_local = not variable._store.servers
    rows = later_rows(variable._matrix(), origin_of(variable), path, same_vocabulary, is_local)
    with gate.switching():
        if isinstance(rows, PackedDelta):
            rows.load_into(variable, resizes=True)
        elif table.is_training and deltas.settings_of(rows[0]._path):
            deltas.restore(variable, rows[0]._path, resizes=True)
        else:
            variable._bind(*rows)
