"""What a model remembers of the directories that it came from or was published to."""

import os
import weakref
from dataclasses import dataclass, field
from typing import Any

import keras

from tensorflow_ckpt_ops._keras_files.lookups import LOOKUPS
from tensorflow_ckpt_ops._private.keras_loading import lookup_within
from tensorflow_ckpt_ops._rows.publishing import Mark
from tensorflow_ckpt_ops._versions.lock import Lock
from tensorflow_ckpt_ops.layers._base import StoredLayer
from tfckpt._versions import Manifest


@dataclass(eq=False)
class Standing:
    """A model as of one version."""

    manifest: Manifest | None = None
    newest: int = 0
    """The directory's newest version then."""
    marks: dict[tuple[int, int], Mark] = field(default_factory=dict)
    """By the id of a store, and a column. A mark knows its own columns, so a stale id is safe."""
    assets: dict[str, object] = field(default_factory=dict)
    """By a layer's path: its `asset_token`."""
    lock: Lock | None = None
    files: object = None
    """Keeps the local copies of a remote version."""


_standings: "weakref.WeakKeyDictionary[Any, dict[str, Standing]]" = weakref.WeakKeyDictionary()


def key_of(directory: str) -> str:
    """One name for all the paths to a directory."""
    return directory if "://" in directory else os.path.realpath(directory)


def standings(model: keras.Layer) -> dict[str, Standing]:
    """By directory, with the latest last."""
    return _standings.setdefault(model, {})


def note(model: keras.Layer, directory: str, standing: Standing) -> None:
    standings(model).pop(directory, None)
    standings(model)[directory] = standing


def asset_token(layer: Any) -> object:
    """Stays equal for as long as a layer with large assets would write the same ones, or None."""
    if isinstance(layer, StoredLayer):
        return layer._source.lineage
    return weakref.ref(lookup_within(layer).lookup_table) if type(layer) in LOOKUPS else None
