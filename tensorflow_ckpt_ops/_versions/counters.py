"""What the kernels have counted of a table, or of all those of a model."""

import collections
from collections.abc import Iterator
from typing import Any

import keras

from tensorflow_ckpt_ops._keras.mutable_embedding import MutableEmbedding
from tensorflow_ckpt_ops._keras.ours import disk_variables
from tensorflow_ckpt_ops._keras.variable import DiskVariable
from tensorflow_ckpt_ops._private.keras_names import layers_within
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._serving.reloading import failed_reloads
from tensorflow_ckpt_ops._tables.table import StaticHashTable
from tensorflow_ckpt_ops.layers._base import StoredLayer

NAMES = (
    "rows",
    "changed_rows",
    "lookups",
    "unknown_keys",
    "evictions",
    "memory_bytes",
    "spilled_bytes",
    "failed_reloads",
)
ADDING = "lookups", "unknown_keys"
"""Those that go on from one version to the next."""


def _of_resource(handle: Any) -> dict[str, int]:
    return {name: int(count) for name, count in ops.ckpt_stats(handle)._asdict().items()}


def _of_variable(variable: DiskVariable) -> collections.Counter[str]:
    counters = collections.Counter({"failed_reloads": failed_reloads(variable)})
    for store in variable._table.stores():
        for counts in map(_of_resource, store.handles):
            counters.update(counts if store is variable._store else _room(counts))
    counters["rows"] = int(MutableEmbedding._over(variable).size())
    return counters


def _room(counts: dict[str, int]) -> dict[str, int]:
    return {name: counts[name] for name in ("memory_bytes", "spilled_bytes")}


def _parts(model: keras.Layer) -> Iterator[tuple[Any, bool]]:
    """Each with whether it only turns tokens into ids."""
    yield from ((variable, False) for variable in disk_variables(model))
    for layer in layers_within(model):
        if isinstance(layer, StoredLayer):
            yield from ((part, name == "table") for name, part in layer._data().parts().items())
        elif isinstance(table := getattr(layer, "lookup_table", None), StaticHashTable):
            yield table, True


def counters_of(given: Any) -> collections.Counter[str]:
    if isinstance(given, MutableEmbedding | DiskVariable):
        return _of_variable(given._variable if isinstance(given, MutableEmbedding) else given)
    counters: collections.Counter[str] = collections.Counter()
    if isinstance(given, CheckpointTensor | StaticHashTable):
        counters.update(_of_resource(given.resource_handle), failed_reloads=failed_reloads(given))
        return counters
    if not isinstance(given, keras.Layer):
        raise TypeError(f"stats takes a model, a layer, a table or a followed model, not {given!r}")
    parts = list(
        {id(part): (part, is_vocabulary) for part, is_vocabulary in _parts(given)}.values()
    )
    has_vectors = not all(is_vocabulary for _, is_vocabulary in parts)
    for part, is_vocabulary in parts:
        counts = counters_of(part)
        # The rows behind a vocabulary count the same keys.
        if is_vocabulary and has_vectors:
            counts["rows"] = counts["lookups"] = 0
        counters.update(counts)
    counters["failed_reloads"] += sum(map(failed_reloads, layers_within(given)))
    return counters
