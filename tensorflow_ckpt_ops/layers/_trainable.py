"""TrainableEmbedding: an embedding that trains under `fit`, over a base that stays on disk."""

import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras import undo
from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.graphs import path_argument, run_now
from tensorflow_ckpt_ops._runtime.ids import map_values
from tensorflow_ckpt_ops._saving.files import cannot_save
from tensorflow_ckpt_ops._saving.stored_json import (
    FORMAT_VERSION,
    PACKAGE,
    Json,
    check_format,
    from_json,
    to_json,
)
from tensorflow_ckpt_ops._serving.bags import COMBINERS, Bags, pool_last_axis
from tensorflow_ckpt_ops._training.base import Base
from tensorflow_ckpt_ops._training.gradients import RowGradients
from tensorflow_ckpt_ops._training.mutable_embedding import MutableEmbedding
from tensorflow_ckpt_ops._training.settings import RowOptimizer
from tensorflow_ckpt_ops._training.tap import ANCHOR_SHAPE, Tap
from tensorflow_ckpt_ops.layers._data import take_files
from tensorflow_ckpt_ops.layers._keyed import VectorLayer
from tensorflow_ckpt_ops.layers._trained_weights import RowsStamp, store_delta, unpack_delta
from tfckpt._drafts import ScratchDirectory


@dataclass(eq=False)
class _Rows:
    """Plain attributes, which Keras would otherwise wrap, track and try to save."""

    options: dict[str, Any]
    """The arguments of the MutableEmbedding."""
    embedding: MutableEmbedding | None = None
    awaited_base: Json | None = None
    """A base that is gone from its path, and is about to come from a saved model's assets."""
    awaited_delta: ScratchDirectory | None = None
    follows_model: bool = False
    """Whether the rows take their learning rate from whichever optimizer trains the model."""
    shares_optimizer: bool = False
    """Whether theirs was seen to be the model's too. Saving would make two of it."""

    def open(self, base: Any) -> None:
        self.embedding = MutableEmbedding(base, **self.options)
        self.options |= {"dim": self.embedding.dim, "key_dtype": self.embedding.key_dtype.name}

    def opened(self) -> MutableEmbedding:
        if self.embedding is None and (base := self.awaited_base and Base.find(self.awaited_base)):
            self.open(base)
        if self.embedding is None:
            path = (self.awaited_base or {}).get("path")
            raise tf.errors.FailedPreconditionError(
                None, None, f"the base of a TrainableEmbedding, {path!r}, is gone or different"
            )
        return self.embedding

    def restore_awaited(self) -> None:
        if self.embedding is not None and self.awaited_delta is not None:
            delta, self.awaited_delta = self.awaited_delta, None
            self.embedding._shards.restore([f"{delta.path}/delta"])


def row_optimizer(given: Any, first_step: int | None = None) -> RowOptimizer:
    """Loss scaling is undone before gradients reach the rows."""
    is_wrapped = isinstance(given, keras.optimizers.LossScaleOptimizer)
    return RowOptimizer.of(given.inner_optimizer if is_wrapped else given, first_step)


@keras.saving.register_keras_serializable(PACKAGE)
class TrainableEmbedding(VectorLayer):
    """An embedding that holds only the rows that training touches.

    It trains under `fit`, and in a GradientTape loop that gives a Keras optimizer the gradients of
    the model's trainable weights. Its rows follow `optimizer`, not the model's.

    Args:
        base, optimizer, dim, key_dtype, initializer, seed, memory_limit, directory, devices: As for
            MutableEmbedding.
        combiner: "sum", "mean" or "sqrtn", to pool the last axis of the input.
        mask_token: A key for padding. It gives zeros, is masked, and never trains.
        copy_on_save: Whether a `.keras` file carries the base, or only its path and identity.
    """

    def __init__(
        self,
        base: Any = None,
        *,
        optimizer: Any,
        dim: int | None = None,
        combiner: str | None = None,
        mask_token: Any = None,
        initializer: Any = "uniform",
        key_dtype: Any = None,
        seed: int | None = None,
        memory_limit: int | None = None,
        directory: Any = None,
        devices: Any = None,
        copy_on_save: bool = True,
        **kwargs: Any,
    ) -> None:
        check_choice("combiner", combiner, (None, *COMBINERS))
        stored, first_step = kwargs.pop("stored", None), kwargs.pop("first_step", None)
        follows_model = kwargs.pop("follows_model", False)
        super().__init__(**kwargs)
        self.combiner, self.mask_token = combiner, to_json(mask_token)
        self.copy_on_save, self.supports_masking = bool(copy_on_save), mask_token is not None
        self._rows = rows = _Rows(
            {
                "optimizer": row_optimizer(optimizer, first_step),
                "dim": dim,
                "key_dtype": key_dtype,
                "initializer": initializer,
                "seed": seed,
                "memory_limit": memory_limit,
                "directory": directory and os.fsdecode(directory),
                "devices": devices,
            },
            follows_model=follows_model,
        )
        with run_now():
            self._open(base, stored)
        if mask_token is not None and isinstance(self.mask_token, str) != (
            self.compute_dtype == "string"
        ):
            raise TypeError(f"mask_token must be {self.compute_dtype}, as the layer's inputs are")

        anchor = self.add_weight(ANCHOR_SHAPE, "zeros", "float32", autocast=False, name="anchor")
        # The anchor and its constraint hold each other, and must not hold the rows.
        live, layer = weakref.proxy(rows), weakref.proxy(self)
        anchor.constraint = self._tap = Tap(anchor, lambda optimizer: layer._step_beside(optimizer))
        with keras.name_scope(self.name):
            self.rows_stamp = RowsStamp(lambda: live.embedding._version() if live.embedding else ())

    def _open(self, base: Any, stored: Json | None) -> None:
        if stored is not None and stored["base"] is not None:
            check_format(stored)
            # A saved model's own copy is surer than a file that was only sampled.
            if (base := Base.find(stored["base"], exactly=self.copy_on_save)) is None:
                self._rows.awaited_base = stored["base"]
                return
        self._rows.open(base)

    @property
    def embedding(self) -> MutableEmbedding:
        return self._rows.opened()

    def reload(self, path: Any) -> None:
        """Goes on from a delta over the same base, and drops the training since."""
        self.embedding._shards.restore([path_argument(path)])

    def _step_beside(self, optimizer: Any) -> Callable[[RowGradients], None]:
        """What updates the rows in a step of the model's optimizer."""
        rows, embedding = self._rows, self.embedding
        rows.shares_optimizer = optimizer is embedding._optimizer.keras_optimizer
        if rows.follows_model and not embedding._follow(optimizer):
            self._meets_other_rule(optimizer)
        return embedding._apply

    def _meets_other_rule(self, optimizer: Any) -> None:
        """The rows keep their own optimizer."""

    def _input_dtype(self) -> tf.DType | None:
        return tf.as_dtype(self._rows.options["key_dtype"]) if hasattr(self, "_rows") else None

    def _row_shape(self) -> tuple[int, ...]:
        return (self._rows.options["dim"],)

    def _masked_tokens(self) -> list[Any]:
        return [] if self.mask_token is None else [self.mask_token]

    def _padded(self, keys: tf.Tensor) -> tf.Tensor | None:
        return None if self.mask_token is None else keys == from_json(self.mask_token)

    def _tapped(self, vectors: tf.Tensor, padded: tf.Tensor | None, to_rows: Any) -> tf.Tensor:
        def unpadded(upstream: tf.Tensor) -> RowGradients:
            gradients: RowGradients = to_rows(upstream)
            if padded is None:
                return gradients
            kept = tf.where(~tf.reshape(padded, [-1]))[:, 0]
            return gradients.selected(lambda vector: tf.gather(vector, kept))

        return tf.cast(
            self._tap.attach(vectors, unpadded) if self.trainable else vectors, self._output_dtype()
        )

    def _look_up(self, keys: tf.Tensor) -> tf.Tensor:
        embedding, padded = self.embedding, self._padded(keys)
        vectors = embedding._shards.lookup(keys)
        if padded is not None:
            vectors = tf.where(padded[..., tf.newaxis], 0.0, vectors)
        return self._tapped(
            vectors, padded, lambda upstream: RowGradients.of_rows(keys, upstream, embedding.dim)
        )

    def _pool(self, bags: Bags) -> tf.Tensor:
        embedding, padded = self.embedding, self._padded(bags.ids)
        vectors, divisors = embedding._pool(bags, str(self.combiner), padded)
        return self._tapped(
            vectors,
            padded,
            lambda upstream: RowGradients.of_bags(bags, divisors, upstream, embedding.dim),
        )

    def _apply(self, ids: Any, weights: Any = None) -> Any:
        keys = map_values(self.embedding._as_keys, ids)
        if self.combiner is None:
            return map_values(self._look_up, keys)
        return pool_last_axis(self._pool, keys, weights, tf.float32)

    def get_config(self) -> dict[str, Any]:
        embedding, options = self.embedding, self._rows.options
        settings = embedding._settings() | embedding._optimizer.json()
        return {
            **super().get_config(),
            **settings,
            **{name: options[name] for name in ("memory_limit", "directory")},
            "combiner": self.combiner,
            "mask_token": self.mask_token,
            "copy_on_save": self.copy_on_save,
            "follows_model": self._rows.follows_model or self._rows.shares_optimizer,
            "stored": {
                "format": FORMAT_VERSION,
                "base": embedding._base and embedding._base.json(),
            },
        }

    def save_own_variables(self, store: Any) -> None:
        store_delta(self.embedding, store)

    def load_own_variables(self, store: Any) -> None:
        self._rows.awaited_delta = unpack_delta(store, self._rows.options["directory"])
        if not self.copy_on_save and not Base.was_temporary(self._rows.awaited_base):
            self._rows.opened()
        if (embedding := self._rows.embedding) is not None and undo.is_recording():
            before = ScratchDirectory(self._rows.options["directory"])
            embedding._write_rows(os.fsencode(f"{before.path}/delta"))
            undo.on_failure(lambda: embedding._shards.restore([f"{before.path}/delta"]))
        self._rows.restore_awaited()

    def _files_left_out(self, with_assets: bool) -> list[bytes]:
        base = self.embedding._base
        return [] if base is None or (with_assets and self.copy_on_save) else [base.path]

    def save_assets(self, dir_path: str) -> None:
        if (base := self.embedding._base) is None:
            return
        if self.copy_on_save or Base.was_temporary(base.json()):
            base.write(os.path.join(dir_path, "base"))
        elif not base.is_on_disk():
            raise cannot_save(
                f"the base {to_json(base.path)!r} is gone or different; set copy_on_save"
            )

    def load_assets(self, dir_path: str | None) -> None:
        rows = self._rows
        if rows.embedding is None and rows.awaited_base is not None and dir_path is not None:
            scratch = ScratchDirectory(rows.options["directory"])
            take_files(os.path.join(dir_path, "base"), prefix := os.path.join(scratch.path, "base"))
            earlier = (rows.awaited_base["identity"], *rows.awaited_base["earlier_identities"])
            rows.open(Base.packed_at(prefix, scratch=scratch, earlier_identities=earlier))
        rows.opened()
        rows.restore_awaited()

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        return self._checkpointed_children()

    def _checkpointed_children(self) -> dict[str, Any]:
        return {"embedding": self.embedding}
