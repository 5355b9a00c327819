"""What training rows needs to know of Keras's optimizers and of TensorFlow's replicas."""

import inspect
from typing import Any

import keras
import tensorflow as tf
from keras.src.optimizers.base_optimizer import BaseOptimizer


def schedule_of(optimizer: keras.optimizers.Optimizer) -> Any:
    """Its schedule, or None. The public `learning_rate` gives only the present value."""
    rate = optimizer._learning_rate
    return rate if isinstance(rate, keras.optimizers.schedules.LearningRateSchedule) else None


def being_applied(variable: keras.Variable) -> tuple[keras.optimizers.Optimizer, tf.Tensor]:
    """For a constraint: the optimizer that calls it, and the variable's unscaled gradient.

    Keras passes neither, and has no other hook inside a step.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not BaseOptimizer.apply.__code__:
        frame = frame.f_back
    if frame is None:
        raise ValueError("a TrainableEmbedding trains only through a Keras optimizer's apply")
    names = frame.f_locals
    pairs = zip(names["trainable_variables"], names["grads"], strict=True)
    return names["self"], next(grad for found, grad in pairs if found is variable)


def replica_number() -> int:
    """The public `replica_id_in_sync_group` is a tensor."""
    context = tf.distribute.get_replica_context()
    return (
        0 if context is None else int(tf.get_static_value(context._replica_id_in_sync_group) or 0)
    )
