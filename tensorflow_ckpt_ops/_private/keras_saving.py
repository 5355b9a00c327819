"""The steps of keras.saving.save_model, which would build the file of weights in memory."""

import contextlib
import zipfile
from collections.abc import Callable
from typing import Any

from keras.src.saving import saving_lib

from tensorflow_ckpt_ops._private.keras_loading import AssetStore, WeightStore


def group_being_written(store: Any) -> Any:
    """The HDF5 group that `store[key] = ...` would write to."""
    if not store._h5_entry_initialized:
        store._create_h5_group(store._h5_entry_path)
    return store._h5_entry_group


def save_parts(model: Any, archive: zipfile.ZipFile, weights_path: str) -> None:
    """Puts all but the weights into the archive."""
    config, metadata = saving_lib._serialize_model_as_json(model)
    archive.writestr("metadata.json", metadata)
    archive.writestr("config.json", config)
    with (
        contextlib.closing(saving_lib.H5IOStore(weights_path, mode="w")) as weights,
        contextlib.closing(saving_lib.DiskIOStore("assets", archive=archive, mode="w")) as assets,
    ):
        saving_lib._save_state(model, weights, assets, inner_path="", visited_saveables=set())


def config_of(model: Any) -> str:
    return str(saving_lib._serialize_model_as_json(model)[0])


def save_state(
    model: Any, weights: Callable[[str], dict[str, Any]], assets: Callable[[str], str]
) -> None:
    """Has each layer fill weights(path), and then the folder assets(path)."""
    stores = WeightStore(make=lambda path, **_: weights(path)), AssetStore(make=assets)
    saving_lib._save_state(model, *stores, inner_path="", visited_saveables=set())
