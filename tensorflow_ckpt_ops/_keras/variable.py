"""DiskVariable: a Keras weight whose rows stay on disk."""

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._keras import arrays, deltas, reloading
from tensorflow_ckpt_ops._keras.checkpoints import Checkpointed
from tensorflow_ckpt_ops._keras.scatters import Scatters
from tensorflow_ckpt_ops._keras.stored_weights import Stored, as_stored
from tensorflow_ckpt_ops._keras.table import ACCUMULATOR, AVERAGE, Table
from tensorflow_ckpt_ops._keras.views import WHOLE_READ, LazyRows
from tensorflow_ckpt_ops._private.keras_training import local_replica
from tensorflow_ckpt_ops._private.keras_variables import (
    HollowVariable,
    creating_now,
    is_stateless,
    may_be_differentiated,
    register_dispatchable_type,
)
from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._rows.gradients import REGULARIZER, Anchor
from tensorflow_ckpt_ops._rows.initial import initial_of
from tensorflow_ckpt_ops._rows.searching import search_open_store
from tensorflow_ckpt_ops._rows.store import VALUES, RowStore
from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.graphs import Path, run_now
from tensorflow_ckpt_ops._runtime.ids import Ids, as_integers
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._runtime.lowering import stand_ins
from tensorflow_ckpt_ops._serving.bags import COMBINERS, Bags, pool_last_axis
from tensorflow_ckpt_ops._serving.reloading import counts_failures
from tensorflow_ckpt_ops._serving.search import Found, Search, Searchable
from tfckpt._drafts import is_scratch

_SUMS_OVER_ROWS = keras.regularizers.L1, keras.regularizers.L2, keras.regularizers.L1L2


def stepper() -> object:
    """Tells apart those who may be inside an optimizer's step at one time."""
    return -1 - local_replica() if tf.distribute.has_strategy() else threading.get_ident()


@register_dispatchable_type
class DiskVariable(Searchable, Scatters, LazyRows, Checkpointed, HollowVariable):
    """A Keras variable whose rows stay on disk. `load_model` and `on_disk` make them.

    Gathers read only their rows, and training holds only the rows that it touches. An op that
    needs every row reads them all, and gives Keras's result.

    >>> import keras
    >>> with ckpt.on_disk():
    ...     layer = keras.layers.Embedding(10**9, 2, "ones")
    >>> layer(tf.constant([7])).numpy().tolist(), type(layer.embeddings).__name__
    ([[1.0, 1.0]], 'DiskVariable')
    """

    _table: Table
    _store: RowStore
    _column = VALUES
    _own: Any = None
    """The OwnOptimizer, if the model's does not train it."""
    _role = ""
    """For a slot, Keras's name for it."""
    _optimizer: Callable[[], Any]
    _windows: dict[object, tf.Tensor]

    @classmethod
    def _of(cls, empty: keras.Variable, table: Table, store: RowStore | None = None) -> Self:
        variable = cls._take_over(empty)
        variable._table, variable._store, variable._windows = table, store or table.store, {}
        table.join(variable)
        return variable

    @classmethod
    def _new(cls, empty: keras.Variable, store: RowStore, lazy: bool) -> Self:
        """Makes a variable of no rows stand for the values of the store."""
        anchor = Anchor(cls._take_over(empty)._hollow, empty.path, store.shape, lazy)
        return cls._of(empty, Table(store, anchor))

    def _be_slot(self, optimizer: Any, role: str, column: int) -> None:
        self._optimizer, self._role, self._column = weakref.ref(optimizer), role, column

    def _add_slot(self, optimizer: Any, role: str, initializer: Any, width: int) -> Self:
        """It has a row of that width for each of the table's."""
        table, initializer = self._table, keras.initializers.get(initializer)
        with creating_now():
            start = initial_of(initializer, table.store.shape)
            name = f"{self.path.replace('/', '_')}_{role}"
            empty = optimizer.add_variable((0, width), dtype=self._stored_dtype, name=name)
            if role == ACCUMULATOR:
                # It is emptied at each update, which must not cost what the other rows do.
                slot, column = self._of(empty, table, table.store.blank(based=False)), VALUES
            else:
                slot, is_copy = self._of(empty, table), role == AVERAGE and table.anchor.lazy
                first = {"like": VALUES} if is_copy else (start or {}) | {"width": width}
                column = table.store.add_column(slot, first)
            slot._be_slot(optimizer, role, column)
            if start is None:
                slot.assign(initializer(slot.shape, dtype=slot.dtype))
        if self._own is None:
            table.trainer = weakref.ref(optimizer)
        return slot

    @property
    def shape(self) -> tf.TensorShape:
        rows = self._store.shape[0] if self._window() is None else None
        return tf.TensorShape([rows, self._store.width(self._column)])

    @property
    def value(self) -> Any:
        """The variable itself, so that `tf.gather(w.value, ids)` reads only its rows too."""
        stand_in = self._stateless_value()
        return self if stand_in is None else tf.cast(stand_in, self.dtype)

    @property
    def regularizer(self) -> Any:
        given = self._given_regularizer
        if given is None or self._table.anchor.lazy:
            return None
        if type(given) not in _SUMS_OVER_ROWS:
            return lambda matrix: given(self._whole(REGULARIZER) if matrix is self else matrix)
        return lambda matrix: (
            tf.add_n(self._streamed(given, REGULARIZER)) if matrix is self else given(matrix)
        )

    @regularizer.setter
    def regularizer(self, given: Any) -> None:
        keras.Variable.regularizer.fset(self, given)

    @property
    def _given_regularizer(self) -> Any:
        return super().regularizer

    def gather(self, ids: Ids) -> Any:
        """The rows of dense, ragged or sparse ids. An id outside the table is an error."""
        return self._rows(ids)

    def pool(self, ids: Ids, weights: Any = None, combiner: str = "sum") -> Any:
        """Combines the rows of each bag of ids, as `CheckpointTensor.pool` does."""
        check_choice("combiner", combiner, COMBINERS)
        dtype = tf.as_dtype(self.dtype)
        return pool_last_axis(
            lambda bags: self._pool(bags, combiner, dtype), ids, weights, tf.float32
        )

    def _top_k(self, search: Search) -> Found:
        self._table.may_move = False
        if self._column == VALUES and self._store.tensor is None:
            return search_open_store(self._store, search)
        return self._matrix()._top_k(search)

    def prefetch(self, ids: Ids = None) -> None:
        """Starts loading these rows of its file, or all of them, into the page cache."""
        self._matrix().prefetch(ids)

    @counts_failures
    def reload(self, path: Path | None = None, *, same_vocabulary: bool = False) -> None:
        """Switches to this table's rows at `path`, or at the original path again.

        Each op sees the old rows or the new ones, also in functions that are already traced.
        After an error, the old ones go on being served.

        Args:
            path: A later version of the model, a file of its weights, a packed table or a delta.
            same_vocabulary: Vouches that the ids are the same, for a file that does not hold the
                vocabularies of the model's lookup layers.
        """
        reloading.reload(self, path, same_vocabulary)

    def save(self, prefix: Path, *, copy_base: bool = True) -> str:
        """Writes a delta, as `MutableEmbedding.save` does."""
        return deltas.save(self, prefix, copy_base)

    def numpy(self) -> Any:
        """A copy of all rows. That of a large table lies in a scratch file."""
        return arrays.copy_of(self)

    def assign(self, value: Any) -> Any:
        if is_stateless():
            return super().assign(value)
        if local_replica() > 0:
            return self  # The replicas of a process share the rows.
        if (keys := self._window()) is not None:
            rows = tf.cast(tf.convert_to_tensor(value), self._stored_dtype)
            self._store.assign(keys, rows, self._column, within_step=True)
        elif isinstance(value, DiskVariable) and value._store is self._store:
            # A model's optimizer keeps no true average of rows that it does not train.
            if value._column != self._column and (self._own is None or self._own.holds(value)):
                self._store.rearrange(column=self._column, like=value._column)
        elif isinstance(value, CheckpointTensor) and value._origin and value.shape == self.shape:
            self._bind(value._origin.reader, value._origin.name)
        elif isinstance(stored := as_stored(value), Stored):
            stored.load_into(self)
        else:
            arrays.assign(self, value)
        return self

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> tf.Tensor:
        if (keys := self._window()) is not None:
            return tf.convert_to_tensor(self._read(keys), dtype)
        self._is_lazy()
        whole = self._whole(WHOLE_READ) if isinstance(self, DiskVariable) else self
        return tf.convert_to_tensor(whole, dtype)

    def __array__(self, dtype: Any = None, *, copy: Any = None) -> Any:
        return np.asarray(self.numpy(), dtype)

    def __getitem__(self, index: Any) -> Any:
        if self._window() is None:
            return self._assignable(self._subscript(index), index)
        return tf.convert_to_tensor(self)[index]

    def __deepcopy__(self, memo: Any) -> "DiskVariable":
        with creating_now():
            (store := self._store.blank()).copy_from(self._store, [self._column])
            empty = keras.Variable("zeros", (0, self.shape[1]), **self._settings())
        copy = DiskVariable._new(empty, store, self._table.anchor.lazy)
        copy._column = self._column
        return copy

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle holds every row, and gives a plain variable."""
        if self._store.tensor is None:
            raise TypeError(f"{self.path!r} takes any key; pickle its layer or model instead")
        return functools.partial(keras.Variable, **self._settings()), (self.numpy(),)

    def __repr__(self) -> str:
        return f"<DiskVariable path={self.path}, shape={self.shape}, dtype={self.dtype}>"

    def _settings(self) -> dict[str, Any]:
        return {"dtype": self._stored_dtype, "trainable": self.trainable, "name": self.name}

    def _writes(self) -> int:
        return self._store.traced_writes[threading.get_ident()]

    def _write(self, keys: tf.Tensor, rows: tf.Tensor) -> None:
        self._table.may_move = False
        if local_replica() == 0:
            self._store.assign(keys, rows, self._column)

    def _assign_rows(self, start: int, rows: tf.Tensor) -> None:
        self._store.assign(start + tf.range(len(rows), dtype=tf.int64), rows, self._column)

    def _bind(self, reader: CheckpointReader, name: Any) -> None:
        """Makes it a stored matrix, whose number of rows it takes."""
        if self._store.servers and not self._role and not is_scratch(os.path.dirname(reader._path)):
            with tf.device("CPU:0"):
                reader = reader._served_by(self._store.servers, name)
        else:
            reader[name][:1]  # The first use checks every byte.
        if self._role != ACCUMULATOR:
            self._store.bind(self._column, reader, name)
            self._table.note_size(self._store)
            return
        # The next update goes by the rows that it holds.
        self._store.rearrange(column=VALUES, rows=reader.spec(name).shape[0])
        arrays.assign(self, reader[name])

    def _matrix(self) -> CheckpointTensor:
        if self._store.tensor is None or self._column != VALUES:
            raise ValueError(f"{self.path!r} is a slot or takes any key, so it is no stored matrix")
        return self._store.tensor

    def _count(self) -> tf.Tensor:
        if (keys := self._window()) is not None:
            return tf.size(keys, tf.int64)
        if self._store.tensor is None:
            return tf.constant(0, tf.int64)
        return ops.ckpt_shape(self._store.tensor.handle)[0]

    def _wrapped(self, ids: tf.Tensor) -> tf.Tensor:
        if self._store.tensor is None or stand_ins() is not None:
            return super()._wrapped(ids)
        return ops.ckpt_wrap_ids(self._store.tensor.handle, as_integers(ids))

    def _read(self, keys: tf.Tensor) -> tf.Tensor:
        if self._column == VALUES and self._store.tensor is not None:
            return self._store.tensor.gather(keys)
        return tf.cast(self._store.lookup(keys, self._column), self._stored_dtype)

    def _trained(self, values: tf.Tensor, keys: tf.Tensor, **how: Any) -> tf.Tensor:
        """Also for a frozen table, which a tape may watch, and a traced function may outlast."""
        if self._role or not values.dtype.is_floating or stand_ins() is not None:
            return values
        if not may_be_differentiated():
            self._note_use()
            return values
        with tf.device("CPU:0"):
            return self._table.anchor.track(values, keys, **how)

    def _take(self, ids: tf.Tensor, use: str = "") -> tf.Tensor:
        if (stand_in := self._stateless_value()) is not None:
            return tf.cast(tf.gather(stand_in, ids), self.dtype)
        self._table.may_move &= bool(use)
        rows, dtype = self._trained(self._read(ids), ids, use=use), self.dtype
        return rows if rows.dtype == dtype else tf.cast(rows, dtype)

    def _pool(self, bags: Bags, combiner: str, dtype: tf.DType, skipped: Any = ()) -> tf.Tensor:
        """As CheckpointTensor's, for the sparse look-ups."""
        self._table.may_move = False
        ids, how = tf.cast(as_integers(bags.ids), tf.int64), {"combiner": combiner}
        weights = [tf.cast(each, tf.float32) for each in bags.weights]
        pooled, divisors = ops.ckpt_pool(
            *(self._matrix().handle, ids, bags.splits, weights),
            **how | {"dtype": tf.float32, "weight_dtype": tf.float32, "skipped": list(skipped)},
        )
        kept = ids != skipped[0] if skipped else None
        bags = Bags(ids, bags.splits, weights)
        return tf.cast(self._trained(pooled, ids, kept=kept, pooled=(bags, divisors)), dtype)

    def _whole(self, use: str) -> tf.Tensor:
        if self._store.tensor is None:
            return tf.zeros(self.shape, self.dtype)
        return tf.ensure_shape(self._take(tf.range(self._count()), use), self.shape)

    def _is_lazy(self) -> bool:
        """A matrix that is first used whole is no table, and moves to memory."""
        if self._window() is not None or self._stateless_value() is not None:
            return False
        if not self._table.may_move or self._role or tf.distribute.has_strategy():
            return True
        self._move_to_memory()
        return False

    def _move_to_memory(self) -> None:
        """With its slots. No traced function may have read it."""
        for member in self._table.members():
            with run_now():
                value = member._read(tf.range(member._count()))
            member._become_plain(value)
            for name in ("_table", "_store", "_own", "_windows"):
                vars(member).pop(name, None)

    def _window(self) -> tf.Tensor | None:
        return self._windows.get(stepper()) if self._windows else None

    @contextlib.contextmanager
    def _narrowed_to(self, keys: tf.Tensor) -> Iterator[None]:
        """Meanwhile, to an optimizer's code, it is a matrix of just these distinct keys' rows."""
        self._windows[who := stepper()] = keys
        try:
            yield
        finally:
            del self._windows[who]


def _on_tensor(name: str) -> Any:
    """Keras's operators pass `value` to ops, some of which call the same operator again."""
    stock = getattr(keras.Variable, name)
    return lambda self, *others: stock(SimpleNamespace(value=tf.convert_to_tensor(self)), *others)


for _name in tf.Tensor.OVERLOADABLE_OPERATORS - {"__getitem__", "__matmul__", "__rmatmul__"}:
    if _name in dir(keras.Variable):
        setattr(DiskVariable, _name, _on_tensor(_name))
