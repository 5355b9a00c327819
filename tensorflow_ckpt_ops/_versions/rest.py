"""What a run depends on, and Keras's own files leave out."""

from typing import Any

import keras

from tensorflow_ckpt_ops._keras_files import skeleton
from tensorflow_ckpt_ops._keras_files.archive import LayerWeights
from tensorflow_ckpt_ops._private import keras_loading
from tensorflow_ckpt_ops._private.keras_names import layers_within, random_states
from tensorflow_ckpt_ops._private.keras_training import unlisted_variables
from tfckpt._versions import Manifest


def unsaved_variables(model: Any) -> dict[str, keras.Variable]:
    found = {f"random/{number}": state for number, state in enumerate(random_states(model))}
    if (optimizer := getattr(model, "optimizer", None)) is not None:
        inner = getattr(optimizer, "inner_optimizer", optimizer)
        found |= {f"optimizer/{name}": each for name, each in unlisted_variables(inner).items()}
    return found


def _paths_of(model: Any, layers: list[Any]) -> list[tuple[Any, str]]:
    """Only Keras's walk knows them, and this one loads nothing."""
    paths: dict[int, str] = {}

    def note(layer: Any, weights: LayerWeights) -> None:
        paths.setdefault(id(layer), weights.path)

    with skeleton.replaced(layers_within(model), "load_own_variables", note):
        keras_loading.load_state(model, LayerWeights, None, lambda _: True, skip_mismatch=None)
    return [(layer, paths[id(layer)]) for layer in layers if id(layer) in paths]


def build_the_rest(model: Any, manifest: Manifest) -> None:
    """Keras builds a model by calling it, which misses a tower that only its loss uses."""
    while len(model.weights) < manifest.weights:
        unbuilt = [layer for layer in layers_within(model) if not layer.built]
        for layer, path in _paths_of(model, unbuilt):
            if not layer.built and path in manifest.builds:
                layer.build_from_config(
                    keras.saving.deserialize_keras_object(manifest.builds[path])
                )
        if not any(layer.built for layer in unbuilt):
            break
    if len(model.weights) != manifest.weights:
        raise ValueError(
            f"version {manifest.number} has {manifest.weights} weights, but its config builds a "
            f"model with {len(model.weights)}. Has the code of one of its classes changed?"
        )
