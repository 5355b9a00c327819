"""Vocabulary: the map from token to row, including where unknown tokens go."""

import copy
import operator
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._keras_files.lookups import find_saved_lookup
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.graphs import path_argument, run_now
from tensorflow_ckpt_ops._saving.source import CheckpointTableSource, Key, TableSource, TensorSource
from tensorflow_ckpt_ops._saving.stored_json import (
    Json,
    from_json,
    parse_table_source,
    source_json,
    to_json,
)
from tensorflow_ckpt_ops._saving.vocabulary_sources import FileTokenSource, Found, ListedTokenSource
from tensorflow_ckpt_ops._tables.initializer import KEY_DTYPES
from tensorflow_ckpt_ops._tables.table import StaticHashTable
from tensorflow_ckpt_ops._vocabulary.numbering import Numbering, as_tokens, find
from tensorflow_ckpt_ops._vocabulary.special_tokens import starts_with

_IN_CONFIG = "ckpt.Vocabulary"


def _column_range(column: Any) -> dict[str, int]:
    if column is None:
        return {}
    if isinstance(column, slice):
        start, stop = column.start or 0, column.stop
        if column.step in (None, 1) and start >= 0 and (stop is None or stop > start):
            return {"column": start, "column_stop": -1 if stop is None else stop}
    elif (index := operator.index(column)) >= 0:
        return {"column": index, "column_stop": index + 1}
    elif index == tf.lookup.TextFileIndex.WHOLE_LINE:
        return {"column": index}
    raise ValueError(f"column is an index from 0, an ascending slice or WHOLE_LINE; got {column}")


def _listed(source: Any, key_dtype: tf.DType | None) -> ListedTokenSource:
    ids = None
    if isinstance(source, Mapping):
        source, ids = list(source), tuple(map(operator.index, source.values()))
        if min(ids, default=0) < 0:
            raise ValueError(f"a vocabulary's rows cannot be negative; got {min(ids)}")
    elif isinstance(source, set | frozenset):
        raise TypeError("a set has no order, so it gives its tokens no rows; pass a list")
    with run_now():
        source = source.read() if isinstance(source, CheckpointTensor) else source
        if isinstance(source, tf.Tensor | tf.Variable | np.ndarray):
            source = np.asarray(source).tolist()
    if isinstance(source, str | bytes) or not hasattr(source, "__iter__"):
        raise TypeError(f"a vocabulary is a file, a list, a dict or a vector, not {source!r}")
    tokens = tuple(from_json(to_json(token)) for token in source)
    kinds = {type(token) for token in tokens}
    if len(kinds) > 1 or not kinds <= {bytes, int}:
        raise ValueError("a vocabulary is a vector of strings or integers")
    dtype = tf.int64 if int in kinds else tf.string
    if kinds and key_dtype is not None and key_dtype.is_integer != dtype.is_integer:
        raise TypeError(f"key_dtype is {key_dtype.name}, but the tokens are {dtype.name}")
    return ListedTokenSource(key_dtype or dtype, tf.int64, tokens, ids)


def _stored(tensor: CheckpointTensor) -> CheckpointTableSource | None:
    """None unless the tensor is known to be a stored vector of keys, just as it is stored."""
    if tensor._origin is None or tensor.shape.rank != 1 or tensor.dtype not in KEY_DTYPES:
        return None
    reader, name = tensor._origin.reader, tensor._origin.name
    if reader.spec(name).dtype != tensor.dtype:
        return None
    return CheckpointTableSource(tensor.dtype, tf.int64, reader._files(), name, values=None)


@dataclass(frozen=True)
class Rows:
    """What a vocabulary turned out to be, once its table was filled."""

    numbering: Numbering
    count: int
    """One more than the highest row."""
    placed: bool
    """Whether its source or `first_row` says exactly which row each token has."""
    token_zero: Key | None


class Vocabulary:
    """The map from token to row, including where unknown tokens go.

    Both layers and `warm_start_embedding` take one, or its `source` alone. It describes the tokens,
    which are read when it is used.

    Args:
        source: A text file with a token on each line, a `vocab.json`, a `tokenizer.json`, the
            JSON of Keras's legacy Tokenizer, a SentencePiece `.vocab`, a TFRecord file, a list, a
            dict from token to row, or a CheckpointTensor.
            A file may be gzipped, or alone in a zip archive.
        column: The field of each line that is its token: an index, a slice of fields with the
            delimiters between them, or `tf.lookup.TextFileIndex.WHOLE_LINE`.
        delimiter: What separates the fields.
        quoted: Whether fields may be in quotes, as in a CSV file.
        first_row: The first token's row. It must be given, if only as 0, for a tensor that has
            more rows than there are tokens.
        oov_token: The token whose row unknown tokens take. By default, it is the one that a
            tokenizer's file names, and without one they give zeros.
        key_dtype: The type of a file's tokens; by default, string.
        skip_lines, on_blank, on_duplicate, validate_utf8: As for TextFileInitializer.

    >>> vocabulary = ckpt.Vocabulary(["?", "dog"], first_row=1, oov_token="?")
    >>> embed = ckpt.layers.CheckpointEmbedding("model", "embedding", vocabulary=vocabulary)
    >>> embed(["dog", "emu"]).numpy().tolist()
    [[8.0, 9.0, 10.0, 11.0], [4.0, 5.0, 6.0, 7.0]]
    """

    _keras_layer: list[str] | None = None
    """The arguments of `from_keras`, which a reload calls again."""
    _has_first_row = False

    def __init__(
        self,
        source: Any,
        *,
        column: int | slice | None = None,
        delimiter: str = "\t",
        quoted: bool = False,
        first_row: int | None = None,
        oov_token: Any = None,
        key_dtype: Any = None,
        skip_lines: int = 0,
        on_blank: str = "error",
        on_duplicate: str = "error",
        validate_utf8: bool = True,
    ) -> None:
        check_choice("on_duplicate", on_duplicate, ("error", "first", "last"))
        check_choice("on_blank", on_blank, ("error", "skip", "keep"))
        dtype = None if key_dtype is None else tf.as_dtype(key_dtype)
        if dtype is not None and dtype not in KEY_DTYPES:
            raise TypeError(f"key_dtype must be string, int32 or int64, not {dtype.name}")
        self._has_first_row, first_row = first_row is not None, first_row or 0
        if operator.index(first_row) < 0 or skip_lines < 0 or not delimiter:
            raise ValueError("first_row and skip_lines cannot be negative, nor delimiter empty")
        if column is None and delimiter != "\t":
            raise ValueError("a delimiter needs `column`, to say which field is the token")
        tokens: TableSource | None
        if isinstance(source, str | bytes | os.PathLike) or (
            isinstance(source, tf.Tensor) and source.shape.rank == 0
        ):
            tokens = FileTokenSource(
                dtype or tf.string,
                tf.int64,
                path_argument(source),
                delimiter=to_json(delimiter),
                quoted=bool(quoted),
                skip_lines=int(skip_lines),
                on_blank=on_blank,
                validate_utf8=bool(validate_utf8),
                drops_blank_end=True,
            )
            tokens = replace(tokens, **_column_range(column))  # type: ignore[arg-type]
        elif column is not None or quoted or skip_lines:
            raise ValueError("column, quoted and skip_lines apply only to a file")
        else:
            tokens = _stored(source) if isinstance(source, CheckpointTensor) else None
            tokens = tokens or _listed(source, dtype)
        self._tokens: TableSource = replace(tokens, on_duplicate=on_duplicate)
        self._numbering = Numbering(int(first_row), oov_token=from_json(to_json(oov_token)))
        self._keras_size: int | None = None
        # A file's tokens, and an empty list's, can be read as any type.
        self._has_dtype = dtype is not None or not (
            isinstance(tokens, FileTokenSource) or getattr(tokens, "tokens", None) == ()
        )

    @classmethod
    def from_keras(cls, path: Any, layer: str, **keras_options: Any) -> Self:
        """The ids of a StringLookup, IntegerLookup or TextVectorization in a saved Keras model.

        They include the layer's mask and its buckets for unknown tokens. A TextVectorization's
        tokens are those after it has standardized and split the text.

        Args:
            path: A `.keras` file, or its directory.
            layer: The layer's name.
            keras_options: `custom_objects` and `safe_mode`. They are needed only for a layer inside
                a FeatureSpace or a subclass, which takes building the model to find.
        """
        saved = find_saved_lookup(path, layer, keras_options)
        vocabulary = cls._of(saved.tokens, saved.numbering, saved.size or 0)
        vocabulary._keras_layer = [to_json(path_argument(path)), layer]
        return vocabulary

    @classmethod
    def _of(cls, tokens: TableSource, numbering: Numbering, keras_size: int | None) -> Self:
        vocabulary = cls.__new__(cls)
        vocabulary._tokens, vocabulary._numbering = tokens, numbering
        vocabulary._keras_size, vocabulary._has_dtype = keras_size, True
        return vocabulary

    def _json(self) -> Json:
        tokens, numbering = source_json(self._tokens), self._numbering.json()
        return {
            _IN_CONFIG: {
                "tokens": tokens,
                "numbering": numbering,
                "size": self._keras_size,
                "layer": self._keras_layer,
                **({"has_first_row": True} if self._has_first_row else {}),
            }
        }

    def _as_dtype(self, dtype: tf.DType) -> Self:
        typed = copy.copy(self)
        typed._tokens = self._tokens if self._has_dtype else replace(self._tokens, key_dtype=dtype)
        return typed

    def _with_tokens(self, tokens: TableSource) -> Self:
        changed = copy.copy(self)
        changed._tokens, changed._has_dtype = tokens, True
        return changed

    def _with_oov_token(self, token: Key) -> Self:
        changed = copy.copy(self)
        changed._numbering = replace(self._numbering, oov_token=token)
        return changed

    def _without_leading(self, special: list[Key]) -> Self:
        """Drops these from the start of a plain list or file, as `get_vocabulary` has them."""
        tokens: Any = self._tokens
        if not self._starts_with(special):
            return self
        changed = copy.copy(self)
        if isinstance(tokens, ListedTokenSource):
            changed._tokens = replace(tokens, tokens=tokens.tokens[len(special) :])
        else:
            changed._tokens = replace(tokens, skip_lines=tokens.skip_lines + len(special))
        return changed

    def _starts_with(self, special: list[Key]) -> bool:
        plain = self._numbering == Numbering() and self._keras_size is None
        return plain and bool(special) and starts_with(self._tokens, special)

    def _table_source(self, invert: bool = False) -> TableSource:
        tokens: Any = self._tokens
        if not invert:
            return self._tokens
        stored = isinstance(tokens, CheckpointTableSource)
        direction = {"vocabulary": "from_ids"} if stored else {"invert": True}
        inverted: TableSource = replace(
            tokens, key_dtype=tf.int64, value_dtype=tokens.key_dtype, **direction
        )
        return inverted

    def _rows(self, table: StaticHashTable, pinned: Any, invert: bool = False) -> Rows:
        """Takes the table and the source that `_table_source(invert)` has led to."""
        found = (
            self._found_in_checkpoint()
            if isinstance(pinned, CheckpointTableSource)
            else pinned.found
        )
        numbering, from_keras = self._numbering, self._keras_size is not None
        count = max(numbering.first_row + found.numbers, numbering.reserved)
        if self._keras_size and count != self._keras_size:
            raise ValueError(
                f"the saved layer had {self._keras_size} ids, but its vocabulary file gives "
                f"{count}. Keras cannot save a token that holds a line break."
            )
        if numbering.oov_token is None:
            numbering = replace(numbering, oov_token=found.oov_token)
        if numbering.oov_token is not None and not from_keras and not invert:
            token = as_tokens([numbering.oov_token], self._tokens.key_dtype.name)
            if (number := int(find(table, token)[0])) < 0:
                raise ValueError(
                    f"oov_token {to_json(numbering.oov_token)!r} is not in the vocabulary"
                )
            numbering = replace(numbering, oov_row=numbering.first_row + number)
        token_zero = numbering.mask_token
        if token_zero is None and found.first is not None and not (numbering.first_row or invert):
            token = as_tokens([found.first], self._tokens.key_dtype.name)
            token_zero = found.first if find(table, token)[0] == 0 else None
        placed = found.fixed_ids or from_keras or numbering.first_row > 0
        return Rows(numbering, count, placed, token_zero)

    def _found_in_checkpoint(self) -> Found:
        assert isinstance(self._tokens, CheckpointTableSource)
        source = TensorSource(self._tokens.files, self._tokens.keys)
        keys = CheckpointTensor._from_source(source, None, by_reference=False)
        return Found(keys.shape[0], False, next(iter(keys[:1].numpy().tolist()), None))

    def _open(self, invert: bool = False) -> tuple[StaticHashTable, Rows]:
        with run_now():
            default = "" if invert and self._tokens.key_dtype == tf.string else -1
            table, pinned = StaticHashTable._from_source(self._table_source(invert), default)
            return table, self._rows(table, pinned, invert)

    def __repr__(self) -> str:
        return f"<Vocabulary of {self._description}>"

    @property
    def _description(self) -> str:
        path = getattr(getattr(self._tokens, "files", self._tokens), "path", None)
        return "a list" if path is None else repr(to_json(path))

    def _check_fits(self, rows: Rows, tensor: Any, stored_rows: int) -> None:
        """Rows to spare are the usual sign of a model that reserved its first ids."""
        name = "the tensor" if tensor is None else repr(tensor)
        tokens = f"{self._description} has {rows.count} tokens"
        if rows.placed:
            tokens = f"{self._description} has a token for row {rows.count - 1}"
        if rows.count > stored_rows:
            raise ValueError(f"{tokens}, but {name} has only {stored_rows} rows")
        if rows.count < stored_rows and not (rows.placed or self._has_first_row):
            raise ValueError(
                f"{tokens} for the {stored_rows} rows of {name}, so training may have reserved "
                "rows at the start. Give the first token's row, as in "
                "ckpt.Vocabulary(..., first_row=0), or use ckpt.Vocabulary.from_keras."
            )


def as_vocabulary(given: Any, **options: Any) -> Vocabulary:
    """Takes a Vocabulary, its source with `options`, or what a config holds of it."""
    if isinstance(given, Mapping) and isinstance(stored := given.get(_IN_CONFIG), Mapping):
        tokens, numbering = (
            parse_table_source(stored["tokens"]),
            Numbering.parse(stored["numbering"]),
        )
        vocabulary = Vocabulary._of(tokens, numbering, stored["size"])
        vocabulary._keras_layer = stored["layer"]
        vocabulary._has_first_row = stored.get("has_first_row", False)
        return vocabulary
    if not isinstance(given, Vocabulary):
        return Vocabulary(given, **options)
    defaults: Any = Vocabulary.__init__.__kwdefaults__
    if changed := [name for name, value in options.items() if value != defaults[name]]:
        raise ValueError(
            f"with a Vocabulary, pass {' and '.join(changed)} to the Vocabulary itself"
        )
    return given
