"""Reads what format 2 stored of a loaded model's Embedding into today's classes.

It had two classes of its own in the place of Keras's, one frozen and one that trained.
"""

import os
import re
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from tensorflow_ckpt_ops._keras import creating
from tensorflow_ckpt_ops._keras.exported import SavedTable
from tensorflow_ckpt_ops._keras.own_optimizer import OwnOptimizer
from tensorflow_ckpt_ops._keras.stored_weights import PackedDelta, Stored
from tensorflow_ckpt_ops._keras_files.later_rows import Origin
from tensorflow_ckpt_ops._rows.base import Base
from tensorflow_ckpt_ops._rows.store import reader_for_binding
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.files import take_files
from tensorflow_ckpt_ops._saving.identity import Identity
from tensorflow_ckpt_ops._saving.stored_json import PACKAGE, Json, check_format
from tfckpt._drafts import ScratchDirectory


def delta_in(store: Any, owner: str = "") -> PackedDelta | None:
    """A layer that trained had the two files of its delta as weights."""
    if "delta_index" not in store:
        return None
    index, data = store["delta_index"], store["delta_data"]
    return PackedDelta((index, 0, len(index)), (data, 0, len(data)), owner)


class _SameRows(Stored):
    """A frozen layer had no weights, but a digest of its table."""

    def __init__(self, digest: str) -> None:
        self._digest = digest

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise ValueError("the weights were saved with this table on disk, and do not hold its rows")

    def load_into(self, variable: Any) -> None:
        reader, _, name = ops.ckpt_stored_source(variable._matrix().handle, is_table=False)
        contents = [bytes(ops.ckpt_identify_tensor(reader, name, recipe="samples").numpy())]
        copied = getattr(variable._table.layer(), "_format_2_digest", None)
        if self._digest not in (copied, Identity().adding(contents, contents).sampled):
            raise ValueError(f"the weights were saved with another table than {variable.path!r}")


def weights_in(group: Any, owner: str) -> Stored | None:
    """What stands for the weight "0" of a layer whose HDF5 group is of format 2."""
    name = getattr(group, "name", "")
    if re.search(r"layers/embedding(_\d+)?/vars$", name) and not len(group):
        digest = group.parent.get("_data_identity/vars/0")
        return None if digest is None else _SameRows(bytes(np.asarray(digest)).decode())
    return delta_in(group, owner)


class _Afterwards(keras.Operation):
    """Keras loads a layer's children last, also where the model has no assets."""

    def __init__(self, finish: Callable[[], None]) -> None:
        super().__init__(name="afterwards")
        self._finish = finish

    def load_own_variables(self, store: Any) -> None:
        self._finish()


def _embedding(config: Json, shape: Any, asset: str, finish: Callable[..., None]) -> Any:
    """`finish` gets the variable, the path of that asset if there is one, and the delta."""
    check_format(config["stored"])
    kept = "name", "dtype", "mask_zero", "trainable", "activity_regularizer"
    options = {name: config[name] for name in kept if name in config}
    options["activity_regularizer"] = keras.regularizers.get(options.get("activity_regularizer"))
    with creating.within(creating.Scope(lazy=False)):
        (layer := keras.layers.Embedding(*shape, **options)).build()
    found: dict[str, Any] = {"delta": None, "copy": None}

    def load_assets(folder: str | None) -> None:
        if folder is not None and os.path.exists(f"{folder}/{asset}.index"):
            vars(layer)["_format_2_files"] = scratch = ScratchDirectory()
            found["copy"] = f"{scratch.path}/{asset}"
            take_files(f"{folder}/{asset}", found["copy"])

    def load_own_variables(store: Any) -> None:
        found["delta"] = store["0"] if "0" in store else delta_in(store)

    def finish_once() -> None:
        finish(layer.embeddings, found["copy"], found["delta"])
        for name in hooks:
            del vars(layer)[name]

    hooks = {"load_assets": load_assets, "load_own_variables": load_own_variables}
    vars(layer).update(hooks := hooks | {"_afterwards": _Afterwards(finish_once)})
    return layer


def origin_in(config: Json) -> Origin:
    weight = f"{config['name']}/0"
    return Origin(config["checkpoint"], config["tensor"], weight, config.get("vocabularies"))


def saved_table(config: Json, rows: Any) -> SavedTable:
    """For such a layer in a SavedModel."""
    return SavedTable(config["name"], origin_in(config), rows)


@keras.saving.register_keras_serializable(PACKAGE)
class LoadedEmbedding:
    @staticmethod
    def from_config(config: Json) -> Any:
        def finish(variable: Any, copy: str | None, delta: Any) -> None:
            if copy is None:
                raise FileNotFoundError(f"the saved model lacks the rows of {config['name']!r}")
            variable._bind(reader_for_binding(copy), "values")
            variable._table.origin = origin_in(config)

        facts = config["stored"]["facts"]
        layer = _embedding(config | {"trainable": False}, facts["shape"], "rows", finish)
        layer._format_2_digest = facts.get("identity")
        return layer

    def get_config(self) -> Json:
        raise TypeError("from_config gives an Embedding, so there is none of these to save")


@keras.saving.register_keras_serializable(PACKAGE)
class LoadedTrainableEmbedding(LoadedEmbedding):
    @staticmethod
    def from_config(config: Json) -> Any:
        described = config["stored"]["base"]

        def finish(variable: Any, copy: str | None, delta: Any) -> None:
            base = Base.packed_at(copy) if copy else Base.find(described)
            if base is None or delta is None:
                raise FileNotFoundError(f"the saved model lacks the rows of {config['name']!r}")
            variable._bind(base.reader, base.values)
            variable._store.copy_of = (described["identity"], *described["earlier_identities"])
            delta.load_into(variable)
            variable._table.has_grown = variable.shape[0] > config["input_dim"]

        layer = _embedding(config, (config["input_dim"], config["dim"]), "base", finish)
        layer.embeddings._own = OwnOptimizer(
            layer.embeddings, config["optimizer"], config["first_step"], config["follows_model"]
        )
        return layer
