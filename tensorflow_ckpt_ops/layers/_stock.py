"""Equal layers made only of Keras's own, for runtimes that cannot load the plugin."""

import itertools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._tables.table import StaticHashTable
from tensorflow_ckpt_ops._vocabulary.numbering import Numbering


def _unused_tokens(tokens: list[Any], strings: bool) -> Iterator[Any]:
    used = set(tokens)
    candidates = (
        f"[unused token {n}]".encode() if strings else tf.int64.min + n for n in itertools.count()
    )
    return (token for token in candidates if token not in used)


def _storable(token: Any) -> Any:
    if not isinstance(token, bytes):
        return token
    # Stock keeps its vocabulary as JSON text, and passes it through NumPy, which drops NULs.
    if token.endswith(b"\0") or (text := token.decode(errors="ignore")).encode() != token:
        raise ValueError(f"Keras's StringLookup cannot hold the token {token!r}")
    return text


def lookup(
    tokens: list[Any],
    mask_token: Any,
    oov_token: Any,
    numbering: Numbering,
    invert: bool = False,
    name: str | None = None,
) -> keras.layers.Layer:
    """`numbering` says how unknown tokens are hashed."""
    strings, num_oov_indices = isinstance(oov_token, bytes), numbering.oov_count
    hashing: dict[str, Any] = {"salt": list(numbering.salt)} if numbering.salt else {}
    if numbering.hash_integers and not strings:
        hashing["oov_method"] = "farmhash"
    if invert and any(token in (None, mask_token) for token in tokens):
        raise ValueError(
            "an inverted stock layer cannot have gaps, or its mask token, in its vocabulary"
        )
    # A number that no token reaches still needs one, to keep the later ids.
    unused = _unused_tokens(tokens, strings)
    tokens = [next(unused) if token in (None, mask_token) else token for token in tokens]
    # Naming the special tokens first keeps stock from taking real ones for them.
    special = [mask_token] * (mask_token is not None) + [oov_token] * num_oov_indices
    return (keras.layers.StringLookup if strings else keras.layers.IntegerLookup)(
        vocabulary=[_storable(token) for token in special + tokens],
        mask_token=_storable(mask_token),
        oov_token=_storable(oov_token),
        num_oov_indices=num_oov_indices,
        invert=invert,
        name=name,
        **hashing,
    )


def _pooled(ids: Any, vectors: Any, combiner: str, mask_zero: bool) -> Any:
    ops = keras.ops
    counted = ops.expand_dims(ops.not_equal(ids, 0 if mask_zero else -1), -1)
    sums = ops.sum(
        ops.where(
            counted, ops.cast(vectors, "float32" if "16" in vectors.dtype else vectors.dtype), 0
        ),
        axis=-2,
    )
    if combiner != "sum":
        counts = ops.sum(ops.cast(counted, sums.dtype), axis=-2)
        sums = ops.divide_no_nan(sums, counts if combiner == "mean" else ops.sqrt(counts))
    return ops.cast(sums, vectors.dtype)


def embedding(
    rows: Any,
    table: StaticHashTable | None,
    numbering: Numbering,
    mask_token: Any,
    mask_zero: bool,
    combiner: str | None,
    policy: Any,
    name: str,
) -> keras.layers.Layer:
    if rows.shape.rank != 2:
        raise ValueError(f"Keras's Embedding holds a matrix, not shape {rows.shape}")
    if mask_token is not None and (mask_zero or table is None):
        raise ValueError("Keras's layers can mask only one token of a vocabulary, or the id 0")
    weights = tf.cast(rows.read(), policy.variable_dtype)
    steps = []
    if table is not None:
        tokens = numbering.tokens_by_row(table, rows.shape[0])
        if len(tokens) - tokens.count(None) < table.size():
            raise ValueError("Keras's lookup layers cannot give one id to several tokens")
        unused = _unused_tokens(tokens, table.key_dtype == tf.string)
        tokens = [next(unused) if token is None else token for token in tokens]
        # Stock's ids are the mask's, those for unknown tokens, and then the rest.
        zeros, masked = tf.zeros_like(weights[:1]), int(mask_zero)
        mask_row = weights[:masked] if mask_token is None else zeros
        oov_rows = weights[numbering.oov_row :][: numbering.oov_count]
        mask = tokens[0] if masked else mask_token
        steps.append(lookup(tokens[masked:], mask, next(unused), numbering))
        unknown = zeros if numbering.oov_row < 0 else oov_rows
        weights, mask_zero = tf.concat([mask_row, unknown, weights[masked:]], 0), mask is not None
    alone = table is None and combiner is None
    matrix = keras.layers.Embedding(
        *weights.shape,
        embeddings_initializer="zeros",
        mask_zero=mask_zero and combiner is None,
        trainable=False,
        dtype=policy,
        name=name if alone else None,
    )
    matrix.build()
    matrix.embeddings.assign(weights)
    if alone:
        return matrix
    inputs = keras.Input(
        [None], dtype="string" if table is not None and table.key_dtype == tf.string else "int64"
    )
    ids = steps[0](inputs) if steps else inputs
    vectors = matrix(ids)
    outputs = _pooled(ids, vectors, combiner, mask_zero) if combiner else vectors
    model = keras.Model(inputs, outputs, name=name)
    # A Sequential without an Input casts its data to the dtype of its first layer.
    model.dtype_policy = inputs.dtype
    return model
