"""Every function of Keras or TensorFlow that we wrap, each with the reason.

A wrapper must call straight through for a model that has none of our tables.
tests/trust/test_keras_saves.py holds them to that.
"""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras.src.legacy.saving import legacy_h5_format
from keras.src.saving import saving_lib
from tensorflow.python.saved_model import save as saved_model_save

PATCHED: dict[str, tuple[Any, str]] = {
    # Every save passes through these four, which empty their file before they write it.
    "save_model": (saving_lib, "save_model"),
    "save_weights": (saving_lib, "save_weights_only"),
    "save_legacy": (legacy_h5_format, "save_model_to_hdf5"),
    "save_edited": (keras.saving.KerasFileEditor, "save"),
    # These stop at an error, and leave half of the weights changed.
    "load_weights": (saving_lib, "load_weights_only"),
    "set_weights": (keras.layers.Layer, "set_weights"),
    # Whole tables pass through this folder, which nothing would clear after a kill.
    "temporary_folder": (saving_lib, "get_temp_dir"),
    # A save has no hook at its end, when reloads may go on and earlier copies are to go.
    "saved_model.save": (saved_model_save, "save_and_return_nodes"),
}


def around(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes the decorated function run in place of that one, which it gets as a first argument."""

    def install(wrapper: Callable[..., Any]) -> Callable[..., Any]:
        owner, attribute = PATCHED[name]
        stock = getattr(owner, attribute)

        @functools.wraps(stock)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return wrapper(stock, *args, **kwargs)

        setattr(owner, attribute, patched)
        return wrapper

    return install
