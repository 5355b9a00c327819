"""VocabularyLookup: the ids of Keras's StringLookup and IntegerLookup."""

import re
from dataclasses import replace
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import CheckpointReader, PathOrReader, as_reader
from tensorflow_ckpt_ops._runtime.graphs import run_now
from tensorflow_ckpt_ops._runtime.ids import map_values
from tensorflow_ckpt_ops._saving.source import CheckpointTableSource, TableSource
from tensorflow_ckpt_ops._saving.stored_json import PACKAGE, from_json, to_json
from tensorflow_ckpt_ops._tables.table import StaticHashTable
from tensorflow_ckpt_ops._vocabulary.numbering import Numbering
from tensorflow_ckpt_ops._vocabulary.special_tokens import holds
from tensorflow_ckpt_ops._vocabulary.vocabulary import Vocabulary
from tensorflow_ckpt_ops.layers import _stock, _vocabulary
from tensorflow_ckpt_ops.layers._base import StoredLayer, source_path
from tensorflow_ckpt_ops.layers._data import LayerData
from tensorflow_ckpt_ops.layers._source import LayerSource
from tensorflow_ckpt_ops.layers._successors import successor_vocabulary


@keras.saving.register_keras_serializable(PACKAGE)
class VocabularyLookup(StoredLayer):
    """Maps tokens to ids: first the mask's, then those for unknown tokens, then the vocabulary's.

    Where the vocabulary itself says which id each token has, as JSON, SentencePiece, a dict,
    `first_row`, `oov_token` and `from_keras` do, the layer gives exactly those ids and reserves
    none. Unknown tokens then get the id of `oov_token`, or else -1.

    Args:
        vocabulary: A Vocabulary, or any source that one takes; or, with `keys`, a checkpoint.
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
        vocabulary: Any,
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
        options = _vocabulary.token_options(
            key_dtype, ignore_keys, on_duplicate, on_blank, skip_lines, validate_utf8
        )
        if keys is None:
            vocabulary, in_config = _vocabulary.vocabulary_argument(vocabulary, options)
        arguments = {
            "vocabulary": in_config if keys is None else source_path(vocabulary),
            "keys": to_json(keys),
            "num_oov_indices": int(num_oov_indices),
            "mask_token": to_json(mask_token),
            "oov_token": to_json(oov_token),
            "invert": bool(invert),
            "copy_on_save": bool(copy_on_save),
            **options,
        }
        super().__init__(arguments, **kwargs)
        self.num_oov_indices, self.invert = int(num_oov_indices), bool(invert)
        self.mask_token = arguments["mask_token"]
        if self._state.source is None:
            with run_now():
                self._serve(self._open(vocabulary) if keys is None else self._open_keys(vocabulary))

    def _own_numbering(self, token_dtype: str) -> Numbering:
        """Stock's, for this layer's arguments."""
        kind = str if token_dtype == "string" else int
        oov_token = self._state.arguments["oov_token"]
        if oov_token is None:
            oov_token = "[UNK]" if kind is str else -1
        if not all(isinstance(token, kind | None) for token in (self.mask_token, oov_token)):
            raise TypeError(
                f"mask_token and oov_token must be {kind.__name__}, as the tokens are; "
                "key_dtype sets the type of a file's tokens"
            )
        numbering = Numbering.like_keras(
            from_json(self.mask_token), self.num_oov_indices, oov_token=from_json(oov_token)
        )
        return replace(numbering, first_row=numbering.reserved)

    @property
    def _numbering(self) -> Numbering:
        own = self._own_numbering(self._source.token_dtype)
        fixed = self._source.numbering or own
        return fixed if fixed.oov_token is not None else replace(fixed, oov_token=own.oov_token)

    def _open_table(self, tokens: TableSource) -> LayerData:
        token_dtype = (tokens.value_dtype if self.invert else tokens.key_dtype).name
        self._own_numbering(token_dtype)
        source = LayerSource(table=tokens, token_dtype=token_dtype)
        return LayerData.open_new(source, self._by_reference)

    def _open_keys(self, checkpoint: PathOrReader) -> LayerData:
        arguments, reader = self._state.arguments, as_reader(checkpoint)
        direction = "from_ids" if self.invert else "to_ids"
        tokens = _vocabulary.checkpoint_source(reader, arguments, direction)
        data = self._open_table(self._without_special_tokens(tokens, reader[arguments["keys"]]))
        assert data.table is not None
        self._refuse_own_oov_token(data, "the tensor of keys", f"reader[{arguments['keys']!r}]")
        count = _vocabulary.numbers_in(data.table, self.invert, arguments["on_duplicate"])
        return replace(data, source=replace(data.source, count=count))

    def _special_tokens(self, token_dtype: tf.DType) -> list[Any]:
        """Like stock, the layer takes a list that starts with these to include them."""
        own = self._own_numbering(token_dtype.name)
        return [own.mask_token] * own.oov_row + [own.oov_token] * own.oov_count

    def _without_special_tokens(self, tokens: CheckpointTableSource, stored: Any) -> TableSource:
        special = self._special_tokens(tokens.stored_dtype)
        included = tf.reshape(stored[: len(special)], [-1]).numpy().tolist() == special
        return replace(tokens, skip_rows=len(special) * included)

    def _open(self, vocabulary: Vocabulary) -> LayerData:
        special = self._special_tokens(vocabulary._tokens.key_dtype)
        if (
            self.mask_token is None
            and special == [b"[UNK]"]
            and vocabulary._starts_with([b"", *special])
        ):
            raise ValueError(
                f"{vocabulary!r} starts as get_vocabulary() does for a layer with a mask, such as "
                'TextVectorization; pass mask_token="" for the ids of that layer'
            )
        vocabulary = vocabulary._without_leading(special)
        data = self._open_table(vocabulary._table_source(self.invert))
        assert data.table is not None
        rows = vocabulary._rows(data.table, data.source.table, self.invert)
        if not rows.placed and rows.numbering.oov_token is None:
            self._refuse_own_oov_token(data, repr(vocabulary), "path")
            return replace(data, source=replace(data.source, count=rows.count))
        if self.num_oov_indices != 1 or from_json(self.mask_token) not in (None, rows.token_zero):
            raise ValueError(
                f"{vocabulary!r} has its own ids, so the layer cannot reserve any for "
                "mask_token or num_oov_indices; oov_token names the token for unknown ones"
            )
        if (
            vocabulary._numbering.oov_token is None
            and self._state.arguments["oov_token"] is not None
        ):
            vocabulary = vocabulary._with_oov_token(from_json(self._state.arguments["oov_token"]))
            rows = vocabulary._rows(data.table, data.source.table, self.invert)
        if re.search(rb"(?i)\.vocab(\.gz|\.zip)?$", getattr(vocabulary._tokens, "path", b"")) and (
            vocabulary._numbering == Numbering() and self._state.arguments["oov_token"] is None
        ):
            # Weights of formats 1 and 2 were trained on Keras's numbering of such a file.
            data = replace(data, source=data.source.adding_to_identity("pieces", "pieces"))
        return data.numbered(rows.numbering, count=rows.count - rows.numbering.first_row)

    def _refuse_own_oov_token(self, data: LayerData, name: str, source: str) -> None:
        """A vocabulary like BERT's has its own ids, but only the user knows whether they count."""
        token = self._own_numbering(data.source.token_dtype).oov_token
        assert data.table is not None
        if (
            self.num_oov_indices
            and isinstance(token, bytes)
            and holds(data.table, token, self.invert)
        ):
            raise ValueError(
                f"{name} has its own {to_json(token)!r}. For its own ids, as BERT has "
                f"them, pass ckpt.Vocabulary({source}, oov_token={to_json(token)!r}). For Keras's "
                "numbering, which reserves ids before the first token, give the layer an oov_token "
                'that the vocabulary lacks, as in oov_token="[OOV]".'
            )

    def _table(self) -> StaticHashTable:
        table = self._data().table
        assert table is not None
        return table

    def vocabulary_size(self) -> int:
        """The number of ids, with the mask's and those for unknown tokens."""
        return self._numbering.first_row + self._source.count

    def _tokens_by_id(self) -> list[Any]:
        return self._numbering.tokens_by_row(self._table(), self.vocabulary_size(), self.invert)

    def get_vocabulary(self, include_special_tokens: bool = True) -> list[Any]:
        """The token of each id. Bytes that are not UTF-8 come back as surrogate escapes."""
        numbering = self._numbering
        tokens = self._tokens_by_id()[0 if include_special_tokens else numbering.reserved :]
        return [to_json(numbering.oov_token if token is None else token) for token in tokens]

    def _output_dtype(self) -> str:
        return "string" if self.invert and self._source.token_dtype == "string" else "int64"

    def _apply(self, inputs: Any) -> Any:
        if self.invert:
            return map_values(self._to_tokens, inputs)
        return map_values(lambda tokens: self._numbering.rows(self._table(), tokens), inputs)

    def _to_tokens(self, ids: tf.Tensor) -> tf.Tensor:
        numbering = self._numbering
        tokens = self._table().lookup(ids - numbering.first_row, default_value=numbering.oov_token)
        if tokens.dtype == tf.int32:
            tokens = tf.cast(tokens, tf.int64)
        if numbering.mask_token is None:
            return tokens
        return tf.where(ids == 0, tf.constant(numbering.mask_token, tokens.dtype), tokens)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        self._check_symbolic_input(inputs)
        return keras.KerasTensor(
            inputs.shape, self._output_dtype(), sparse=inputs.sparse, ragged=inputs.ragged
        )

    def reload(self, path: Any = None) -> None:
        """Switches to the vocabulary at `path`, or at the original path again.

        A layer that takes these ids does not switch at the same instant. To reload tokens and rows
        together, give the vocabulary to the CheckpointEmbedding.
        """

        def open_fresh() -> tuple[LayerData, LayerSource]:
            arguments = dict(self._state.arguments)
            if path is not None and arguments["keys"] is not None:
                arguments["vocabulary"] = path
            elif arguments["keys"] is None:
                new = None if path is None else source_path(path)
                arguments["vocabulary"] = successor_vocabulary(arguments["vocabulary"], new)
            fresh = VocabularyLookup(**arguments)._given_up()
            return fresh, fresh.source

        self._reload(open_fresh)

    def to_stock(self) -> keras.layers.Layer:
        """An equal StringLookup or IntegerLookup, with the whole vocabulary in its config."""
        numbering = self._numbering
        if numbering.oov_row + numbering.oov_count != numbering.reserved or numbering.oov_row < 0:
            raise ValueError("Keras's lookup layers cannot give the ids that this vocabulary fixes")
        tokens = self._tokens_by_id()[numbering.reserved :]
        return _stock.lookup(
            tokens, numbering.mask_token, numbering.oov_token, numbering, self.invert, self.name
        )
