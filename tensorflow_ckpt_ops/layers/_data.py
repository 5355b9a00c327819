"""The data that a layer serves: opening it, and its files in a `.keras` archive."""

import json
import os
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.graphs import run_now
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving import gate
from tensorflow_ckpt_ops._saving.files import take_files
from tensorflow_ckpt_ops._saving.saving import Copy, SavedResource
from tensorflow_ckpt_ops._saving.source import CheckpointFiles
from tensorflow_ckpt_ops._tables.table import StaticHashTable
from tensorflow_ckpt_ops._vocabulary.numbering import Numbering
from tensorflow_ckpt_ops.layers._source import LayerSource
from tfckpt._drafts import ScratchDirectory

_FACTS_FILE = "facts.json"


@dataclass(eq=False)
class LayerData:
    """A tensor, a table or both. A layer shares them with its clones."""

    source: LayerSource
    rows: CheckpointTensor | None
    table: StaticHashTable | None
    directory: ScratchDirectory | None = None
    """Holds the files of data that came from a saved model."""
    _reloading: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def open(cls, source: LayerSource, by_reference: bool) -> Self:
        """Fails if a pinned source is gone or different. A table's misses are -1 or ""."""
        rows = table = None
        with run_now():
            if source.rows is not None:
                rows = CheckpointTensor._from_source(source.rows, None, by_reference)
                source = replace(source, rows=source.rows.released())
            if source.table is not None:
                default = "" if source.table.value_dtype == tf.string else -1
                table, pinned = StaticHashTable._from_source(source.table, default, by_reference)
                source = replace(source, table=pinned)
        return cls(source, rows, table)

    @classmethod
    def open_new(cls, source: LayerSource, by_reference: bool) -> Self:
        """The same for a source whose files are still held open, which gets its identity."""
        data = cls.open(source, by_reference)
        # Only filling pins a text file.
        table = source.table if source.table and source.table.is_pinned else data.source.table
        parts = [part for part in (source.rows, table) if part is not None]
        contents = ([part.contents(recipe) for part in parts] for recipe in ("samples", "default"))
        return replace(data, source=data.source.adding_to_identity(*contents))

    def numbered(self, numbering: Numbering, **facts: Any) -> Self:
        source = replace(self.source, numbering=numbering, **facts)
        return replace(self, source=source.adding_to_identity(numbering, numbering))

    def pinned(self) -> tuple[CheckpointTensor | None, StaticHashTable | None]:
        """The rows and the table of one instant, whatever is reloaded while they are used."""
        if self.rows is None or self.table is None:
            return self.rows, self.table
        rows, table = ops.ckpt_pin(self.rows.handle, self.table.resource_handle)
        return self.rows._through(rows), self.table._through(table)

    def switch_to(self, fresh: Self, source: LayerSource) -> None:
        """Serves the parts that `fresh` has, at one instant. `source` describes the result."""
        pairs = [(getattr(self, name), getattr(fresh, name)) for name in ("rows", "table")]
        handles = [
            [] if pair[1] is None else [part.resource_handle] for pair in pairs for part in pair
        ]
        with gate.switching(), self._reloading:
            ops.ckpt_replace(*handles)
            if self.rows is not None and fresh.rows is not None:
                self.rows._describe(fresh.rows.shape, self.rows.dtype)
            for old, new in pairs:
                if new is not None and not isinstance(new._saving, Copy):
                    old._saving = new._saving
            self.source = source
            if len(fresh.parts()) == len(self.parts()):
                self.directory = None

    def parts(self) -> dict[str, SavedResource]:
        return {name: getattr(self, name) for name in self.source.part_names()}

    def save(self, directory: str) -> None:
        with self._reloading:
            for name, part in self.parts().items():
                assert isinstance(part._saving, Copy)
                part._saving.write(os.path.join(directory, name))
            facts = {**self.source.facts_json(), "sources": self.source.sources_json()}
        Path(directory, _FACTS_FILE).write_text(json.dumps(facts))

    @classmethod
    def load(cls, source: LayerSource, directory: str | None, from_config: bool) -> Self:
        """Opens what `save` wrote."""
        if directory is None:
            raise FileNotFoundError("the saved model lacks the layer's files")
        scratch, copies = ScratchDirectory(), {}
        # A model's own __init__ may have made the layer from a source that has since changed.
        facts = json.loads(Path(directory, _FACTS_FILE).read_text())
        saved = LayerSource.parse(facts.get("sources", source.sources_json()), facts)
        for name in source.part_names():
            prefix = os.path.join(scratch.path, name)
            take_files(os.path.join(directory, name), prefix)
            like = getattr(getattr(saved, name), "files", CheckpointFiles(b""))
            with run_now():
                copies[name] = CheckpointReader(prefix, like.verify, like.mmap)._files()
        data = cls.open(saved.copied_to(copies), by_reference=False)
        # The copy goes with this object, so a config names the first source, if that is known.
        known = saved.is_pinned and ("sources" in facts or from_config)
        return replace(data, source=saved if known else data.source, directory=scratch)
