"""A DiskVariable in a tf.train.Checkpoint, which holds its changed rows, and in a SavedModel."""

from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras import deltas
from tensorflow_ckpt_ops._keras.exported import SavedTable
from tensorflow_ckpt_ops._keras.reloading import origin_of
from tensorflow_ckpt_ops._keras.table import ACCUMULATOR, FORMAT_2_ANCHOR
from tensorflow_ckpt_ops._private import patches
from tensorflow_ckpt_ops._private.trackable import (
    CopiedForSaving,
    SavesChildren,
    Trackable,
    register_checkpoint_saver,
)
from tensorflow_ckpt_ops._rows.store import Layout, RowStore, Saved, reader_for_binding
from tensorflow_ckpt_ops._runtime.graphs import run_now
from tensorflow_ckpt_ops._saving import gate
from tensorflow_ckpt_ops._saving.stored_json import PACKAGE

_SAVER = "MutableEmbedding"
_STOCK_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


class _HasRows(CopiedForSaving):
    """The saver below streams them."""

    def _rows_to_save(self) -> tuple[RowStore, Saved] | None:
        raise NotImplementedError

    def _copy_for_saving(self, earlier: Any) -> Any:
        if (found := self._rows_to_save()) is None:
            return self
        with run_now():
            copy = earlier or _Copy(found[0].blank(), found[1])
        copy.store.copy_from(found[0], found[1].columns)
        return copy


class _Copy(_HasRows, Trackable):
    def __init__(self, store: RowStore, saved: Saved) -> None:
        self.store, self._saved = store, saved

    def _rows_to_save(self) -> tuple[RowStore, Saved]:
        return self.store, self._saved


class RowsWithState(_HasRows, SavesChildren, Trackable):
    """A MutableEmbedding's part of a checkpoint, which is one delta."""

    def __init__(self, variable: Any) -> None:
        self.variable = variable

    def _rows_to_save(self) -> tuple[RowStore, Saved]:
        return self.variable._store, deltas.with_state(self.variable)

    def _checkpointed_children(self) -> dict[str, Any]:
        own = self.variable._own
        rest = [] if own is None else own.accumulators() + own.numbers()
        return {f"state_{number}": each for number, each in enumerate(rest)}


class Checkpointed(_HasRows, SavesChildren):
    """A part of DiskVariable. A weight and each of its slots is a delta of its own."""

    _store: RowStore
    _column: int
    _role: str
    _own: Any

    def _rows_to_save(self) -> tuple[RowStore, Saved] | None:
        # The rows of a table that takes any key are saved as its MutableEmbedding's.
        # A SavedModel has them as a resource, and writes its checkpoint outside its context.
        if gate.is_saving() or (self._store.tensor is None and self._role != ACCUMULATOR):
            return None
        return self._store, Saved((self._column,))

    def _checkpointed_children(self) -> dict[str, Any]:
        if self._own is None or self._store.tensor is None:
            return {}
        state = self._own.slots() + self._own.numbers()
        return {f"state_{number}": each for number, each in enumerate(state)}

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        if self._role:
            return {}
        if (rows := self._store.tensor) is None:
            return {f"shard_{number}": shard for number, shard in enumerate(self._store.shards)}
        table: Any = self._table  # type: ignore[attr-defined]
        name = getattr(table.layer(), "name", "")
        saved = ({} if cache is None else cache).setdefault(rows, {})
        return {
            "rows": rows,
            "reload": saved.setdefault("reload", SavedTable(name, origin_of(self), rows)),
        }


@patches.around("variable.copy")
def _copy_variable(stock: Any, variable: Any, object_map: Any) -> None:
    if variable in object_map and any(isinstance(each, _HasRows) for each in object_map):
        object_map[variable].assign(variable.value)
    else:
        stock(variable, object_map)


def _save(trackables: dict[str, Any], file_prefix: tf.Tensor) -> list[tf.Tensor]:
    # TensorFlow names the folder for the parts after the checkpoint.
    owner = tf.strings.regex_replace(file_prefix, r"(_temp/|\.)part-[^/]*$", ".index")
    prefixes, written = [], []
    for index, (name, item) in enumerate(trackables.items()):
        store, saved = item._rows_to_save()
        own = [tf.strings.join([file_prefix, f"_{index}_{n}"]) for n in range(len(store.handles))]
        keeping = {} if store.tensor is None else {"owner": owner, "keep_base": "always"}
        store.save_shards(own, saved, f"{name}/.ATTRIBUTES/", **keeping)
        prefixes += own
        written += [part.steps for part in store.counts()]
    # The files are merged next, which must wait for them.
    with tf.control_dependencies(written):
        return [tf.identity(prefix) for prefix in prefixes]


def _restore_stock(variable: Any, prefix: tf.Tensor, key: str) -> None:
    if not tf.executing_eagerly():
        raise ValueError(f"{variable.path!r} is on disk, and takes a whole matrix only eagerly")
    reader = reader_for_binding(prefix)
    if (shape := reader.spec(key).shape) == FORMAT_2_ANCHOR:
        return
    if shape != variable.shape:
        raise ValueError(f"{variable.path!r} has shape {variable.shape}, but {key!r} has {shape}")
    variable._bind(reader, key)


def _restore(trackables: dict[str, Any], merged_prefix: tf.Tensor) -> None:
    paths = tf.reshape(merged_prefix, [1])
    for name, item in trackables.items():
        scope = f"{name}/.ATTRIBUTES/"
        if name.endswith(_STOCK_VALUE):
            _restore_stock(item, merged_prefix, name)
        elif isinstance(item, _HasRows) and (found := item._rows_to_save()) is not None:
            store, saved = found
            store.restore(paths, saved, scope=scope, needs_state=store.tensor is None)
            variable: Any = item.variable if isinstance(item, RowsWithState) else item
            variable._table.note_size(store)
        else:
            with run_now():
                store = RowStore(Layout(item.shape[1], rows=item.shape[0]), {})
            store.restore(paths, Saved(), scope=scope)
            item.assign(tf.cast(store.lookup(tf.range(item.shape[0])), item.dtype))


@patches.around("saver.accepts")
def _accepts(stock: Any, trackable: Any, registered_name: str) -> None:
    is_matrix = isinstance(trackable, keras.Variable) and trackable.ndim == 2
    if not (is_matrix and registered_name == f"{PACKAGE}.{_SAVER}"):
        stock(trackable, registered_name)


register_checkpoint_saver(
    PACKAGE,
    _SAVER,
    lambda item: isinstance(item, _HasRows) and item._rows_to_save() is not None,
    _save,
    _restore,
)
