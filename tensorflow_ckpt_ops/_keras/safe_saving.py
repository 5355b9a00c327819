"""Makes each of Keras's saves appear whole or not at all, where a table is at stake."""

import contextlib
import errno
import glob
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._keras.ours import has_our_tables
from tensorflow_ckpt_ops._private import patches
from tensorflow_ckpt_ops._saving import gate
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


def _save_file(model: Any, given: Any, save: Callable[[Any], Any]) -> None:
    if not (_is_path(given) and (has_our_tables(model) or _is_needed(os.fspath(given)))):
        save(given)
        return
    path = os.fspath(given)
    folder, name = os.path.split(path if "://" in path else os.path.realpath(path))
    with _replacing(folder, name) as draft:
        # Keras goes by the suffix, which the target of a symbolic link may lack.
        save(written := os.path.join(draft, os.path.basename(path)))
        os.rename(written, os.path.join(draft, name))


@patches.around("save_model")
def _save_model(stock: Any, model: Any, filepath: Any, *args: Any, **options: Any) -> None:
    if not _is_path(filepath) or os.fspath(filepath).endswith(".keras"):
        _save_file(model, filepath, lambda path: stock(model, path, *args, **options))
    elif has_our_tables(model) or _is_needed(os.path.join(filepath, "model.weights.h5")):
        # The draft's path is absolute. Keras drops the assets of a relative one.
        with _replacing(os.fspath(filepath), "config.json") as draft:
            stock(model, draft, *args, **options)
    else:
        stock(model, filepath, *args, **options)


@patches.around("save_legacy")
def _save_legacy(
    stock: Any, model: Any, filepath: Any, overwrite: bool = True, include_optimizer: bool = True
) -> None:
    _save_file(model, filepath, lambda path: stock(model, path, overwrite, include_optimizer))


@patches.around("save_weights")
def _save_weights(
    stock: Any, model: Any, filepath: Any, max_shard_size: Any = None, *args: Any, **options: Any
) -> None:
    def save(path: Any) -> None:
        stock(model, path, max_shard_size, *args, **options)

    if max_shard_size is None or not _is_path(filepath):
        return _save_file(model, filepath, save)
    folder, name = os.path.split(os.fspath(filepath))
    stem = os.path.splitext(name)[0]
    shards = glob.escape(stem.replace(".weights", "")) + "_" + "[0-9]" * 5 + ".weights.h5"
    earlier = glob.glob(os.path.join(glob.escape(folder), shards))
    if not (has_our_tables(model) or any(map(_is_needed, earlier))):
        return save(filepath)
    with _replacing(folder or ".", f"{stem}.json", [shards]) as draft:
        return save(os.path.join(draft, name))


class _HeldPath(str):
    """A folder's path, which keeps the folder for as long as Keras keeps the path."""

    directory: ScratchDirectory


@patches.around("temporary_folder")
def _temporary_folder(stock: Any) -> str:
    """Keras asks for it before it shows which model is loaded, so this serves every model."""
    path = _HeldPath((directory := ScratchDirectory()).path)
    path.directory = directory
    return path
