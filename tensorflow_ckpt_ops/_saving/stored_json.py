"""Sources and states as the JSON that SavedModels and Keras configs store, in format 3.

The earlier formats read as they are. Format 1 had no vocabulary sources, and its copies of tables
were not packed. The fingerprints of format 2 sampled large files.
"""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._runtime.arguments import is_tensor
from tensorflow_ckpt_ops._saving.source import (
    CheckpointFiles,
    CheckpointTableSource,
    Source,
    TableSource,
    TensorSource,
    TextTableSource,
    VectorTableSource,
)
from tensorflow_ckpt_ops._saving.vocabulary_sources import FileTokenSource, ListedTokenSource
from tfckpt import _names

PACKAGE = "tensorflow_ckpt_ops"
FORMAT_VERSION = 3

Json = dict[str, Any]


def check_format(state: Mapping[str, Any]) -> None:
    if state["format"] not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"this was saved in format {state['format']}; upgrade {PACKAGE} to load it"
        )


def pack_state(**state: Any) -> str:
    return json.dumps({"format": FORMAT_VERSION, **state})


def unpack_state(text: str) -> Json:
    state: Json = json.loads(text)
    check_format(state)
    return state


def to_json(key: Any) -> Any:
    """A key, name or path of any bytes, or an integer, as a JSON value."""
    if isinstance(key, str | int):
        return key
    if is_tensor(key):
        key = key.numpy()
    if isinstance(key, np.generic | np.ndarray):
        key = key.item()
    return _names.decode(key) if isinstance(key, bytes) else key


def from_json(key: Any) -> Any:
    return _names.encode(key) if isinstance(key, str) else key


def _files_json(files: CheckpointFiles) -> Json:
    changed = {name: value for name, value in files.options().items() if value is not True}
    return {"path": to_json(files.path), **changed}


def _parse_files(stored: Json) -> CheckpointFiles:
    options = {name: stored.get(name, True) for name in ("verify", "mmap")}
    return CheckpointFiles(from_json(stored["path"]), stored["fingerprint"], **options)


def _attributes(source: TableSource, *left_out: str) -> Json:
    """The op's attributes: the two types, and the other fields where they lack their default."""
    return {"Tkeys": source.key_dtype.name, "Tvalues": source.value_dtype.name} | {
        field.name: to_json(getattr(source, field.name))
        for field in dataclasses.fields(source)[2:]
        if field.name not in left_out and getattr(source, field.name) != field.default
    }


def source_json(source: Source) -> Json:
    if isinstance(source, TensorSource):
        dealt = {} if source.partition_strategy == "div" else {"partition_strategy": "mod"}
        return _files_json(source.files) | {"name": to_json(source.name), **dealt}
    if isinstance(source, VectorTableSource):
        return {
            "kind": "vectors",
            "path": to_json(source.path),
            "attributes": _attributes(source, "path"),
        }
    if isinstance(source, TextTableSource):
        return {"path": to_json(source.path), "attributes": _attributes(source, "path")}
    if isinstance(source, FileTokenSource):
        attributes = _attributes(source, "path", "found")
        return {"kind": "vocabulary", "path": to_json(source.path), "attributes": attributes}
    if isinstance(source, ListedTokenSource):
        # One string, since Keras would visit each item of a list.
        items = json.dumps([list(map(to_json, source.tokens)), source.ids])
        return {"kind": "list", "items": items, "attributes": _attributes(source, "tokens", "ids")}
    assert isinstance(source, CheckpointTableSource)
    return _files_json(source.files) | {
        "keys": to_json(source.keys),
        "values": [] if source.values is None else [to_json(source.values)],
        "ignore_keys": [to_json(key) for key in np.array(source.ignore_keys, object)],
        "stored_dtype": source.stored_dtype.name,
        "attributes": _attributes(source, "files", "keys", "values", "ignore_keys"),
    }


def parse_tensor_source(stored: Json) -> TensorSource:
    return TensorSource(
        _parse_files(stored), from_json(stored["name"]), stored.get("partition_strategy", "div")
    )


def parse_table_source(stored: Json) -> TableSource:
    attributes = dict(stored["attributes"])
    if "delimiter" in attributes and stored.get("kind") is None:
        attributes["delimiter"] = from_json(attributes["delimiter"])
    key_dtype, value_dtype = (tf.as_dtype(attributes.pop(name)) for name in ("Tkeys", "Tvalues"))
    if stored.get("kind") == "vocabulary":
        return FileTokenSource(key_dtype, value_dtype, from_json(stored["path"]), **attributes)
    if stored.get("kind") == "vectors":
        return VectorTableSource(key_dtype, value_dtype, from_json(stored["path"]), **attributes)
    if stored.get("kind") == "list":
        tokens, ids = json.loads(stored["items"])
        listed = tuple(map(from_json, tokens)), None if ids is None else tuple(ids)
        return ListedTokenSource(key_dtype, value_dtype, *listed, **attributes)
    if "keys" not in stored:
        return TextTableSource(key_dtype, value_dtype, from_json(stored["path"]), **attributes)
    return CheckpointTableSource(
        key_dtype,
        value_dtype,
        _parse_files(stored),
        from_json(stored["keys"]),
        next(map(from_json, stored.get("values", [])), None),
        tuple(map(from_json, stored["ignore_keys"])),
        **attributes,
    )
