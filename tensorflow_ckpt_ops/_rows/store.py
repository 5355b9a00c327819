"""RowStore: the rows of one table and of its optimizers' slots, as the kernels hold them."""

import collections
import contextlib
import itertools
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._rows.base import Base
from tensorflow_ckpt_ops._rows.gradients import RowGradients
from tensorflow_ckpt_ops._rows.initial import Initial
from tensorflow_ckpt_ops._rows.shard import FrozenSource, Placement, Shard
from tensorflow_ckpt_ops._rows.tenure import Tenure
from tensorflow_ckpt_ops._runtime.graphs import run_now
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._runtime.lowering import stand_ins
from tensorflow_ckpt_ops._saving.saving import Copy
from tensorflow_ckpt_ops._serving.bags import Bags
from tensorflow_ckpt_ops._serving.servers import servers_of_new_table
from tensorflow_ckpt_ops._tables.initializers import CheckpointInitializer
from tensorflow_ckpt_ops._tables.packed import Packable, pack
from tfckpt._drafts import ScratchDirectory

VALUES = 0


def reader_for_binding(path: Any, verify: bool = True) -> CheckpointReader:
    """An op's resources must lie on one device, whichever the model is being put on."""
    with tf.device("CPU:0"):
        return CheckpointReader(path, verify)


@dataclass(frozen=True)
class Layout:
    dim: int
    key_dtype: tf.DType = tf.int64
    rows: int = -1
    """A closed store's keys are the numbers below this. An open one has -1, and takes any key."""
    dtype: tf.DType = tf.float32
    """What a closed store serves. It holds float32."""


@dataclass(frozen=True)
class Saved:
    """What a delta holds: the values of the first column, and the others as their state."""

    columns: tuple[int, ...] = (VALUES,)
    rule: int = -1
    """Which formula that state belongs to, or -1 without one."""
    has_ages: bool = False
    """Whether it says when each row was last updated. One with a rule does in any case."""


class RowStore(Packable):
    """Columns of vectors by key, on one device or spread over several.

    Each column lies on a base or an initializer, and only the keys that were touched take room.
    cc/training/mutable_rows.h has the contracts.
    """

    def __init__(
        self,
        layout: Layout,
        initial: Initial,
        base: Base | None = None,
        placement: Placement | None = None,
        tenure: Tenure | None = None,
    ) -> None:
        placement, self.tenure = placement or Placement(), tenure or Tenure()
        self.layout, self.base, self.placement = layout, base, placement
        self.servers = servers_of_new_table()
        """Those that serve the stored values, in place of this process."""
        attributes = vars(layout) | initial | placement.attributes() | self.tenure.attributes()
        devices: Sequence[str | None] = placement.devices or [None]
        self.shards = [Shard(device, base, attributes) for device in devices]
        self.handles = [shard.resource_handle for shard in self.shards]
        self.tensor: CheckpointTensor | None = None
        """The values of a closed store."""
        self.copy_of = () if base is None else base.identities
        """The identities of the bases that a delta may name in place of this one's."""
        self.traced_writes: collections.Counter[int] = collections.Counter()
        """How many changes each thread has put into graphs."""
        self._slots: dict[int, dict[str, Any]] = {}
        self._unused: list[int] = []
        self._numbers = itertools.count(VALUES + 1)
        if layout.rows >= 0:
            self.tensor = CheckpointTensor(self.handles[0], [layout.rows, layout.dim], layout.dtype)
        # A strong reference would keep the rows until the next garbage collection.
        live: Any = weakref.ref(self)
        saving = Copy(
            lambda prefix: pack(live(), prefix),
            lambda files: FrozenSource(live().attributes(), live()._slots, files),
            lambda: tuple(int(part.version) for part in live().counts()),
        )
        for shard in self.shards:
            shard.saving = saving

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.layout.rows, 0), self.layout.dim

    def initial(self, column: int = VALUES) -> Initial:
        """It is asked for each time, since a delta that is restored brings its own."""
        with run_now():
            numbers = ops.ckpt_embedding_describe(self.handles[0], column=column)
        kind, offset, scale, seed = (number.numpy() for number in numbers)
        return {
            "initializer": kind.decode(),
            "offset": float(offset),
            "scale": float(scale),
            "initial_seed": int(seed),
        }

    def attributes(self) -> dict[str, Any]:
        return vars(self.layout) | self.initial() | self.tenure.attributes()

    def width(self, column: int) -> int:
        return int(self._slots.get(column, {}).get("width", self.layout.dim))

    def counts(self) -> list[Any]:
        return [ops.ckpt_embedding_counts(handle) for handle in self.handles]

    def steps(self) -> tf.Tensor:
        return ops.ckpt_embedding_counts(self.handles[0]).steps

    def _deal(self, keys: tf.Tensor, *others: tf.Tensor) -> Iterator[tuple[tf.Tensor, ...]]:
        """Each shard's handle, with its part of the flat keys and of what goes with them.

        Shard::Has in cc/training/mutable_rows_saving.cc deals in the same way.
        """
        keys = keys if keys.dtype == tf.string else tf.cast(keys, self.layout.key_dtype)
        if (count := len(self.handles)) == 1:
            return iter([(self.handles[0], keys, *others)])
        owners = (
            tf.strings.to_hash_bucket_fast(keys, count) if keys.dtype == tf.string else keys % count
        )
        parts = [
            tf.dynamic_partition(part, tf.cast(owners, tf.int32), count) for part in (keys, *others)
        ]
        return zip(self.handles, *parts, strict=True)

    def lookup(self, keys: tf.Tensor, column: int = VALUES) -> tf.Tensor:
        if (stock := stand_ins()) is not None:
            return stock.trained_rows(self, keys)
        options = {"dim": (width := self.width(column)), "column": column}
        if len(self.handles) == 1:
            return ops.ckpt_embedding_lookup(*next(self._deal(keys)), **options)
        dealt = list(self._deal(tf.reshape(keys, [-1]), tf.range(tf.size(keys))))
        rows = tf.dynamic_stitch(
            [places for _, _, places in dealt],
            [ops.ckpt_embedding_lookup(handle, part, **options) for handle, part, _ in dealt],
        )
        rows = tf.reshape(rows, tf.concat([tf.shape(keys), [width]], 0))
        return tf.ensure_shape(rows, keys.shape.concatenate([width]))

    def pool(self, bags: Bags, combiner: str, kept: tf.Tensor | None = None) -> Any:
        """The vectors and the divisors. Keys that are not `kept` are left out."""
        vectors = self.lookup(tf.reshape(bags.ids, [-1]))
        places = tf.reshape(tf.range(tf.size(bags.ids, tf.int64)), tf.shape(bags.ids))
        places = places if kept is None else tf.where(kept, places, tf.constant(-1, tf.int64))
        places = tf.ensure_shape(places, bags.ids.shape)
        return ops.ckpt_pool_vectors(vectors, places, bags.splits, bags.weights, combiner=combiner)

    def touched_keys(self) -> tf.Tensor:
        dtype = self.layout.key_dtype
        keys = tf.concat([ops.ckpt_embedding_touched_keys(each, dtype) for each in self.handles], 0)
        return keys if dtype == tf.string else tf.cast(keys, tf.int64)

    def _note_write(self) -> None:
        self.traced_writes[threading.get_ident()] += not tf.executing_eagerly()

    def assign(
        self, keys: tf.Tensor, rows: tf.Tensor, column: int = VALUES, within_step: bool = False
    ) -> None:
        self._note_write()
        for part in self._deal(keys, tf.cast(rows, tf.float32)):
            ops.ckpt_embedding_assign(*part, column=column, within_step=within_step)

    def admitted(self, gradients: RowGradients) -> RowGradients:
        """Counts the sightings of unknown keys, and leaves out those that may not join yet."""
        if self.tenure.min_count == 1:
            return gradients
        trains = ops.ckpt_embedding_admit(*next(self._deal(gradients.keys)))
        return gradients.selected(tf.where(trains)[:, 0])

    def count_step(self) -> None:
        """For a step that was not the kernel's."""
        none = tf.constant([], self.layout.key_dtype), tf.zeros([0, self.layout.dim])
        for handle in self.handles:
            ops.ckpt_embedding_assign(handle, *none, counts_as_step=True)

    def remove(self, keys: tf.Tensor) -> None:
        for part in self._deal(keys):
            ops.ckpt_embedding_remove(*part)

    def step(self, gradients: RowGradients, rate: Any, iterations: Any, **rule: Any) -> None:
        """`rule` has the attributes of Ckpt>EmbeddingStep."""
        self._note_write()
        numbers = tf.cast(rate, tf.float32), tf.cast(iterations, tf.int64)
        if len(self.handles) == 1 and gradients.picks is None:
            none = tf.constant([], tf.int64), tf.constant([], tf.float32)
            ((handle, keys),) = self._deal(gradients.keys)
            ops.ckpt_embedding_step(handle, keys, gradients.rows, *none, *numbers, **rule)
            return
        all_keys, all_rows, *rest = gradients.picked()
        for handle, keys, picks, shares in self._deal(all_keys, *rest):
            rows = all_rows
            if len(self.handles) > 1:
                needed, picks = tf.unique(picks, tf.int64)
                rows = tf.gather(rows, needed)
            ops.ckpt_embedding_step(handle, keys, rows, picks, shares, *numbers, **rule)

    def rearrange(self, **changes: Any) -> None:
        """Takes the attributes of Ckpt>EmbeddingSetColumn."""
        for handle in self.handles:
            ops.ckpt_embedding_set_column(handle, [], "", "", **changes)
        self.note_size()

    def add_column(self, user: object, start: dict[str, Any]) -> int:
        """It lasts as long as `user`. `start` is an Initial, or names a column to be `like`."""
        dropped = [self._unused.pop() for _ in list(self._unused)]
        self.rearrange(column=(column := next(self._numbers)), dropped=dropped, **start)
        self._slots = {n: s for n, s in self._slots.items() if n not in dropped} | {column: start}
        weakref.finalize(user, self._unused.append, column)
        return column

    def bind(self, column: int, reader: CheckpointReader, name: Any) -> None:
        """Makes a closed store's column a stored matrix, whose number of rows it takes."""
        rows, initial = reader.spec(name).shape[0], self.initial(column)
        start = initial | {"column": column, "rows": rows, "width": self.width(column)}
        ops.ckpt_embedding_set_column(self.handles[0], [reader.handle], "", name, **start)
        self.copy_of = () if column == VALUES else self.copy_of
        self.note_size()

    def rebase(self, base: Base) -> None:
        """Gives an open store, in which nothing has changed yet, the base that it was made for."""
        initial = self.initial()
        for shard in self.shards:
            inputs = shard.inputs_for(base)
            ops.ckpt_embedding_set_column(shard.resource_handle, *inputs, column=VALUES, **initial)
        for column, start in self._slots.items():
            self.rearrange(column=column, **start)
        self.base, self.copy_of = base, base.identities

    def note_size(self) -> None:
        if self.tensor is not None and tf.executing_eagerly():
            self.layout = replace(self.layout, rows=int(self.counts()[0].base))
            self.tensor._describe(self.shape, self.layout.dtype)

    def blank(self, based: bool = True) -> "RowStore":
        return RowStore(self.layout, {}, self.base if based else None, self.placement)

    def take_column(self, column: int, source: "RowStore", its_column: int) -> None:
        """Makes a column what one of another open store is, and leaves the others."""
        with ScratchDirectory(self.placement.directory) as scratch:
            prefix = os.fsencode(f"{scratch}/delta")
            source.save(prefix, Saved((its_column,), has_ages=self.tenure.evicts))
            steps = int(self.steps())
            self.restore([prefix], Saved((column,)))
            self.rearrange(steps=steps)

    def copy_from(self, source: "RowStore", columns: Sequence[int] = ()) -> None:
        """Becomes what `source` is now in these columns, or in all."""
        for target, handle in zip(self.handles, source.handles, strict=True):
            ops.ckpt_embedding_copy(target, handle, columns=list(columns))
        self._slots = self._slots or dict(source._slots)
        self.note_size()

    def save_shards(
        self, prefixes: Sequence[Any], saved: Saved, scope: str, **options: Any
    ) -> None:
        """Each shard writes a delta of its own, and keeps no base."""
        for number, handle in enumerate(self.handles):
            own = f"{scope}shard_{number}/"
            self._save(handle, prefixes[number], saved, scope=own, **options)

    @staticmethod
    def _save(
        handle: tf.Tensor,
        prefix: Any,
        saved: Saved,
        owner: Any = b"",
        settings: str = "",
        keep_base: str = "never",
        scope: str = "",
    ) -> Any:
        columns = {"columns": list(saved.columns), "rule": max(saved.rule, 0)}
        columns["resumes"] = saved.rule >= 0 or saved.has_ages
        return ops.ckpt_save_columns(
            handle, prefix, owner, settings, scope=scope, keep_base=keep_base, **columns
        )

    def blank_here(self, saved: Saved) -> "RowStore":
        """One with these columns, on this process's own device."""
        store = RowStore(self.layout, {}, self.base, replace(self.placement, devices=None))
        for column in set(saved.columns) - {VALUES}:
            store.rearrange(column=column, **self._slots[column])
        store._slots = dict(self._slots)
        return store

    def await_servers(self) -> None:
        """An op on a remote device returns before it has run."""
        for part in self.counts():
            part.steps.numpy()

    def in_one_piece(self, saved: Saved, folder: bytes) -> "RowStore":
        """Itself, or a copy of its shards. Every server must be able to reach the folder."""
        if len(self.handles) == 1:
            return self
        tf.io.gfile.makedirs(folder)
        with ScratchDirectory(folder) as parts:
            written = [os.fsencode(f"{parts}/{n}") for n in range(len(self.handles))]
            self.save_shards(written, saved, "")
            self.await_servers()
            (store := self.blank_here(saved)).restore(written, saved)
        return store

    def save(self, prefix: bytes, saved: Saved, **options: Any) -> tuple[str, list[bytes]]:
        """Writes one delta. The options and the results are Ckpt>SaveColumns's."""
        store = self.in_one_piece(saved, os.path.dirname(prefix))
        loss, kept = self._save(store.handles[0], prefix, saved, **options)
        return os.fsdecode(loss.numpy()), list(kept.numpy())

    def restore(self, paths: Any, saved: Saved, owner: Any = b"", **options: Any) -> None:
        """The options are Ckpt>RestoreColumns's. Only a closed store can take another base."""
        options |= {"columns": list(saved.columns), "rule": saved.rule}
        options = {"adopts_base": self.tensor is not None, "shards": len(self.handles)} | options
        copy_of = tf.constant(self.copy_of, tf.string)
        for number, handle in enumerate(self.handles):
            ops.ckpt_restore_columns(handle, paths, owner, copy_of, shard=number, **options)
        self.note_size()

    @contextlib.contextmanager
    def _merged(self) -> Iterator[CheckpointInitializer]:
        with ScratchDirectory(self.placement.directory) as scratch:
            prefix = os.fsencode(f"{scratch}/delta")
            if loss := self.save(prefix, Saved(), keep_base="if_gone")[0]:
                raise tf.errors.DataLossError(None, None, loss)
            yield CheckpointInitializer(prefix, "keys", "values")
