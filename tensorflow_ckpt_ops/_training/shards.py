"""The resources of a MutableEmbedding, one on each device, and which keys each has."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._private.trackable import (
    Resource,
    Trackable,
    in_save_context,
    register_checkpoint_saver,
)
from tensorflow_ckpt_ops._runtime.graphs import graph_shared_name
from tensorflow_ckpt_ops._runtime.handle_data import set_handle_shape_and_type
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._runtime.lowering import stand_ins
from tensorflow_ckpt_ops._saving.saving import Copy
from tensorflow_ckpt_ops._saving.source import CheckpointFiles
from tensorflow_ckpt_ops._saving.stored_json import PACKAGE
from tensorflow_ckpt_ops._training.base import Base, described

tf.no_gradient("Ckpt>EmbeddingLookup")


@dataclass(frozen=True)
class FrozenSource:
    """A packed copy of an embedding's rows, which a loaded SavedModel opens as its base."""

    attributes: dict[str, Any]
    files: CheckpointFiles

    def fill(self, handle: tf.Tensor) -> Any:
        return ops.ckpt_open_embedding(
            handle, [self.files.open()], "keys", "values", **self.attributes
        )


class Shard(Resource):
    saving: Copy

    def __init__(self, device: str | None, base: Base | None, attributes: dict[str, Any]) -> None:
        super().__init__()
        with tf.device(device or "CPU:0"):
            self._adopt(handle := self._create_resource())
            readers = []
            if base is not None:
                readers = [
                    base.reader.handle if device is None else base.reader._files().released().open()
                ]
            names = (b"", b"") if base is None else (base.keys, base.values)
            ops.ckpt_open_embedding(handle, readers, *names, **attributes)
        # As a table's, which keeps autodiff from taking it for a variable.
        specs = tf.TensorSpec([], attributes["key_dtype"]), tf.TensorSpec([attributes["dim"]])
        set_handle_shape_and_type(handle, specs)

    def _create_resource(self) -> tf.Tensor:
        return ops.ckpt_mutable_embedding(shared_name=graph_shared_name())

    def _initialize(self) -> Any:
        return self.saving.fill(self.resource_handle) if in_save_context() else tf.no_op()

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        return self.saving._saved_children(cache)


class Shards(Trackable):
    """A tf.train.Checkpoint streams this object's rows, through the saver below."""

    def __init__(
        self, devices: Sequence[str] | None, base: Base | None, attributes: dict[str, Any]
    ) -> None:
        self.base, self.attributes = base, attributes
        places: Sequence[str | None] = devices or [None]
        self.resources = [Shard(device, base, attributes) for device in places]
        self.handles = [shard.resource_handle for shard in self.resources]

    def deal(self, keys: tf.Tensor, *others: tf.Tensor) -> Iterator[tuple[tf.Tensor, ...]]:
        """Each shard's handle, with its part of the flat keys and of what goes with them.

        Shard::Has in cc/training/mutable_rows_saving.cc deals in the same way.
        """
        if (count := len(self.handles)) == 1:
            return iter([(self.handles[0], keys, *others)])
        owners = (
            tf.strings.to_hash_bucket_fast(keys, count) if keys.dtype == tf.string else keys % count
        )
        parts = [
            tf.dynamic_partition(part, tf.cast(owners, tf.int32), count) for part in (keys, *others)
        ]
        return zip(self.handles, *parts, strict=True)

    def lookup(self, keys: tf.Tensor) -> tf.Tensor:
        if (stock := stand_ins()) is not None:
            return stock.trained_rows(self, keys)
        dim = self.attributes["dim"]
        if len(self.handles) == 1:
            return ops.ckpt_embedding_lookup(self.handles[0], keys, dim=dim)
        dealt = list(self.deal(tf.reshape(keys, [-1]), tf.range(tf.size(keys))))
        rows = tf.dynamic_stitch(
            [places for _, _, places in dealt],
            [ops.ckpt_embedding_lookup(handle, part, dim=dim) for handle, part, _ in dealt],
        )
        rows = tf.reshape(rows, tf.concat([tf.shape(keys), [dim]], 0))
        return tf.ensure_shape(rows, keys.shape.concatenate([dim]))

    def counts(self) -> list[Any]:
        return [ops.ckpt_embedding_counts(handle) for handle in self.handles]

    def write_parts(self, prefix_of: Callable[[int], Any], scope: str = "") -> list[Any]:
        """Each shard writes a delta of its own. Returns their prefixes."""
        prefixes = [prefix_of(number) for number in range(len(self.handles))]
        for number, handle in enumerate(self.handles):
            own = f"{scope}shard_{number}/"
            ops.ckpt_embedding_save(handle, prefixes[number], described(self.base), "", scope=own)
        return prefixes

    def restore(self, paths: Any, scope: str = "") -> None:
        identities = [""] if self.base is None else list(self.base.identities)
        for number, handle in enumerate(self.handles):
            ops.ckpt_embedding_restore(
                handle, paths, identities, scope=scope, shard=number, shards=len(self.handles)
            )


def _save(trackables: dict[str, Shards], file_prefix: tf.Tensor) -> list[tf.Tensor]:
    prefixes = []
    for index, (name, shards) in enumerate(trackables.items()):

        def prefix_of(number: int, index: int = index) -> tf.Tensor:
            return tf.strings.join([file_prefix, f"_{index}_{number}"])

        prefixes += shards.write_parts(prefix_of, f"{name}/.ATTRIBUTES/")
    # The files are merged next, which must wait for them.
    written = [part.steps for shards in trackables.values() for part in shards.counts()]
    with tf.control_dependencies(written):
        return [tf.identity(prefix) for prefix in prefixes]


def _restore(trackables: dict[str, Shards], merged_prefix: tf.Tensor) -> None:
    for name, shards in trackables.items():
        shards.restore(tf.reshape(merged_prefix, [1]), f"{name}/.ATTRIBUTES/")


register_checkpoint_saver(
    PACKAGE, "MutableEmbedding", lambda item: isinstance(item, Shards), _save, _restore
)
