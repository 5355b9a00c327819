"""What all our layers share: they take ids or tokens, which Keras must not cast."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras.ours import OurLayer
from tensorflow_ckpt_ops._private.keras_names import is_guess, take_inputs_as_given
from tensorflow_ckpt_ops._private.trackable import SavesChildren
from tensorflow_ckpt_ops._runtime.ids import map_values
from tensorflow_ckpt_ops._saving.stored_json import PACKAGE, from_json
from tensorflow_ckpt_ops._serving.search import Searchable
from tensorflow_ckpt_ops._vocabulary.numbering import as_tokens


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
        return map_values(lambda dense: as_tokens(dense, dtype) != from_json(self.token), inputs)

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(inputs.shape, "bool", ragged=inputs.ragged)

    def get_config(self) -> dict[str, Any]:
        return {"token": self.token, "name": self.name}


class KeyedLayer(OurLayer, SavesChildren, keras.layers.Layer):
    def __init__(self, **kwargs: Any) -> None:
        if keras.backend.backend() != "tensorflow":
            raise RuntimeError(
                f"{type(self).__name__} runs TensorFlow ops, so it needs Keras's TensorFlow "
                f"backend, not {keras.backend.backend()}. Set KERAS_BACKEND=tensorflow."
            )
        super().__init__(**{**kwargs, "autocast": False})
        self.supports_jit = False
        take_inputs_as_given(self)

    def _input_dtype(self) -> tf.DType | None:
        """None until the subclass knows."""
        raise NotImplementedError

    @property
    def compute_dtype(self) -> str:
        """The type of the inputs, since a Sequential without an Input casts them to this."""
        if (dtype := self._input_dtype()) is None:
            return str(super().compute_dtype)
        return "string" if dtype == tf.string else "int64"

    @property
    def variable_dtype(self) -> str:
        """The same, or Keras would try to cast weights from one to the other."""
        return self.compute_dtype

    def _output_dtype(self) -> str:
        raise NotImplementedError

    def _apply(self, inputs: Any) -> Any:
        """The layer's work, on dense, ragged or sparse strings or int64."""
        raise NotImplementedError

    def call(self, inputs: Any) -> Any:
        return self._checked_call(inputs, self._apply)

    def _checked_call(self, inputs: Any, apply: Callable[[Any], Any]) -> Any:
        if not is_guess(inputs):
            if tf.is_symbolic_tensor(inputs) and inputs.dtype.is_floating:
                raise TypeError(
                    f"{self.name} takes {self.compute_dtype} inputs, not {inputs.dtype.name}. "
                    "To export a subclassed model, pass an input_signature."
                )
            return apply(map_values(lambda dense: as_tokens(dense, self.compute_dtype), inputs))
        # Only the result's type and shape matter, and the data may not be loaded yet.
        message = f"{self.name} takes {self.compute_dtype} inputs; export with an input_signature"
        with tf.control_dependencies([tf.debugging.Assert(False, [message])]):
            shape = self.compute_output_shape(tuple(inputs.shape))
            result = tf.identity(
                tf.zeros([1 if dim is None else dim for dim in shape], self._output_dtype())
            )
        return tf.compat.v1.placeholder_with_default(result, shape)

    def _check_symbolic_input(self, inputs: keras.KerasTensor) -> None:
        if not (
            inputs.dtype == "string" if self.compute_dtype == "string" else "int" in inputs.dtype
        ):
            raise TypeError(
                f"{self.name} takes {self.compute_dtype} inputs, not {inputs.dtype}; "
                f"pass dtype={self.compute_dtype!r} to keras.Input"
            )

    def build(self, input_shape: Any = None) -> None:
        self.built = True


class VectorLayer(Searchable, KeyedLayer):
    """One that gives a vector for each id, or with a combiner for each bag of them."""

    combiner: str | None

    def _row_shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def _masked_tokens(self) -> list[Any]:
        raise NotImplementedError

    def _apply(self, ids: Any, weights: Any = None) -> Any:
        raise NotImplementedError

    def _output_dtype(self) -> str:
        return str(self.dtype_policy.compute_dtype)

    def call(self, inputs: Any, weights: Any = None) -> Any:
        """With a combiner, `weights` may give a factor for each id, in the same structure."""
        if weights is not None and self.combiner is None:
            raise ValueError(f"{self.name} has no combiner, so it takes no weights")
        return self._checked_call(inputs, functools.partial(self._apply, weights=weights))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        tokens = self._masked_tokens()
        if not tokens or self.combiner is not None or isinstance(inputs, tf.SparseTensor):
            return None
        masks = [DiffersFrom(None if is_guess(inputs) else token)(inputs) for token in tokens]
        return keras.ops.logical_and(*masks) if len(masks) > 1 else masks[0]

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, ...]:
        return (*input_shape[: -1 if self.combiner else None], *self._row_shape())

    def compute_output_spec(
        self, inputs: keras.KerasTensor, weights: Any = None
    ) -> keras.KerasTensor:
        self._check_symbolic_input(inputs)
        pooled = self.combiner is not None
        return keras.KerasTensor(
            self.compute_output_shape(inputs.shape),
            self._output_dtype(),
            sparse=inputs.sparse and not pooled,
            ragged=inputs.ragged and len(inputs.shape) > 1 + pooled,
        )
