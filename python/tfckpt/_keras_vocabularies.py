"""A checksum that differs, almost surely, between Keras models whose lookups give other ids."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

VOCABULARY_FILE = "vocabulary.txt"


def checksum(config: str | bytes, file_checksums: Mapping[str, int]) -> int:
    """Takes the model's config.json, and the CRC-32 of each vocabulary among its assets."""
    listed = []

    def note(part: dict[str, Any]) -> dict[str, Any]:
        if part.get("vocabulary") is not None:
            listed.append(part["vocabulary"])
        return part

    json.loads(config, object_hook=note)
    return zlib.crc32(json.dumps([listed, sorted(file_checksums.items())]).encode())


def checksum_of_zip(archive: zipfile.ZipFile) -> int:
    files = {i.filename: i.CRC for i in archive.infolist() if i.filename.endswith(VOCABULARY_FILE)}
    return checksum(archive.read("config.json"), files)


NO_VOCABULARIES = checksum("{}", {})
