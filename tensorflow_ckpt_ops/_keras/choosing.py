"""Which tables and lookup layers `on_disk` takes."""

import fnmatch
from collections.abc import Iterable, Iterator
from typing import Any

import keras

from tensorflow_ckpt_ops._keras.ours import OurLayer, disk_variables
from tensorflow_ckpt_ops._keras.variable import DiskVariable
from tensorflow_ckpt_ops._keras_files.lookups import LOOKUPS
from tensorflow_ckpt_ops._private.keras_names import layers_within

_LEAST_TABLE_BYTES, _LEAST_TOTAL_BYTES = 1 << 20, 16 << 20


def _attributes(owner: Any, path: str, seen: frozenset[int]) -> Iterator[tuple[str, Any]]:
    """The layers and variables below, each by every path of public attributes to it."""
    if isinstance(owner, keras.Layer | keras.Variable | dict | list | tuple):
        yield path, owner
    if isinstance(owner, keras.Layer):
        parts: Any = [item for item in vars(owner).items() if not item[0].startswith("_")]
    else:
        is_listed = isinstance(owner, list | tuple)
        parts = owner.items() if isinstance(owner, dict) else enumerate(owner) if is_listed else ()
    for name, part in () if id(owner) in seen else parts:
        yield from _attributes(part, f"{path}.{name}".lstrip("."), seen | {id(owner)})


def _bytes(variable: DiskVariable) -> int:
    return int(variable.shape.num_elements() * variable._store.layout.dtype.size)


class Choice:
    def __init__(self, on_disk: bool | str | Iterable[str] | None) -> None:
        self._is_default, self._takes_all = on_disk is None, on_disk is True
        given = [on_disk] if isinstance(on_disk, str) else on_disk
        self._patterns = [] if given is None or isinstance(given, bool) else list(given)
        if not all(isinstance(pattern, str) for pattern in self._patterns):
            raise TypeError(f"on_disk takes None, True, a name or a list of names; got {on_disk!r}")

    def least_bytes(self, sizes: list[int]) -> float:
        """Given those of a file's matrices: how large one must be for this to take it."""
        if not self._is_default:
            return 0 if self._takes_all or self._patterns else float("inf")
        total = sum(size for size in sizes if size >= _LEAST_TABLE_BYTES)
        return _LEAST_TABLE_BYTES if total >= _LEAST_TOTAL_BYTES else float("inf")

    def tables(self, model: Any) -> list[DiskVariable]:
        tables = disk_variables(model)
        if self._is_default:
            large = [table for table in tables if _bytes(table) >= _LEAST_TABLE_BYTES]
            return large if sum(map(_bytes, large)) >= _LEAST_TOTAL_BYTES else []
        named = {id(each) for item in self._named(model) for each in _within(item)}
        return [table for table in tables if self._takes_all or id(table) in named]

    def lookups(self, model: Any) -> list[Any]:
        takes_all = self._takes_all or (self._is_default and self.tables(model))
        found = {
            id(x): x
            for item in ([model] if takes_all else self._named(model))
            for x in _within(item)
        }
        return [each for each in found.values() if _is_lookup(each)]

    def check(self, model: Any) -> None:
        """Each name must lead to something that can stay on disk."""
        candidates = [each for each in _within(model) if _can_stay(each)]
        for pattern in self._patterns:
            matched = Choice(pattern)._named(model)
            if not any(_can_stay(each) for item in matched for each in _within(item)):
                known = sorted({_layer_of(each).name for each in candidates})
                problem = "has no table or lookup in it" if matched else "the model lacks"
                raise ValueError(
                    f"on_disk names {pattern!r}, which {problem}; it could name {known}"
                )

    def _named(self, model: Any) -> list[Any]:
        if not self._patterns:
            return []
        names = [
            *_attributes(model, "", frozenset()),
            *((layer.name, layer) for layer in layers_within(model)),
            *((name, weight) for weight in model.weights for name in (weight.name, weight.path)),
        ]
        return [
            item
            for name, item in names
            if any(name == each or fnmatch.fnmatchcase(name, each) for each in self._patterns)
        ]


def _within(item: Any) -> list[Any]:
    if isinstance(item, dict | list | tuple):
        return [each for part in keras.tree.flatten(item) for each in _within(part)]
    return [*layers_within(item), *item.weights] if isinstance(item, keras.Layer) else [item]


def _layer_of(item: Any) -> Any:
    return item._table.layer() if isinstance(item, DiskVariable) else item


def _is_lookup(item: Any) -> bool:
    return type(item) in LOOKUPS[:2] and item.output_mode != "tf_idf"


def _can_stay(item: Any) -> bool:
    return isinstance(item, DiskVariable | OurLayer) or _is_lookup(item)
