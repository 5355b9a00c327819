"""MutableEmbedding: a table of vectors that trains, over a base that stays on disk."""

import contextlib
import functools
import json
import operator
import os
import warnings
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, Self

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._private.trackable import SavesChildren, Trackable
from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.graphs import Path, is_v1_graph, path_argument, run_now
from tensorflow_ckpt_ops._runtime.ids import Ids, map_values
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.saving import Copy
from tensorflow_ckpt_ops._saving.stored_json import to_json
from tensorflow_ckpt_ops._serving.bags import COMBINERS, Bags, pool_last_axis
from tensorflow_ckpt_ops._tables.initializer import KEY_DTYPES
from tensorflow_ckpt_ops._tables.initializers import CheckpointInitializer
from tensorflow_ckpt_ops._tables.packed import Packable, pack
from tensorflow_ckpt_ops._training.base import Base, described
from tensorflow_ckpt_ops._training.gradients import RowGradients
from tensorflow_ckpt_ops._training.settings import RowOptimizer, initial_attributes
from tensorflow_ckpt_ops._training.shards import FrozenSource, Shards
from tensorflow_ckpt_ops._vocabulary.numbering import as_tokens
from tfckpt._drafts import ScratchDirectory


def _layout(base: Base | None, dim: int | None, key_dtype: Any) -> dict[str, Any]:
    given = None if key_dtype is None else tf.as_dtype(key_dtype)
    if given is not None and given not in KEY_DTYPES:
        raise TypeError(f"key_dtype must be string, int32 or int64, not {given.name}")
    if base is None:
        if dim is None or operator.index(dim) < 1:
            raise ValueError(f"without a base, `dim` must give the width of a row; got {dim}")
        return {"dim": int(dim), "key_dtype": given or tf.int64}
    if dim not in (None, base.dim()) or (given or base.key_dtype()) != base.key_dtype():
        raise ValueError(f"the base has {base.key_dtype().name} keys and rows of {base.dim()}")
    return {"dim": base.dim(), "key_dtype": base.key_dtype()}


class MutableEmbedding(SavesChildren, Packable, Trackable):
    """Float32 vectors by key, of which only those that training touches are held.

    A `tf.train.Checkpoint` saves and restores those rows with their optimizer's state.

    Args:
        base: The other rows: a CheckpointTensor, whose keys are its row numbers, a table of
            vectors, or the path of a packed table. It is never changed. Without one, the table
            starts empty.
        optimizer: A Keras SGD, Adagrad or Adam, which is read for its settings and schedule.
        dim: The width of a row. It is needed only without a base.
        key_dtype: string, int32 or int64. By default it is the base's, or else int64.
        initializer: What an unknown key reads as: a constant, uniform or normal Keras initializer.
        seed: With the key, it fixes a random initial row. By default it is the initializer's, or 0.
        memory_limit: Past so many bytes on a device, changed rows move to scratch files. By
            default, the limit follows from the memory that the process may use.
        directory: Where those files go. By default it is TMPDIR.
        devices: Parameter servers to spread the keys over. Each opens the base by its path.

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
    ) -> None:
        if is_v1_graph():
            raise ValueError("a MutableEmbedding needs eager mode or tf.function, not a v1 graph")
        if memory_limit is not None and memory_limit < 0:
            raise ValueError(f"memory_limit cannot be negative; got {memory_limit}")
        if isinstance(devices, str) or (devices is not None and not len(devices)):
            raise ValueError(f"devices must be a list of at least one name; got {devices!r}")
        self._directory = None if directory is None else os.fsdecode(path_argument(directory))
        if self._directory is not None:
            os.makedirs(self._directory, exist_ok=True)
        with run_now():
            self._optimizer = (
                optimizer if isinstance(optimizer, RowOptimizer) else RowOptimizer.of(optimizer)
            )
            self._initial = {"initializer": keras.initializers.get(initializer), "seed": seed}
            rules = self._optimizer.attributes() | initial_attributes(initializer, seed)
            self._base = Base.of(base, self._directory)
            frozen = rules | _layout(self._base, dim, key_dtype)
            limit = {
                "memory_limit": -1 if memory_limit is None else int(memory_limit),
                "directory": os.fsencode(self._directory or ""),
            }
            self._shards = Shards(devices, self._base, frozen | limit)
        # A strong reference would keep the rows until the next garbage collection.
        live: Any = weakref.ref(self)
        saving = Copy(
            lambda prefix: pack(live(), prefix),
            functools.partial(FrozenSource, frozen),
            lambda: live()._version(),
        )
        for shard in self._shards.resources:
            shard.saving = saving

    @property
    def dim(self) -> int:
        return int(self._shards.attributes["dim"])

    @property
    def key_dtype(self) -> tf.DType:
        return self._shards.attributes["key_dtype"]

    def size(self) -> tf.Tensor:
        """The number of keys, those of the base included."""
        counts = self._shards.counts()
        return counts[0].base + tf.add_n([part.added for part in counts])

    def lookup(self, keys: Ids) -> Any:
        """The rows of dense, ragged or sparse keys. An unknown key reads as its initial row."""
        return map_values(lambda dense: self._shards.lookup(self._as_keys(dense)), keys)

    def pool(self, keys: Ids, weights: Any = None, combiner: str = "sum") -> Any:
        """Combines the rows of each bag of keys, as `CheckpointTensor.pool` does."""
        check_choice("combiner", combiner, COMBINERS)
        keys = map_values(self._as_keys, keys)
        return pool_last_axis(lambda bags: self._pool(bags, combiner)[0], keys, weights, tf.float32)

    def apply_gradients(self, keys: Ids, gradients: Any) -> None:
        """Takes one step, with a gradient for each key. Those of equal keys are summed first."""
        keys, rows = self._with_rows(keys, gradients)
        self._apply(RowGradients.of_rows(keys, rows, self.dim))

    def assign(self, keys: Ids, rows: Any) -> None:
        """Sets rows, and adds keys that are new. Their optimizer's state stays as it is."""
        for part in self._shards.deal(*self._with_rows(keys, rows)):
            ops.ckpt_embedding_assign(*part)

    def remove(self, keys: Ids) -> None:
        """Makes keys unknown again, also those of the base."""
        for part in self._shards.deal(tf.reshape(self._as_keys(_flat(keys)), [-1])):
            ops.ckpt_embedding_remove(*part)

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
        if not tf.executing_eagerly():
            raise ValueError(
                "save runs eagerly; inside a tf.function, use tf.train.Checkpoint.write"
            )
        path, base = path_argument(prefix), self._base
        try:
            loss = self._write(path, copy_base or bool(base and base.scratch))
        except tf.errors.AlreadyExistsError as error:
            raise ValueError(error.message.partition("}} ")[2].rpartition(" [Op:")[0]) from None
        if loss:
            warnings.warn(
                f"the changed rows are saved, but {os.fsdecode(path)!r} opens only with a copy of "
                f"its base, as `base` of MutableEmbedding.load: {loss}",
                stacklevel=2,
            )
        return os.fsdecode(path)

    @classmethod
    def load(
        cls, prefix: Path, base: Any = None, *, optimizer: Any = None, **placement: Any
    ) -> Self:
        """Resumes from a delta, with its optimizer's state and step.

        Args:
            prefix: What `save` wrote.
            base: The same base, if it has moved. Any other is refused.
            optimizer: One of the same kind, in place of the saved settings.
            placement: `memory_limit`, `directory` and `devices`.
        """
        path = path_argument(prefix)
        text, keys, values = (part.numpy() for part in ops.ckpt_describe_delta(path))
        if not text:
            raise ValueError(f"{to_json(path)!r} is not a delta; MutableEmbedding.save writes one")
        settings = json.loads(text)
        if base is None and values:
            base = Base.at(CheckpointReader._of_handle(ops.ckpt_open_base(path)), keys, values)
        elif isinstance(base, str | bytes | os.PathLike) and values not in (b"", b"values"):
            base = Base.at(base, keys, values)
        if optimizer is None and settings["optimizer"] is None:
            raise ValueError("the optimizer's schedule could not be saved, so pass `optimizer`")
        embedding = cls(
            base,
            optimizer=RowOptimizer.of(optimizer or settings["optimizer"], settings["first_step"]),
            **{name: settings[name] for name in ("dim", "key_dtype", "initializer", "seed")},
            **placement,
        )
        embedding._shards.restore([path])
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

    def _pool(self, bags: Bags, combiner: str, padded: tf.Tensor | None = None) -> Any:
        """The vectors and the divisors. Keys that are `padded` are left out."""
        vectors = self._shards.lookup(tf.reshape(bags.ids, [-1]))
        places = tf.reshape(tf.range(tf.size(bags.ids, tf.int64)), tf.shape(bags.ids))
        places = tf.ensure_shape(
            places if padded is None else tf.where(padded, tf.constant(-1, tf.int64), places),
            bags.ids.shape,
        )
        return ops.ckpt_pool_vectors(vectors, places, bags.splits, bags.weights, combiner=combiner)

    def _apply(self, gradients: RowGradients) -> None:
        shards = self._shards
        rate = self._optimizer.learning_rate(
            lambda: ops.ckpt_embedding_counts(shards.handles[0]).steps
        )
        for handle, keys, picks, shares in shards.deal(
            gradients.keys, gradients.picks, gradients.shares
        ):
            rows = gradients.rows
            if len(shards.handles) > 1:
                needed, picks = tf.unique(picks, tf.int64)
                rows = tf.gather(rows, needed)
            ops.ckpt_embedding_apply(handle, keys, rows, picks, shares, rate)

    def _follow(self, optimizer: Any) -> bool:
        """Takes the learning rate from another optimizer, unless that differs in more."""
        if optimizer is not self._optimizer.keras_optimizer:
            with run_now():
                successor = self._optimizer.succeeded_by(
                    optimizer, int(self._shards.counts()[0].steps)
                )
            if successor is None:
                return False
            self._optimizer = successor
        return True

    def _settings(self) -> dict[str, Any]:
        try:
            optimizer = self._optimizer.json()
        except NotImplementedError:
            optimizer = {"optimizer": None, "first_step": self._optimizer.first_step}
        initial = self._initial | {
            "initializer": keras.initializers.serialize(self._initial["initializer"])
        }
        return {"dim": self.dim, "key_dtype": self.key_dtype.name, **initial, **optimizer}

    def _in_one_shard(self, prefix: bytes) -> tf.Tensor:
        """Every server can reach the destination, and perhaps nothing else."""
        if len((shards := self._shards).handles) > 1:
            tf.io.gfile.makedirs(folder := os.path.dirname(prefix))
            with ScratchDirectory(folder) as parts:
                written = shards.write_parts(lambda number: os.fsencode(f"{parts}/{number}"))
                self._version()  # Waits for the servers.
                (shards := Shards(None, self._base, shards.attributes)).restore(written)
        return shards.handles[0]

    def _write(self, prefix: bytes, copy_base: bool) -> str:
        """Returns why the delta does not open by itself, if the base's bytes are lost."""
        identity, settings = self._base.identity if self._base else "", self._settings()
        loss = ops.ckpt_save_delta(
            self._in_one_shard(prefix), prefix, identity, json.dumps(settings), copy_base=copy_base
        )
        return os.fsdecode(loss.numpy())

    def _write_rows(self, prefix: bytes) -> None:
        """The changed rows alone, to be restored into an embedding that has the base."""
        handle, settings = self._in_one_shard(prefix), json.dumps(self._settings())
        ops.ckpt_embedding_save(handle, prefix, described(self._base), settings)

    @contextlib.contextmanager
    def _merged(self) -> Iterator[CheckpointInitializer]:
        with ScratchDirectory(self._directory) as scratch:
            if loss := self._write(prefix := os.fsencode(f"{scratch}/delta"), copy_base=False):
                raise tf.errors.DataLossError(None, None, loss)
            yield CheckpointInitializer(prefix, "keys", "values")

    def _version(self) -> tuple[int, ...]:
        return tuple(int(part.version) for part in self._shards.counts())

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        return {f"shard_{number}": shard for number, shard in enumerate(self._shards.resources)}

    def _checkpointed_children(self) -> dict[str, Any]:
        return {"rows": self._shards}


def _flat(values: Any) -> Any:
    if isinstance(values, tf.RaggedTensor):
        return values.flat_values
    return values.values if isinstance(values, tf.SparseTensor) else values
