"""The data that a layer serves: opening it, and its files in a `.keras` archive."""

import json
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.graphs import run_now
from tensorflow_ckpt_ops._saving.files import SUFFIXES, ScratchDirectory
from tensorflow_ckpt_ops._saving.saving import Copy, SavedResource
from tensorflow_ckpt_ops._tables.table import StaticHashTable
from tensorflow_ckpt_ops.layers._source import LayerSource

_FACTS_FILE = "facts.json"


def _take_file(source: str, target: str) -> None:
    if not os.path.exists(source):
        raise FileNotFoundError(
            f"the saved model lacks the layer's file {os.path.basename(source)}"
        )
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


@dataclass(frozen=True, eq=False)
class LayerData:
    """A tensor, a table or both. A layer shares them with its clones."""

    source: LayerSource
    rows: CheckpointTensor | None
    table: StaticHashTable | None
    directory: ScratchDirectory | None = None
    """Holds the files of data that came from a saved model."""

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

    def parts(self) -> dict[str, SavedResource]:
        return {name: getattr(self, name) for name in self.source.part_names()}

    def save(self, directory: str) -> None:
        for name, part in self.parts().items():
            assert isinstance(part._saving, Copy)
            part._saving.write(os.path.join(directory, name))
        Path(directory, _FACTS_FILE).write_text(json.dumps(self.source.facts_json()))

    @classmethod
    def load(cls, source: LayerSource, directory: str | None) -> Self:
        """Opens what `save` wrote, from a copy: Keras deletes `directory` once it has loaded."""
        if directory is None:
            raise FileNotFoundError("the saved model lacks the layer's files")
        scratch, copies = ScratchDirectory(), {}
        for name in source.part_names():
            prefix = os.path.join(scratch.path, name)
            for suffix in SUFFIXES.values():
                _take_file(os.path.join(directory, name + suffix), prefix + suffix)
            with run_now():
                copies[name] = CheckpointReader(prefix)._files()
        # A model's own __init__ may have made the layer from a source that has since changed.
        facts = json.loads(Path(directory, _FACTS_FILE).read_text())
        saved = LayerSource.parse(source.sources_json(), facts).copied_to(copies)
        return replace(cls.open(saved, by_reference=False), directory=scratch)
