"""Packed tables: writing one, and opening it in constant time."""

import os
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import CheckpointReader, PathOrReader, as_reader
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.graphs import Path, path_argument
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._serving.search import METRICS
from tensorflow_ckpt_ops._serving.servers import addresses_of
from tensorflow_ckpt_ops._tables.initializers import CheckpointInitializer
from tensorflow_ckpt_ops._tables.packing_paths import pack_paths
from tensorflow_ckpt_ops._tables.table import StaticHashTable
from tensorflow_ckpt_ops._vocabulary.vocabulary import Vocabulary, as_vocabulary
from tfckpt._drafts import scratch_beside
from tfckpt._pack import Request

_BITS = {None: 0, "int8": 8, "int4": 4}


class Packable:
    """What is packed by way of an initializer that it makes for the purpose."""

    def _merged(self) -> AbstractContextManager[CheckpointInitializer]:
        raise NotImplementedError


def _table_of(source: Any, destination: bytes) -> StaticHashTable:
    if isinstance(source, StaticHashTable):
        return source
    if isinstance(source, tf.lookup.StaticHashTable):
        source = tf.lookup.KeyValueTensorInitializer(*source.export())
    stock = isinstance(
        source, tf.lookup.TextFileInitializer | tf.data.experimental.DatasetInitializer
    )
    if stock or not hasattr(source, "initialize"):
        raise TypeError(
            "pack takes a path, one of this package's initializers, a "
            f"StaticHashTable or a CheckpointTensor, not {type(source).__name__}"
        )
    table = StaticHashTable._for_packing(source, destination)
    source.initialize(table)
    return table


def _text(key: Any) -> bytes:
    return key if isinstance(key, bytes) else b"%d" % key


def _tokens_of(
    vocabulary: Vocabulary, rows: CheckpointTensor, destination: bytes
) -> tuple[StaticHashTable, dict[str, Any]]:
    """The table from token to number, and the attributes of Ckpt>Pack that place its tokens."""
    table = StaticHashTable._for_packing(source := vocabulary._table_source(), destination)
    found = vocabulary._rows(table, source.fill_and_pin(table.resource_handle))
    if rows.shape.rank and rows.shape[0] is not None:
        vocabulary._check_fits(found, None, rows.shape[0])
    numbering = found.numbering
    if numbering.oov_count > 1:
        raise ValueError(
            f"the vocabulary hashes unknown tokens to {numbering.oov_count} rows, and a packed "
            "table keeps only one. Pack the tensor alone, and give `vocabulary` to the layer. To "
            f"drop those rows, pass ckpt.Vocabulary(tokens, first_row={numbering.reserved})."
        )
    unknown = [numbering.oov_token] * (numbering.oov_row >= 0 and numbering.oov_count)
    masks = [numbering.mask_token] * (numbering.mask_token is not None)
    return table, {
        "first_row": numbering.first_row,
        "oov_token": list(map(_text, unknown)),
        "reserved_tokens": list(map(_text, masks + unknown if numbering.reserved else [])),
    }


def stored_oov_token(reader: CheckpointReader) -> Any:
    """The key of a packed table whose row unknown tokens take, or None."""
    if "oov_token" not in reader.names():
        return None
    return reader.read("oov_token").numpy().tolist()[0]


def pack(
    source: Any,
    destination: Path,
    *,
    keys: str | int | None = None,
    values: Any = None,
    header: bool | None = None,
    on_duplicate: str = "error",
    validate_utf8: bool = True,
    vocabulary: Any = None,
    dtype: Any = None,
    quantize: str | None = None,
    index: str | None = None,
    sample_queries: Any = None,
    seed: int = 0,
) -> None:
    """Writes a table with its key index, in bounded memory. It appears whole or not at all.

    Args:
        source: An initializer, a StaticHashTable, a CheckpointTensor or a MutableEmbedding. Or the
            path of a checkpoint or of word vectors. Or files of Parquet, Arrow, CSV or TSV, as a
            path, a folder, a glob or a list.
        destination: The prefix of the new checkpoint.
        keys, values: For a path, the columns or tensors to take, where several could be meant.
            `values` may name a run of columns, as "FIRST..LAST" or a list.
        header: Whether CSV or TSV starts with names, where its first line could be a row.
        on_duplicate, validate_utf8: For a path, as for TextFileInitializer.
        vocabulary: For rows without keys, their Vocabulary, or any source that one takes. Its
            unknown token is kept. Without it, such a table's rows have only numbers.
        dtype: A type to cast the values to.
        quantize: "int8" or "int4", for codes with a scale and an offset for each row.
        index: "dot", "cosine" or "l2", to add a search index that `top_k` uses for that metric
            when it is given a `recall`.
        sample_queries: A batch of queries like those that will come, ideally a thousand or more.
            The index measures its recall on them. Without them, it assumes hard queries.
        seed: It fixes the index.

    >>> ckpt.pack(ckpt.CheckpointInitializer("model", "words", "embedding"), "animals")
    >>> ckpt.load_table("animals", 0).lookup("dog").numpy().tolist()
    [4.0, 5.0, 6.0, 7.0]
    """
    check_choice("quantize", quantize, tuple(_BITS))
    if quantize and dtype is not None:
        raise ValueError("pass `dtype` or `quantize`, not both")
    check_choice("index", index, (None, *METRICS))
    if sample_queries is not None and index is None:
        raise ValueError("`sample_queries` are for a search index; pass its metric as `index`")
    if not tf.executing_eagerly():
        raise ValueError("pack runs eagerly, not in a tf.function or a v1 graph")
    options: dict[str, Any] = {"dtype": dtype, "quantize": quantize}
    options |= {"index": index, "sample_queries": sample_queries, "seed": seed}
    check_choice("on_duplicate", on_duplicate, ("error", "first", "last"))
    reading = Request(
        keys=None if keys is None else str(keys),
        values=values,
        header=header,
        on_duplicate=on_duplicate,
        validate_utf8=validate_utf8,
    )
    if isinstance(source, str | bytes | os.PathLike | list | tuple):
        if vocabulary is None or isinstance(vocabulary, str | bytes | os.PathLike):
            return pack_paths(source, destination, reading, vocabulary, **options)
        with scratch_beside(os.fsdecode(destination)) as scratch:
            pack_paths(source, plain := f"{scratch}/rows", reading)
            if "keys" in (reader := CheckpointReader(plain)):
                raise ValueError("`vocabulary` gives keys to rows; this source has its own")
            return pack(reader["values"], destination, vocabulary=vocabulary, **options)
    if reading != Request():
        raise ValueError(
            "keys, values, header, on_duplicate and validate_utf8 apply only to a source's path"
        )
    if isinstance(source, Packable):
        with source._merged() as merged:
            return pack(merged, destination, vocabulary=vocabulary, **options)
    prefix = path_argument(destination)
    placing: dict[str, Any] = {}
    tables, tensors = [], []
    if isinstance(source, CheckpointTensor):
        tensors = [source.handle]
        if vocabulary is not None:
            table, placing = _tokens_of(as_vocabulary(vocabulary), source, prefix)
            tables = [table.resource_handle]
    elif vocabulary is not None:
        raise ValueError("`vocabulary` gives keys to a CheckpointTensor; this source has its own")
    else:
        tables = [_table_of(source, prefix).resource_handle]
    cast = [] if dtype is None else [tf.as_dtype(dtype)]
    queries = [] if sample_queries is None else [tf.cast(sample_queries, tf.float32)]
    options = {"cast": cast, "bits": _BITS[quantize], "index": index or "", "index_seed": seed}
    lost = ops.ckpt_pack(tables, tensors, prefix, queries, **options | placing)
    for warning in lost.numpy():
        warnings.warn(warning.decode(), RuntimeWarning, stacklevel=2)


def load_table(
    path: PathOrReader,
    default_value: Any,
    *,
    verify: bool = True,
    devices: Sequence[str] | None = None,
) -> StaticHashTable:
    """Opens a packed table, or a delta over its base, without loading it.

    Args:
        path: What `pack` wrote, or an open reader of that.
        default_value: The value of a missing key. A scalar fills a vector.
        verify: As for CheckpointReader. An open reader keeps its own setting.
        devices: The `tf.distribute.Server`s that each serve an equal share of the vectors, named
            like "/job:ps/task:0" or "HOST:PORT". All must reach the table by the same path.
    """
    reader = as_reader(path, verify)
    if "keys" not in reader or "values" not in reader:
        raise ValueError(
            "load_table needs a table that was packed with keys, but this holds "
            f"{reader.names()[:20]}; CheckpointReader and CheckpointEmbedding read rows by number"
        )
    if not (servers := addresses_of(devices)):
        return StaticHashTable(CheckpointInitializer(reader, "keys", "values"), default_value)
    if reader.spec("values").shape.rank < 2 or reader.spec("values").dtype == tf.string:
        raise ValueError("`devices` serve vectors of numbers, and this table has none")
    reader = reader._served_by(servers, "values")
    table = StaticHashTable(CheckpointInitializer(reader, "keys", "values"), default_value)
    source: Any = table._first_source
    table._first_source = replace(source, files=replace(source.files, servers=servers))
    return table
