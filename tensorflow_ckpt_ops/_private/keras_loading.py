"""The steps of keras.models.load_model, which offers no way to leave one layer's data unread."""

import zipfile
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import h5py
import keras
from keras.src.legacy.saving import legacy_h5_format
from keras.src.saving import saving_lib
from keras.src.saving.serialization_lib import ObjectSharingScope, SafeModeScope

load_legacy = legacy_h5_format.load_model_from_hdf5
"""The public loader takes no open file."""


def build_model(
    config: Any, custom_objects: Any = None, compile: bool = True, safe_mode: bool = True
) -> Any:
    """Only in this scope does a layer that the config holds twice come back as one."""
    config = config if compile else config | {"compile_config": None}
    with ObjectSharingScope():
        return keras.saving.deserialize_keras_object(config, custom_objects, safe_mode)


def compile_model(model: Any, config: Any, options: Mapping[str, Any]) -> None:
    """What `build_model` leaves out without `compile`."""
    if config.get("compile_config"):
        safe_mode = SafeModeScope(options.get("safe_mode", True))
        with keras.saving.CustomObjectScope(options.get("custom_objects")), safe_mode:
            model.compile_from_config(config["compile_config"])
        model.compiled = True


def refuse_bombs(archive: zipfile.ZipFile) -> None:
    """As Keras does with an archive that would unpack to far more than its size, where it does."""
    getattr(saving_lib, "_reject_zip_archive_bomb", bool)(archive)


def legacy_datasets(group: h5py.Group) -> list[h5py.Dataset]:
    names = legacy_h5_format.load_attributes_from_hdf5_group(group, "weight_names")
    return [saving_lib.safe_get_h5_dataset(group, name) for name in names]


class KerasWeights(saving_lib.H5IOStore):
    """Keras's reader of a file of weights, which itself takes only a path or bytes in memory."""

    def __init__(self, file: Any) -> None:
        self._file = file
        super().__init__("")

    def _get_h5_file(self, *_: Any, **__: Any) -> h5py.File:
        return h5py.File(self._file)

    def group(self, path: str) -> Any:
        return self.get(path)._h5_entry_group

    def dataset(self, path: str, key: str) -> h5py.Dataset:
        return saving_lib.safe_get_h5_dataset(self.group(path), key)


class _Store:
    """Passes for one of Keras's stores, with just these methods."""

    def __init__(self, **methods: Callable[..., Any]) -> None:
        vars(self).update(methods)

    def __bool__(self) -> bool:
        return True


class WeightStore(_Store, saving_lib.H5IOStore):
    pass


class AssetStore(_Store, saving_lib.DiskIOStore):
    pass


class _FirstErrors(dict[int, Any]):
    """Keras looks for a layer that has failed under its other names, where nothing was saved."""

    def __setitem__(self, layer: int, error: Any) -> None:
        self.setdefault(layer, error)


def load_state(
    model: Any,
    weights: Callable[[str], Mapping[str, Any]],
    assets: Callable[[str], str | None] | None,
    has_path: Callable[[str], bool],
    skip_mismatch: bool | None = False,
    skipped: Iterable[Any] = (),
) -> None:
    """Gives each layer weights(path), and then assets(path). Only Keras's walk knows the paths.

    A layer that fails is an error, with `skip_mismatch` a warning, and with None for that nothing.
    """
    failed: set[int] = set()
    errors = _FirstErrors()
    saving_lib._load_state(
        model,
        weights_store=WeightStore(get=weights, has_path=has_path),
        assets_store=assets and AssetStore(get=assets, has_path=has_path),
        inner_path="",
        visited_saveables=set(map(id, skipped)),
        failed_saveables=failed,
        error_msgs=errors,
    )
    if failed and skip_mismatch is not None:
        saving_lib._raise_loading_failure(errors, warn_only=skip_mismatch)


def lookup_within(layer: keras.layers.Layer) -> keras.layers.Layer:
    """The layer that holds the table, which a TextVectorization keeps to itself."""
    return getattr(layer, "_lookup_layer", layer)


def note_vocabulary_size(layer: keras.layers.Layer) -> None:
    """A lookup layer keeps it as a number, for its config and for traced functions."""
    layer._record_vocabulary_size()
