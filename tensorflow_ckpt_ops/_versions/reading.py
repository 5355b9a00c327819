"""Gives a model the weights of a version. Its tables stay where they lie."""

import contextlib
import functools
import json
import pathlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

import tfckpt
from tensorflow_ckpt_ops._keras import creating, deltas
from tensorflow_ckpt_ops._keras.choosing import Choice
from tensorflow_ckpt_ops._keras.load_model import settle
from tensorflow_ckpt_ops._keras.ours import disk_variables
from tensorflow_ckpt_ops._keras.own_optimizer import OwnOptimizer
from tensorflow_ckpt_ops._keras.stored_weights import Stored
from tensorflow_ckpt_ops._keras.variable import DiskVariable
from tensorflow_ckpt_ops._keras.vocabularies import given_tables
from tensorflow_ckpt_ops._keras_files import skeleton
from tensorflow_ckpt_ops._keras_files.archive import LayerWeights
from tensorflow_ckpt_ops._private import keras_loading
from tensorflow_ckpt_ops._private.keras_names import layers_within
from tensorflow_ckpt_ops._rows.publishing import Chains, adopt_columns
from tensorflow_ckpt_ops._rows.store import Saved, reader_for_binding
from tensorflow_ckpt_ops._versions.files import VersionFiles
from tensorflow_ckpt_ops._versions.history import Standing, asset_token
from tensorflow_ckpt_ops._versions.rest import build_the_rest, unsaved_variables
from tfckpt._drafts import ScratchDirectory


class _Placed(Stored):
    """A table, or a weight that may be one."""

    def __init__(self, reader: "VersionReader", place: dict[str, Any]) -> None:
        self._reader, self._place = reader, place
        self.shape = tuple(place.get("shape", ()))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self._reader.array(self._place), dtype)

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> tf.Tensor:
        return tf.cast(array := tf.constant(np.asarray(self)), dtype or array.dtype)

    def load_into(self, variable: Any) -> None:
        with self._reader._noting_errors():
            self._reader.bind(variable, self._place)


class VersionReader:
    def __init__(self, files: VersionFiles) -> None:
        self.standing = Standing(files.manifest)
        self._files, self._manifest = files, files.manifest
        self._open = functools.cache(
            lambda name: tfckpt.open(f"{files.folder}/{name}", files.verify)
        )
        self._on_disk: list[DiskVariable] = []
        self._widths: set[int] = set()
        self._file_errors: list[Exception] = []
        self._paths = {
            path[:end]
            for path in self._manifest.layers | self._manifest.assets
            for end in [*(i for i, letter in enumerate(path) if letter == "/"), None]
        }

    @contextlib.contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, tf.errors.OpError) as error:
            self._file_errors.append(error)
            raise

    def array(self, place: dict[str, Any]) -> Any:
        with self._noting_errors():
            if "tops" in place:
                top = self._open(place["tops"][0])
                return np.asarray(top["rows" if "rows" in top else "values"])
            return np.asarray(self._open(place["file"])[place["tensor"]])

    def bind(self, variable: Any, place: dict[str, Any]) -> None:
        store, files = variable._store, self._files
        if "file" in place:
            reader = reader_for_binding(f"{files.folder}/{place['file']}", files.verify)
            variable._bind(reader, place["tensor"])
        if "tops" in place or "on_disk" in place:
            self._on_disk.append(variable)
        if "tops" not in place:
            return
        own = None if files.serves else place.get("own")
        if own is not None and store.tensor is not None and own["optimizer"] is not None:
            variable._own = OwnOptimizer(
                variable, own["optimizer"], own["first_step"], own["follows"]
            )
        is_keyed = store.tensor is None
        saved = deltas.with_state(variable) if is_keyed and own else Saved((variable._column,))
        seen = self.array(place["sightings"]) if own and "sightings" in place else ()
        chains = Chains(place["tops"], place["initials"], place["steps"], seen)
        self.standing.marks[id(store), variable._column] = adopt_columns(
            store, saved, files.folder, chains, verify=files.verify, warms_up=files.serves
        )
        variable._table.note_size(store)
        variable._table.has_grown |= place.get("grown", False)
        variable._table.anchor.lazy |= place.get("lazy", False)
        variable._table.may_move = False
        if own is not None and variable._own is not None:
            for slot, its_place in zip(variable._own.slots(), place["slots"], strict=False):
                slot.assign(self._value(its_place))
            variable._own.take_numbers(own)
            variable._own.first_step = own["first_step"]

    def _value(self, place: dict[str, Any]) -> Any:
        shape = place.get("shape") or []
        may_be_table = "file" not in place or (len(shape) == 2 and shape[1] in self._widths)
        return _Placed(self, place) if may_be_table else self.array(place)

    def _layer(self, path: str) -> LayerWeights:
        places = self._manifest.layers.get(path, {})
        return LayerWeights(path, list(places), lambda key: self._value(places[key]))

    def load_weights(self, model: Any, assets: Any = None) -> None:
        """Without `assets`, the model must have this version's structure already."""
        members = (each for table in disk_variables(model) for each in table._table.members())
        self._widths = {each.shape[1] for each in members}
        try:
            keras_loading.load_state(model, self._layer, assets, self._paths.__contains__)
        except ValueError:
            # Keras turns every error into its own long one.
            if self._file_errors:
                raise self._file_errors[0] from None
            raise
        for name, variable in unsaved_variables(model).items():
            if name in self._manifest.unsaved:
                variable.assign(self._manifest.unsaved[name])

    def _load_with_assets(self, model: Any, lookups: list[Any]) -> None:
        layers = {id(layer): layer for layer in layers_within(model)}
        folders: dict[str, str] = {}
        users: dict[str, Any] = {}

        def assets(path: str) -> str | None:
            folders[folder := self._files.assets_of(path, scratch)] = path
            return folder

        def note_and_load(layer: Any, folder: str) -> None:
            users[folders[folder]] = layer
            loaders[id(layer)](folder)

        with ScratchDirectory() as scratch, given_tables(self._files, model, lookups):
            known = [layer for layer in layers.values() if asset_token(layer) is not None]
            loaders = {id(layer): layer.load_assets for layer in known}
            with skeleton.replaced(known, "load_assets", note_and_load):
                self.load_weights(model, assets)
        self.standing.assets = {path: asset_token(layer) for path, layer in users.items()}

    def load_model(
        self, on_disk: Any = None, trainable: Any = None, lazy: bool = False, **keras_options: Any
    ) -> Any:
        """The arguments are `load_model`'s."""
        config = json.loads(pathlib.Path(self._files.checked(self._manifest.config)).read_bytes())
        tables = [
            place
            for group in self._manifest.layers.values()
            for place in group.values()
            if "lazy" in place and "own" not in place
        ]
        # An optimizer's slots are made with the model, and depend on whether its table is lazy.
        is_lazy = lazy or (bool(tables) and all(place["lazy"] for place in tables))
        with creating.within(creating.Scope(is_lazy, is_loading=True)):
            model = keras_loading.build_model(config, **keras_options | {"compile": False})
            build_the_rest(model, self._manifest)
            if keras_options.get("compile", True):
                keras_loading.compile_model(model, config, keras_options)
                is_built = len(self._manifest.layers.get("optimizer", ())) > 2
                if is_built and not getattr(getattr(model, "optimizer", None), "built", True):
                    model.optimizer.build(model.trainable_variables)
        (choice := Choice(True if on_disk is None else on_disk)).check(model)
        with creating.within(None):
            self._load_with_assets(model, choice.lookups(model))
        settle(model, self._on_disk if on_disk is None else choice.tables(model), trainable)
        return model
