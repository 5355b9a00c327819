"""Keeps other processes from publishing to a local directory."""

import errno
import fcntl
import os
import weakref
from typing import Self

import tensorflow as tf

_NAME = "publisher.lock"


def second_publisher(path: str, cause: str) -> Exception:
    message = (
        f"{path!r} has another publisher: {cause}. Publish to another directory, or stop that one "
        "and go on from ckpt.load_model(directory)."
    )
    error: Exception = tf.errors.FailedPreconditionError(None, None, message)
    return error


class Lock:
    """It is held for as long as this object lives."""

    def __init__(self, directory: str) -> None:
        self._path = f"{directory}/{_NAME}"
        self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666)
        self._release = weakref.finalize(self, os.close, self._descriptor)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Where the file system has no locks, publishing goes on as on a remote one.
            if error.errno == errno.EWOULDBLOCK:
                raise second_publisher(directory, "a process that is still running") from None
        _held.add(self)

    @classmethod
    def on(cls, directory: str, held: Self | None) -> Self | None:
        """`held` stays, unless its file was deleted. A remote directory has none."""
        tf.io.gfile.makedirs(directory)
        if "://" in directory:
            return None
        return held if held is not None and held._is_valid() else cls(directory)

    def _is_valid(self) -> bool:
        return (
            self._release.alive
            and os.path.exists(self._path)
            and os.path.samestat(os.fstat(self._descriptor), os.stat(self._path))
        )


_held: "weakref.WeakSet[Lock]" = weakref.WeakSet()
# A child would keep the lock after its parent had ended.
os.register_at_fork(after_in_child=lambda: [lock._release() for lock in list(_held)])
