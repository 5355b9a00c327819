"""How a tensor's or table's data travels in a SavedModel.

An Asset is copied by its path at save time, when the source may be gone or different. So each
save first streams what the live object serves into a temporary checkpoint, whose two files
become the assets.
"""

import contextlib
import json
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import tensorflow as tf

from tensorflow_ckpt_ops._private.trackable import (
    Revivable,
    RevivableResource,
    Trackable,
    register_serializable,
)
from tensorflow_ckpt_ops._runtime.graphs import path_argument, run_now

PACKAGE = "tensorflow_ckpt_ops"
FORMAT_VERSION = 1
SUFFIXES = {"index": ".index", "data": ".data-00000-of-00001"}

Write = Callable[[str], object]
"""Writes an object's data as a checkpoint with the given prefix."""


def check_format(state: Mapping[str, Any]) -> None:
    if state["format"] != FORMAT_VERSION:
        raise ValueError(
            f"this was saved in format {state['format']}; upgrade {PACKAGE} to load it"
        )


def pack_state(**state: Any) -> str:
    return json.dumps({"format": FORMAT_VERSION, **state})


def unpack_state(text: str) -> dict[str, Any]:
    state: dict[str, Any] = json.loads(text)
    check_format(state)
    return state


def cannot_save(reason: str) -> Exception:
    error: Exception = tf.errors.FailedPreconditionError(None, None, f"cannot save: {reason}")
    return error


@contextlib.contextmanager
def reading_to_save() -> Iterator[None]:
    """Runs ops now, and reports data that is no longer there as a failed precondition."""
    try:
        with run_now():
            yield
    except (tf.errors.DataLossError, tf.errors.NotFoundError, tf.errors.AbortedError) as error:
        raise cannot_save(error.message) from error


class ScratchDirectory:
    """A temporary directory that is removed with this object, or at exit."""

    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(prefix="ckpt_ops_")
        weakref.finalize(self, self._remove, self.path, os.getpid())

    @staticmethod
    def _remove(path: str, owner: int) -> None:
        # A forked child must leave its parent's files alone.
        if os.getpid() == owner:
            shutil.rmtree(path, ignore_errors=True)


@register_serializable(PACKAGE)
class SavedFiles(Revivable, Trackable):
    """A checkpoint of one shard, as two assets."""

    _REVIVED_WITH = tuple(SUFFIXES)

    def __init__(
        self, assets: Mapping[str, tf.saved_model.Asset], directory: ScratchDirectory | None = None
    ) -> None:
        self._assets = dict(assets)
        self._directory = directory
        self._stamps = self._stamp()

    @classmethod
    def write(cls, write: Write) -> Self:
        directory = ScratchDirectory()
        # Assets share one folder, where a renamed duplicate would lose its other half.
        prefix = os.path.join(directory.path, f"ckpt_{uuid.uuid4().hex}")
        with reading_to_save():
            write(prefix)
        return cls(
            {part: tf.saved_model.Asset(prefix + end) for part, end in SUFFIXES.items()}, directory
        )

    @property
    def path(self) -> tf.Tensor:
        return self._assets["index"].asset_path

    def _stamp(self) -> list[tuple[int, int]] | None:
        try:
            stats = [
                tf.io.gfile.stat(path_argument(asset.asset_path)) for asset in self._assets.values()
            ]
        except tf.errors.NotFoundError:
            return None
        return [(stat.length, stat.mtime_nsec) for stat in stats]

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        # A reloaded stock table keeps these very assets, and has nothing else to save.
        if self._stamps is None or self._stamp() != self._stamps:
            raise cannot_save(
                f"{path_argument(self.path)!r} was changed or deleted after the model was loaded"
            )
        return dict(self._assets)

    def _saved_state(self) -> str:
        return pack_state()

    @classmethod
    def _revive(cls, state: str, children: Mapping[str, Any]) -> Self:
        unpack_state(state)
        return cls(children)


_NEEDED_BY_GRAPH: "weakref.WeakKeyDictionary[tf.Graph, list[SavedFiles]]" = (
    weakref.WeakKeyDictionary()
)


class Snapshot:
    """Writes an object's data once for each save, and keeps it only while that save needs it."""

    def __init__(self) -> None:
        self._files: Callable[[], SavedFiles | None] = lambda: None

    def files(self, write: Write, cache: Any = None) -> SavedFiles:
        """The files, kept alive by the save's `cache`, or else by the graph being traced."""
        files = self._files() or SavedFiles.write(write)
        self._files = weakref.ref(files)
        if cache is not None:
            cache[files] = files
        elif tf.inside_function():
            _NEEDED_BY_GRAPH.setdefault(tf.compat.v1.get_default_graph(), []).append(files)
        return files


class SavedResource(RevivableResource):
    """A resource that comes back from a SavedModel as itself, and so can be saved again.

    Python rebuilds it from its state. Other loaders, such as TensorFlow Serving, run the traced
    `_create_resource` and `_initialize`.
    """

    _REVIVED_WITH = ("files",)

    def __init__(self) -> None:
        super().__init__()
        self._snapshot = Snapshot()
        # Where set, a save refers to this source instead of copying the data.
        self._reference: dict[str, Any] | None = None

    def _write(self, prefix: str) -> None:
        raise NotImplementedError

    def _saved_files(self, cache: Any = None) -> SavedFiles:
        return self._snapshot.files(self._write, cache)

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        return {"files": self._saved_files(cache)} if self._reference is None else {}
