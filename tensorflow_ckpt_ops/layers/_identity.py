"""Keeps `load_weights` from pairing one model's weights with another's table."""

import warnings
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from tensorflow_ckpt_ops._saving.identity import Identity


class DataIdentity(keras.Operation):
    """A child of a layer, which stores the identity of its data among the weights.

    `load_weights` restores no assets. Keras loads a child after its parent's assets, so in
    `load_model` this sees the data that has just arrived.
    """

    def __init__(self, layer_name: str, identity: Callable[[], Identity]) -> None:
        super().__init__(name=f"{layer_name}_data")
        self._layer_name, self._identity = layer_name, identity

    def save_own_variables(self, store: Any) -> None:
        if (identity := self._identity()).sampled:
            for name, digest in [("0", identity.sampled), ("1", identity.whole)]:
                store[name] = np.frombuffer(digest.encode(), np.uint8)

    def load_own_variables(self, store: Any) -> None:
        found = [bytes(np.asarray(store[name])).decode() for name in "01" if name in store]
        saved = Identity(found[0], found[-1]) if found else Identity()
        if saved.matches(served := self._identity()):
            return
        if saved.sampled and served.sampled:
            raise ValueError(
                f"the weights were saved with another table than layer {self._layer_name!r} "
                "serves, and load_weights cannot replace a table. Use keras.models.load_model, or "
                "pass skip_mismatch=True to keep this table."
            )
        warnings.warn(
            f"cannot tell whether the weights were saved with the table that layer "
            f"{self._layer_name!r} serves, and load_weights cannot replace a table",
            stacklevel=2,
        )
