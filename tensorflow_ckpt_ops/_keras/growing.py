"""add_rows and add_tokens: room for new ids, also between two calls of `fit`."""

import gc
import operator
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._keras.variable import DiskVariable
from tensorflow_ckpt_ops._keras_files.lookups import LOOKUPS
from tensorflow_ckpt_ops._private.keras_loading import lookup_within
from tensorflow_ckpt_ops._private.keras_training import slots_in_memory
from tensorflow_ckpt_ops._private.keras_variables import retrace_users, set_value


def _weight_of(embedding: Any) -> Any:
    if isinstance(embedding, DiskVariable) and embedding._store.tensor is not None:
        return embedding
    if not (isinstance(embedding, keras.layers.Embedding) and embedding.built):
        raise TypeError(f"expected a built Embedding, or a table of ckpt.tables; got {embedding!r}")
    if embedding.lora_enabled or embedding.quantization_mode or len(embedding.weights) > 1:
        raise ValueError(
            f"layer {embedding.name!r} cannot grow: it has more weights than its table"
        )
    return embedding.embeddings


def _grow_in_memory(layer: Any, count: int) -> list[Any]:
    """Returns the handles that are stale."""
    weight, stale = layer.embeddings, []
    starts = [(weight, layer.embeddings_initializer)]
    for optimizer in gc.get_objects():
        if issubclass(type(optimizer), keras.optimizers.Optimizer):
            start = keras.initializers.Constant(getattr(optimizer, "initial_accumulator_value", 0))
            for slot in slots_in_memory(optimizer, weight):
                starts.append((slot, start if slot.name.endswith("s_accumulator") else "zeros"))
    for variable, initializer in starts:
        # With a seed, a shape of just the new rows would repeat the first ones.
        shape = (variable.shape[0] + count, *variable.shape[1:])
        fresh = keras.initializers.get(initializer)(shape, dtype=variable.dtype)[
            variable.shape[0] :
        ]
        if variable.name.endswith("_average"):
            fresh = weight[variable.shape[0] :]
        stale.append(variable.handle)
        set_value(variable, tf.concat([variable, fresh], 0))
    layer.input_dim += count
    return stale


def add_rows(embedding: Any, count: int) -> None:
    """Gives a table room for `count` more ids, whose rows start from its initializer.

    Its optimizers keep their state, and functions that were traced with it are traced again.

    Args:
        embedding: A Keras Embedding, on disk or in memory, or a DiskVariable.
        count: How many rows to add.

    >>> import keras
    >>> with ckpt.on_disk():
    ...     (layer := keras.layers.Embedding(3, 2, "ones")).build()
    >>> ckpt.add_rows(layer, 2)
    >>> layer(tf.constant([4])).numpy().tolist(), layer.input_dim
    ([[1.0, 1.0]], 5)
    """
    weight = _weight_of(embedding)
    if (count := operator.index(count)) < 0:
        raise ValueError(f"count cannot be negative; got {count}")
    if not tf.executing_eagerly():
        raise ValueError("add_rows runs eagerly")
    if not isinstance(weight, DiskVariable):
        return retrace_users(_grow_in_memory(embedding, count))
    weight._store.rearrange(rows=weight.shape[0] + count)
    weight._table.has_grown |= count > 0
    weight._table.note_size()
    return retrace_users(weight._store.handles)


def add_tokens(lookup: Any, tokens: Any, embeddings: Any) -> None:
    """Gives new tokens the next ids of a lookup layer, and rows in the tables behind it.

    Tokens that it knows already are passed over, so all ids stay as they are.

    Args:
        lookup: A Keras StringLookup, IntegerLookup or TextVectorization.
        tokens: Strings or integers.
        embeddings: What `add_rows` takes, or a list of such.
    """
    if not isinstance(lookup, LOOKUPS) or (inner := lookup_within(lookup)).output_mode != "int":
        raise TypeError(f"expected a Keras lookup layer that gives ids; got {lookup!r}")
    embeddings = list(embeddings) if isinstance(embeddings, list | tuple) else [embeddings]
    weights = [_weight_of(each) for each in embeddings]
    if isinstance(tokens, str | bytes):
        raise TypeError(f"tokens must be a list, not the one string {tokens!r}")
    given = np.ravel(tokens).tolist() if hasattr(tokens, "shape") else list(tokens)
    is_text = tf.as_dtype(inner.vocabulary_dtype) == tf.string
    given = list(map(tf.compat.as_str if is_text else operator.index, given))
    # Keras saves a vocabulary as lines of text.
    if is_text and (bad := [token for token in given if token.splitlines() != [token]]):
        raise ValueError(f"a saved model cannot hold the token {bad[0]!r}")
    known = inner.get_vocabulary()
    vocabulary = list(
        dict.fromkeys([*known[(start := len(known) - int(inner.lookup_table.size())) :], *given])
    )
    special = set(known[:start])
    vocabulary = [*known[:start], *(token for token in vocabulary if token not in special)]
    if len(vocabulary) == len(known):
        return
    stale = inner.lookup_table.resource_handle
    inner.set_vocabulary(vocabulary)
    inner.input_vocabulary = None
    retrace_users([stale])
    for embedding, weight in zip(embeddings, weights, strict=True):
        add_rows(embedding, max(len(vocabulary) - weight.shape[0], 0))
        if isinstance(weight, DiskVariable) and (origin := weight._table.origin) is not None:
            weight._table.origin = replace(origin, vocabularies=None)
