"""Which files a source means, what kind each is, and their bytes."""

import collections
import contextlib
import fnmatch
import glob
import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any

from tfckpt._errors import DataLossError
from tfckpt._loader import native_module

PARQUET, ARROW, TEXT = "Parquet", "Arrow", "text"
_MARKS = {b"PAR1": PARQUET, b"ARROW1": ARROW, b"\xff\xff\xff\xff": ARROW, b"FEA1": ARROW}
_BINARY_NAME = re.compile(r"\.(?:(parquet|parq|pq)|(arrows?|feather|ipc))$", re.IGNORECASE)
_TEXT_NAME = re.compile(r"\.[ct]sv(\.gz|\.zip)?$", re.IGNORECASE)


def is_local(path: str) -> bool:
    return "://" not in path


class _RemoteFile(io.RawIOBase):
    """On any file system that TensorFlow has registered."""

    def __init__(self, path: str) -> None:
        self._path, self._position = os.fsencode(path), 0
        self._size = native_module().read_part(self._path, 0, 0)[0]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max((0, self._position, self._size)[whence] + offset, 0)
        return int(self._position)

    def readinto(self, buffer: Any) -> int:
        _, data = native_module().read_part(self._path, self._position, len(buffer))
        memoryview(buffer)[: len(data)] = data
        self._position += len(data)
        return len(data)


def open_bytes(path: str) -> IO[bytes]:
    return open(path, "rb") if is_local(path) else io.BufferedReader(_RemoteFile(path), 1 << 20)


def head_of(path: str, size: int = 512) -> bytes:
    return bytes(native_module().read_part(os.fsencode(path), 0, size)[1])


@contextlib.contextmanager
def open_text(path: str) -> Iterator[IO[bytes]]:
    """Its text as bytes. It may be gzipped, or alone in a zip archive."""
    mark = head_of(path, 4)
    try:
        with contextlib.ExitStack() as stack:
            file: Any = stack.enter_context(open_bytes(path))
            if mark.startswith(b"\x1f\x8b"):
                file = stack.enter_context(gzip.open(file))
            elif mark == b"PK\3\4" and _TEXT_NAME.search(path):
                archive = stack.enter_context(zipfile.ZipFile(file))
                names = [name for name in archive.namelist() if not re.search("^__MACOSX|/$", name)]
                if len(names) != 1:
                    raise ValueError(f"{path!r} holds {len(names)} files; unpack it")
                file = stack.enter_context(archive.open(names[0]))
            yield file
    except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error) as error:
        raise DataLossError(f"{path!r} is damaged or truncated: {error}") from None


def kind_of(path: str) -> str | None:
    """By its first bytes, or else by its name. None for what is neither binary nor named as CSV."""
    head = head_of(path)
    if head.startswith(b"version https://git-lfs"):
        raise ValueError(f"{path!r} is a Git LFS pointer, not the data. Run `git lfs pull`")
    for mark, kind in _MARKS.items():
        if head.startswith(mark) and (b"\0" in head or len(head) < 16):
            return kind
    if named := _BINARY_NAME.search(path):
        return PARQUET if named[1] else ARROW
    return TEXT if _TEXT_NAME.search(path) else None


def revision_of(path: str) -> object:
    """Differs once a file has been changed or replaced."""
    if not is_local(path):
        return native_module().read_part(os.fsencode(path), 0, 0)[0]
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _in_order(paths: Sequence[str]) -> list[str]:
    """part-9 comes before part-10."""
    return sorted(paths, key=lambda path: re.sub("[0-9]+", lambda n: n[0].zfill(30), path))


def _names_in(folder: str) -> list[str]:
    """Empty for what is no folder."""
    with contextlib.suppress(OSError, ValueError):
        return list(native_module().names_in(os.fsencode(folder)))
    return []


def parts_in(folder: str) -> list[str]:
    """The data files of a folder such as Spark writes, with those of its partitions."""
    names, parts = _names_in(folder), []
    if logs := {"_delta_log", ".hoodie"}.intersection(names):
        raise ValueError(
            f"{folder!r} has a {logs.pop()}, so its files hold old rows too; write the table's "
            "current rows to plain Parquet"
        )
    if "_temporary" in names and "_SUCCESS" not in names:
        raise ValueError(f"{folder!r} has _temporary and no _SUCCESS, so its job has not finished")
    for name in names:
        path = f"{folder.rstrip('/')}/{name}"
        # The `datasets` package keeps the results of `map` and `filter` beside its data.
        if re.search(r"^[_.]|\.crc$|^cache-[0-9a-f_of]+\.arrow$", name):
            continue
        if _names_in(path):
            # Any other folder may hold another table.
            parts += parts_in(path) if "=" in name or _BINARY_NAME.search(name) else []
        elif not os.path.isdir(path) and (name.startswith("part-") or kind_of(path)):
            parts.append(path)
    if not parts and "data" in names:
        return parts_in(f"{folder.rstrip('/')}/data")
    _check_shards(folder, parts)
    return _in_order(parts)


def _check_shards(folder: str, parts: Sequence[str]) -> None:
    """Names such as train-00001-of-00004 say which files make one table."""
    found = filter(None, (re.match("(.*)-[0-9]+-of-([0-9]+)[^/]*$", path) for path in parts))
    counts = collections.Counter((shard[1], int(shard[2])) for shard in found)
    stems = sorted({stem for stem, _ in counts if os.path.dirname(stem) == folder.rstrip("/")})
    if len(stems) > 1:
        globs = " or ".join(repr(f"{stem}-*") for stem in stems)
        raise ValueError(f"{folder!r} holds several tables; name {globs}")
    for (stem, total), count in counts.items():
        if count < total:
            raise DataLossError(f"{folder!r} has only {count} of the {total} files {stem + '-*'!r}")


def matches_of(pattern: str) -> list[str]:
    """On a remote file system, only the last part of a path is a pattern."""
    if is_local(pattern):
        found = glob.glob(pattern, recursive=True)
    else:
        folder, _, names = pattern.rpartition("/")
        found = [f"{folder}/{name}" for name in fnmatch.filter(_names_in(folder), names)]
    return _in_order(found)


def files_in(sources: Sequence[str]) -> list[str]:
    """Each source is a file, a folder of parts or a glob."""
    paths = []
    for source in sources:
        is_pattern = re.search(r"[*?\[]", source) and not os.path.exists(source)
        found = []
        for path in matches_of(source) if is_pattern else [source]:
            if os.path.isdir(path) or _names_in(path):
                found += [] if "**" in source else parts_in(path)
            # A shell passes these along with the parts.
            elif not re.search(r"(^|/)_(SUCCESS|(committed|started)_[0-9]+)$|\.crc$", path):
                found.append(path)
            elif not is_pattern:
                break
        else:
            if not found:
                raise FileNotFoundError(f"there is no Parquet, Arrow or CSV file at {source!r}")
        paths += found
    return paths
