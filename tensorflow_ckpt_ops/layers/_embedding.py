"""CheckpointEmbedding: ids or tokens to vectors that stay on disk."""

import warnings
from dataclasses import astuple, replace
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import CheckpointReader, PathOrReader, as_reader
from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.graphs import run_now
from tensorflow_ckpt_ops._runtime.ids import map_values
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.source import CheckpointTableSource, TableSource, TensorSource
from tensorflow_ckpt_ops._saving.stored_json import PACKAGE, from_json, to_json
from tensorflow_ckpt_ops._serving.bags import COMBINERS, float_type, pool_last_axis
from tensorflow_ckpt_ops._serving.search import Found, Search
from tensorflow_ckpt_ops._tables.packed import stored_oov_token
from tensorflow_ckpt_ops._vocabulary.numbering import PADDING, Numbering
from tensorflow_ckpt_ops._vocabulary.vocabulary import Vocabulary
from tensorflow_ckpt_ops.layers import _stock, _successors, _vocabulary
from tensorflow_ckpt_ops.layers._base import StoredLayer, source_path
from tensorflow_ckpt_ops.layers._data import LayerData
from tensorflow_ckpt_ops.layers._keyed import VectorLayer
from tensorflow_ckpt_ops.layers._source import LayerSource


@keras.saving.register_keras_serializable(PACKAGE)
class CheckpointEmbedding(StoredLayer, VectorLayer):
    """A frozen embedding that reads its rows from a checkpoint as it needs them.

    Vectors come out in the dtype policy's compute dtype.

    Args:
        checkpoint: The checkpoint, or an open reader.
        tensor: The name of the embedding in it, unless it holds only one tensor. Without it,
            a packed table gives its values, and its keys if it has them.
        keys: The name of a tensor with each row's token. The layer then takes tokens, and gives
            zeros for unknown ones.
        vocabulary: The same from a Vocabulary, or from any source that one takes.
        mask_token: A token or id for padding. It gives zeros, is masked, and is left out of
            pooling. It needs no row.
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
        tensor: str | None = None,
        *,
        keys: str | None = None,
        vocabulary: Any = None,
        mask_token: Any = None,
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
        check_choice("combiner", combiner, (None, *COMBINERS))
        if kwargs.get("trainable") and "stored" not in kwargs:
            warnings.warn(
                "a CheckpointEmbedding is frozen, so trainable=True trains nothing; "
                "ckpt.layers.TrainableEmbedding trains rows that stay on disk",
                stacklevel=2,
            )
        if keys is not None and vocabulary is not None:
            raise ValueError("pass `keys` or `vocabulary`, not both")
        options = _vocabulary.token_options(
            key_dtype, ignore_keys, on_duplicate, on_blank, skip_lines, validate_utf8
        )
        tokens = None
        if vocabulary is not None:
            tokens, vocabulary = _vocabulary.vocabulary_argument(vocabulary, options)
        arguments = {
            "checkpoint": source_path(checkpoint),
            "tensor": to_json(tensor),
            "keys": to_json(keys),
            "vocabulary": vocabulary,
            "mask_token": to_json(mask_token),
            "mask_zero": bool(mask_zero),
            "combiner": combiner,
            "copy_on_save": bool(copy_on_save),
            **options,
        }
        super().__init__(arguments, **kwargs)
        self.mask_token, self.mask_zero = arguments["mask_token"], bool(mask_zero)
        self.combiner = combiner
        self.supports_masking = self.mask_zero or mask_token is not None
        if self._state.source is None:
            self._open(checkpoint, tokens)
        self._check_masks()

    def _open(self, checkpoint: PathOrReader, vocabulary: Vocabulary | None) -> None:
        with run_now():
            self._serve(self._read(as_reader(checkpoint), vocabulary))

    def _read(self, reader: CheckpointReader, vocabulary: Vocabulary | None) -> LayerData:
        arguments = self._state.arguments
        name, keys = arguments["tensor"], arguments["keys"]
        spec = reader.spec(name)
        # Only a packed table needs no name beside other tensors.
        if (
            name is None
            and keys is None
            and vocabulary is None
            and "keys" in reader.names()
            and _successors.is_packed(reader)
        ):
            keys, arguments = "keys", arguments | {"keys": "keys"}
        if keys == "keys" and (oov_token := stored_oov_token(reader)) is not None:
            keys, vocabulary = None, Vocabulary(reader[keys], oov_token=oov_token)
        if not spec.shape.rank or spec.dtype in (tf.string, tf.variant):
            raise ValueError(
                f"an embedding needs rows of numbers, but {name or 'the tensor'!r} "
                f"is {spec.dtype.name} of shape {spec.shape}"
            )
        tokens: TableSource | None = None
        if keys is not None:
            tokens = _vocabulary.checkpoint_source(reader, arguments)
        elif vocabulary is not None:
            tokens = vocabulary._table_source()
        rows = TensorSource(reader._files(), from_json(name or ""))
        data = LayerData.open_new(LayerSource(rows, tokens, tuple(spec.shape)), self._by_reference)
        if data.table is None:
            return data
        if vocabulary is not None:
            found = vocabulary._rows(data.table, data.source.table)
            vocabulary._check_fits(found, name, spec.shape[0])
            return data.numbered(found.numbering, padding=found.token_zero)
        if (count := reader.spec(keys).shape[0]) != spec.shape[0]:
            raise ValueError(f"{keys!r} has {count} keys, but {name!r} has {spec.shape[0]} rows")
        assert isinstance(tokens, CheckpointTableSource)
        padding = _vocabulary.token_of_row_zero(data.table, tokens) if count else None
        return replace(data, source=replace(data.source, padding=padding))

    @property
    def _numbering(self) -> Numbering:
        return self._source.numbering or Numbering()

    def _check_masks(self) -> None:
        kind = str if self._source.input_dtype == tf.string else int
        if self.mask_token is not None and not isinstance(self.mask_token, kind):
            raise TypeError(f"mask_token must be {kind.__name__}, as the layer's inputs are")
        if self.mask_zero and self._numbering.oov_row == 0 < self._numbering.oov_count:
            raise ValueError("unknown tokens take row 0, so it is no padding; pass mask_token")

    def _apply(self, ids: Any, weights: Any = None) -> Any:
        rows, table = self._data().pinned()
        assert rows is not None
        dtype, padding = tf.as_dtype(self._output_dtype()), from_json(self.mask_token)
        if table is not None:
            ids = map_values(lambda tokens: self._numbering.rows(table, tokens, padding), ids)
        if (combiner := self.combiner) is not None:
            skipped = [0] * self.mask_zero
            if padding is not None:
                skipped.append(padding if table is None else PADDING)
            options = {"skipped": skipped, "allow_missing": table is not None}
            return pool_last_axis(
                lambda bags: rows._pool(bags, combiner, dtype, **options),
                ids,
                weights,
                float_type(dtype),
            )
        if table is not None or padding is None:
            return rows.gather(ids, None if table is None else 0, dtype=dtype)

        def read(ids: tf.Tensor) -> tf.Tensor:
            # Any other id that is not a row stays an error.
            padded = ids == padding
            vectors = rows.gather(tf.where(padded, tf.zeros_like(ids), ids), dtype=dtype)
            padded = padded[(..., *[tf.newaxis] * (rows.shape.rank - 1))]
            return tf.where(padded, tf.zeros([], dtype), vectors)

        return map_values(read, ids)

    def _top_k(self, search: Search) -> Found:
        rows, table = self._data().pinned()
        assert rows is not None
        if table is None:
            return rows._top_k(search)
        return ops.ckpt_vocabulary_top_k(
            rows.handle,
            vocabulary=table.resource_handle,
            first_row=self._numbering.first_row,
            Tkeys=table.key_dtype,
            **search.arguments(rows.dtype, table.key_dtype),
        )

    def _masked_tokens(self) -> list[Any]:
        tokens = [to_json(self._source.padding)] * self.mask_zero
        return tokens + ([] if self.mask_token is None else [self.mask_token])

    def _row_shape(self) -> tuple[int, ...]:
        return self._source.shape[1:]

    def reload(self, path: PathOrReader | None = None, *, vocabulary: Any = None) -> None:
        """Switches to the embedding at `path`, or at the original path again.

        Each call of the layer sees the old tokens and rows or the new ones, also in functions that
        are already traced. After an error, the old ones go on being served.

        Args:
            path: A checkpoint with the same names, a packed table or a delta.
            vocabulary: The new tokens. A bare file or list takes the options of the layer's own
                Vocabulary. By default they come from `path` if it has them, and otherwise from
                the vocabulary that is served, which is read again.
        """
        self._reload(
            lambda: self._open_successor(path, vocabulary, self._state.arguments["tensor"])
        )

    def _open_successor(
        self, path: Any, vocabulary: Any, name: str | None
    ) -> tuple[LayerData, LayerSource]:
        arguments, old = self._state.arguments, self._source
        reader = as_reader(arguments["checkpoint"] if path is None else path)
        keys, own, keeps_table = None, arguments["vocabulary"], False
        if vocabulary is not None:
            if old.table is None:
                raise ValueError(f"{self.name} takes ids, so it cannot be given a vocabulary")
            vocabulary = _successors.read_like(own, vocabulary)
        elif old.table is not None:
            if own is None or _successors.has_own_keys(reader):
                keys = _successors.successor_name(reader, arguments["keys"] or "keys", "keys")
            elif path is None:
                vocabulary = _successors.successor_vocabulary(own, None)
            elif _successors.moves_with(own, arguments["checkpoint"], new := to_json(reader._path)):
                vocabulary = _successors.successor_vocabulary(own, new)
            elif not (keeps_table := _successors.is_packed(reader)):
                vocabulary = _successors.latest_vocabulary(own, old)
        name = _successors.successor_name(reader, name, "values" if keys else "ids")
        if (
            keys
            and (oov_token := self._numbering.oov_token) is not None
            and not self._numbering.reserved
        ):
            keys, vocabulary = None, Vocabulary(reader[keys], oov_token=oov_token)
        options = (
            {}
            if isinstance(vocabulary, Vocabulary) or keeps_table
            else _vocabulary.options_in(arguments)
        )
        fresh = CheckpointEmbedding(
            reader,
            name,
            keys=keys,
            vocabulary=vocabulary,
            copy_on_save=not self._by_reference,
            **options,
        )._given_up()
        if not keeps_table:
            return fresh, fresh.source
        if fresh.source.shape[0] < old.shape[0]:
            raise ValueError(
                f"cannot reload: {fresh.source.shape[0]} rows are too few for the vocabulary"
            )
        source = replace(old, rows=fresh.source.rows, shape=fresh.source.shape)
        return fresh, source.adding_to_identity(*astuple(fresh.source.identity))

    def to_stock(self) -> keras.layers.Layer:
        """An equal layer made of Keras's own, with the whole embedding in memory."""
        data = self._data()
        return _stock.embedding(
            data.rows,
            data.table,
            self._numbering,
            from_json(self.mask_token),
            self.mask_zero,
            self.combiner,
            self.dtype_policy,
            self.name,
        )
