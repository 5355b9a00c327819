"""TrainableEmbedding: an embedding of any keys that trains, over a base that stays on disk."""

import os
import weakref
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras import creating, deltas, earlier_formats
from tensorflow_ckpt_ops._keras.mutable_embedding import MutableEmbedding, open_store
from tensorflow_ckpt_ops._keras.own_optimizer import OwnOptimizer
from tensorflow_ckpt_ops._keras.stored_weights import Stored, as_stored
from tensorflow_ckpt_ops._keras.variable import DiskVariable
from tensorflow_ckpt_ops._keras.writing import for_store
from tensorflow_ckpt_ops._private.keras_variables import creating_now
from tensorflow_ckpt_ops._rows.base import Base
from tensorflow_ckpt_ops._rows.shard import Placement
from tensorflow_ckpt_ops._rows.tenure import Tenure
from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.graphs import path_argument, run_now
from tensorflow_ckpt_ops._runtime.ids import map_values
from tensorflow_ckpt_ops._saving.files import cannot_save, take_files
from tensorflow_ckpt_ops._saving.stored_json import (
    FORMAT_VERSION,
    PACKAGE,
    Json,
    check_format,
    from_json,
    to_json,
)
from tensorflow_ckpt_ops._serving.bags import COMBINERS, Bags, pool_last_axis
from tensorflow_ckpt_ops._serving.reloading import counts_failures
from tensorflow_ckpt_ops._serving.search import Found, Search
from tensorflow_ckpt_ops.layers._keyed import VectorLayer
from tfckpt._drafts import ScratchDirectory


@dataclass(eq=False)
class _State:
    """Plain attributes, which Keras would otherwise wrap, track and try to save."""

    embedding: MutableEmbedding
    initializer: Any
    awaited_base: Json | None
    """A base that is gone from its path, and is about to come from a saved model's assets."""
    awaited_rows: Stored | None = None


@keras.saving.register_keras_serializable(PACKAGE)
class TrainableEmbedding(VectorLayer):
    """An embedding that takes any key, and holds only the rows that training touches.

    It trains under `fit`, and in any loop that gives a Keras optimizer the gradients of the
    model's trainable weights. Its rows follow `optimizer`, not the model's.

    Args:
        base, optimizer, dim, key_dtype, initializer, seed, memory_limit, directory, devices,
            min_count, max_idle_steps, capacity: As for MutableEmbedding.
        combiner: "sum", "mean" or "sqrtn", to pool the last axis of the input.
        mask_token: A key for padding. It gives zeros, is masked, and never trains.
        mask_zero: Whether the key 0 is padding. As in Keras's Embedding it is masked, and still has
            a row. Pooling leaves it out.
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
        mask_zero: bool = False,
        initializer: Any = "uniform",
        key_dtype: Any = None,
        seed: int | None = None,
        memory_limit: int | None = None,
        directory: Any = None,
        devices: Any = None,
        copy_on_save: bool = True,
        min_count: int = 1,
        max_idle_steps: int | None = None,
        capacity: int | None = None,
        **kwargs: Any,
    ) -> None:
        check_choice("combiner", combiner, (None, *COMBINERS))
        stored, first_step = kwargs.pop("stored", None), kwargs.pop("first_step", None)
        follows_model = kwargs.pop("follows_model", False)
        super().__init__(**kwargs)
        self.combiner, self.mask_token, self.mask_zero = (
            combiner,
            to_json(mask_token),
            bool(mask_zero),
        )
        self.copy_on_save, self.supports_masking = bool(copy_on_save), bool(self._masked_tokens())
        awaited = None
        if stored is not None and stored["base"] is not None:
            check_format(stored)
            # A saved model's own copy is surer than a file that was only sampled.
            with run_now():
                base = Base.find(stored["base"], exactly=self.copy_on_save)
            awaited = stored["base"] if base is None else None
        placement = Placement.of(memory_limit, directory, devices)
        tenure = Tenure(min_count, max_idle_steps, capacity)
        store = open_store(base, dim, key_dtype, initializer, seed, placement, tenure)
        with creating_now(), creating.within(None):
            shape = (0, store.layout.dim)
            empty = self.add_weight(shape, "zeros", "float32", autocast=False, name="embeddings")
        self.embeddings = variable = DiskVariable._new(empty, store, lazy=True)
        variable._table.layer = weakref.ref(self)
        variable._own = OwnOptimizer(variable, optimizer, first_step, follows_model)
        initializer = keras.initializers.get(initializer)
        self._state = _State(MutableEmbedding._over(variable), initializer, awaited)
        if any(
            isinstance(each, str) != (self.compute_dtype == "string")
            for each in self._masked_tokens()
        ):
            raise TypeError(
                f"the masked key must be {self.compute_dtype}, as the layer's inputs are"
            )

    @property
    def embedding(self) -> MutableEmbedding:
        if (awaited := self._state.awaited_base) is not None:
            with run_now():
                if (base := Base.find(awaited)) is None:
                    message = f"the layer's base {awaited['path']!r} is gone or different"
                    raise tf.errors.FailedPreconditionError(None, None, message)
                self._take_base(base)
        return self._state.embedding

    def _take_base(self, base: Base) -> None:
        self.embeddings._store.rebase(base)
        self._state.awaited_base = None

    @counts_failures
    def reload(self, path: Any) -> None:
        """Goes on from a delta over the same base, and drops the training since."""
        deltas.restore(self.embedding._variable, path_argument(path))

    def _input_dtype(self) -> tf.DType | None:
        return self._state.embedding.key_dtype if hasattr(self, "_state") else None

    def _row_shape(self) -> tuple[int, ...]:
        return (self._state.embedding.dim,)

    def _masked_tokens(self) -> list[Any]:
        return [0] * self.mask_zero + ([] if self.mask_token is None else [self.mask_token])

    def _kept(self, keys: tf.Tensor, tokens: list[Any]) -> tf.Tensor | None:
        masks = [keys != from_json(token) for token in tokens]
        return None if not masks else masks[0] if len(masks) == 1 else masks[0] & masks[1]

    def _look_up(self, keys: tf.Tensor) -> tf.Tensor:
        kept = self._kept(keys, self._masked_tokens()[self.mask_zero :])
        vectors = self.embeddings._store.lookup(keys)
        if kept is not None:
            vectors = tf.where(kept[..., tf.newaxis], vectors, 0.0)
        return tf.cast(self.embeddings._trained(vectors, keys, kept=kept), self._output_dtype())

    def _pool(self, bags: Bags) -> tf.Tensor:
        kept = self._kept(bags.ids, self._masked_tokens())
        vectors, divisors = self.embeddings._store.pool(bags, str(self.combiner), kept)
        vectors = self.embeddings._trained(vectors, bags.ids, kept=kept, pooled=(bags, divisors))
        return tf.cast(vectors, self._output_dtype())

    def _apply(self, ids: Any, weights: Any = None) -> Any:
        keys = map_values(self.embedding._as_keys, ids)
        if self.combiner is None:
            return map_values(self._look_up, keys)
        return pool_last_axis(self._pool, keys, weights, tf.float32)

    def _top_k(self, search: Search) -> Found:
        return self.embedding._top_k(search)

    def get_config(self) -> dict[str, Any]:
        store, own = self.embedding._store, self.embeddings._own
        return {
            **super().get_config(),
            "optimizer": keras.optimizers.serialize(own.given),
            "first_step": own.first_step,
            "follows_model": own.is_the_models,
            "dim": store.layout.dim,
            "key_dtype": store.layout.key_dtype.name,
            "initializer": keras.initializers.serialize(self._state.initializer),
            "seed": store.initial()["initial_seed"],
            "memory_limit": store.placement.memory_limit,
            "directory": store.placement.directory,
            **vars(store.tenure),
            "combiner": self.combiner,
            "mask_token": self.mask_token,
            "mask_zero": self.mask_zero,
            "copy_on_save": self.copy_on_save,
            "stored": {"format": FORMAT_VERSION, "base": store.base and store.base.json()},
        }

    def save_own_variables(self, store: Any) -> None:
        variable = self.embedding._variable
        for number, each in enumerate([variable, *variable._own.accumulators()]):
            store[str(number)] = for_store(each)

    def load_own_variables(self, store: Any) -> None:
        rows = as_stored(store["0"]) if "0" in store else earlier_formats.delta_in(store)
        if not isinstance(rows, Stored):
            raise ValueError(
                "the weights hold no rows that a TrainableEmbedding trained. To start from a model "
                "that stock Keras saved, pass that to ckpt.load_model."
            )
        for accumulator in self.embeddings._own.accumulators() if "1" in store else []:
            accumulator.assign(store["1"])
        awaited = self._state.awaited_base
        if awaited is not None and (self.copy_on_save or Base.was_temporary(awaited)):
            self._state.awaited_rows = rows
        else:
            self.embedding._variable.assign(rows)

    def _files_left_out(self, with_assets: bool) -> list[bytes]:
        base = self.embedding._store.base
        return [] if base is None or (with_assets and self.copy_on_save) else [base.path]

    def save_assets(self, dir_path: str) -> None:
        if (base := self.embedding._store.base) is None:
            return
        if self.copy_on_save or Base.was_temporary(base.json()):
            base.write(os.path.join(dir_path, "base"))
        elif not base.is_on_disk():
            raise cannot_save(
                f"the base {to_json(base.path)!r} is gone or different; set copy_on_save"
            )

    def load_assets(self, dir_path: str | None) -> None:
        state = self._state
        if (awaited := state.awaited_base) is not None and dir_path is not None:
            scratch = ScratchDirectory(self.embeddings._store.placement.directory)
            take_files(os.path.join(dir_path, "base"), prefix := os.path.join(scratch.path, "base"))
            earlier = (awaited["identity"], *awaited["earlier_identities"])
            self._take_base(Base.packed_at(prefix, scratch=scratch, earlier_identities=earlier))
        variable = self.embedding._variable
        if state.awaited_rows is not None:
            variable.assign(state.awaited_rows)
            state.awaited_rows = None

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        return self._checkpointed_children()

    def _checkpointed_children(self) -> dict[str, Any]:
        return {"embedding": self.embedding}
