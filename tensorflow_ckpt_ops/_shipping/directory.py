"""A directory that appears whole or not at all."""

import contextlib
import ctypes
import os
import uuid
from collections.abc import Iterator

import tensorflow as tf


def _sync(*paths: str) -> None:
    for path in paths:
        os.fsync(descriptor := os.open(path, os.O_RDONLY))
        os.close(descriptor)


def _exchange(first: str, second: str) -> bool:
    """Swaps two local directories at one instant. False where the file system cannot."""
    current_directory, rename_exchange = -100, 2
    arguments = current_directory, os.fsencode(first), current_directory, os.fsencode(second)
    return bool(ctypes.CDLL(None).renameat2(*arguments, rename_exchange) == 0)


@contextlib.contextmanager
def replacing(target: str) -> Iterator[tuple[str, str]]:
    """Gives a path to write, which then takes the place of `target`, and one for scratch files."""
    files, (parent, name) = tf.io.gfile, os.path.split(target)
    files.makedirs(draft := f"{parent}/.{name}.{uuid.uuid4().hex}")
    new, old = f"{draft}/new", f"{draft}/old"
    try:
        yield new, f"{draft}/scratch"
        for folder, _, names in os.walk(new):
            _sync(*(os.path.join(folder, name) for name in names), folder)
        if not _exchange(new, target):
            if files.exists(target):
                files.rename(target, old)
            files.rename(new, target)
        if os.path.isdir(target):
            _sync(parent or "/")
    finally:
        if files.exists(old) and not files.exists(target):
            files.rename(old, target)
        files.rmtree(draft)
