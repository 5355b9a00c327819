"""The layer that takes the place of Keras's Embedding in `load_model`."""

from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras_files.archive import KerasArchive
from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._runtime.ids import map_values
from tensorflow_ckpt_ops._saving.stored_json import PACKAGE
from tensorflow_ckpt_ops.layers._base import source_path
from tensorflow_ckpt_ops.layers._data import LayerData
from tensorflow_ckpt_ops.layers._embedding import CheckpointEmbedding
from tensorflow_ckpt_ops.layers._source import LayerSource


@keras.saving.register_keras_serializable(PACKAGE)
class LoadedEmbedding(CheckpointEmbedding):
    """Takes what Keras's Embedding takes: floats, negative ids from the end, and sparse ids."""

    def __init__(self, *args: Any, vocabularies: int = 0, **kwargs: Any) -> None:
        """`vocabularies` is the checksum of those in the model that the rows came from."""
        super().__init__(*args, **kwargs)
        self._vocabularies = vocabularies

    def _own_config(self) -> dict[str, Any]:
        return {**super()._own_config(), "vocabularies": self._vocabularies}

    def _open_successor(self, path: Any, vocabulary: Any) -> tuple[LayerData, LayerSource]:
        archive = KerasArchive.at(
            self._state.arguments["checkpoint"] if path is None else source_path(path)
        )
        if archive is not None and archive.vocabularies_checksum() != self._vocabularies:
            raise ValueError(
                f"cannot reload: the lookup layers of {archive.path!r} have other vocabularies, "
                "so its rows belong to other ids; load the whole model again"
            )
        return super()._open_successor(path, vocabulary)

    @property
    def input_dim(self) -> int:
        return self._source.shape[0]

    @property
    def output_dim(self) -> int:
        return self._source.shape[1]

    def call(self, inputs: Any) -> Any:  # type: ignore[override]
        def rows_of(given: Any) -> tf.Tensor:
            ids = tf.convert_to_tensor(given)
            ids = tf.cast(ids if ids.dtype.is_integer else tf.cast(ids, tf.int32), tf.int64)
            rows = self._state.data and self._state.data.rows
            count = self.input_dim if rows is None else tf.shape(rows, tf.int64)[0]
            return tf.where(ids < 0, ids + count, ids)

        dense = tf.sparse.to_dense(inputs) if isinstance(inputs, tf.SparseTensor) else inputs
        return self._apply(map_values(rows_of, dense))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return keras.ops.not_equal(inputs, 0) if self.mask_zero else None

    def compute_output_spec(
        self, inputs: keras.KerasTensor, weights: Any = None
    ) -> keras.KerasTensor:
        shape = self.compute_output_shape(inputs.shape)
        return keras.KerasTensor(shape, self._output_dtype(), ragged=inputs.ragged)


class Embedding(LoadedEmbedding):
    """A LoadedEmbedding until Keras has shown which weights are its own.

    Keras finds those by the name of a layer's class, so this has the name of the saved one.
    """

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Embedding":
        regularizer = keras.regularizers.get(config.get("activity_regularizer"))
        kept = {name: config[name] for name in ("name", "dtype", "mask_zero") if name in config}
        layer = cls("", trainable=False, activity_regularizer=regularizer, **kept)
        layer._state.source = LayerSource(shape=(config["input_dim"], config["output_dim"]))
        return layer

    def _open(self, checkpoint: Any, vocabulary: Any) -> None:
        self._state.source = LayerSource()

    def _apply(self, ids: Any, weights: Any = None) -> Any:
        """Keras may trace a parent layer to learn its shapes."""
        zeros = tf.zeros([self.output_dim], self._output_dtype())
        return map_values(lambda dense: tf.cast(dense[..., None], zeros.dtype) * zeros, ids)

    def load_own_variables(self, store: Any) -> None:
        shapes = [array.shape for array in store.arrays.values()]
        if shapes != [self._source.shape]:
            raise ValueError(
                f"expected one weight of shape {self._source.shape}, but found {shapes}"
            )
        self._state.arguments["tensor"] = next(iter(store.arrays.values())).name

    def load_assets(self, dir_path: str | None) -> None:
        pass

    def become_loaded(self, reader: CheckpointReader, archive: KerasArchive) -> None:
        if self._state.arguments["tensor"] is None:
            raise ValueError(f"the saved model has no weights for layer {self.name!r}")
        self.__class__ = LoadedEmbedding
        self._state.arguments["checkpoint"] = archive.path
        self._vocabularies = archive.vocabularies_checksum()
        self._open(reader, None)
