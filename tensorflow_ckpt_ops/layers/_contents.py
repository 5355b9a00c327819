"""The data that a layer serves, and the sources that it can be opened from again."""

import json
import os
import shutil
import weakref
from typing import Any, Self

import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.graphs import run_now
from tensorflow_ckpt_ops._saving import saved_model as _saving
from tensorflow_ckpt_ops._tables.recipes import RecipeInitializer
from tensorflow_ckpt_ops._tables.table import StaticHashTable

Sources = dict[str, Any]
"""JSON: "rows" has a tensor's path, fingerprint and name, and "table" has a recipe."""

_LIVE: "weakref.WeakValueDictionary[str, Contents]" = weakref.WeakValueDictionary()


def make_table(initializer: RecipeInitializer) -> StaticHashTable:
    """A table whose misses are -1, or whose caller gives the default."""
    return StaticHashTable(initializer, "" if initializer.value_dtype == tf.string else -1)


def _take_file(source: str, target: str) -> None:
    if not os.path.exists(source):
        raise FileNotFoundError(
            f"the saved model lacks the layer's file {os.path.basename(source)}"
        )
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


class Contents:
    """A tensor, a table or both. A layer shares them with its clones."""

    def __init__(
        self, sources: Sources, rows: CheckpointTensor | None, table: StaticHashTable | None
    ) -> None:
        self.sources = sources
        self.rows = rows
        self.table = table
        self._directory: _saving.ScratchDirectory | None = None

    @classmethod
    def open(cls, sources: Sources) -> Self:
        """Fails if a source is gone or different."""
        rows = table = None
        with run_now():
            if "rows" in sources:
                source = sources["rows"]
                rows = CheckpointReader._pinned(source["path"], source["fingerprint"])[
                    source["name"]
                ]
            if "table" in sources:
                table = make_table(RecipeInitializer(sources["table"]))
        return cls(sources, rows, table)

    @staticmethod
    def live(sources: Sources) -> "Contents | None":
        """What another layer of this process serves from these sources, which may be gone."""
        return _LIVE.get(json.dumps(sources, sort_keys=True))

    def share(self) -> None:
        _LIVE.setdefault(json.dumps(self.sources, sort_keys=True), self)

    def parts(self) -> dict[str, _saving.SavedResource]:
        return {
            name: part
            for name, part in [("rows", self.rows), ("table", self.table)]
            if part is not None
        }

    def save(self, directory: str) -> None:
        with _saving.reading_to_save():
            for name, part in self.parts().items():
                part._write(os.path.join(directory, name))

    @classmethod
    def load(cls, saved: Sources, directory: str | None) -> Self:
        """Opens what `save` wrote, from a copy: Keras deletes `directory` once it has loaded."""
        if directory is None:
            raise FileNotFoundError("the saved model lacks the layer's files")
        scratch = _saving.ScratchDirectory()
        sources: Sources = {}
        for name in sorted(saved.keys() & {"rows", "table"}):
            for suffix in _saving.SUFFIXES.values():
                _take_file(
                    os.path.join(directory, name + suffix),
                    os.path.join(scratch.path, name + suffix),
                )
            sources[name] = CheckpointReader(os.path.join(scratch.path, name))._identity()
        if "rows" in sources:
            sources["rows"]["name"] = "values"
        if "table" in sources:
            dtypes = {key: saved["table"]["attributes"][key] for key in ("Tkeys", "Tvalues")}
            sources["table"] |= {
                "keys": "keys",
                "values": ["values"],
                "ignore_keys": [],
                "stored_dtype": dtypes["Tkeys"],
                "attributes": dtypes,
            }
        contents = cls.open(sources)
        contents._directory = scratch
        return contents
