"""A DiskVariable as a delta, and back."""

import json
import os
import warnings
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._keras import rules
from tensorflow_ckpt_ops._rows.store import Saved
from tensorflow_ckpt_ops._runtime.graphs import path_argument
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.stored_json import Json


def with_state(variable: Any) -> Saved:
    """A slot alone, or a table's values with the state of the optimizer that trains it."""
    if variable._role:
        return Saved((variable._column,))
    return rules.saved_with(variable._table.trainer(), variable._table)


def settings_of(path: bytes) -> Json:
    """Empty unless it is a delta."""
    return json.loads(ops.ckpt_describe_delta(path).settings.numpy() or "{}")  # type: ignore[no-any-return]


def write(variable: Any, prefix: bytes, saved: Saved, **options: Any) -> list[bytes]:
    """The options are Ckpt>SaveColumns's. Returns the bases that it keeps."""
    table, layout = variable._table, variable._store.layout
    settings = {"dim": variable.shape[1], "key_dtype": layout.key_dtype.name}
    settings |= {"grown": table.has_grown, "tenure": variable._store.tenure.attributes()}
    if variable._own is not None:
        settings |= variable._own.json()
    else:
        settings |= rules.described(table.trainer() if saved.rule >= 0 else None, 0)
    try:
        loss, kept = variable._store.save(prefix, saved, settings=json.dumps(settings), **options)
    except tf.errors.AlreadyExistsError as error:
        raise ValueError(error.message.partition("}} ")[2].rpartition(" [Op:")[0]) from None
    if loss:
        warnings.warn(
            f"the changed rows are saved, but {os.fsdecode(options.get('owner') or prefix)!r} "
            f"opens only with a copy of its base, as `base` of MutableEmbedding.load: {loss}",
            stacklevel=4,
        )
    return kept  # type: ignore[no-any-return]


def save(variable: Any, prefix: Any, copy_base: bool) -> str:
    if not tf.executing_eagerly():
        raise ValueError("save runs eagerly; inside a tf.function, use tf.train.Checkpoint.write")
    path, base = path_argument(prefix), variable._store.base
    keeps = copy_base or (base is not None and base.scratch is not None)
    write(variable, path, with_state(variable), keep_base="always" if keeps else "if_gone")
    return os.fsdecode(path)


def restore(variable: Any, prefix: bytes, owner: bytes = b"", resizes: bool = False) -> None:
    """A Keras weight leaves out the state of another kind of optimizer than its own."""
    store, settings = variable._store, settings_of(prefix)
    store.restore(
        [prefix],
        with_state(variable),
        owner,
        resizes=resizes or settings.get("grown", False),
        needs_state=store.tensor is None,
    )
    variable._table.has_grown |= settings.get("grown", False)
    variable._table.note_size(store)
    if variable._own is not None:
        variable._own.take_numbers(settings)
