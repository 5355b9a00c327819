"""What `model.export` and `tf.saved_model.save` know, and do not tell."""

from typing import Any

import keras
import tensorflow as tf
from keras.src.export.export_utils import get_input_signature, make_tf_tensor_spec


def export_signature(model: keras.Model, given: Any) -> Any:
    """The specs that `model.export` would trace with."""
    return keras.tree.map_structure(
        lambda spec: spec if isinstance(spec, tf.TypeSpec) else make_tf_tensor_spec(spec),
        get_input_signature(model) if given is None else given,
    )


def captured_resources(function: Any) -> list[Any]:
    """The tables and other resources whose handles a concrete function holds."""
    owners = [getattr(handle, "_parent_trackable", None) for handle in function.captured_inputs]
    return [owner() for owner in owners if owner is not None]


def keep_from_folding(tensor: tf.Tensor) -> None:
    """The runtime would otherwise copy the value of a node without inputs into the graph."""
    empty = tf.compat.v1.AttrValue(list=tf.compat.v1.AttrValue.ListValue())
    tensor.op._set_attr("_scoped_allocator", empty)
