"""From the numbers in a table of tokens to rows: offsets, unknown tokens and masks."""

import dataclasses
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._runtime.ids import as_int64
from tensorflow_ckpt_ops._saving.source import Key
from tensorflow_ckpt_ops._saving.stored_json import Json, from_json, to_json
from tensorflow_ckpt_ops._tables.table import StaticHashTable

PADDING = tf.int64.min
"""The row of a token that is to give zeros and be left out of pooling."""


def as_tokens(inputs: Any, dtype: str) -> tf.Tensor:
    """A dense string tensor, or an int64 one for any integer `dtype`."""
    if dtype != "string":
        return as_int64(inputs)
    tokens = tf.convert_to_tensor(inputs, dtype_hint=tf.string)
    if tokens.dtype != tf.string:
        raise TypeError(
            f"the vocabulary holds strings, but the input is {tokens.dtype.name}; "
            "key_dtype sets the type of a file's tokens"
        )
    return tokens


def find(table: StaticHashTable, tokens: tf.Tensor) -> tf.Tensor:
    """The numbers of what `as_tokens` gave, or -1."""
    if table.key_dtype != tf.int32:
        return table.lookup(tokens)
    narrow = tf.cast(tokens, tf.int32)
    return tf.where(tf.cast(narrow, tf.int64) == tokens, table.lookup(narrow), -1)


@dataclasses.dataclass(frozen=True)
class Numbering:
    """The default gives each token its number, and an unknown one -1."""

    first_row: int = 0
    """Added to every number."""
    oov_row: int = -1
    oov_count: int = 1
    """Unknown tokens are hashed to so many rows from `oov_row` on. With 0 they are an error."""
    oov_token: Key | None = None
    hash_integers: bool = False
    salt: tuple[int, ...] = ()
    mask_token: Key | None = None
    """A token that is not in the table, and has row 0."""
    reserved: int = 0
    """How many rows at the start are the mask's and unknown tokens', as Keras lays them out."""

    @classmethod
    def like_keras(cls, mask_token: Key | None, oov_count: int, **others: Any) -> Self:
        masks = int(mask_token is not None)
        return cls(0, masks, oov_count, mask_token=mask_token, reserved=masks + oov_count, **others)

    def json(self) -> Json:
        tokens = {name: to_json(getattr(self, name)) for name in ("oov_token", "mask_token")}
        return dataclasses.asdict(self) | tokens | {"salt": list(self.salt)}

    @classmethod
    def parse(cls, stored: Json) -> Self:
        tokens = {name: from_json(stored[name]) for name in ("oov_token", "mask_token")}
        return dataclasses.replace(cls(**stored), salt=tuple(stored["salt"]), **tokens)

    @property
    def _finds_oov_token(self) -> bool:
        """Whether unknown tokens take the row of one in the table, which a reload may move."""
        return self.oov_token is not None and self.oov_row >= self.first_row and not self.reserved

    def traced_part(self) -> Self:
        """What `rows` puts into a graph."""
        return dataclasses.replace(self, oov_row=self.first_row) if self._finds_oov_token else self

    def _unknown_rows(self, table: StaticHashTable, tokens: tf.Tensor) -> tf.Tensor:
        if self._finds_oov_token and self.oov_count == 1:
            return find(table, tf.constant(self.oov_token, tokens.dtype)) + self.first_row
        if self.oov_count <= 1:
            return tf.constant(self.oov_row, tf.int64)
        if tokens.dtype != tf.string and not self.hash_integers:
            return self.oov_row + tokens % self.oov_count
        text = tokens if tokens.dtype == tf.string else tf.strings.as_string(tokens)
        if self.salt:
            return self.oov_row + tf.strings.to_hash_bucket_strong(text, self.oov_count, self.salt)
        return self.oov_row + tf.strings.to_hash_bucket_fast(text, self.oov_count)

    def rows(
        self, table: StaticHashTable, tokens: tf.Tensor, padding: Key | None = None
    ) -> tf.Tensor:
        """The rows of what `as_tokens` gave. The token `padding` has the row PADDING."""
        rows = numbers = find(table, tokens)
        if self == Numbering() and padding is None:
            return rows
        unknown = numbers < 0
        rows = tf.where(unknown, self._unknown_rows(table, tokens), numbers + self.first_row)
        for token, row in [(self.mask_token, 0), (padding, PADDING)]:
            if token is not None:
                special = tokens == tf.constant(token, tokens.dtype)
                rows, unknown = (
                    tf.where(special, tf.constant(row, tf.int64), rows),
                    unknown & ~special,
                )
        if self.oov_count > 0:
            return rows
        found = tf.boolean_mask(tf.reshape(tokens, [-1]), tf.reshape(unknown, [-1]))
        message = "with num_oov_indices=0, every token must be in the vocabulary; found"
        with tf.control_dependencies([tf.debugging.Assert(tf.size(found) == 0, [message, found])]):
            return tf.identity(rows)

    def tokens_by_row(self, table: StaticHashTable, count: int, invert: bool = False) -> list[Any]:
        """The token of each of `count` rows; None where no single token has it."""
        tokens, numbers = table.export()[:: -1 if invert else 1]
        listed = np.full(count, None, object)
        listed[numbers.numpy() + self.first_row] = tokens.numpy().astype(object)
        if self.mask_token is not None:
            listed[0] = self.mask_token
        return list(listed)
