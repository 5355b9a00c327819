"""The steps of keras.models.load_model, which offers no way to leave one layer's data unread."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
from keras.src.saving import saving_lib
from keras.src.saving.serialization_lib import ObjectSharingScope


def build_model(config: Any, custom_objects: Any, safe_mode: bool) -> Any:
    """Only in this scope does a layer that the config holds twice come back as one."""
    with ObjectSharingScope():
        return keras.saving.deserialize_keras_object(config, custom_objects, safe_mode)


class _Store:
    def __init__(self, get: Callable[[str], Any], has_path: Callable[[str], bool]) -> None:
        self.get, self.has_path = get, has_path

    def __bool__(self) -> bool:
        return True


class _WeightStore(_Store, saving_lib.H5IOStore):
    pass


class _AssetStore(_Store, saving_lib.DiskIOStore):
    pass


def load_state(
    model: Any,
    weights: Callable[[str], Mapping[str, Any]],
    assets: Callable[[str], str | None] | None,
    has_path: Callable[[str], bool],
    ignore_errors: bool = False,
) -> None:
    """Gives each layer weights(path), and then assets(path). Only Keras's walk knows the paths."""
    failed: set[int] = set()
    errors: dict[int, Any] = {}
    saving_lib._load_state(
        model,
        weights_store=_WeightStore(weights, has_path),
        assets_store=assets and _AssetStore(assets, has_path),
        inner_path="",
        visited_saveables=set(),
        failed_saveables=failed,
        error_msgs=errors,
    )
    if failed and not ignore_errors:
        saving_lib._raise_loading_failure(errors)


def lookup_within(layer: keras.layers.Layer) -> keras.layers.Layer:
    """The layer that holds the table, which a TextVectorization keeps to itself."""
    return getattr(layer, "_lookup_layer", layer)
