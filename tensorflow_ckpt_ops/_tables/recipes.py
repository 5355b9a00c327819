"""Initializers described by JSON, which refuse a source that has changed.

Layers keep their tables in this form, in their configs and in SavedModels that do not copy data.
A recipe has the op's attributes under "attributes", and its source under the other keys.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._tables.initializer import Initializer
from tfckpt import _names

Recipe = dict[str, Any]


def to_json(key: Any) -> Any:
    """A key of any bytes, or an integer, as a JSON value."""
    if tf.is_tensor(key):
        key = key.numpy()
    if isinstance(key, np.generic | np.ndarray):
        key = key.item()
    return _names.decode(key) if isinstance(key, bytes) else key


def from_json(key: Any) -> Any:
    return _names.encode(key) if isinstance(key, str) else key


class RecipeInitializer(Initializer):
    """Runs a recipe. The first run on a text file records its checksum in the recipe.

    Attributes:
        numbers: How many line numbers that run gave out.
    """

    def __init__(self, recipe: Recipe, reader: tf.Tensor | None = None) -> None:
        """`reader` is the handle of the recipe's checkpoint, if that is open already."""
        attributes = recipe["attributes"]
        super().__init__(
            attributes["Tkeys"],
            attributes["Tvalues"],
            [],
            attributes.get("on_duplicate", "error"),
            symbolic=False,
        )
        self._recipe = recipe
        self._reader = reader
        self.numbers = 0

    def _fill(self, table: tf.Tensor) -> Any:
        recipe = self._recipe
        path, attributes = from_json(recipe["path"]), recipe["attributes"]
        if "keys" not in recipe:
            crc, numbers = ops.ckpt_initialize_table_from_text_file(table, path, **attributes)
            if tf.is_symbolic_tensor(crc):
                return crc.op
            attributes["text_crc"], self.numbers = int(crc), int(numbers)
            return None
        reader = (
            ops.ckpt_reader(path, fingerprint=recipe["fingerprint"])
            if self._reader is None
            else self._reader
        )
        self._reader = None
        return ops.ckpt_initialize_table_from_checkpoint(
            table,
            reader,
            from_json(recipe["keys"]),
            tf.constant(recipe.get("values", []), tf.string),
            tf.constant([from_json(key) for key in recipe["ignore_keys"]], recipe["stored_dtype"]),
            **attributes,
        )
