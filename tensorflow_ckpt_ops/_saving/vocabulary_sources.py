"""Sources of a table from each token to its id, or with `invert` back."""

import hashlib
import warnings
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import tensorflow as tf

from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.source import DatasetTableSource, Key, TableSource


@dataclass(frozen=True)
class Found:
    """What reading a vocabulary has shown."""

    numbers: int = 0
    """One more than the highest id."""
    fixed_ids: bool = False
    first: Key | None = None
    """The token with the lowest id."""
    oov_token: bytes | None = field(default=None, repr=False)
    """The one that the file itself names for unknown tokens."""


@dataclass(frozen=True)
class FileTokenSource(TableSource):
    """A file. The other fields are Ckpt>InitializeTableFromVocabulary's."""

    path: bytes
    invert: bool = False
    column: int = -1
    column_stop: int = -1
    delimiter: str = "\t"
    quoted: bool = False
    skip_lines: int = 0
    on_blank: str = "error"
    validate_utf8: bool = True
    from_keras: bool = False
    member: str = ""
    text_crc: int = -1
    # A stored identity is a digest of the repr.
    drops_blank_end: bool = field(default=False, repr=False)
    found: Found = field(default=Found(), compare=False)

    @property
    def is_pinned(self) -> bool:
        return self.text_crc != -1

    def contents(self, recipe: str) -> object:
        return replace(self, path=b"", member="", found=Found())

    def _run(self, table: tf.Tensor) -> Any:
        attributes = {item.name: getattr(self, item.name) for item in fields(self)[2:-1]}
        return ops.ckpt_initialize_table_from_vocabulary(
            table,
            attributes.pop("path"),
            Tkeys=self.key_dtype,
            Tvalues=self.value_dtype,
            **attributes,
        )

    def fill(self, table: tf.Tensor) -> Any:
        crc = self._run(table)[0]
        return crc.op if tf.is_symbolic_tensor(crc) else None

    def fill_and_pin(self, table: tf.Tensor) -> Self:
        crc, numbers, fixed_ids, first, warning = (output.numpy() for output in self._run(table))
        if warning and not self.is_pinned:
            warnings.warn(warning.decode(), stacklevel=2)
        token = first[0] if len(first) else None
        if token is not None and tf.string not in (self.key_dtype, self.value_dtype):
            token = int.from_bytes(token, "little", signed=True)
        found = Found(int(numbers), bool(fixed_ids), token, *first[1:])
        return replace(self, text_crc=int(crc), found=found)


@dataclass(frozen=True)
class ListedTokenSource(TableSource):
    """Tokens that travel with the source itself."""

    tokens: tuple[Key, ...]
    ids: tuple[int, ...] | None = None
    """By default, their positions."""
    invert: bool = False

    @property
    def is_pinned(self) -> bool:
        return True

    @property
    def found(self) -> Found:
        if self.ids is None or not self.tokens:
            return Found(len(self.tokens), self.ids is not None, next(iter(self.tokens), None))
        return Found(max(self.ids) + 1, True, self.tokens[self.ids.index(min(self.ids))])

    def contents(self, recipe: str) -> object:
        return hashlib.sha256(repr(self).encode()).digest()

    def fill(self, table: tf.Tensor) -> Any:
        tokens = tf.constant(self.tokens, self.value_dtype if self.invert else self.key_dtype)
        ids = tf.range(len(self.tokens), dtype=tf.int64) if self.ids is None else self.ids
        pair = tokens, tf.convert_to_tensor(ids, tf.int64)
        dataset = tf.data.Dataset.from_tensors(pair[::-1] if self.invert else pair)
        return DatasetTableSource(
            self.key_dtype, self.value_dtype, dataset, on_duplicate=self.on_duplicate
        ).fill(table)

    def fill_and_pin(self, table: tf.Tensor) -> Self:
        self.fill(table)
        return self
