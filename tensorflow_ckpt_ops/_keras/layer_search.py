"""`top_k` for a stock Embedding, wherever its table lies."""

import weakref
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras.variable import DiskVariable
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._serving.search import Found, Search, Searchable


class _RowsOf(Searchable):
    def __init__(self, layer: keras.layers.Embedding) -> None:
        self._layer = weakref.ref(layer)

    def _top_k(self, search: Search) -> Found:
        if (layer := self._layer()) is None:
            raise ValueError("the layer of this top_k has been deleted")
        if not layer.built:
            layer.build()
        if layer.lora_enabled or layer.quantization_mode:
            raise ValueError(
                f"layer {layer.name!r} is quantized or has LoRA, so its vectors are not the rows "
                "of its table. Write them with tfckpt.create, and search those."
            )
        if isinstance(table := layer.embeddings, DiskVariable):
            return table._top_k(search)
        matrix = tf.convert_to_tensor(table)
        with tf.device("CPU"):
            return ops.ckpt_matrix_top_k(matrix, **search.arguments(matrix.dtype))


def offer_search(layer: Any) -> None:
    """A model that searches must work whether or not its tables are large enough for the disk."""
    if isinstance(layer, keras.layers.Embedding) and not hasattr(layer, "top_k"):
        vars(layer)["top_k"] = _RowsOf(layer).top_k
