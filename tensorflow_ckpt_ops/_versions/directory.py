"""Changes a directory of versions: a new one, a rollback, and what no kept version needs."""

import contextlib
import operator
import os
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

import tfckpt
from tensorflow_ckpt_ops._runtime.graphs import Path, path_argument
from tensorflow_ckpt_ops._versions.lock import second_publisher
from tfckpt._drafts import commit_to
from tfckpt._versions import (
    DATA_FILE,
    ROLLBACK,
    Directory,
    Manifest,
    manifest_name,
    names_in,
    sealed,
)


def absolute(directory: Path) -> str:
    """A symbolic link stays one, since it may come to lead elsewhere."""
    path = os.fsdecode(path_argument(directory)).removeprefix("file://")
    return path.rstrip("/") if "://" in path else os.path.abspath(path)


@contextlib.contextmanager
def tensorflow_errors() -> Iterator[None]:
    """For what `tfckpt` raises."""
    try:
        yield
    except tfckpt.DataLossError as error:
        raise tf.errors.DataLossError(None, None, str(error)) from None
    except tfckpt.LimitError as error:
        raise tf.errors.ResourceExhaustedError(None, None, str(error)) from None
    except FileNotFoundError as error:
        raise tf.errors.NotFoundError(None, None, str(error)) from None


def _write(folder: str, name: str, contents: Any) -> None:
    with commit_to(folder) as draft:
        tf.io.write_file(os.fsencode(f"{draft.files}/{name}"), sealed(contents))
        draft.finish(name.encode(), [])


def commit(path: str, manifest: Manifest) -> None:
    # A remote file system has no lock.
    if (newest := Directory.at(path).newest) >= manifest.number:
        raise second_publisher(path, f"it has just written version {newest}")
    _write(path, manifest_name(manifest.number), vars(manifest))


def _remove(path: str) -> None:
    with contextlib.suppress(tf.errors.NotFoundError):
        tf.io.gfile.remove(os.fsencode(path))


def clear(path: str, keep: int | None, up_to: int) -> None:
    """Deletes all but the last versions, and the files of those `up_to` that none needs."""
    directory = Directory.at(path)
    kept = {*directory.numbers[-(keep or 0) :], directory.current} & {*directory.numbers}
    for number in sorted({*directory.numbers} - kept):
        _remove(f"{path}/{manifest_name(number)}")
    try:
        needed = {name for number in kept for name in directory.manifest(number).files}
    except (OSError, ValueError):
        return  # One that cannot be read may need any of them.
    for name in names_in(directory.data):
        if (found := DATA_FILE.fullmatch(name)) and int(found[1]) <= up_to and name not in needed:
            _remove(f"{directory.data}/{name}")


def rollback(directory: Path, version: int) -> None:
    """Makes a kept version the current one, until the next is published.

    Followers switch to it, and `load_model` gives it. No version is deleted.
    """
    with tensorflow_errors():
        found = Directory.at(absolute(directory), rolls_back=False)
        found.check_sizes(manifest := found.manifest(operator.index(version)))
        _write(found.path, ROLLBACK, {"to": manifest.number, "newest": found.newest})
