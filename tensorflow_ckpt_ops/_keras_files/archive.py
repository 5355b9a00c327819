"""The parts of a `.keras` file, zipped or not."""

import contextlib
import errno
import io
import json
import os
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import tensorflow as tf

from tensorflow_ckpt_ops._private.keras_loading import refuse_bombs
from tensorflow_ckpt_ops._runtime.graphs import path_argument
from tfckpt._drafts import ScratchDirectory
from tfckpt._keras_vocabularies import VOCABULARY_FILE, checksum, checksum_of_zip

WEIGHTS = "model.weights.h5"


@dataclass
class LayerWeights(Mapping[str, Any]):
    """One layer's saved weights, each read when it is asked for."""

    path: str
    names: Sequence[str] = ()
    read: Callable[[str], Any] | None = None

    def __getitem__(self, name: str) -> Any:
        if self.read is None:
            raise KeyError(name)
        return self.read(name)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class FilePart(io.RawIOBase):
    """Some bytes of any file that TensorFlow can open. zipfile would read through to each seek."""

    def __init__(self, path: str, start: int = 0, size: int | None = None) -> None:
        # A GFile fills a large buffer after each seek.
        self._file = tf.io.gfile.GFile(path, "rb") if "://" in path else open(path, "rb", 0)  # noqa: SIM115
        self._start, self._position = start, 0
        self._size = tf.io.gfile.stat(path).length if size is None else size

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view, done = memoryview(buffer).cast("B"), 0
        self._file.seek(self._start + self._position)
        while chunk := self._file.read(
            max(min(len(view) - done, self._size - self._position, 4 << 20), 0)
        ):
            view[done : done + len(chunk)] = chunk
            done, self._position = done + len(chunk), self._position + len(chunk)
        return done

    def close(self) -> None:
        self._file.close()
        super().close()


class KerasArchive:
    def __init__(self, path: str, archive: zipfile.ZipFile | None) -> None:
        self.path, self._zip = path, archive
        self.weights_path = path if archive else os.path.join(path, WEIGHTS)

    @classmethod
    def at(cls, given: Any) -> Self | None:
        """None for any other kind of model that Keras loads."""
        if not isinstance(given, str | bytes | os.PathLike) or str(given).startswith("hf://"):
            return None
        path = os.fsdecode(path_argument(given))
        if tf.io.gfile.isdir(path):
            return cls(path, None) if tf.io.gfile.exists(f"{path}/config.json") else None
        if not (path.endswith(".keras") and tf.io.gfile.exists(path)):
            return None
        try:
            return cls(path, zipfile.ZipFile(FilePart(path)))
        except zipfile.BadZipFile:
            return None

    def read(self, name: str) -> bytes:
        if self._zip is not None:
            refuse_bombs(self._zip)
            return self._zip.read(name)
        return bytes(tf.io.read_file(f"{self.path}/{name}").numpy())

    def config(self) -> Any:
        return json.loads(self.read("config.json"))

    def version(self) -> object:
        """Differs between two saves to one path."""
        if self._zip is not None:
            return [(member.filename, member.CRC) for member in self._zip.infolist()]
        if "://" in self.path:
            return tf.io.gfile.stat(self.weights_path).mtime_nsec
        return os.stat(self.weights_path).st_mtime_ns

    def is_still(self, version: object) -> bool:
        return (now := self.at(self.path)) is not None and now.version() == version

    @contextlib.contextmanager
    def weights(self) -> Iterator[tuple[str, FilePart]]:
        """What a reader opens for the weights, and their HDF5 file. A deflated one is unpacked."""
        with contextlib.ExitStack() as opened:
            path, start, size = self.weights_path, 0, None
            if self._zip is not None:
                if (member := self._zip.NameToInfo.get(WEIGHTS)) is None:
                    raise ValueError(f"{self.path!r} lacks its {WEIGHTS}")
                if member.compress_type != zipfile.ZIP_STORED:
                    path = self._zip.extract(member, opened.enter_context(ScratchDirectory()))
                else:
                    with FilePart(path, member.header_offset + 26) as header:
                        start = (
                            member.header_offset + 30 + sum(struct.unpack("<HH", header.read(4)))
                        )
                    size = member.file_size
            yield path, opened.enter_context(FilePart(path, start, size))

    def vocabulary(self, layer_path: str) -> tuple[bytes, str] | None:
        """The file that holds a layer's vocabulary, and its name there if that is an archive."""
        name = f"assets/{layer_path}/{VOCABULARY_FILE}"
        if self._zip is not None:
            return (os.fsencode(self.path), name) if name in self._zip.NameToInfo else None
        path = os.path.join(self.path, name)
        return (os.fsencode(path), "") if tf.io.gfile.exists(path) else None

    def vocabularies_checksum(self) -> int:
        if self._zip is not None:
            return checksum_of_zip(self._zip)
        files = [
            f"{folder}/{VOCABULARY_FILE}"
            for folder, _, names in tf.io.gfile.walk(self.path)
            if VOCABULARY_FILE in names
        ]
        crcs = {
            os.path.relpath(f, self.path): zlib.crc32(tf.io.read_file(f).numpy()) for f in files
        }
        return checksum(json.dumps(self.config()), crcs)

    def has_assets(self, path: str = "") -> bool:
        folder = os.path.join("assets", path, "")
        if self._zip is None:
            return bool(tf.io.gfile.isdir(f"{self.path}/{folder}"))
        return any(name.startswith(folder) for name in self._zip.namelist())

    def unpack_assets(self, scratch: str) -> str:
        """The folder of the assets. An archive's lacks each vocabulary until that is asked for."""
        if self._zip is None:
            return f"{self.path}/assets"
        for name in self._zip.namelist():
            if name.startswith("assets/") and os.path.basename(name) != VOCABULARY_FILE:
                self._zip.extract(name, scratch)
        return f"{scratch}/assets"

    def unpack_vocabulary(self, layer_path: str, scratch: str) -> None:
        if self._zip is not None and (found := self.vocabulary(layer_path)):
            self._zip.extract(found[1], scratch)
