"""CheckpointEmbedding: ids or tokens to vectors that stay on disk."""

from dataclasses import replace
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._private.keras_names import is_guess
from tensorflow_ckpt_ops._reading.reader import CheckpointReader, PathOrReader, as_reader
from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.graphs import run_now
from tensorflow_ckpt_ops._runtime.ids import map_values
from tensorflow_ckpt_ops._saving.source import TableSource, TensorSource, TextTableSource
from tensorflow_ckpt_ops._saving.stored_json import PACKAGE, from_json, to_json
from tensorflow_ckpt_ops.layers import _pooling, _stock, _vocabulary
from tensorflow_ckpt_ops.layers._base import StoredLayer, source_path
from tensorflow_ckpt_ops.layers._data import LayerData
from tensorflow_ckpt_ops.layers._source import LayerSource


@keras.saving.register_keras_serializable(PACKAGE)
class DiffersFrom(keras.Operation):
    """A mask. In a Functional model it becomes part of the graph, so it must be saveable."""

    def __init__(self, token: str | int | None, name: str | None = None) -> None:
        super().__init__(name=name)
        self.token = token

    def call(self, inputs: Any) -> Any:
        if self.token is None:
            return tf.ones_like(inputs, tf.bool)
        dtype = "string" if isinstance(self.token, str) else "int64"
        return map_values(
            lambda dense: _vocabulary.as_tokens(dense, dtype) != from_json(self.token), inputs
        )

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(inputs.shape, "bool", ragged=inputs.ragged)

    def get_config(self) -> dict[str, Any]:
        return {"token": self.token, "name": self.name}


@keras.saving.register_keras_serializable(PACKAGE)
class CheckpointEmbedding(StoredLayer):
    """A frozen embedding that reads its rows from a checkpoint as it needs them.

    Vectors come out in the dtype policy's compute dtype.

    Args:
        checkpoint: The checkpoint, or an open reader.
        tensor: The name of the embedding in it.
        keys: The name of a tensor with each row's token. The layer then takes tokens, and gives
            zeros for unknown ones.
        vocabulary: The same from a text file, with row i's token on line i.
        mask_zero: Whether row 0 is padding, to be masked and left out of pooling.
        combiner: "sum", "mean" or "sqrtn", to pool the last axis of the input.
        copy_on_save: Whether a saved model carries the data, or only its path and fingerprint.
        key_dtype: The type of a text file's tokens; by default, string.
        ignore_keys, on_duplicate, on_blank, skip_lines, validate_utf8: As for the initializers.

    >>> embed = ckpt.layers.CheckpointEmbedding("model", "embedding", keys="words", combiner="sum")
    >>> embed(tf.constant([["cat", "fox", "emu"]])).numpy().tolist()
    [[8.0, 10.0, 12.0, 14.0]]
    """

    def __init__(
        self,
        checkpoint: PathOrReader,
        tensor: str,
        *,
        keys: str | None = None,
        vocabulary: Any = None,
        mask_zero: bool = False,
        combiner: str | None = None,
        copy_on_save: bool = True,
        key_dtype: Any = None,
        ignore_keys: Any = (),
        on_duplicate: str = "error",
        on_blank: str = "error",
        skip_lines: int = 0,
        validate_utf8: bool = True,
        **kwargs: Any,
    ) -> None:
        check_choice("combiner", combiner, (None, "sum", "mean", "sqrtn"))
        if keys is not None and vocabulary is not None:
            raise ValueError("pass `keys` or `vocabulary`, not both")
        arguments = {
            "checkpoint": source_path(checkpoint),
            "tensor": to_json(tensor),
            "keys": to_json(keys),
            "vocabulary": None if vocabulary is None else source_path(vocabulary),
            "mask_zero": bool(mask_zero),
            "combiner": combiner,
            "copy_on_save": bool(copy_on_save),
            **_vocabulary.token_options(
                key_dtype, ignore_keys, on_duplicate, on_blank, skip_lines, validate_utf8
            ),
        }
        super().__init__(arguments, **kwargs)
        self.mask_zero, self.combiner = bool(mask_zero), combiner
        self.supports_masking = self.mask_zero
        if self._state.source is None:
            with run_now():
                self._serve(self._open(as_reader(checkpoint), arguments))

    def _open(self, reader: CheckpointReader, arguments: dict[str, Any]) -> LayerData:
        name, keys, vocabulary = (arguments[key] for key in ("tensor", "keys", "vocabulary"))
        spec = reader.spec(name)
        if not spec.shape.rank or spec.dtype in (tf.string, tf.variant):
            raise ValueError(
                f"an embedding needs rows of numbers, but {name!r} "
                f"is {spec.dtype.name} of shape {spec.shape}"
            )
        tokens: TableSource | None = None
        if keys is not None:
            tokens = _vocabulary.checkpoint_source(reader, arguments)
        elif vocabulary is not None:
            tokens = _vocabulary.text_source(vocabulary, arguments)
        rows = TensorSource(reader._files(), from_json(name))
        data = LayerData.open_new(LayerSource(rows, tokens, tuple(spec.shape)), self._by_reference)
        if data.table is None:
            return data

        if isinstance(text := data.source.table, TextTableSource):
            if text.numbers > spec.shape[0]:
                raise ValueError(
                    f"{vocabulary!r} has {text.numbers} "
                    f"tokens, but {name!r} has only {spec.shape[0]} rows"
                )
            first = _vocabulary.first_line(text) if text.numbers else data.table.export()[0]
        elif (count := reader.spec(keys).shape[0]) != spec.shape[0]:
            raise ValueError(f"{keys!r} has {count} keys, but {name!r} has {spec.shape[0]} rows")
        else:
            first = reader[keys][:1]
        padding = _vocabulary.token_of_row_zero(data.table, first)
        return replace(data, source=replace(data.source, padding=padding))

    def _output_dtype(self) -> str:
        return str(self.dtype_policy.compute_dtype)

    def _apply(self, ids: Any) -> Any:
        data = self._data()
        assert data.rows is not None
        dtype = tf.as_dtype(self._output_dtype())
        if (table := data.table) is not None:
            ids = map_values(lambda tokens: _vocabulary.find(table, tokens), ids)
        # Long sums lose too much in 16 bits.
        read_as = tf.float32 if self.combiner and dtype.size < 4 else dtype

        def read(ids: Any, rows: Any = data.rows) -> Any:
            return rows.gather(ids, None if table is None else 0, dtype=read_as)

        if self.combiner is None:
            return read(ids)
        return tf.cast(_pooling.pool(read, ids, self.combiner, self.mask_zero), dtype)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if not self.mask_zero or self.combiner is not None or isinstance(inputs, tf.SparseTensor):
            return None
        return DiffersFrom(None if is_guess(inputs) else to_json(self._source.padding))(inputs)

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, ...]:
        return (*input_shape[: -1 if self.combiner else None], *self._source.shape[1:])

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        self._check_symbolic_input(inputs)
        pooled = self.combiner is not None
        return keras.KerasTensor(
            self.compute_output_shape(inputs.shape),
            self._output_dtype(),
            sparse=inputs.sparse and not pooled,
            ragged=inputs.ragged and len(inputs.shape) > 1 + pooled,
        )

    def to_stock(self) -> keras.layers.Layer:
        """An equal layer made of Keras's own, with the whole embedding in memory."""
        data = self._data()
        return _stock.embedding(
            data.rows,
            data.table,
            self.mask_zero,
            self.combiner,
            self.dtype_policy,
            self.name,
        )
