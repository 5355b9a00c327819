"""What the argument `trainable` of load_model does."""

import warnings
from typing import Any

import keras

from tensorflow_ckpt_ops._private.keras_names import layers_within
from tensorflow_ckpt_ops.layers._loaded import LoadedEmbedding
from tensorflow_ckpt_ops.layers._loaded_trainable import LoadedTrainableEmbedding
from tensorflow_ckpt_ops.layers._trainable import row_optimizer


def first_optimizer(model: Any, trainable: Any, compile_config: Any) -> Any:
    if trainable is not True:
        return trainable
    optimizer = getattr(model, "optimizer", None) or (compile_config or {}).get("optimizer")
    if optimizer is None:
        raise ValueError("the model was saved without an optimizer, so pass one as `trainable`")
    return keras.optimizers.get(optimizer)


def _train(layer: LoadedTrainableEmbedding, trainable: Any, is_new: bool) -> None:
    if not layer.trainable:
        warnings.warn(
            f"layer {layer.name!r} was saved frozen, and stays so. To train its rows, set its "
            "`trainable` and compile the model.",
            stacklevel=5,
        )
    if trainable is True:
        layer._rows.follows_model |= is_new
        return
    layer._rows.follows_model = False
    if not (is_new or layer.embedding._follow(row_optimizer(trainable).keras_optimizer)):
        raise ValueError(
            f"the rows of layer {layer.name!r} hold the state of another optimizer, so `trainable` "
            f"may change only its learning rate: {layer.get_config()['optimizer']['config']}"
        )


def apply_trainable(model: Any, trainable: Any, new_layers: list[Any]) -> None:
    """Also covers the layers of a model that load_model had opened before it was saved."""
    layers = [
        x for x in layers_within(model) if isinstance(x, LoadedEmbedding | LoadedTrainableEmbedding)
    ]
    if trainable not in (True, False, None) and not layers:
        warnings.warn(
            "no embedding stays on disk, so the optimizer in `trainable` trains nothing; "
            "`on_disk` can name the layers",
            stacklevel=4,
        )
    for layer in layers:
        if not trainable:
            layer.trainable = False
        elif isinstance(layer, LoadedEmbedding):
            raise ValueError(
                f"layer {layer.name!r} was saved from a model that served it frozen from disk, "
                "so it cannot train. Pass `trainable` when you load the file that Keras saved."
            )
        else:
            _train(layer, trainable, any(layer is new for new in new_layers))
