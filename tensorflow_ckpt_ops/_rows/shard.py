"""The resource that holds a store's rows on one device."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import tensorflow as tf

from tensorflow_ckpt_ops._private.trackable import Resource, in_save_context
from tensorflow_ckpt_ops._rows.base import Base
from tensorflow_ckpt_ops._runtime.graphs import Path, graph_shared_name, path_argument
from tensorflow_ckpt_ops._runtime.handle_data import set_handle_shape_and_type
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.saving import Copy
from tensorflow_ckpt_ops._saving.source import CheckpointFiles


@dataclass(frozen=True)
class Placement:
    """Where changed rows are held. The fields are MutableEmbedding's arguments."""

    memory_limit: int | None = None
    directory: str | None = None
    devices: Sequence[str] | None = None

    @classmethod
    def of(
        cls,
        memory_limit: int | None = None,
        directory: Path | None = None,
        devices: Sequence[str] | None = None,
    ) -> Self:
        if memory_limit is not None and memory_limit < 0:
            raise ValueError(f"memory_limit cannot be negative; got {memory_limit}")
        if isinstance(devices, str) or (devices is not None and not len(devices)):
            raise ValueError(f"devices must be a list of at least one name; got {devices!r}")
        folder = os.fsdecode(path_argument(directory)) if directory else None
        if folder is not None:
            os.makedirs(folder, exist_ok=True)
        return cls(memory_limit, folder, devices and tuple(devices))

    def attributes(self) -> dict[str, Any]:
        return {
            "memory_limit": -1 if self.memory_limit is None else int(self.memory_limit),
            "directory": os.fsencode(self.directory or ""),
        }


@dataclass(frozen=True)
class FrozenSource:
    """A packed copy of a store's values, which a loaded SavedModel opens as its base."""

    attributes: dict[str, Any]
    slots: dict[int, dict[str, Any]]
    """How each of the other columns starts."""
    files: CheckpointFiles

    def fill(self, handle: tf.Tensor) -> Any:
        op = ops.ckpt_open_embedding(
            handle, [self.files.open()], "keys", "values", **self.attributes
        )
        for column, start in self.slots.items():
            op = ops.ckpt_embedding_set_column(handle, [], "", "", column=column, **start)
        return op


class Shard(Resource):
    saving: Copy

    def __init__(self, device: str | None, base: Base | None, attributes: dict[str, Any]) -> None:
        super().__init__()
        self._place = device
        with tf.device(device or "CPU:0"):
            self._adopt(handle := self._create_resource())
            ops.ckpt_open_embedding(handle, *self.inputs_for(base), **attributes)
        # As a table's, which keeps autodiff from taking it for a variable.
        specs = tf.TensorSpec([], attributes["key_dtype"]), tf.TensorSpec([attributes["dim"]])
        set_handle_shape_and_type(handle, specs)

    def inputs_for(self, base: Base | None) -> tuple[list[tf.Tensor], bytes, bytes]:
        """Another device opens the base by its path."""
        if base is None:
            return [], b"", b""
        if self._place is None:
            return [base.reader.handle], base.keys, base.values
        with tf.device(self._place):
            return [base.reader._files().released().open()], base.keys, base.values

    def _create_resource(self) -> tf.Tensor:
        return ops.ckpt_mutable_embedding(shared_name=graph_shared_name())

    def _initialize(self) -> Any:
        return self.saving.fill(self.resource_handle) if in_save_context() else tf.no_op()

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        return self.saving._saved_children(cache)
