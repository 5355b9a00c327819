"""Tells the models that have our tables from those that the patches must leave alone."""

from typing import Any

import keras

from tensorflow_ckpt_ops._private.keras_names import layers_within
from tensorflow_ckpt_ops._private.trackable import SavesChildren


class OurLayer:
    """A layer whose data is no plain Keras weight."""

    name: str

    def _has_assets(self) -> bool:
        """Whether a saved model must carry more of it than its config."""
        return True

    def _files_left_out(self, with_assets: bool) -> list[bytes]:
        """The files that it reads, and that a save with or without assets would not carry."""
        return []


def our_layers(model: Any) -> list[OurLayer]:
    layers = layers_within(model) if isinstance(model, keras.Layer) else []
    return [layer for layer in layers if isinstance(layer, OurLayer)]


def has_our_tables(model: Any) -> bool:
    return isinstance(model, keras.Layer) and any(
        isinstance(layer, OurLayer)
        or isinstance(getattr(layer, "lookup_table", None), SavesChildren)
        for layer in layers_within(model)
    )
