"""Turns XLA off for a model whose tables appear only when its first step builds it."""

from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._keras.ours import has_our_tables
from tensorflow_ckpt_ops._private import patches
from tensorflow_ckpt_ops._private.keras_names import is_compiled_by_xla, layers_within


@patches.around("step_function")
def _step_function(stock: Any, model: Any, step: Any) -> Any:
    if not is_compiled_by_xla(step):
        return stock(model, step)
    if all(layer.built for layer in layers_within(model)) and not has_our_tables(model):
        return stock(model, step)
    chosen: list[Any] = []

    def either(data: Any) -> Any:
        if not chosen:
            # The call would trace it too, and finds this trace.
            if not has_our_tables(model):
                step.get_concrete_function(data)
            model.jit_compile = model.jit_compile and not has_our_tables(model)
            plain = tf.function(step.python_function, reduce_retracing=True)
            chosen.append(step if model.jit_compile else plain)
        return chosen[0](data)

    return stock(model, either)
