"""Packs files: a checkpoint, word vectors, or a table of rows from another tool."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

from tfckpt._checkpoint import Checkpoint
from tfckpt._loader import native_module
from tfckpt._tabular import files, needing_pyarrow, text_layout

NO_COLUMN, WHOLE_LINE = -1, -2


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """The fields are the options of `tfckpt pack`, and packing.cc reads them."""

    keys: str | None = None
    values: Any = None
    header: bool | None = None
    vocabulary: str | None = None
    column: int = NO_COLUMN
    delimiter: str = "\t"
    quoted: bool = False
    skip_lines: int = 0
    on_blank: str = "error"
    first_row: int | None = None
    dtype: str | None = None
    quantize: str | None = None
    on_duplicate: str = "error"
    validate_utf8: bool = True
    verify: bool = True
    index: str | None = None
    sample_queries: str | None = None
    seed: int = 0
    progress: Callable[[float], None] = lambda share: None


def _is_checkpoint(path: str) -> bool:
    try:
        Checkpoint(path, verify=False, mmap=False).close()
    except (OSError, ValueError):
        return False
    return True


def _tabular_files(sources: Sequence[str], request: Request) -> list[str]:
    """Empty where the core reads the one source itself, or says why it cannot."""
    if len(sources) > 1:
        return files.files_in(sources)
    if _is_checkpoint(sources[0]):
        return []
    try:
        paths = files.files_in(sources)
        kind = files.kind_of(paths[0])
    except (FileNotFoundError, IndexError):
        return []
    if paths != list(sources) or kind in (files.PARQUET, files.ARROW):
        return paths
    is_described = request.header is not None or (
        kind and (request.keys, request.values) != (None, None)
    )
    return paths if is_described or text_layout.is_delimited(paths[0]) else []


def pack_files(sources: Sequence[str], destination: str, request: Request) -> list[str]:
    """Returns its warnings."""
    if not sources:
        raise ValueError("there is no file to pack")
    source: Any = os.fsencode(sources[0])
    if paths := _tabular_files(sources, request):
        with needing_pyarrow(f"reading {paths[0]!r}"):
            from tfckpt._tabular.rows import Rows

        has_keys = request.vocabulary is None
        keys = request.keys if has_keys else None
        progress = Request.progress if request.index else request.progress
        source = Rows(paths, keys, request.values, request.header, has_keys, progress)
        if source.is_text and not (request.dtype or request.quantize):
            request = dataclasses.replace(request, dtype="float32")
        request = dataclasses.replace(request, values=None)
    elif request.header is not None or not isinstance(request.values, str | None):
        raise ValueError(f"{sources[0]!r} is no table of rows, so it has no header or columns")
    return list(native_module().pack(source, os.fsencode(destination), request))
