"""What a SavedModel keeps of a layer, so that the loaded model can be reloaded."""

from collections.abc import Mapping
from typing import Any, Self

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras import earlier_formats
from tensorflow_ckpt_ops._keras.exported import SavedTable
from tensorflow_ckpt_ops._private.trackable import RevivableResource, register_serializable
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.stored_json import PACKAGE, Json, pack_state, unpack_state
from tensorflow_ckpt_ops.layers._data import LayerData


@register_serializable(PACKAGE)
class SavedLayer(RevivableResource):
    """The child `reload` of a saved layer. It is a resource, since `export` keeps nothing else."""

    _REVIVED_WITH = ("rows", "table")

    def __init__(self, layer: Any, parts: Mapping[str, Any], state: Json | None = None) -> None:
        super().__init__()
        self._layer, self.parts, self._stored = layer, dict(parts), state or {}

    def layer(self) -> Any:
        """A layer that shares its data with the loaded functions."""
        if self._layer is None and self._stored["kind"] == "LoadedEmbedding":
            return earlier_formats.saved_table(self._stored["config"], self.parts["rows"])
        if self._layer is None:
            kind = keras.saving.get_registered_object(f"{PACKAGE}>{self._stored['kind']}")
            # A copy opens nothing until it is used, where a reference would open its files again.
            config = self._stored["config"]
            layer = kind(**config | {"copy_on_save": True})
            layer._state.arguments["copy_on_save"] = config["copy_on_save"]
            source = layer._state.source
            layer._serve(LayerData(source, self.parts.get("rows"), self.parts.get("table")))
            self._layer = layer
        return self._layer

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        self.layer().reload(*args, **kwargs)

    def _create_resource(self) -> tf.Tensor:
        return ops.ckpt_unbound_tensor(dtype=tf.float32)

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        return dict(self.parts)

    def _saved_state(self) -> str:
        if (layer := self._layer) is None:
            return pack_state(kind=self._stored["kind"], config=self._stored["config"])
        ours = next(kind for kind in type(layer).__mro__ if kind.__module__.startswith(PACKAGE))
        config = {"name": layer.name, "dtype": layer.dtype_policy.name, **layer._own_config()}
        return pack_state(kind=ours.__qualname__, config=config)

    @classmethod
    def _revive(cls, state: str, children: Mapping[str, Any]) -> Self:
        return cls(None, children, unpack_state(state))


def saved_layers(loaded: Any) -> dict[str, Any]:
    """Our layers, and those whose table was on disk, in what `tf.saved_model.load` returned.

    Each shares its data with the loaded functions, so its `reload` changes what they serve.
    """
    found = [
        item.layer() if isinstance(item, SavedLayer) else item
        for item in tf.train.TrackableView(loaded).descendants()
        if isinstance(item, SavedLayer | SavedTable)
    ]
    layers = {layer.name: layer for layer in found}
    if len(layers) < len(found):
        raise ValueError("several saved layers have one name; give each a name of its own")
    return layers
