"""Every function of Keras or TensorFlow that we wrap, each with the reason.

A wrapper must call straight through for a model that has none of our tables.
tests/models/test_patches.py holds them to that.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras.src import backend
from keras.src.legacy.saving import legacy_h5_format
from keras.src.optimizers.base_optimizer import BaseOptimizer
from keras.src.saving import saving_lib
from tensorflow.python.distribute.distribute_lib import StrategyExtendedV2
from tensorflow.python.saved_model import registration
from tensorflow.python.saved_model import save as saved_model_save

# Keras's class for this backend, which it puts between the base and the public one.
_Optimizer = keras.optimizers.Optimizer.__base__
_numpy = getattr(backend, "ops", backend).numpy

PATCHED: dict[str, tuple[Any, str]] = {
    # A weight is allocated as it is made, and a layer may make its own long after it was made.
    "add_weight": (keras.layers.Layer, "add_weight"),
    "layer.init": (keras.layers.Layer, "__init__"),
    "layer.build": (keras.layers.Layer, "_maybe_build"),
    # These would turn a table into a tensor before any op that could dispatch on it.
    "take": (_numpy, "take"),
    "copy": (_numpy, "copy"),
    "einsum": (_numpy, "einsum"),
    "embeddings": (keras.layers.Embedding, "embeddings"),
    # A tape leaves equal ids apart, and gives IndexedSlices that cannot be added or scaled.
    "tape.gradient": (tf.GradientTape, "gradient"),
    # It takes only tensors and tf.Variables, which `weight.value` is for any other weight.
    "tape.watch": (tf.GradientTape, "watch"),
    # An optimizer allocates whole slots, makes gradients dense and passes over every row.
    "optimizer.add_slot": (_Optimizer, "add_variable_from_reference"),
    "optimizer.apply": (BaseOptimizer, "apply"),
    "optimizer.update": (_Optimizer, "_backend_update_step"),
    "optimizer.decays": (BaseOptimizer, "_use_weight_decay"),
    "optimizer.reset_accumulators": (BaseOptimizer, "_backend_reset_gradient_accumulators"),
    # Before TensorFlow 2.22, a sum of dense gradients alone keeps the step's graph for ever.
    "optimizer.sum_replicas": (_Optimizer, "_all_reduce_sum_gradients"),
    "loss_scale.apply": (keras.optimizers.LossScaleOptimizer, "apply"),
    # At the end of `fit`, only the model's optimizer is told to put its averages in place.
    "optimizer.finalize": (BaseOptimizer, "finalize_variable_values"),
    # A callback that is listed after Publish may still change the weights, as EarlyStopping does.
    "callbacks.end": (keras.callbacks.CallbackList, "on_train_end"),
    # A strategy updates only variables that it has made itself.
    "strategy.update": (StrategyExtendedV2, "update"),
    # XLA is chosen at `compile`, when the layers that `build` makes do not exist yet.
    "step_function": (keras.Model, "_autoconvert_optionals"),
    # These hold each weight in memory, or the whole file of them.
    "store_weight": (saving_lib.H5IOStore, "__setitem__"),
    "optimizer.save": (BaseOptimizer, "save_own_variables"),
    "write_archive": (saving_lib, "_save_model_to_fileobj"),
    "legacy_weights": (legacy_h5_format, "load_subset_weights_from_hdf5_group"),
    # It makes a new variable each time, so a model's second asynchronous checkpoint would fail.
    "variable.copy": (keras.Variable, "_copy_trackable_to_cpu"),
    # A weight in memory would be refused what one on disk has put in a tf.train.Checkpoint.
    "saver.accepts": (registration, "validate_restore_function"),
    # HDF5 does not survive a full disk.
    "open_weights": (saving_lib.H5IOStore, "_get_h5_file"),
    # Every save passes through these four, which empty their file before they write it.
    "save_model": (saving_lib, "save_model"),
    "save_weights": (saving_lib, "save_weights_only"),
    "save_legacy": (legacy_h5_format, "save_model_to_hdf5"),
    "save_edited": (keras.saving.KerasFileEditor, "save"),
    # These read whole tables, and at an error leave half of the weights changed.
    "load_weights": (saving_lib, "load_weights_only"),
    "set_weights": (keras.layers.Layer, "set_weights"),
    # Whole tables pass through this folder, which nothing would clear after a kill.
    "temporary_folder": (saving_lib, "get_temp_dir"),
    # A save has no hook at its end, when reloads may go on and earlier copies are to go.
    "saved_model.save": (saved_model_save, "save_and_return_nodes"),
}


def around(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes the decorated function run in place of that one, which it gets as a first argument."""

    def install(wrapper: Callable[..., Any]) -> Callable[..., Any]:
        owner, attribute = PATCHED[name]
        stock = getattr(owner, attribute)
        function: Any = stock.fget if isinstance(stock, property) else stock

        @functools.wraps(function)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return wrapper(function, *args, **kwargs)

        # Keras reads some with getfullargspec, which does not look inside a wrapper.
        patched.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
        setattr(owner, attribute, stock.getter(patched) if isinstance(stock, property) else patched)
        return wrapper

    return install
