"""RowwiseAdagrad: an optimizer whose state is one number for each row."""

from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._private.keras_training import place_of
from tensorflow_ckpt_ops._saving.stored_json import PACKAGE


@keras.saving.register_keras_serializable(PACKAGE)
class RowwiseAdagrad(keras.optimizers.Optimizer):
    """Adagrad with one sum for each row, as in FBGEMM. Its state takes almost no room.

    A step adds the mean of a row's squared gradient to the row's sum, and then moves the row by
    `learning_rate * gradient / (sqrt(sum) + epsilon)`. A weight's rows lie along its first axis,
    so on a vector this is plain Adagrad.

    Args:
        learning_rate: A number or a schedule.
        epsilon: Keeps the divisor from zero.
        kwargs: Those of every Keras optimizer, such as `weight_decay` and `clipnorm`.

    >>> import keras
    >>> weight = keras.Variable([[1.0, 1.0], [1.0, 1.0]])
    >>> _ = ckpt.optimizers.RowwiseAdagrad(0.5).apply([tf.constant([[1.0, 7], [0, 0]])], [weight])
    >>> weight.numpy().astype(float).round(2).tolist()
    [[0.9, 0.3], [1.0, 1.0]]
    """

    def __init__(self, learning_rate: Any = 0.01, epsilon: float = 1e-8, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, **{"name": "rowwise_adagrad"} | kwargs)
        self.epsilon = epsilon

    def build(self, variables: Any) -> None:
        if self.built:
            return
        super().build(variables)
        self._accumulators = [self._sums_for(variable) for variable in variables]

    def _sums_for(self, variable: Any) -> Any:
        if (add_slot := getattr(variable, "_add_slot", None)) is not None:
            return add_slot(self, "accumulator", "zeros", 1)
        shape = (*variable.shape[:1], *[1] * (len(variable.shape) - 1))
        name = getattr(variable, "path", variable.name).replace("/", "_").replace(":", "_")
        return self.add_variable(shape, dtype=variable.dtype, name=f"{name}_accumulator")

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        sums, dtype = self._accumulators[place_of(self, variable)], variable.dtype
        rate, within_row = tf.cast(learning_rate, dtype), list(range(1, len(variable.shape)))
        if not isinstance(gradient, tf.IndexedSlices):
            gradient = tf.cast(gradient, dtype)
            self.assign_add(sums, tf.reduce_mean(gradient**2, within_row, keepdims=True))
            self.assign_sub(variable, rate * gradient / (tf.sqrt(sums) + self.epsilon))
            return
        ids, places = tf.unique(gradient.indices)
        rows = tf.math.unsorted_segment_sum(tf.cast(gradient.values, dtype), places, tf.size(ids))
        squares = tf.reduce_mean(rows**2, within_row, keepdims=True)
        self.assign_add(sums, tf.IndexedSlices(squares, ids))
        steps = rate * rows / (tf.sqrt(tf.gather(sums, ids)) + self.epsilon)
        self.assign_sub(variable, tf.IndexedSlices(steps, ids))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "epsilon": self.epsilon}
