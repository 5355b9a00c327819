"""The read-only rows under a table of any keys, which are always tensors of a checkpoint."""

import os
import weakref
from dataclasses import dataclass, replace
from typing import Any, Self

import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import CheckpointReader, as_reader
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.stored_json import Json, from_json, to_json
from tensorflow_ckpt_ops._tables.initializers import CheckpointInitializer
from tensorflow_ckpt_ops._tables.packed import pack
from tensorflow_ckpt_ops._tables.table import StaticHashTable
from tfckpt._drafts import ScratchDirectory, is_scratch

# By identity, so that a clone of a layer needs no file that may be gone.
_OPEN: "weakref.WeakValueDictionary[str, Base]" = weakref.WeakValueDictionary()


def _identity(reader: CheckpointReader, keys: bytes, values: bytes, recipe: str) -> str:
    parts = [
        ops.ckpt_identify_tensor(reader.handle, name, recipe=recipe).numpy()
        for name in (keys, values)
        if name
    ]
    return b"".join(parts).decode()


@dataclass(frozen=True, eq=False)
class Base:
    reader: CheckpointReader
    path: bytes
    keys: bytes
    """Empty where the keys are the row numbers."""
    values: bytes
    identity: str
    """As in DeltaBase, in cc/checkpoint/chain.h."""
    earlier_identities: tuple[str, ...] = ()
    """Those of the bases that it is a copy of."""
    scratch: ScratchDirectory | None = None

    @classmethod
    def at(cls, path: Any, keys: bytes, values: bytes, **others: Any) -> Self:
        reader = CheckpointReader._of_handle(as_reader(path).handle)
        identity = _identity(reader, keys, values, "default")
        base = cls(reader, reader._path, keys, values, identity, **others)
        _OPEN[base.identity] = base
        return base

    @classmethod
    def packed_at(cls, path: Any, **others: Any) -> Self:
        reader = as_reader(path)
        values = ops.ckpt_successor_name(reader.handle, "", role="values").numpy()
        keys = b"keys" if values and "keys" in reader.names() else b""
        return cls.at(
            reader, keys, values or bytes(ops.ckpt_describe(reader.handle, "")[0].numpy()), **others
        )

    @classmethod
    def of(cls, given: Any, directory: str | None) -> "Base | None":
        """Rows that are not just tensors of a checkpoint are packed under `directory` first."""
        if given is None or isinstance(given, Base):
            return given
        if not (
            isinstance(given, CheckpointTensor | StaticHashTable) or hasattr(given, "initialize")
        ):
            return cls.packed_at(given)
        if isinstance(given, CheckpointTensor | StaticHashTable):
            try:
                is_table = isinstance(given, StaticHashTable)
                handle, keys, values = ops.ckpt_stored_source(
                    given.resource_handle, is_table=is_table
                )
                return cls.at(CheckpointReader._of_handle(handle), keys.numpy(), values.numpy())
            except tf.errors.NotFoundError:
                pass
        scratch = ScratchDirectory(directory)
        pack(given, prefix := os.path.join(scratch.path, "base"))
        return cls.packed_at(prefix, scratch=scratch)

    @classmethod
    def find(cls, stored: Json, exactly: bool = False) -> "Base | None":
        """The base that `json` described, if it is open already or still at its path.

        With `exactly`, it is not found by an identity of format 2, which sampled large files.
        """
        found = cls._with_identity(from_json(stored["path"]), stored, exactly)
        found = found or _OPEN.get(stored["identity"])
        return found and replace(
            found, earlier_identities=tuple(stored.get("earlier_identities", ()))
        )

    @classmethod
    def _with_identity(cls, path: bytes, stored: Json, exactly: bool = False) -> "Base | None":
        if cls._is_temporary(path):
            return None
        errors = tf.errors
        try:
            reader = CheckpointReader(path, stored.get("verify", True))
            base = cls.at(reader, from_json(stored["keys"]), from_json(stored["values"]))
            recipes = ["default"] if exactly else ["default", "samples", "every_byte"]
            known = (_identity(reader, base.keys, base.values, recipe) for recipe in recipes)
            return base if stored["identity"] in known else None
        except (
            errors.NotFoundError,
            errors.DataLossError,
            errors.InvalidArgumentError,
            errors.FailedPreconditionError,
        ):
            return None

    @staticmethod
    def _is_temporary(path: bytes) -> bool:
        return is_scratch(os.path.dirname(path))

    @classmethod
    def was_temporary(cls, stored: Json | None) -> bool:
        return stored is not None and cls._is_temporary(from_json(stored["path"]))

    def json(self) -> Json:
        names = {
            name: to_json(getattr(self, name)) for name in ("path", "keys", "values", "identity")
        }
        unchecked = {} if self.reader._verifies else {"verify": False}
        return names | unchecked | {"earlier_identities": list(self.earlier_identities)}

    @property
    def identities(self) -> tuple[str, ...]:
        return self.identity, *self.earlier_identities

    def key_dtype(self) -> tf.DType:
        return self.reader.spec(self.keys).dtype if self.keys else tf.int64

    def dim(self) -> int:
        spec = self.reader.spec(self.values)
        if spec.shape.rank != 2 or spec.dtype == tf.string:
            raise ValueError(
                f"a base must be a matrix of numbers, not {spec.dtype.name} of shape {spec.shape}"
            )
        return int(spec.shape[1])

    def is_on_disk(self) -> bool:
        """Whether a later process will find it at its path."""
        return self._with_identity(self.path, self.json()) is not None

    def write(self, prefix: Any) -> None:
        """Copies the rows that are open, whatever is at the path by now."""
        pack(
            CheckpointInitializer(self.reader, self.keys, self.values)
            if self.keys
            else self.reader[self.values],
            prefix,
        )
