"""Tells the models that have our tables from those that the patches must leave alone."""

from typing import Any

import keras

from tensorflow_ckpt_ops._private.keras_names import layers_within
from tensorflow_ckpt_ops._private.trackable import SavesChildren


def has_our_tables(model: Any) -> bool:
    return isinstance(model, keras.Layer) and any(
        isinstance(layer, SavesChildren)
        or isinstance(getattr(layer, "lookup_table", None), SavesChildren)
        for layer in layers_within(model)
    )
