"""The layer that takes the place of Keras's Embedding in `load_model`."""

import warnings
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras_files.archive import KerasArchive
from tensorflow_ckpt_ops._keras_files.later_rows import rows_of_layer
from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._runtime.ids import map_values
from tensorflow_ckpt_ops._saving.stored_json import PACKAGE
from tensorflow_ckpt_ops.layers._base import source_path
from tensorflow_ckpt_ops.layers._data import LayerData
from tensorflow_ckpt_ops.layers._embedding import CheckpointEmbedding
from tensorflow_ckpt_ops.layers._keyed import VectorLayer
from tensorflow_ckpt_ops.layers._source import LayerSource


def filed_as_stock(kind: Any) -> Any:
    """Registers the class, and then gives it stock's name.

    Keras files a layer's weights under the name of its class and a count. Under another name, each
    later Embedding of the model would load its neighbour's weights.
    """
    keras.saving.register_keras_serializable(PACKAGE)(kind).__name__ = "Embedding"
    return kind


class LikeKeras(VectorLayer):
    """Takes what Keras's Embedding takes: floats, negative ids from the end, and sparse ids."""

    mask_zero: bool

    def _row_count(self) -> Any:
        raise NotImplementedError

    def call(self, inputs: Any) -> Any:  # type: ignore[override]
        def rows_of(given: Any) -> tf.Tensor:
            ids = tf.convert_to_tensor(given)
            ids = tf.cast(ids if ids.dtype.is_integer else tf.cast(ids, tf.int32), tf.int64)
            return tf.where(ids < 0, ids + self._row_count(), ids)

        dense = tf.sparse.to_dense(inputs) if isinstance(inputs, tf.SparseTensor) else inputs
        return self._apply(map_values(rows_of, dense))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return keras.ops.not_equal(inputs, 0) if self.mask_zero else None

    def compute_output_spec(
        self, inputs: keras.KerasTensor, weights: Any = None
    ) -> keras.KerasTensor:
        shape = self.compute_output_shape(inputs.shape)
        return keras.KerasTensor(shape, self._output_dtype(), ragged=inputs.ragged)


class StandIn(LikeKeras):
    """Takes an Embedding's place until Keras has shown which weights are its own.

    Keras finds those by the name of a layer's class, so a subclass must be called Embedding.
    """

    input_dim: Any
    tensor_name: str | None = None

    @staticmethod
    def _kept(config: dict[str, Any]) -> dict[str, Any]:
        kept = {name: config[name] for name in ("name", "dtype", "mask_zero") if name in config}
        return kept | {
            "activity_regularizer": keras.regularizers.get(config.get("activity_regularizer"))
        }

    def _apply(self, ids: Any, weights: Any = None) -> Any:
        """Keras may trace a parent layer to learn its shapes."""
        zeros = tf.zeros(self._row_shape(), self._output_dtype())
        return map_values(lambda dense: tf.cast(dense[..., None], zeros.dtype) * zeros, ids)

    def load_own_variables(self, store: Any) -> None:
        shapes, expected = (
            [array.shape for array in store.arrays.values()],
            (self.input_dim, *self._row_shape()),
        )
        if shapes != [expected]:
            raise ValueError(f"expected one weight of shape {expected}, but found {shapes}")
        self.tensor_name = next(iter(store.arrays.values())).name

    def load_assets(self, dir_path: str | None) -> None:
        pass

    def _noted_name(self) -> str:
        if self.tensor_name is None:
            raise ValueError(f"the saved model has no weights for layer {self.name!r}")
        return self.tensor_name


@filed_as_stock
class LoadedEmbedding(LikeKeras, CheckpointEmbedding):
    def __init__(self, *args: Any, vocabularies: int = 0, **kwargs: Any) -> None:
        """`vocabularies` is the checksum of those in the model that the rows came from."""
        super().__init__(*args, **kwargs)
        self._vocabularies = vocabularies

    @property
    def trainable(self) -> bool:
        return False

    @trainable.setter
    def trainable(self, value: bool) -> None:
        if value:
            warnings.warn(
                f"layer {self.name!r} stays frozen, since its rows are on disk. To train them, "
                "pass `trainable` to ckpt.load_model.",
                stacklevel=2,
            )

    def load_own_variables(self, store: Any) -> None:
        if len(store.keys()):
            raise ValueError(
                f"load_weights cannot replace the rows of layer {self.name!r}, which are on disk. "
                "Load the whole model again, or pass skip_mismatch=True and then call the layer's "
                "reload with this file or with a delta."
            )

    def _own_config(self) -> dict[str, Any]:
        return {**super()._own_config(), "vocabularies": self._vocabularies}

    def reload(
        self, path: Any = None, *, vocabulary: Any = None, same_vocabulary: bool = False
    ) -> None:
        """`same_vocabulary` vouches for a file of weights, which does not show its lookups' ids."""
        arguments = self._state.arguments

        def open_fresh() -> tuple[LayerData, LayerSource]:
            new = arguments["checkpoint"] if path is None else source_path(path)
            name = rows_of_layer(
                new, self.name, str(arguments["tensor"]), self._vocabularies, same_vocabulary
            )
            return self._open_successor(path, vocabulary, name)

        self._reload(open_fresh)

    @property
    def input_dim(self) -> int:
        return self._source.shape[0]

    @property
    def output_dim(self) -> int:
        return self._source.shape[1]

    def _row_count(self) -> Any:
        rows = self._state.data and self._state.data.rows
        return self.input_dim if rows is None else tf.shape(rows, tf.int64)[0]


class Embedding(StandIn, LoadedEmbedding):
    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Embedding":
        layer = cls("", trainable=False, **cls._kept(config))
        layer._state.source = LayerSource(shape=(config["input_dim"], config["output_dim"]))
        return layer

    def _open(self, checkpoint: Any, vocabulary: Any) -> None:
        self._state.source = LayerSource()

    def become_loaded(
        self, reader: CheckpointReader, archive: KerasArchive, optimizer: Any
    ) -> None:
        self._state.arguments |= {"tensor": self._noted_name(), "checkpoint": archive.path}
        self.__class__ = LoadedEmbedding
        self._vocabularies = archive.vocabularies_checksum()
        self._open(reader, None)
