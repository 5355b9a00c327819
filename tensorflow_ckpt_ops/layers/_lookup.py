"""VocabularyLookup: the ids of Keras's StringLookup and IntegerLookup."""

from dataclasses import replace
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import CheckpointReader, PathOrReader, as_reader
from tensorflow_ckpt_ops._runtime.graphs import run_now
from tensorflow_ckpt_ops._runtime.ids import map_values
from tensorflow_ckpt_ops._saving.source import TableSource, TextTableSource
from tensorflow_ckpt_ops._saving.stored_json import PACKAGE, from_json, to_json
from tensorflow_ckpt_ops._tables.table import StaticHashTable
from tensorflow_ckpt_ops.layers import _stock, _vocabulary
from tensorflow_ckpt_ops.layers._base import StoredLayer, source_path
from tensorflow_ckpt_ops.layers._data import LayerData
from tensorflow_ckpt_ops.layers._source import LayerSource


@keras.saving.register_keras_serializable(PACKAGE)
class VocabularyLookup(StoredLayer):
    """Maps tokens to ids: first the mask's, then those for unknown tokens, then the vocabulary's.

    Args:
        vocabulary: A text file with a token on each line; or, with `keys`, a checkpoint.
        keys: The name of the tensor of tokens. Ids are then stock's for the same list.
        num_oov_indices: How many ids unknown tokens are hashed to. With 0, they are an error.
        mask_token: A token that gets id 0.
        oov_token: What `invert` gives for an unknown id: by default "[UNK]", or -1.
        invert: Maps ids to tokens instead.
        copy_on_save: Whether a saved model carries the data, or only its path and fingerprint.
        key_dtype: The type of a text file's tokens; by default, string.
        ignore_keys, on_duplicate, on_blank, skip_lines, validate_utf8: As for the initializers.

    >>> ckpt.layers.VocabularyLookup("vocab.txt")(["fox", "emu"]).numpy().tolist()
    [3, 0]
    """

    def __init__(
        self,
        vocabulary: PathOrReader,
        *,
        keys: str | None = None,
        num_oov_indices: int = 1,
        mask_token: Any = None,
        oov_token: Any = None,
        invert: bool = False,
        copy_on_save: bool = True,
        key_dtype: Any = None,
        ignore_keys: Any = (),
        on_duplicate: str = "error",
        on_blank: str = "error",
        skip_lines: int = 0,
        validate_utf8: bool = True,
        **kwargs: Any,
    ) -> None:
        if num_oov_indices < 0:
            raise ValueError(f"num_oov_indices cannot be negative; got {num_oov_indices}")
        if keys is None and isinstance(vocabulary, CheckpointReader):
            raise ValueError("pass `keys` to say which tensor of the checkpoint holds the tokens")
        arguments = {
            "vocabulary": source_path(vocabulary),
            "keys": to_json(keys),
            "num_oov_indices": int(num_oov_indices),
            "mask_token": to_json(mask_token),
            "oov_token": to_json(oov_token),
            "invert": bool(invert),
            "copy_on_save": bool(copy_on_save),
            **_vocabulary.token_options(
                key_dtype, ignore_keys, on_duplicate, on_blank, skip_lines, validate_utf8
            ),
        }
        super().__init__(arguments, **kwargs)
        self.num_oov_indices, self.invert = int(num_oov_indices), bool(invert)
        self.mask_token = arguments["mask_token"]
        if self._state.source is None:
            with run_now():
                self._serve(self._open(vocabulary, arguments))

    def _special_tokens(self, token_dtype: str) -> tuple[list[Any], Any]:
        """The token of each id before the vocabulary's, and the token of an unknown id."""
        kind = str if token_dtype == "string" else int
        oov_token = self._state.arguments["oov_token"]
        if oov_token is None:
            oov_token = "[UNK]" if kind is str else -1
        masks = [] if self.mask_token is None else [self.mask_token]
        if not all(isinstance(token, kind) for token in [*masks, oov_token]):
            raise TypeError(
                f"mask_token and oov_token must be {kind.__name__}, as the tokens are; "
                "key_dtype sets the type of a file's tokens"
            )
        return [
            from_json(token) for token in masks + [oov_token] * self.num_oov_indices
        ], from_json(oov_token)

    def _open(self, vocabulary: PathOrReader, arguments: dict[str, Any]) -> LayerData:
        tokens: TableSource
        if (keys := arguments["keys"]) is None:
            tokens = _vocabulary.text_source(vocabulary, arguments, self.invert)
        else:
            reader = as_reader(vocabulary)
            direction = "from_ids" if self.invert else "to_ids"
            tokens = _vocabulary.checkpoint_source(reader, arguments, direction)
            # Like stock, takes a list that starts with the special tokens to include them.
            special, _ = self._special_tokens(tokens.stored_dtype.name)
            if tf.reshape(reader[keys][: len(special)], [-1]).numpy().tolist() == special:
                tokens = replace(tokens, skip_rows=len(special))
        token_dtype = (tokens.value_dtype if self.invert else tokens.key_dtype).name
        self._special_tokens(token_dtype)
        data = LayerData.open_new(
            LayerSource(table=tokens, token_dtype=token_dtype), self._by_reference
        )
        assert data.table is not None
        count = (
            text.numbers
            if isinstance(text := data.source.table, TextTableSource)
            else _vocabulary.numbers_in(data.table, self.invert, arguments["on_duplicate"])
        )
        return replace(data, source=replace(data.source, count=count))

    @property
    def _first_id(self) -> int:
        return (self.mask_token is not None) + self.num_oov_indices

    def _table(self) -> StaticHashTable:
        table = self._data().table
        assert table is not None
        return table

    def vocabulary_size(self) -> int:
        """The number of ids, with the mask's and those for unknown tokens."""
        return self._first_id + self._source.count

    def get_vocabulary(self, include_special_tokens: bool = True) -> list[Any]:
        """The token of each id. Bytes that are not UTF-8 come back as surrogate escapes."""
        special, oov_token = self._special_tokens(self._source.token_dtype)
        tokens = _stock.tokens_by_number(self._table(), self._source.count, self.invert)
        listed = special * include_special_tokens + [
            oov_token if token is None else token for token in tokens
        ]
        return [to_json(token) for token in listed]

    def _output_dtype(self) -> str:
        return "string" if self.invert and self._source.token_dtype == "string" else "int64"

    def _apply(self, inputs: Any) -> Any:
        return map_values(self._to_tokens if self.invert else self._to_ids, inputs)

    def _to_tokens(self, ids: tf.Tensor) -> tf.Tensor:
        _, oov_token = self._special_tokens(self._source.token_dtype)
        tokens = self._table().lookup(ids - self._first_id, default_value=oov_token)
        if tokens.dtype == tf.int32:
            tokens = tf.cast(tokens, tf.int64)
        return (
            tokens
            if self.mask_token is None
            else tf.where(ids == 0, tf.constant(from_json(self.mask_token), tokens.dtype), tokens)
        )

    def _to_ids(self, tokens: tf.Tensor) -> tf.Tensor:
        numbers = _vocabulary.find(self._table(), tokens)
        unknown = numbers < 0
        bucket: Any = tf.constant(0, tf.int64)
        if self.num_oov_indices > 1:
            strings = tokens.dtype == tf.string
            bucket = (
                tf.strings.to_hash_bucket_fast(tokens, self.num_oov_indices)
                if strings
                else tokens % self.num_oov_indices
            )
        ids = tf.where(unknown, bucket + int(self.mask_token is not None), numbers + self._first_id)
        if self.mask_token is not None:
            masked = tokens == from_json(self.mask_token)
            ids, unknown = tf.where(masked, tf.zeros_like(ids), ids), unknown & ~masked
        if self.num_oov_indices > 0:
            return ids
        found = tf.boolean_mask(tf.reshape(tokens, [-1]), tf.reshape(unknown, [-1]))
        message = "with num_oov_indices=0, every token must be in the vocabulary; found"
        with tf.control_dependencies([tf.debugging.Assert(tf.size(found) == 0, [message, found])]):
            return tf.identity(ids)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        self._check_symbolic_input(inputs)
        return keras.KerasTensor(
            inputs.shape, self._output_dtype(), sparse=inputs.sparse, ragged=inputs.ragged
        )

    def to_stock(self) -> keras.layers.Layer:
        """An equal StringLookup or IntegerLookup, with the whole vocabulary in its config."""
        _, oov_token = self._special_tokens(self._source.token_dtype)
        tokens = _stock.tokens_by_number(self._table(), self._source.count, self.invert)
        return _stock.lookup(
            tokens,
            from_json(self.mask_token),
            oov_token,
            self.num_oov_indices,
            self.invert,
            self.name,
        )
