"""A layer's arguments about its tokens, and its table of a checkpoint's `keys`."""

import inspect
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._runtime.arguments import check_choice, is_tensor, string_input
from tensorflow_ckpt_ops._runtime.graphs import path_argument
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.source import CheckpointTableSource
from tensorflow_ckpt_ops._saving.stored_json import from_json, to_json
from tensorflow_ckpt_ops._tables.initializer import KEY_DTYPES
from tensorflow_ckpt_ops._tables.table import StaticHashTable
from tensorflow_ckpt_ops._vocabulary.vocabulary import Vocabulary, as_vocabulary


def token_options(
    key_dtype: Any,
    ignore_keys: Any,
    on_duplicate: str,
    on_blank: str,
    skip_lines: int,
    validate_utf8: bool,
) -> dict[str, Any]:
    """The options that both layers take, checked, as JSON."""
    check_choice("on_duplicate", on_duplicate, ("error", "first", "last"))
    check_choice("on_blank", on_blank, ("error", "skip", "keep"))
    if key_dtype is not None and tf.as_dtype(key_dtype) not in KEY_DTYPES:
        raise TypeError(f"key_dtype must be string, int32 or int64, not {key_dtype}")
    if is_tensor(ignore_keys):
        ignore_keys = ignore_keys.numpy()
    one_key = isinstance(ignore_keys, str | bytes | int) or getattr(ignore_keys, "ndim", 1) == 0
    return {
        "key_dtype": key_dtype and tf.as_dtype(key_dtype).name,
        "ignore_keys": [to_json(key) for key in ([ignore_keys] if one_key else ignore_keys)],
        "on_duplicate": on_duplicate,
        "on_blank": on_blank,
        "skip_lines": int(skip_lines),
        "validate_utf8": bool(validate_utf8),
    }


def options_in(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those same options, among all of a layer's arguments."""
    return {name: arguments[name] for name in inspect.signature(token_options).parameters}


def vocabulary_argument(given: Any, options: Mapping[str, Any]) -> tuple[Vocabulary, Any]:
    """The Vocabulary, and how a config holds it."""
    if options["ignore_keys"]:
        raise ValueError("ignore_keys applies to `keys` in a checkpoint, not to a text file")
    vocabulary = as_vocabulary(given, **{k: v for k, v in options.items() if k != "ignore_keys"})
    is_path = isinstance(given, str | bytes | os.PathLike)
    return vocabulary, to_json(path_argument(given)) if is_path else vocabulary._json()


def _dtypes(token_dtype: Any, invert: bool) -> tuple[tf.DType, tf.DType]:
    tokens = tf.as_dtype(token_dtype)
    return (tf.int64, tokens) if invert else (tokens, tf.int64)


def checkpoint_source(
    reader: CheckpointReader, options: Mapping[str, Any], vocabulary: str = "none"
) -> CheckpointTableSource:
    """From each key to its row, unless `vocabulary` numbers the keys "to_ids" or "from_ids"."""
    keys = options["keys"]
    stored = reader.spec(keys).dtype
    wanted = tf.as_dtype(options["key_dtype"] or stored)
    if stored not in KEY_DTYPES or stored.is_integer != wanted.is_integer:
        raise TypeError(
            "keys must be string, int32 or int64 and fit "
            f"key_dtype, but {keys!r} holds {stored.name}"
        )
    if not stored.is_integer and not all(isinstance(key, str) for key in options["ignore_keys"]):
        raise TypeError("ignore_keys must be strings, as the keys are")
    return CheckpointTableSource(
        *_dtypes(stored, invert=vocabulary == "from_ids"),
        reader._files(),
        from_json(keys),
        values=None,
        ignore_keys=tuple(map(from_json, options["ignore_keys"])),
        vocabulary=vocabulary,
        on_duplicate=options["on_duplicate"],
    )


def token_of_row_zero(table: StaticHashTable, source: CheckpointTableSource) -> Any:
    """The first of one or more keys; None if it is ignored or repeated later."""
    keys = ops.ckpt_tensor(source.files.open(), string_input(source.keys), dtype=source.key_dtype)
    first = ops.ckpt_gather(keys, np.zeros(1, np.int64), [], source.key_dtype)
    return first.numpy().item() if table.lookup(first).numpy().item() == 0 else None


def numbers_in(table: StaticHashTable, invert: bool, on_duplicate: str) -> int:
    """One more than the highest number of a vocabulary. A dropped duplicate leaves a gap."""
    size = int(table.size())
    if invert or on_duplicate == "error" or size == 0:
        return size
    return int(tf.reduce_max(table.export()[1])) + 1
