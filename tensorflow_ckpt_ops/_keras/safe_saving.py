"""Makes each of Keras's saves appear whole or not at all, where a table is at stake."""

import contextlib
import errno
import glob
import json
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._keras import writing
from tensorflow_ckpt_ops._keras.ours import disk_variables, has_our_tables, our_layers
from tensorflow_ckpt_ops._private import patches
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving import gate
from tensorflow_ckpt_ops._saving.files import SUFFIXES
from tfckpt._drafts import ScratchDirectory, commit_to
from tfckpt._loader import native_module


def _is_needed(path: str) -> bool:
    """Whether some process serves the file, or a delta may keep it by a hard link."""
    return os.path.isfile(path) and (
        os.stat(path).st_nlink > 1 or native_module().is_being_served(os.fsencode(path))
    )


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike) and not str(given).startswith("hf://")


@contextlib.contextmanager
def _replacing(folder: str, main: str, obsolete: Sequence[str] = ()) -> Iterator[str]:
    """Gives a local folder, whose files then go into `folder`. `main` comes last."""
    if os.path.exists(old := os.path.join(folder, main)) and not os.access(old, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), old)
    with commit_to(folder) as commit, gate.saving():
        if "://" not in commit.files:
            yield commit.files
        else:
            with ScratchDirectory() as local:
                yield local
                for directory, _, names in os.walk(local):
                    tf.io.gfile.makedirs(there := commit.files + directory.removeprefix(local))
                    for name in names:
                        tf.io.gfile.copy(f"{directory}/{name}", f"{there}/{name}")
        commit.finish(os.fsencode(main), list(map(os.fsencode, obsolete)))


def _refuse_to_lose_rows(model: Any, path: str, carries_tables: bool) -> None:
    """A save over a layer's own source must take the layer's data along."""
    for layer in our_layers(model):
        for source in layer._files_left_out(carries_tables):
            if os.path.realpath(os.fsdecode(source)) == os.path.realpath(path):
                raise ValueError(
                    f"{path!r} holds the data of layer {layer.name!r}, and what is saved would "
                    "not. Save it somewhere else, or as a .keras file with copy_on_save=True."
                )


def _save_file(model: Any, given: Any, save: Callable[[Any], Any]) -> None:
    if not (_is_path(given) and (has_our_tables(model) or _is_needed(os.fspath(given)))):
        save(given)
        return
    path = os.fspath(given)
    _refuse_to_lose_rows(model, path, carries_tables=path.endswith(".keras"))
    folder, name = os.path.split(path if "://" in path else os.path.realpath(path))
    with _replacing(folder, name) as draft:
        # Keras goes by the suffix, which the target of a symbolic link may lack.
        save(written := os.path.join(draft, os.path.basename(path)))
        os.rename(written, os.path.join(draft, name))


def _earlier_tables(folder: str) -> list[str]:
    """The assets of our layers in a model that was saved as a folder."""
    copies = [part + end for part in ("rows", "table", "base") for end in SUFFIXES.values()]
    return [
        glob.escape(os.path.relpath(f"{directory}/{name}", folder))
        for directory, _, names in tf.io.gfile.walk(f"{folder}/assets")
        for name in names
        if name in copies
    ]


@patches.around("save_model")
def _save_model(stock: Any, model: Any, filepath: Any, *args: Any, **options: Any) -> None:
    if not _is_path(filepath) or os.fspath(filepath).endswith(".keras"):
        _save_file(model, filepath, lambda path: stock(model, path, *args, **options))
    elif has_our_tables(model) or _is_needed(os.path.join(filepath, "model.weights.h5")):
        # The draft's path is absolute. Keras drops the assets of a relative one.
        folder = os.fspath(filepath)
        _refuse_to_lose_rows(model, f"{folder}/model.weights.h5", carries_tables=True)
        with (
            _replacing(folder, "config.json", _earlier_tables(folder)) as draft,
            writing.whole_tables(),
        ):
            stock(model, draft, *args, **options)
    else:
        stock(model, filepath, *args, **options)


@patches.around("save_legacy")
def _save_legacy(
    stock: Any, model: Any, filepath: Any, overwrite: bool = True, include_optimizer: bool = True
) -> None:
    for layer in our_layers(model):
        if layer._has_assets():
            raise ValueError(
                f"a legacy .h5 file cannot hold the data of layer {layer.name!r}; "
                "save the model as a .keras file"
            )
    if owned := [each.path for each in disk_variables(model) if each._own and include_optimizer]:
        raise ValueError(
            f"a legacy .h5 file cannot hold the optimizer of {owned[0]!r}; save the model as a "
            ".keras file, or pass include_optimizer=False"
        )
    _save_file(model, filepath, lambda path: stock(model, path, overwrite, include_optimizer))


def _save_unsharded(model: Any, filepath: Any, save: Callable[[Any], None]) -> None:
    if not has_our_tables(model):
        return _save_file(model, filepath, save)
    path = os.fspath(filepath)
    owner = os.fsencode(path if "://" in path else os.path.realpath(path))

    def save_deltas(draft: str) -> None:
        with writing.deltas_for(owner):
            save(draft)

    _save_file(model, filepath, save_deltas)
    ops.ckpt_clear_kept_bases(owner)
    return None


@patches.around("save_weights")
def _save_weights(
    stock: Any, model: Any, filepath: Any, max_shard_size: Any = None, *args: Any, **options: Any
) -> None:
    def save(path: Any) -> None:
        stock(model, path, max_shard_size, *args, **options)

    if not _is_path(filepath):
        return save(filepath)
    if max_shard_size is None:
        return _save_unsharded(model, filepath, save)
    folder, name = os.path.split(os.fspath(filepath))
    stem = os.path.splitext(name)[0]
    shards = glob.escape(stem.replace(".weights", "")) + "_" + "[0-9]" * 5 + ".weights.h5"
    at_risk = glob.glob(os.path.join(glob.escape(folder), shards))
    if not (has_our_tables(model) or any(map(_is_needed, at_risk))):
        return save(filepath)
    earlier = _listed_shards(os.path.join(folder, index := f"{stem}.json"))
    _refuse_to_lose_rows(model, os.path.join(folder, index), carries_tables=False)
    with _replacing(folder or ".", index, list(map(glob.escape, earlier))) as draft:
        return save(os.path.join(draft, name))


def _listed_shards(index: str) -> set[str]:
    """Files of the user's may have names like a shard's."""
    try:
        with tf.io.gfile.GFile(index) as file:
            return set(map(os.path.basename, tf.nest.flatten(json.load(file)["weight_map"])))
    except (tf.errors.NotFoundError, ValueError, KeyError, TypeError):
        return set()


@patches.around("save_edited")
def _save_edited(stock: Any, editor: Any, filepath: Any) -> None:
    _save_file(None, filepath, lambda path: stock(editor, path))


class _HeldPath(str):
    """A folder's path, which keeps the folder for as long as Keras keeps the path."""

    directory: ScratchDirectory


@patches.around("temporary_folder")
def _temporary_folder(stock: Any) -> str:
    """Keras asks for it before it shows which model is loaded, so this serves every model."""
    path = _HeldPath((directory := ScratchDirectory()).path)
    path.directory = directory
    return path
