"""Tells the models that have our tables from those that the patches must leave alone."""

import itertools
from typing import Any

import keras

from tensorflow_ckpt_ops._keras.variable import DiskVariable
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


def disk_variables(model: Any) -> list[DiskVariable]:
    weights = model.weights if isinstance(model, keras.Layer) else []
    return [weight for weight in weights if isinstance(weight, DiskVariable)]


def tables(model: keras.Layer) -> dict[str, DiskVariable]:
    """The tables of a model or layer that are on disk now, by the paths of their variables.

    Where two have one path, the later ones get a number, as in `user/embeddings_1`.
    """
    found: dict[str, DiskVariable] = {}
    for variable in disk_variables(model):
        names = (variable.path + (f"_{count}" if count else "") for count in itertools.count())
        found[next(name for name in names if name not in found)] = variable
    return found


def shapes_on_disk(model: Any) -> set[tuple[int, ...]]:
    """With those of their slots."""
    members = (each for variable in disk_variables(model) for each in variable._table.members())
    return {tuple(each.shape) for each in members}


def has_our_tables(model: Any) -> bool:
    return bool(disk_variables(model)) or (
        isinstance(model, keras.Layer)
        and any(
            isinstance(layer, OurLayer)
            or isinstance(getattr(layer, "lookup_table", None), SavesChildren)
            for layer in layers_within(model)
        )
    )
