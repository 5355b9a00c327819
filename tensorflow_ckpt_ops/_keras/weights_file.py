"""A file of Keras weights, whose tables are handed over where they lie."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import h5py
import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._keras import earlier_formats
from tensorflow_ckpt_ops._keras.own_optimizer import OwnOptimizer
from tensorflow_ckpt_ops._keras.stored_weights import PackedDelta, Stored
from tensorflow_ckpt_ops._keras.writing import FACTS, OWN_STATE
from tensorflow_ckpt_ops._keras_files.archive import FilePart, LayerWeights
from tensorflow_ckpt_ops._keras_files.later_rows import Origin
from tensorflow_ckpt_ops._private.keras_loading import KerasWeights
from tensorflow_ckpt_ops._rows.store import reader_for_binding


class _StoredTable(Stored):
    def __init__(self, file: "WeightsFile", dataset: h5py.Dataset, read: Callable[[], Any]) -> None:
        self._file, self._dataset, self._read = file, dataset, read
        self._facts = json.loads(dataset.attrs.get(FACTS, "{}"))
        self._delta = PackedDelta.of(dataset, file.path) if dataset.ndim == 1 else None
        if self._delta is None:
            self.shape = dataset.shape

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self._read() if self._delta is None else self._delta, dtype)

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> tf.Tensor:
        return tf.convert_to_tensor(self._read() if self._delta is None else self._delta, dtype)

    def _bind(self, variable: Any) -> None:
        store, name = variable._store, self._dataset.name[1:]
        if self.shape != (shape := tuple(variable.shape)) and not (
            self._facts.get("grown") and self.shape[1] == shape[1]
        ):
            raise ValueError(f"{variable.path!r} has shape {shape}, but the file has {self.shape}")
        if store.tensor is None or not self._file.lies_in_place(name):
            if self._file.origin is not None and not variable._role:
                variable._move_to_memory()
            variable.assign(self._read())
            return
        variable._bind(self._file.reader, name)
        variable._table.has_grown |= self._facts.get("grown", False)
        if self._file.origin is not None and not variable._role:
            layer, place = self._dataset.parent.attrs.get("name"), name.rpartition("/")[2]
            weight = f"{layer}/{place}" if layer else ""
            variable._table.origin = replace(self._file.origin, key=name, weight=weight)

    def load_into(self, variable: Any) -> None:
        if self._delta is None:
            self._bind(variable)
        else:
            self._delta.load_into(variable)
        if (own := self._facts.get("own")) is None:
            return
        if self._file.origin is not None and own["optimizer"] is not None:
            variable._own = OwnOptimizer(
                variable, own["optimizer"], own["first_step"], own["follows"]
            )
        state = self._dataset.file.get(f"{OWN_STATE}{self._dataset.name}", {})
        if variable._own is not None and len(state) == len(slots := variable._own.slots()):
            for number, slot in enumerate(slots):
                _StoredTable(self._file, each := state[str(number)], each.__array__).load_into(slot)
            variable._own.take_numbers(own)
            variable._store.rearrange(steps=own["steps"])


class WeightsFile(contextlib.ExitStack):
    def __init__(self, path: str, file: Any, verify: bool, origin: Origin | None = None) -> None:
        """`file` has the HDF5 bytes of what lies at `path`. With an origin, a model is loaded."""
        super().__init__()
        self.path, self.origin = path, origin
        self.reader = reader_for_binding(path, verify)
        # One checksum covers all weights, and the first use of any of them checks it.
        any(map(self.lies_in_place, self.reader.names()))
        self._weights = self.enter_context(
            contextlib.closing(KerasWeights(self.enter_context(file)))
        )
        self.shapes: set[tuple[int, ...]] = set()
        """Those of the model's DiskVariables."""

    @classmethod
    def at(cls, path: str, verify: bool = True, origin: Origin | None = None) -> "WeightsFile":
        return cls(path, FilePart(path), verify, origin)

    @property
    def h5_file(self) -> h5py.File:
        return self._weights.h5_file

    def lies_in_place(self, name: str) -> bool:
        """A compressed dataset does not."""
        try:
            if name not in self.reader or not (stored := self.reader[name]).shape.rank:
                return False
            stored[:1]
        except tf.errors.UnimplementedError:
            return False
        return True

    def survey(self) -> tuple[list[int], bool]:
        """The sizes of the model's matrices, and whether any of them needs a DiskVariable."""
        sizes, marked = [], [False]

        def note(name: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset):
                marked.append(FACTS in item.attrs)
                if item.ndim == 2 and not name.startswith("optimizer"):
                    sizes.append(item.nbytes)

        self.h5_file.visititems(note)
        return sizes, any(marked)

    def has_path(self, path: str) -> bool:
        return bool(self._weights.has_path(path))

    def value_of(self, dataset: Any, read: Callable[[], Any]) -> Any:
        """`read` gives what Keras would."""
        if not isinstance(dataset, h5py.Dataset) or dataset.external or dataset.is_virtual:
            return read()
        is_table = dataset.shape in self.shapes or FACTS in dataset.attrs
        return (
            _StoredTable(self, dataset, read) if is_table or PackedDelta.is_in(dataset) else read()
        )

    def layer(self, path: str) -> LayerWeights:
        group = self._weights.group(path)
        if (earlier := earlier_formats.weights_in(group, self.path)) is not None:
            return LayerWeights(path, ["0"], lambda _: earlier)
        return LayerWeights(
            path,
            list(group),
            lambda key: self.value_of(
                self._weights.dataset(path, key), lambda: self._weights.get(path)[key]
            ),
        )
