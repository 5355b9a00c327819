"""Reads a directory of a model's versions. docs/versions.md describes its layout."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from tfckpt._errors import DataLossError
from tfckpt._loader import native_module

FORMAT = 1
DATA, ROLLBACK = "ckpt-data", "rollback.json"
_MANIFEST = re.compile(r"version-([0-9]{8,})\.json")
DATA_FILE = re.compile(r"([0-9]{8,})-[0-9a-f]{8}-[\w.-]+")
"""The start of the name says which version wrote it."""
_CHUNK = 8 << 20


def manifest_name(number: int) -> str:
    return f"version-{number:08}.json"


def names_in(folder: str) -> list[str]:
    try:
        return list(native_module().names_in(os.fsencode(folder)))
    except FileNotFoundError:
        return []


def size_of(path: str) -> int:
    return int(native_module().read_part(os.fsencode(path), 0, 0)[0])


def chunks_of(path: str) -> Iterator[bytes]:
    offset, size = 0, 1
    while offset < size:
        size, chunk = native_module().read_part(os.fsencode(path), offset, _CHUNK)
        offset += _CHUNK
        yield chunk


def digest_of(chunks: Any) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()[:32]


def sealed(contents: Any) -> str:
    """JSON that shows any damage."""
    digest = digest_of([json.dumps(contents).encode()])
    return json.dumps({"format": FORMAT, "digest": digest, "contents": contents})


def _unsealed(path: str) -> Any:
    try:
        stored = json.loads(b"".join(chunks_of(path)))
        is_later = stored["format"] > FORMAT
        if not is_later and stored["digest"] == digest_of(
            [json.dumps(stored["contents"]).encode()]
        ):
            return stored["contents"]
    except (ValueError, TypeError, KeyError, RecursionError):
        is_later = False
    if is_later:
        raise ValueError(
            f"{path!r} has format {stored['format']}, and this release reads up to format "
            f"{FORMAT}; upgrade tensorflow_ckpt_ops"
        )
    raise DataLossError(f"{path!r} is damaged or half copied")


@dataclass(frozen=True)
class Manifest:
    """Users store this, as the file that commits a version. Files go by their names in DATA."""

    number: int
    token: str
    """Tells it from a version of the same number in a directory that was made anew."""
    time: float
    step: int
    changed_rows: int
    config: str
    structure: str
    """Equal for versions that differ only in their weights' values."""
    layers: dict[str, dict[str, Any]]
    """By Keras's path of a layer or an optimizer, and its key for each weight: where that is."""
    assets: dict[str, dict[str, str]]
    """By the same path, and the name of each file that the layer wrote."""
    builds: dict[str, Any]
    """By the same path: the layer's build config."""
    weights: int
    """How many the model has."""
    unsaved: dict[str, Any]
    """The values of the small variables that Keras saves nowhere."""
    files: dict[str, dict[str, Any]]
    """Each has its "size", and "trains" if a server does without it. Some have a "digest"."""

    @property
    def size(self) -> int:
        return sum(file["size"] for file in self.files.values())

    @property
    def written(self) -> int:
        own = f"{self.number:08}-"
        return sum(file["size"] for name, file in self.files.items() if name.startswith(own))


@dataclass(frozen=True)
class Directory:
    """Its versions at one instant."""

    path: str
    numbers: list[int]
    """They ascend."""
    current: int
    """The newest, or the one that it was rolled back to. It is 0 without any."""

    @classmethod
    def at(cls, path: str, rolls_back: bool = True) -> Self:
        names = names_in(path)
        numbers = sorted(int(found[1]) for name in names if (found := _MANIFEST.fullmatch(name)))
        current = max(numbers, default=0)
        if rolls_back and ROLLBACK in names:
            rollback = _unsealed(f"{path}/{ROLLBACK}")
            current = rollback["to"] if rollback["newest"] >= current else current
        return cls(path, numbers, current)

    @classmethod
    def holds_versions(cls, path: str) -> bool:
        try:
            return any(_MANIFEST.fullmatch(name) or name == DATA for name in names_in(path))
        except (OSError, ValueError, NotImplementedError):
            return False

    @property
    def newest(self) -> int:
        return max(self.numbers, default=0)

    @property
    def data(self) -> str:
        return f"{self.path}/{DATA}"

    def manifest(self, number: int | None = None) -> Manifest:
        """By default, that of the current version."""
        number = self.current if number is None else number
        if number not in self.numbers:
            has = f"version {number}; it has {self.numbers}" if self.numbers else "version yet"
            raise FileNotFoundError(f"{self.path!r} has no {has}")
        contents = _unsealed(path := f"{self.path}/{manifest_name(number)}")
        if contents["number"] != number or not all(map(DATA_FILE.fullmatch, contents["files"])):
            raise DataLossError(f"{path!r} is not version {number} of this directory")
        return Manifest(**contents)

    def check_sizes(self, manifest: Manifest, names: Any = None) -> None:
        """Of these of its files, or of all."""
        for name in manifest.files if names is None else names:
            try:
                size = size_of(f"{self.data}/{name}")
            except FileNotFoundError:
                problem = "is missing"
            else:
                if size == manifest.files[name]["size"]:
                    continue
                problem = f"has {size:,} of {manifest.files[name]['size']:,} bytes"
            raise DataLossError(
                f"version {manifest.number} of {self.path!r} is damaged or half copied: "
                f"{DATA}/{name} {problem}"
            )


def check_digest(manifest: Manifest, folder: str, name: str) -> None:
    if digest_of(chunks_of(path := f"{folder}/{name}")) != manifest.files[name]["digest"]:
        raise DataLossError(f"{path!r} is damaged, so version {manifest.number} cannot be used")
