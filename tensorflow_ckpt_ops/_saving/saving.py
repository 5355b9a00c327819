"""The one way to save a tensor's or a table's data: as a Copy, or as a Reference to its source."""

import os
import uuid
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._private.trackable import RevivableResource, SavesChildren, Trackable
from tensorflow_ckpt_ops._runtime.graphs import run_now
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.files import SUFFIXES, SavedFiles, cannot_save
from tensorflow_ckpt_ops._saving.source import CheckpointFiles, Source
from tensorflow_ckpt_ops._saving.stored_json import Json, source_json
from tfckpt._drafts import ScratchDirectory

_NEEDED_BY_GRAPH: "weakref.WeakKeyDictionary[tf.Graph, list[SavedFiles]]" = (
    weakref.WeakKeyDictionary()
)


def version_of(handle: tf.Tensor) -> Callable[[], object]:
    return lambda: None if tf.is_symbolic_tensor(handle) else int(ops.ckpt_version(handle))


class Copy(SavesChildren, Trackable):
    """Saves what the live object serves, by streaming it into a checkpoint of its own.

    A SavedModel copies its assets by path, when the source may be gone or different. So each save
    writes a temporary checkpoint, and keeps it only while that save needs it.
    """

    def __init__(
        self,
        stream_to: Callable[[str], object],
        source_in: Callable[[CheckpointFiles], Any],
        version: Callable[[], object] = tuple,
    ) -> None:
        """`stream_to` writes the data under a prefix, and `source_in` describes such a copy.

        `version` differs once the data has changed.
        """
        self._version = version
        self._written_version: object = None
        self._stream_to, self._source_in = stream_to, source_in
        self._temporary: Callable[[], SavedFiles | None] = lambda: None

    def write(self, prefix: str) -> None:
        """Writes the copy now. Data that is no longer there is a failed precondition."""
        try:
            with run_now():
                self._stream_to(prefix)
        except (tf.errors.DataLossError, tf.errors.NotFoundError, tf.errors.AbortedError) as error:
            raise cannot_save(error.message) from error

    def fill(self, handle: tf.Tensor) -> Any:
        """Traces the op that gives a loaded resource its data."""
        files = self._files()
        _NEEDED_BY_GRAPH.setdefault(tf.compat.v1.get_default_graph(), []).append(files)
        return self._source_in(CheckpointFiles(files.path)).fill(handle)

    def json(self) -> None:
        """A copy is found among the saved children, not in the state."""

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        files = self._files()
        if cache is not None:
            cache[files] = files
        return {"files": files}

    def _files(self) -> SavedFiles:
        with run_now():
            version = self._version()
        if (files := self._temporary()) is None or version != self._written_version:
            directory = ScratchDirectory()
            # Assets share one folder, where a renamed duplicate would lose its other half.
            prefix = os.path.join(directory.path, f"ckpt_{uuid.uuid4().hex}")
            self.write(prefix)
            assets = {part: tf.saved_model.Asset(prefix + end) for part, end in SUFFIXES.items()}
            files = SavedFiles(assets, directory)
            self._temporary, self._written_version = weakref.ref(files), version
        return files


@dataclass(frozen=True)
class Reference:
    """Saves only a pinned source, which must be unchanged when the model is loaded."""

    source: Source

    def fill(self, handle: tf.Tensor) -> Any:
        return self.source.fill(handle)

    def json(self) -> Json:
        return source_json(self.source)

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        return {}


class SavedResource(RevivableResource):
    """A resource that comes back from a SavedModel as itself, and so can be saved again.

    Python rebuilds it from its state. Other loaders, such as TensorFlow Serving, run the traced
    `_create_resource` and `_initialize`.
    """

    _REVIVED_WITH = ("files",)
    _saving: Copy | Reference

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        return self._saving._saved_children(cache)
