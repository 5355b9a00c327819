"""A saved model, built from its config with stand-ins for some of its Embedding layers."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._private.keras_loading import build_model

_STAND_IN = "tensorflow_ckpt_ops>stand-in"


def is_stock(item: Any, *class_names: str) -> bool:
    """Whether a part of a config is one of these classes of Keras's own."""
    return (
        item.get("class_name") in class_names
        and item.get("registered_name") is None
        and str(item.get("module")).startswith("keras")
    )


def layers_of(model_config: Any) -> list[Any]:
    """The configs of a Functional or Sequential model's layers, and none for other objects."""
    config = model_config.get("config")
    is_graph = isinstance(config, dict) and (
        "input_layers" in config or is_stock(model_config, "Sequential")
    )
    return list(config.get("layers", [])) if is_graph else []


def plain_embeddings(config: Any) -> Iterator[Any]:
    """The configs of stock Embeddings that only Keras itself calls, and that hold just a matrix."""
    if isinstance(config, dict):
        for layer in layers_of(config):
            if is_stock(layer, "Embedding") and not layer["config"].get("lora_rank"):
                policy = keras.dtype_policies.get(layer["config"].get("dtype"))
                varies = isinstance(policy, keras.dtype_policies.DTypePolicyMap)
                if not varies and policy.quantization_mode is None:
                    yield layer
        config = list(config.values())
    for part in config if isinstance(config, list) else []:
        if isinstance(part, dict | list):
            yield from plain_embeddings(part)


def embedding_bytes(settings: Any) -> int:
    dtype = tf.as_dtype(keras.dtype_policies.get(settings.get("dtype")).variable_dtype)
    return int(settings["input_dim"] * settings["output_dim"] * dtype.size)


def build_skeleton(
    config: Any,
    embeddings: list[Any],
    stand_in: type,
    custom_objects: Any = None,
    compile: bool = True,
    safe_mode: bool = True,
) -> Any:
    """`embeddings` are parts of `config`. `stand_in` needs stock's name, to get its paths."""
    assert stand_in.__name__ == "Embedding"
    for layer in embeddings:
        layer["registered_name"] = _STAND_IN
    if not compile:
        config["compile_config"] = None
    return build_model(config, {**(custom_objects or {}), _STAND_IN: stand_in}, safe_mode)


@contextlib.contextmanager
def intercepted(layers: list[Any], load: Callable[[Any, Any], None]) -> Iterator[None]:
    """Meanwhile, each of these lookup layers calls load(layer, weights) instead of loading."""
    for layer in layers:
        vars(layer)["load_own_variables"] = lambda weights, layer=layer: load(layer, weights)
        vars(layer)["load_assets"] = lambda directory: None
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["load_own_variables"], vars(layer)["load_assets"]
