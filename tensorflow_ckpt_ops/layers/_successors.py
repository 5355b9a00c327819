"""The arguments with which a layer opens the data that is to replace its own."""

import os
from dataclasses import replace
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._keras_files.archive import KerasArchive
from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._runtime.arguments import string_input
from tensorflow_ckpt_ops._runtime.graphs import path_argument
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.stored_json import from_json, to_json
from tensorflow_ckpt_ops._saving.vocabulary_sources import FileTokenSource, ListedTokenSource
from tensorflow_ckpt_ops._vocabulary.vocabulary import Vocabulary, as_vocabulary
from tensorflow_ckpt_ops.layers._source import LayerSource


def successor_name(reader: CheckpointReader, name: str | None, role: str) -> Any:
    found = ops.ckpt_successor_name(reader.handle, string_input(from_json(name or "")), role=role)
    return to_json(found) or None


def is_packed(reader: CheckpointReader) -> bool:
    """Whether it is a packed table or a delta."""
    return successor_name(reader, None, "values") is not None


def has_own_keys(reader: CheckpointReader) -> bool:
    """Whether it is one of those, and its rows belong to keys that are not their numbers."""
    try:
        successor_name(reader, None, "ids")
    except tf.errors.InvalidArgumentError:
        return True
    return False


def moves_with(stored: Any, old: str, new: str) -> bool:
    """Whether a config's vocabulary is a part of the model at `old`, and so of that at `new`."""
    if isinstance(stored, str):
        return False
    vocabulary = as_vocabulary(stored)
    if vocabulary._keras_layer is not None:
        return KerasArchive.at(new) is not None
    files = getattr(vocabulary._tokens, "files", None)
    return files is not None and f"{to_json(files.path)}/".startswith((f"{old}/", f"{old}.index/"))


def successor_vocabulary(stored: Any, path: str | None) -> Any:
    """The vocabulary of a config, read in the same way from `path`, or from its own file again."""
    if isinstance(stored, str):
        return path or stored
    vocabulary = as_vocabulary(stored)
    if vocabulary._keras_layer is not None:
        return Vocabulary.from_keras(path or vocabulary._keras_layer[0], vocabulary._keras_layer[1])
    tokens: Any = vocabulary._tokens
    if hasattr(tokens, "files"):
        tokens = replace(tokens, files=CheckpointReader(path or tokens.files.path)._files())
    elif hasattr(tokens, "path"):
        tokens = replace(tokens, path=from_json(path) or tokens.path, text_crc=-1)
    elif path is not None:
        raise ValueError("this vocabulary is a list, so there is no file to reload it from")
    return vocabulary._with_tokens(tokens)


def latest_vocabulary(stored: Any, served: LayerSource) -> Any:
    """The vocabulary that is served, which an earlier reload may have put in the config's place."""
    tokens = served.table
    if not isinstance(tokens, FileTokenSource | ListedTokenSource) or served.numbering is None:
        return successor_vocabulary(stored, None)
    if isinstance(tokens, FileTokenSource):
        tokens = replace(tokens, text_crc=-1)
    from_keras = not isinstance(stored, str) and as_vocabulary(stored)._keras_size is not None
    vocabulary = Vocabulary._of(tokens, served.numbering, 0 if from_keras else None)
    vocabulary._has_first_row = not isinstance(stored, str) and as_vocabulary(stored)._has_first_row
    return vocabulary


def read_like(stored: Any, given: Any) -> Any:
    """A bare file or list takes the options of the config's Vocabulary."""
    if isinstance(given, Vocabulary) or stored is None or isinstance(stored, str):
        return given
    own = as_vocabulary(stored)
    if isinstance(given, str | bytes | os.PathLike) and (
        own._keras_layer or hasattr(own._tokens, "path")
    ):
        return successor_vocabulary(stored, to_json(path_argument(given)))
    fresh = Vocabulary(
        given, key_dtype=own._tokens.key_dtype, on_duplicate=own._tokens.on_duplicate
    )
    return own._with_tokens(fresh._tokens) if own._keras_size is None else fresh
