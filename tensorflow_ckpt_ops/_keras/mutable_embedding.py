"""MutableEmbedding: a table of vectors that trains, over a base that stays on disk."""

import operator
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras import deltas
from tensorflow_ckpt_ops._keras.checkpoints import RowsWithState
from tensorflow_ckpt_ops._keras.own_optimizer import OwnOptimizer
from tensorflow_ckpt_ops._keras.variable import DiskVariable
from tensorflow_ckpt_ops._private.keras_variables import creating_now
from tensorflow_ckpt_ops._private.trackable import SavesChildren, Trackable
from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._rows.base import Base
from tensorflow_ckpt_ops._rows.gradients import RowGradients
from tensorflow_ckpt_ops._rows.initial import initial_of
from tensorflow_ckpt_ops._rows.searching import keys_of
from tensorflow_ckpt_ops._rows.shard import Placement
from tensorflow_ckpt_ops._rows.store import Layout, RowStore
from tensorflow_ckpt_ops._rows.tenure import Tenure
from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.graphs import Path, is_v1_graph, path_argument
from tensorflow_ckpt_ops._runtime.ids import Ids, map_values
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.stored_json import to_json
from tensorflow_ckpt_ops._serving.bags import COMBINERS, pool_last_axis
from tensorflow_ckpt_ops._serving.search import Found, Search, Searchable
from tensorflow_ckpt_ops._tables.initializer import KEY_DTYPES
from tensorflow_ckpt_ops._tables.initializers import CheckpointInitializer
from tensorflow_ckpt_ops._tables.packed import Packable
from tensorflow_ckpt_ops._vocabulary.numbering import as_tokens


def _layout(base: Base | None, dim: int | None, key_dtype: Any) -> Layout:
    given = None if key_dtype is None else tf.as_dtype(key_dtype)
    if given is not None and given not in KEY_DTYPES:
        raise TypeError(f"key_dtype must be string, int32 or int64, not {given.name}")
    if base is None:
        if dim is None or operator.index(dim) < 1:
            raise ValueError(f"without a base, `dim` must give the width of a row; got {dim}")
        return Layout(int(dim), given or tf.int64)
    if dim not in (None, base.dim()) or (given or base.key_dtype()) != base.key_dtype():
        raise ValueError(f"the base has {base.key_dtype().name} keys and rows of {base.dim()}")
    return Layout(base.dim(), base.key_dtype())


def open_store(
    base: Any,
    dim: int | None,
    key_dtype: Any,
    initializer: Any,
    seed: int | None,
    place: Placement,
    tenure: Tenure,
) -> RowStore:
    """One that takes any key, from MutableEmbedding's arguments."""
    if is_v1_graph():
        raise ValueError("a MutableEmbedding needs eager mode or tf.function, not a v1 graph")
    if tenure != Tenure() and place.devices is not None:
        raise ValueError("min_count, max_idle_steps and capacity need a table without `devices`")
    with creating_now():
        if (initial := initial_of(keras.initializers.get(initializer), seed=seed)) is None:
            raise ValueError(
                "a row's initial value may depend only on its key, so the initializer must be "
                "Zeros, Ones, Constant, RandomUniform, RandomNormal or TruncatedNormal, not "
                f"{initializer!r}"
            )
        base = Base.of(base, place.directory)
        return RowStore(_layout(base, dim, key_dtype), initial, base, place, tenure)


class MutableEmbedding(Searchable, SavesChildren, Packable, Trackable):
    """Float32 vectors by key, of which only those that training touches are held.

    A `tf.train.Checkpoint` saves and restores those rows with their optimizer's state.

    Args:
        base: The other rows: a CheckpointTensor, whose keys are its row numbers, a table of
            vectors, or the path of a packed table. It is never changed. Without one, the table
            starts empty.
        optimizer: A Keras optimizer, which is read for its settings and schedule. It changes only
            the rows that a step touches.
        dim: The width of a row. It is needed only without a base.
        key_dtype: string, int32 or int64. By default it is the base's, or else int64.
        initializer: What an unknown key reads as: a constant, uniform or normal Keras initializer.
        seed: With the key, it fixes a random initial row. By default it is the initializer's,
            which follows `keras.utils.set_random_seed`.
        memory_limit: Past so many bytes on a device, changed rows move to scratch files. By
            default, the limit follows from the memory that the process may use.
        directory: Where those files go. By default it is TMPDIR.
        devices: Parameter servers to spread the keys over. Each opens the base by its path.
        min_count: An unknown key joins once steps have had so many gradients for it.
        max_idle_steps: A key leaves after so many steps without an update.
        capacity: Past so many keys, those that were updated longest ago leave.

    >>> import keras
    >>> rows = ckpt.CheckpointReader("model")["embedding"]
    >>> embedding = ckpt.MutableEmbedding(rows, optimizer=keras.optimizers.SGD(0.5))
    >>> embedding.apply_gradients([1, 7], tf.ones([2, 4]))
    >>> embedding.lookup([1, 7]).numpy().tolist()
    [[3.5, 4.5, 5.5, 6.5], [-0.5, -0.5, -0.5, -0.5]]
    """

    def __init__(
        self,
        base: Any = None,
        *,
        optimizer: Any,
        dim: int | None = None,
        key_dtype: Any = None,
        initializer: Any = "zeros",
        seed: int | None = None,
        memory_limit: int | None = None,
        directory: Path | None = None,
        devices: Sequence[str] | None = None,
        min_count: int = 1,
        max_idle_steps: int | None = None,
        capacity: int | None = None,
    ) -> None:
        tenure = Tenure(min_count, max_idle_steps, capacity)
        placement = Placement.of(memory_limit, directory, devices)
        store = open_store(base, dim, key_dtype, initializer, seed, placement, tenure)
        with creating_now():
            empty = keras.Variable("zeros", (0, store.layout.dim), "float32", name="embeddings")
        self._serve(variable := DiskVariable._new(empty, store, lazy=True))
        variable._own = OwnOptimizer(variable, optimizer)

    def _serve(self, variable: DiskVariable) -> None:
        self._variable, self._with_state = variable, RowsWithState(variable)

    @classmethod
    def _over(cls, variable: DiskVariable) -> Self:
        (embedding := cls.__new__(cls))._serve(variable)
        return embedding

    @property
    def _store(self) -> RowStore:
        return self._variable._store

    @property
    def dim(self) -> int:
        return self._store.layout.dim

    @property
    def key_dtype(self) -> tf.DType:
        return self._store.layout.key_dtype

    def size(self) -> tf.Tensor:
        """The number of keys, those of the base included."""
        counts = self._store.counts()
        return counts[0].base + tf.add_n([part.added for part in counts])

    def keys(self) -> tf.Tensor:
        """All keys, in the order in which `top_k` takes a `bias` or booleans."""
        return keys_of(self._store)

    def _top_k(self, search: Search) -> Found:
        return self._variable._top_k(search)

    def lookup(self, keys: Ids) -> Any:
        """The rows of dense, ragged or sparse keys. An unknown key reads as its initial row."""
        return map_values(lambda dense: self._store.lookup(self._as_keys(dense)), keys)

    def pool(self, keys: Ids, weights: Any = None, combiner: str = "sum") -> Any:
        """Combines the rows of each bag of keys, as `CheckpointTensor.pool` does."""
        check_choice("combiner", combiner, COMBINERS)
        keys = map_values(self._as_keys, keys)
        return pool_last_axis(
            lambda bags: self._store.pool(bags, combiner)[0], keys, weights, tf.float32
        )

    def apply_gradients(self, keys: Ids, gradients: Any) -> None:
        """Takes one step, with a gradient for each key. Those of equal keys are summed first."""
        rows, variable = RowGradients(*self._with_rows(keys, gradients)), self._variable
        if variable._own is not None:
            variable._own.step(rows)
        elif (trainer := variable._table.trainer()) is not None:
            trainer.apply([tf.IndexedSlices(rows.rows, rows.keys)], [variable])
        else:
            raise ValueError("the table has no optimizer; pass one to load_model as `trainable`")

    def assign(self, keys: Ids, rows: Any) -> None:
        """Sets rows, and adds keys that are new. Their optimizer's state stays as it is."""
        self._store.assign(*self._with_rows(keys, rows))

    def remove(self, keys: Ids) -> None:
        """Makes keys unknown again, also those of the base."""
        self._store.remove(tf.reshape(self._as_keys(_flat(keys)), [-1]))

    def save(self, prefix: Path, *, copy_base: bool = True) -> str:
        """Writes a delta: the changed rows, their state, and the identity of the base.

        Args:
            prefix: Where it goes.
            copy_base: Whether the delta keeps its base alive, in a folder beside it that all
                deltas there share. That holds a hard link where it can, and otherwise a copy.
                A base that is at no lasting path is kept in any case.

        Returns:
            The prefix, which `load`, `load_table` and `reload` take.
        """
        return deltas.save(self._variable, prefix, copy_base)

    @classmethod
    def load(
        cls, prefix: Path, base: Any = None, *, optimizer: Any = None, **placement: Any
    ) -> Self:
        """Resumes from a delta, with its optimizer's state and step.

        Args:
            prefix: What `save` wrote.
            base: The same base, if it has moved. Any other is refused.
            optimizer: One of the same kind, in place of the saved settings.
            placement: `memory_limit`, `directory` and `devices`. It also takes `min_count`,
                `max_idle_steps` and `capacity`, in place of the saved ones.
        """
        path = path_argument(prefix)
        if not (settings := deltas.settings_of(path)):
            raise ValueError(f"{to_json(path)!r} is not a delta; MutableEmbedding.save writes one")
        _, keys, values = (part.numpy() for part in ops.ckpt_describe_delta(path))
        if base is None and values:
            base = Base.at(CheckpointReader._of_handle(ops.ckpt_open_base(path)), keys, values)
        elif isinstance(base, str | bytes | os.PathLike) and values not in (b"", b"values"):
            base = Base.at(base, keys, values)
        if optimizer is None and settings["optimizer"] is None:
            raise ValueError("the delta could not hold its optimizer, so pass `optimizer`")
        layout = {name: settings[name] for name in ("dim", "key_dtype")}
        placement = settings.get("tenure", {}) | placement
        embedding = cls(base, optimizer=optimizer or settings["optimizer"], **layout, **placement)
        embedding._variable._own.first_step = settings["first_step"]
        deltas.restore(embedding._variable, path)
        return embedding

    def __repr__(self) -> str:
        return f"<MutableEmbedding of {self.key_dtype.name} keys and rows of {self.dim}>"

    def _as_keys(self, given: Any) -> tf.Tensor:
        keys = as_tokens(given, self.key_dtype.name)
        if self.key_dtype != tf.int32:
            return keys
        narrow = tf.cast(keys, tf.int32)
        fits = tf.debugging.assert_equal(tf.cast(narrow, tf.int64), keys, "the keys must fit int32")
        with tf.control_dependencies([fits]):
            return tf.identity(narrow)

    def _with_rows(self, keys: Ids, rows: Any) -> tuple[tf.Tensor, tf.Tensor]:
        keys = self._as_keys(_flat(keys))
        rows = tf.cast(tf.convert_to_tensor(_flat(rows), dtype_hint=tf.float32), tf.float32)
        if not rows.shape.is_compatible_with(keys.shape.concatenate([self.dim])):
            raise ValueError(
                f"keys of shape {keys.shape} need rows of {self.dim} each; got shape {rows.shape}"
            )
        return tf.reshape(keys, [-1]), tf.reshape(rows, [tf.size(keys), self.dim])

    def _merged(self) -> AbstractContextManager[CheckpointInitializer]:
        return self._store._merged()

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        return self._variable._saved_children(cache)

    def _checkpointed_children(self) -> dict[str, Any]:
        return {"rows": self._with_state}


def _flat(values: Any) -> Any:
    if isinstance(values, tf.RaggedTensor):
        return values.flat_values
    return values.values if isinstance(values, tf.SparseTensor) else values
