"""The files of a saved copy: in a temporary directory, and then as a SavedModel's assets."""

import os
import re
import shutil
from collections.abc import Mapping
from typing import Any, Self

import tensorflow as tf

from tensorflow_ckpt_ops._private import patches
from tensorflow_ckpt_ops._private.trackable import Revivable, Trackable, register_serializable
from tensorflow_ckpt_ops._runtime.graphs import path_argument
from tensorflow_ckpt_ops._saving import gate
from tensorflow_ckpt_ops._saving.stored_json import PACKAGE, pack_state, unpack_state
from tfckpt._drafts import ScratchDirectory

SUFFIXES = {"index": ".index", "data": ".data-00000-of-00001"}
_COPY = re.compile(r"ckpt_[0-9a-f]{32}\.(index|data-00000-of-00001)")


def cannot_save(reason: str) -> Exception:
    error: Exception = tf.errors.FailedPreconditionError(None, None, f"cannot save: {reason}")
    return error


def take_files(prefix: str, target: str) -> None:
    """Gives a saved copy another prefix, since Keras deletes its assets once it has loaded."""
    for suffix in SUFFIXES.values():
        if not os.path.exists(source := prefix + suffix):
            raise FileNotFoundError(
                f"the saved model lacks the layer's file {os.path.basename(source)}"
            )
        try:
            os.link(os.path.realpath(source), target + suffix)
        except OSError:
            shutil.copyfile(source, target + suffix)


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


@patches.around("saved_model.save")
def _save(stock: Any, root: Any, export_dir: Any, *args: Any, **kwargs: Any) -> Any:
    """Each save gives its copies new names, and TensorFlow never removes an asset."""
    folder = os.fsdecode(export_dir)
    earlier = tf.io.gfile.listdir(assets) if tf.io.gfile.isdir(assets := f"{folder}/assets") else []
    with gate.saving():
        saved = stock(root, export_dir, *args, **kwargs)
    if copies := list(filter(_COPY.fullmatch, earlier)):
        graph = tf.io.read_file(f"{folder}/saved_model.pb").numpy()
        for name in copies:
            if name.encode() not in graph:
                tf.io.gfile.remove(f"{assets}/{name}")
    return saved
