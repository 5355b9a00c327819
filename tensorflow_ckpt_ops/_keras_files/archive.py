"""The parts of a `.keras` file, zipped or not."""

import collections
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import tensorflow as tf

import tfckpt
from tensorflow_ckpt_ops._runtime.graphs import path_argument
from tfckpt._keras_vocabularies import VOCABULARY_FILE, checksum, checksum_of_zip


@dataclass
class LayerWeights(Mapping[str, Any]):
    """One layer's saved weights, each read when it is asked for."""

    path: str
    arrays: dict[str, tfckpt.Array]

    def __getitem__(self, name: str) -> Any:
        return np.asarray(self.arrays[name])

    def __contains__(self, name: object) -> bool:
        return name in self.arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)


class KerasArchive:
    def __init__(self, path: str, archive: zipfile.ZipFile | None) -> None:
        self.path, self._zip = path, archive
        self.weights_path = path if archive else os.path.join(path, "model.weights.h5")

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
            return cls(path, zipfile.ZipFile(tf.io.gfile.GFile(path, "rb")))
        except zipfile.BadZipFile:
            return None

    def config(self) -> Any:
        if self._zip is not None:
            return json.loads(self._zip.read("config.json"))
        with tf.io.gfile.GFile(f"{self.path}/config.json", "rb") as file:
            return json.loads(file.read())

    def version(self) -> object:
        """Differs between two saves to one path."""
        if self._zip is not None:
            return [(member.filename, member.CRC) for member in self._zip.infolist()]
        if "://" in self.path:
            return tf.io.gfile.stat(self.weights_path).mtime_nsec
        return os.stat(self.weights_path).st_mtime_ns

    def weights(self, verify: bool) -> dict[str, dict[str, tfckpt.Array]]:
        """Each layer's arrays by its path."""
        groups: dict[str, dict[str, tfckpt.Array]] = collections.defaultdict(dict)
        for key, array in tfckpt.open(self.weights_path, verify, mmap=False).items():
            path, _, name = f"/{key}".replace("\\", "/").rpartition("/vars/")
            groups[path[1:]][name] = array
        return dict(groups)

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
