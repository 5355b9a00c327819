"""Keras's optimizers and initializers, as attributes of Ckpt>OpenEmbedding."""

from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._private.keras_training import schedule_of

_NOT_HONOURED = (
    "weight_decay",
    "clipnorm",
    "clipvalue",
    "global_clipnorm",
    "use_ema",
    "loss_scale_factor",
    "gradient_accumulation_steps",
)


@dataclass(frozen=True)
class RowOptimizer:
    """The settings of a Keras optimizer. Its variables, but for the learning rate, go unused."""

    keras_optimizer: keras.optimizers.Optimizer
    first_step: int
    """Where its schedule stood when the rows began to train."""

    @classmethod
    def of(cls, given: Any, first_step: int | None = None) -> "RowOptimizer":
        optimizer = keras.optimizers.get(given)
        kinds = keras.optimizers.SGD, keras.optimizers.Adagrad, keras.optimizers.Adam
        if type(optimizer) not in kinds:
            raise ValueError(
                f"rows train with SGD, Adagrad or Adam, not {type(optimizer).__name__}; give them "
                "their own optimizer, which ckpt.load_model takes as `trainable`"
            )
        if unknown := [name for name in _NOT_HONOURED if getattr(optimizer, name, None)]:
            raise ValueError(
                f"rows cannot train with {' or '.join(unknown)}; give them their own optimizer"
            )
        with tf.init_scope():
            return cls(
                optimizer, int(optimizer.iterations.numpy()) if first_step is None else first_step
            )

    def succeeded_by(self, given: Any, steps: int) -> "RowOptimizer | None":
        """For rows that have taken so many steps. None unless only its learning rate differs."""
        try:
            other = RowOptimizer.of(given)
        except ValueError:
            return None
        same = other.attributes() == self.attributes()
        return RowOptimizer(other.keras_optimizer, other.first_step - steps) if same else None

    def attributes(self) -> dict[str, Any]:
        given = self.keras_optimizer
        if isinstance(given, keras.optimizers.SGD):
            rule = "sgd" if not given.momentum else "nesterov" if given.nesterov else "momentum"
            return {"rule": rule, "momentum": given.momentum}
        if isinstance(given, keras.optimizers.Adagrad):
            start = given.initial_accumulator_value
            return {"rule": "adagrad", "epsilon": given.epsilon, "initial_accumulator": start}
        return {
            "rule": "amsgrad" if given.amsgrad else "adam",
            "epsilon": given.epsilon,
            "beta_1": given.beta_1,
            "beta_2": given.beta_2,
            "first_decay": 1 - given.beta_1,
            "second_decay": 1 - given.beta_2,
        }

    def learning_rate(self, count_steps: Any) -> tf.Tensor:
        """Read anew for each step, so that a callback may change it."""
        schedule = schedule_of(self.keras_optimizer)
        rate = (
            self.keras_optimizer.learning_rate
            if schedule is None
            else schedule(count_steps() + self.first_step)
        )
        return tf.cast(rate, tf.float32)

    def json(self) -> dict[str, Any]:
        return {
            "optimizer": keras.optimizers.serialize(self.keras_optimizer),
            "first_step": self.first_step,
        }


def initial_attributes(given: Any, seed: int | None) -> dict[str, Any]:
    """A value is offset + scale * x, as in cc/catalog/initial_rows.h."""
    initializer, kinds = keras.initializers.get(given), keras.initializers
    config = initializer.get_config() if isinstance(initializer, kinds.Initializer) else {}
    if type(initializer) in (kinds.Zeros, kinds.Ones, kinds.Constant):
        return {"offset": float(initializer([]))}
    if type(initializer) is kinds.RandomUniform:
        kind, offset, scale = "uniform", initializer.minval, initializer.maxval - initializer.minval
    elif type(initializer) is kinds.RandomNormal:
        kind, offset, scale = "normal", initializer.mean, initializer.stddev
    else:
        raise ValueError(
            "a row's initial value may depend only on its key, so the initializer must be Zeros, "
            f"Ones, Constant, RandomUniform or RandomNormal, not {given!r}"
        )
    seed = config.get("seed") if seed is None else seed
    return {
        "initializer": kind,
        "offset": float(offset),
        "scale": float(scale),
        "initial_seed": int(seed or 0),
    }
