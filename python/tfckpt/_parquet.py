"""Extracting to Parquet, for both packages."""

import os
from collections.abc import Callable

from tfckpt._checkpoint import Checkpoint
from tfckpt._drafts import scratch_beside
from tfckpt._tabular import needing_pyarrow

_VALUE_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"
_NO_COLUMNS = ("_CHECKPOINTABLE_OBJECT_GRAPH", "oov_token")


def is_parquet_path(path: str | bytes) -> bool:
    return os.fsencode(path).lower().endswith(b".parquet")


def extract_parquet(
    source: Checkpoint | Callable[[str], object],
    path: str,
    progress: Callable[[float], None] = lambda share: None,
) -> int:
    """Takes all of a checkpoint, or what a function writes to a prefix. Counts the columns."""
    with needing_pyarrow("writing Parquet"):
        from tfckpt._tabular.parquet_writer import write_parquet

    if not isinstance(source, Checkpoint):
        with scratch_beside(path) as scratch:
            source(prefix := f"{scratch}/chosen")
            return extract_parquet(Checkpoint(prefix, mmap=False), path, progress)
    names = [name for name in source if name not in _NO_COLUMNS]
    write_parquet({n.removesuffix(_VALUE_SUFFIX): source[n] for n in names}, path, progress)
    return len(names)
