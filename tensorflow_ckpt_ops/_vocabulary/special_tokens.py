"""Vocabularies that hold the tokens which Keras's lookup layers reserve ids for."""

from collections.abc import Sequence

import tensorflow as tf

from tensorflow_ckpt_ops._saving.source import Key, TableSource
from tensorflow_ckpt_ops._saving.vocabulary_sources import FileTokenSource, ListedTokenSource
from tensorflow_ckpt_ops._tables.initializers import TextFileInitializer
from tensorflow_ckpt_ops._tables.table import StaticHashTable


def starts_with(tokens: TableSource, special: Sequence[Key]) -> bool:
    """Whether a plain list or a plain file of lines does."""
    if isinstance(tokens, ListedTokenSource):
        return tokens.ids is None and list(tokens.tokens[: len(special)]) == list(special)
    if not isinstance(tokens, FileTokenSource) or tokens.column >= 0 or tokens.quoted:
        return False
    index, count = tf.lookup.TextFileIndex, len(special)
    columns = tf.int64, index.LINE_NUMBER, tf.string, index.WHOLE_LINE
    try:
        start = TextFileInitializer(
            tokens.path, *columns, count, skip_lines=tokens.skip_lines, on_blank="keep"
        )
        lines = StaticHashTable(start, "").lookup(tf.range(count, dtype=tf.int64))
    except (tf.errors.InvalidArgumentError, tf.errors.NotFoundError):
        return False  # It is shorter, or no plain text. Reading it says what is wrong.
    wanted = [token if isinstance(token, bytes) else b"%d" % token for token in special]
    return bool(lines.numpy().tolist() == wanted)


def holds(table: StaticHashTable, token: bytes, invert: bool) -> bool:
    """`table` gives each token its number, or with `invert` the other way."""
    if invert:
        return bool(tf.reduce_any(table.export()[1] == token))
    return bool(table.lookup(tf.constant(token)) >= 0)
