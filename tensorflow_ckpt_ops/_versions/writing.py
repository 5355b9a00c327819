"""Writes the files of one version: what has changed in the model since the one before."""

import json
import os
import re
import secrets
import time
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tfckpt
from tensorflow_ckpt_ops._keras import deltas, writing
from tensorflow_ckpt_ops._keras.stored_weights import packed_delta
from tensorflow_ckpt_ops._keras.table import ACCUMULATOR
from tensorflow_ckpt_ops._keras.variable import DiskVariable
from tensorflow_ckpt_ops._keras.views import LazyRows
from tensorflow_ckpt_ops._keras_files import skeleton
from tensorflow_ckpt_ops._private import keras_saving
from tensorflow_ckpt_ops._private.keras_names import layers_within
from tensorflow_ckpt_ops._rows.publishing import publish_columns
from tensorflow_ckpt_ops._rows.store import Saved
from tensorflow_ckpt_ops._saving.files import SUFFIXES
from tensorflow_ckpt_ops._versions import configs
from tensorflow_ckpt_ops._versions.history import Standing, asset_token
from tensorflow_ckpt_ops._versions.rest import unsaved_variables
from tensorflow_ckpt_ops.layers._trainable import TrainableEmbedding
from tfckpt._drafts import ScratchDirectory, commit_to
from tfckpt._keras_vocabularies import VOCABULARY_FILE
from tfckpt._versions import DATA, Manifest, chunks_of, digest_of, size_of

_LEAST_BYTES_APART = 1 << 20
"""A weight of this size has files of its own, which later versions share until it changes."""


def _not_finite(name: str, detail: str) -> ValueError:
    return ValueError(f"cannot publish {name!r}: {detail}. Nothing was published.")


def _check_vocabulary(layer: Any, path: str) -> None:
    if os.path.exists(path):
        with open(path) as file:
            if len(file.read().splitlines()) > layer.vocabulary_size():
                raise ValueError(
                    f"cannot publish {layer.name!r}: Keras cannot save a token with a line break"
                )


def _trains_only(path: str) -> bool:
    """Whether a model that is not compiled has nothing at this path."""
    return path.split("/")[0] == "optimizer"


class VersionWriter:
    def __init__(
        self, directory: str, number: int, earlier: Standing, indexes: dict[int, str]
    ) -> None:
        """`indexes` has a metric for the id of each variable that is to have one."""
        self.standing = Standing(newest=number)
        self._data, self._earlier, self._indexes = f"{directory}/{DATA}", earlier, indexes
        self._number, self.token = number, secrets.token_hex(4)
        self._known = earlier.manifest.files if earlier.manifest else {}
        self._files: dict[str, dict[str, Any]] = {}
        self._builds: dict[str, Any] = {}
        self._small: dict[str, Any] = {}
        self._tables: dict[int, dict[str, Any]] = {}
        self._changed_rows = self._steps = 0

    def write(self, model: Any) -> Manifest:
        """Its files are whole and durable, and no reader knows of them yet."""
        tf.io.gfile.makedirs(self._data)
        config = configs.standing_alone(json.loads(keras_saving.config_of(model)))
        with ScratchDirectory(None if "://" in self._data else self._data) as scratch:
            weights, assets = self._collect(model, scratch)
            with open(config_path := f"{scratch}/config.json", "w") as file:
                json.dump(config, file)
            config_name = self._keep_file(config_path)
        # Small weights go first, since they are the likeliest to be refused.
        layers: dict[str, dict[str, Any]] = {
            path: dict.fromkeys(each) for path, each in weights.items()
        }
        for on_disk in (False, True):
            for path, group in weights.items():
                for key, value in group.items():
                    if isinstance(value, DiskVariable) == on_disk:
                        layers[path][key] = self._weight(f"{path}/{key}", value, _trains_only(path))
        self._write_tensors(self._new_name("weights"), self._small)
        served = {
            path: [place.get("shape") for place in group.values()]
            for path, group in layers.items()
            if not _trains_only(path) and group
        }
        contents = {
            path: [self._files[n]["digest"] for n in each.values()] for path, each in assets.items()
        }
        optimizer = getattr(model, "optimizer", None)
        self.standing.manifest = Manifest(
            number=self._number,
            token=self.token,
            time=time.time(),
            step=int(optimizer.iterations.numpy()) if optimizer is not None else self._steps,
            changed_rows=self._changed_rows,
            config=config_name,
            structure=digest_of(
                [json.dumps([configs.for_serving(config), served, contents]).encode()]
            ),
            layers=layers,
            assets=assets,
            builds=self._builds,
            weights=len(model.weights),
            unsaved={
                name: each.numpy().tolist() for name, each in unsaved_variables(model).items()
            },
            files=self._files,
        )
        return self.standing.manifest

    def _new_name(self, ending: str) -> str:
        return f"{self._number:08}-{self.token}-{ending}"

    def _need(self, name: str, trains: bool = False, **facts: Any) -> None:
        """With `trains`, this use of the file is not a server's."""
        known = self._known.get(name) or {"size": size_of(f"{self._data}/{name}"), **facts}
        trains &= self._files.get(name, {}).get("trains", True)
        self._files[name] = known | {"trains": trains}

    def _collect(
        self, model: Any, scratch: str
    ) -> tuple[dict[str, dict[str, Any]], dict[str, dict[str, str]]]:
        """Each layer's weights, and the names that its assets are kept under."""
        weights: dict[str, dict[str, Any]] = {}
        assets: dict[str, dict[str, str]] = {}
        paths: dict[str, str] = {}
        earlier = self._earlier.manifest.assets if self._earlier.manifest else {}

        def folder_for(path: str) -> str:
            os.mkdir(folder := f"{scratch}/{len(paths)}")
            paths[folder] = path
            return folder

        def save_assets(layer: Any, folder: str) -> None:
            if isinstance(layer, TrainableEmbedding):
                return
            path = paths[folder]
            token = self.standing.assets[path] = asset_token(layer)
            if path in earlier and self._earlier.assets.get(path) == token:
                assets[path] = earlier[path]
                for name in earlier[path].values():
                    self._need(name)
            else:
                type(layer).save_assets(layer, folder)
                _check_vocabulary(layer, f"{folder}/{VOCABULARY_FILE}")

        def save_variables(layer: Any, store: dict[str, Any]) -> None:
            # Keras has just asked for this store.
            if layer.built and (build := layer.get_build_config()):
                self._builds[next(reversed(weights))] = keras.saving.serialize_keras_object(build)
            savers[id(layer)](store)

        savers = {id(layer): layer.save_own_variables for layer in layers_within(model)}
        ours = [
            layer
            for layer in layers_within(model)
            if isinstance(layer, TrainableEmbedding) or asset_token(layer) is not None
        ]
        with (
            writing.tables_as_they_are(),
            skeleton.replaced(ours, "save_assets", save_assets),
            skeleton.replaced(layers_within(model), "save_own_variables", save_variables),
        ):
            keras_saving.save_state(model, lambda path: weights.setdefault(path, {}), folder_for)
        for folder, path in paths.items():
            for inner, _, names in sorted(os.walk(folder)):
                for file in (f"{inner}/{name}" for name in sorted(names)):
                    assets.setdefault(path, {})[os.path.relpath(file, folder)] = self._keep_file(
                        file
                    )
        return weights, assets

    def _keep_file(self, path: str) -> str:
        """Moves a local file among the version's, unless one there has the same bytes."""
        digest = digest_of(chunks_of(path))
        ending = f"{digest}-{re.sub(r'[^a-zA-Z0-9._-]', '_', os.path.basename(path))[-60:]}"
        name = self._earlier_name(ending) or self._new_name(ending)
        if name not in self._known and name not in self._files:
            with commit_to(self._data) as draft:
                move = tf.io.gfile.copy if "://" in self._data else os.rename
                move(path, f"{draft.files}/{name}")
                draft.finish(name.encode(), [])
        self._need(name, digest=digest)
        return name

    def _earlier_name(self, ending: str) -> str | None:
        return next((name for name in self._known if name.endswith(ending)), None)

    def _write_tensors(self, prefix: str, tensors: dict[str, Any], trains: bool = False) -> None:
        if prefix + SUFFIXES["index"] not in self._known | self._files:
            with tfckpt.create(f"{self._data}/{prefix}") as out:
                for name, value in tensors.items():
                    if isinstance(value, LazyRows):
                        dtype = tf.as_dtype(value.dtype).as_numpy_dtype
                        out.write(name, tuple(value.shape), dtype, _finite_blocks(name, value))
                    else:
                        out[name] = value
        for suffix in SUFFIXES.values():
            self._need(prefix + suffix, trains)

    def _weight(self, name: str, value: Any, trains: bool) -> dict[str, Any]:
        """Says where it is."""
        if isinstance(value, DiskVariable):
            if id(value) not in self._tables:
                self._tables[id(value)] = self._table(name, value)
            return self._tables[id(value)]
        if isinstance(value, LazyRows):
            prefix = self._new_name(f"matrix{len(self._files)}")
            self._write_tensors(prefix, {name: value}, trains)
            return {"file": prefix, "tensor": name, "shape": list(value.shape), "on_disk": True}
        array = np.asarray(value.numpy() if hasattr(value, "numpy") else value)
        is_float = isinstance(value, keras.Variable) and "float" in array.dtype.name
        # A mask or a running minimum may be infinite.
        if is_float and not (np.isfinite(array) if value.trainable else array == array).all():
            raise _not_finite(value.path, "some of its values are not finite")
        if array.nbytes < _LEAST_BYTES_APART or array.dtype.kind in "OSU":
            self._small[name] = array
            return {"file": self._new_name("weights"), "tensor": name, "shape": list(array.shape)}
        flat = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        ending = digest_of([f"{array.dtype}{array.shape}".encode(), flat]) + "-weight"
        found = self._earlier_name(ending + SUFFIXES["index"])
        prefix = found.removesuffix(SUFFIXES["index"]) if found else self._new_name(ending)
        self._write_tensors(prefix, {"values": array}, trains)
        return {"file": prefix, "tensor": "values", "shape": list(array.shape)}

    def _table(self, name: str, variable: Any) -> dict[str, Any]:
        store, own, is_slot = variable._store, variable._own, bool(variable._role)
        is_keyed = store.tensor is None
        if variable._role == ACCUMULATOR:
            blocks = packed_delta(variable, Saved())[0]
            return self._weight(name, np.asarray(blocks), trains=False) | {"shape": None}
        if is_keyed and is_slot:
            return {}  # It is the model's optimizer's, which never trains such a table.
        saved = deltas.with_state(variable) if is_keyed else Saved((variable._column,))
        key, prefix = (
            (id(store), variable._column),
            self._new_name(f"table{len(self.standing.marks)}"),
        )
        try:
            done = publish_columns(
                store,
                saved,
                f"{self._data}/{prefix}",
                self._earlier.marks.get(key),
                self._indexes.get(id(variable)),
            )
        except tf.errors.InvalidArgumentError as error:
            if found := re.search("the row of .* is not finite", error.message):
                raise _not_finite(variable.path, found[0]) from None
            raise
        self.standing.marks[key], chains = done.mark, done.chains
        for file, column in done.files.items():
            self._need(file, trains=is_slot or column > 0)
        place = {"tops": chains.tops, "initials": chains.initials, "steps": chains.steps}
        if is_slot:
            return place
        self._changed_rows += done.changed_rows
        self._steps = max(self._steps, chains.steps)
        place |= {"name": variable.path, "rows": done.rows, "lazy": variable._table.anchor.lazy}
        place |= {"shape": list(variable.shape), "grown": variable._table.has_grown}
        if len(chains.sightings):
            place["sightings"] = self._weight(f"{name}/sightings", chains.sightings, trains=True)
        if own is not None:
            place["own"] = own.json() | {"follows": own.is_the_models}
            slots = [] if is_keyed else own.slots()
            place["slots"] = [self._table(f"{name}/{n}", slot) for n, slot in enumerate(slots)]
        return place


def _finite_blocks(name: str, rows: Any) -> Iterator[Any]:
    for block in rows._blocks():
        if not np.isfinite(block).all():
            raise _not_finite(name, "some of its values are not finite")
        yield block
