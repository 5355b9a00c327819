"""What our layers need of Keras beyond its public interface."""

from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common import global_state

# True or False while Keras loads a config, and otherwise None. No public name tells.
from keras.src.saving.serialization_lib import in_safe_mode

# How a class's name becomes a folder's in a saved model.
from keras.src.utils.naming import to_snake_case

__all__ = ["in_safe_mode", "to_snake_case"]


def take_inputs_as_given(layer: keras.layers.Layer) -> None:
    """Keras would cast ids to floats, and cannot convert ragged or string inputs."""
    layer._convert_input_args = False
    layer._allow_non_tensor_positional_args = True


def layers_within(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    """The layer, and then all below it. Only a Model lists its layers, and not theirs."""
    return list(layer._flatten_layers())


def random_states(layer: keras.layers.Layer) -> list[keras.Variable]:
    """Those of dropout and its like, which Keras saves nowhere."""
    return [each.state for part in layers_within(layer) for each in part._seed_generators]


def is_guess(inputs: Any) -> bool:
    """To load or export a subclassed model, Keras traces it on float32, whatever it takes.

    Only the name of the graph tells that from a user's own mistake.
    """
    if not (tf.is_symbolic_tensor(inputs) and inputs.dtype.is_floating):
        return False
    return bool(getattr(inputs.graph, "name", "").startswith(("scratch_graph", "serving_default")))


def stored_embeddings(layer: keras.layers.Embedding) -> Any:
    """The public `embeddings` adds LoRA's change to every row."""
    return getattr(layer, "_embeddings", None)


def is_compiled_by_xla(function: Any) -> bool:
    return bool(getattr(function, "_jit_compile", False))


def in_layer_call() -> bool:
    return global_state.get_global_attribute("current_call_ctx") is not None
