"""Folders to write in, which the next writer there clears after a kill. See cc/io/draft.h."""

import contextlib
import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tfckpt._loader import native_module

if TYPE_CHECKING:
    from tfckpt._native import Commit


class ScratchDirectory:
    """A temporary directory that is removed with this object, or at exit."""

    def __init__(self, parent: str | bytes | None = None) -> None:
        held = native_module().Scratch(os.fsencode(parent or tempfile.gettempdir()))
        self.path: str = held.path
        self.remove = weakref.finalize(self, held.close)

    def __enter__(self) -> str:
        return self.path

    def __exit__(self, *exception: object) -> None:
        self.remove()


def scratch_beside(destination: str) -> ScratchDirectory:
    """On the same disk where that is local, since TMPDIR is often small."""
    if "://" in destination:
        return ScratchDirectory()
    os.makedirs(folder := os.path.dirname(os.path.abspath(destination)), exist_ok=True)
    return ScratchDirectory(folder)


def is_scratch(folder: bytes) -> bool:
    """Whether a stored path names one. Those of format 2 had another prefix."""
    prefixes = native_module().DRAFT_PREFIX.encode(), b"ckpt_ops_"
    return os.path.basename(folder).startswith(prefixes)


@contextlib.contextmanager
def commit_to(folder: str) -> Iterator["Commit"]:
    """What is written in `files` appears in the folder at `finish`, and without that never."""
    with contextlib.closing(native_module().Commit(os.fsencode(folder))) as commit:
        yield commit
