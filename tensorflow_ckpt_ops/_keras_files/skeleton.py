"""A saved model's config, and the model that it builds, without its weights."""

import contextlib
import functools
import math
import mmap
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf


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


def named_in_config(model_config: Any) -> set[str]:
    """The layers that keep their names from one load to the next."""
    layers = layers_of(model_config)
    return {layer["config"].get("name") for layer in layers}.union(*map(named_in_config, layers))


def unallocated() -> contextlib.AbstractContextManager[None]:
    """Meanwhile, a large variable lies in pages of zeros, which take no memory until written."""

    def create(next_creator: Any, **given: Any) -> Any:
        shape, dtype = given.get("shape"), given.get("dtype")
        if shape is None or not callable(given["initial_value"]) or math.prod(shape) < 1 << 18:
            return next_creator(**given)
        size = tf.as_dtype(dtype).size
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | getattr(mmap, "MAP_NORESERVE", 0x4000)
        pages = np.frombuffer(mmap.mmap(-1, math.prod(shape) * size, flags), f"i{size}")
        with tf.init_scope():
            zeros = tf.experimental.dlpack.from_dlpack(pages.reshape(shape).__dlpack__())
            return next_creator(**given | {"initial_value": tf.bitcast(zeros, dtype)})

    return tf.variable_creator_scope(create)  # type: ignore[no-any-return]


@contextlib.contextmanager
def intercepted(layers: list[Any], load: Callable[[Any, Any], None]) -> Iterator[None]:
    """Meanwhile, each of these lookup layers calls load(layer, weights) instead of loading."""
    with (
        replaced(layers, "load_own_variables", load),
        replaced(layers, "load_assets", lambda *_: None),
    ):
        yield


@contextlib.contextmanager
def replaced(
    layers: list[Any], method: str, stand_in: Callable[[Any, Any], None]
) -> Iterator[None]:
    """Meanwhile, that method of each layer is stand_in(layer, argument)."""
    before = [vars(layer).get(method) for layer in layers]
    for layer in layers:
        vars(layer)[method] = functools.partial(stand_in, layer)
    try:
        yield
    finally:
        for layer, own in zip(layers, before, strict=True):
            del vars(layer)[method]
            if own is not None:
                vars(layer)[method] = own
