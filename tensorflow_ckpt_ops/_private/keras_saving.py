"""The steps of keras.saving.save_model, which would build the file of weights in memory."""

import contextlib
import zipfile
from collections.abc import Callable
from typing import Any

from keras.src.saving import saving_lib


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


class _Store:
    def __init__(self, make: Callable[[str], Any]) -> None:
        self.make = lambda path, **_: make(path)

    def __bool__(self) -> bool:
        return True


class _WeightStore(_Store, saving_lib.H5IOStore):
    pass


class _AssetStore(_Store, saving_lib.DiskIOStore):
    pass


def save_state(
    model: Any, weights: Callable[[str], dict[str, Any]], assets: Callable[[str], str]
) -> None:
    """Has each layer fill weights(path), and then the folder assets(path)."""
    stores = _WeightStore(weights), _AssetStore(assets)
    saving_lib._save_state(model, *stores, inner_path="", visited_saveables=set())
