"""Packed tables: writing one, and opening it in constant time."""

import warnings
from contextlib import AbstractContextManager
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import CheckpointReader, PathOrReader, as_reader
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.graphs import Path, path_argument
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._serving.search import METRICS
from tensorflow_ckpt_ops._tables.initializers import CheckpointInitializer
from tensorflow_ckpt_ops._tables.table import StaticHashTable
from tensorflow_ckpt_ops._vocabulary.vocabulary import Vocabulary, as_vocabulary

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
            "pack takes one of this package's initializers, such as VectorFileInitializer(path), a "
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
    vocabulary: Any = None,
    dtype: Any = None,
    quantize: str | None = None,
    index: str | None = None,
    sample_queries: Any = None,
    seed: int = 0,
) -> None:
    """Writes a table with its key index, in bounded memory. It appears whole or not at all.

    Args:
        source: An initializer, a StaticHashTable, a CheckpointTensor or a MutableEmbedding.
        destination: The prefix of the new checkpoint.
        vocabulary: For a CheckpointTensor, the Vocabulary of its rows, or any source that one
            takes. Its unknown token is kept. Without it, the table has no keys, and its rows have
            only numbers.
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
    if isinstance(source, Packable):
        with source._merged() as merged:
            values = {"dtype": dtype, "quantize": quantize}
            search = {"index": index, "sample_queries": sample_queries, "seed": seed}
            return pack(merged, destination, vocabulary=vocabulary, **values | search)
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


def load_table(path: PathOrReader, default_value: Any, *, verify: bool = True) -> StaticHashTable:
    """Opens a packed table, or a delta over its base, without loading it.

    Args:
        path: What `pack` wrote, or an open reader of that.
        default_value: The value of a missing key. A scalar fills a vector.
        verify: As for CheckpointReader. An open reader keeps its own setting.
    """
    reader = as_reader(path, verify)
    if "keys" not in reader or "values" not in reader:
        raise ValueError(
            "load_table needs a table that was packed with keys, but this holds "
            f"{reader.names()[:20]}; CheckpointReader and CheckpointEmbedding read rows by number"
        )
    return StaticHashTable(CheckpointInitializer(reader, "keys", "values"), default_value)
