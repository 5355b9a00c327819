"""What a SavedModel keeps of a DiskVariable, so that the loaded model can be reloaded."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Self

import tensorflow as tf

from tensorflow_ckpt_ops._keras.reloading import later_rows
from tensorflow_ckpt_ops._keras.stored_weights import PackedDelta
from tensorflow_ckpt_ops._keras_files.later_rows import Origin
from tensorflow_ckpt_ops._private.trackable import RevivableResource, register_serializable
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving import gate
from tensorflow_ckpt_ops._saving.stored_json import PACKAGE, pack_state, unpack_state
from tfckpt._drafts import ScratchDirectory


@register_serializable(PACKAGE)
class SavedTable(RevivableResource):
    """A stock layer's table, as `saved_layers` gives it.

    It is a resource, since `export` keeps nothing else.
    """

    _REVIVED_WITH = ("rows",)

    def __init__(self, name: str, origin: Origin, rows: CheckpointTensor) -> None:
        super().__init__()
        self.name, self._origin, self._rows = name, origin, rows

    def __call__(self, ids: Any) -> Any:
        return self._rows.gather(ids)

    def prefetch(self) -> None:
        self._rows.prefetch()

    def reload(self, path: Any = None, *, same_vocabulary: bool = False) -> None:
        """As `DiskVariable.reload`."""
        served, fresh = self._rows, later_rows(self._rows, self._origin, path, same_vocabulary)
        with ScratchDirectory() as scratch:
            if isinstance(fresh, PackedDelta):
                fresh.matrix()._saving.write(prefix := f"{scratch}/rows")
                handle = ops.ckpt_tensor(ops.ckpt_reader(prefix), "", dtype=served.dtype)
            else:
                handle = fresh[0].tensor(fresh[1], served.dtype).handle
            with gate.switching():
                ops.ckpt_replace([served.handle], [handle], [], [])
                served._describe(ops.ckpt_shape(served.handle).numpy().tolist(), served.dtype)

    def _create_resource(self) -> tf.Tensor:
        return ops.ckpt_unbound_tensor(dtype=tf.float32)

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        return {"rows": self._rows}

    def _saved_state(self) -> str:
        return pack_state(name=self.name, origin=asdict(self._origin))

    @classmethod
    def _revive(cls, state: str, children: Mapping[str, Any]) -> Self:
        stored = unpack_state(state)
        return cls(stored["name"], Origin(**stored["origin"]), children["rows"])
