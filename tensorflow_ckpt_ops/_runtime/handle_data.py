"""The shapes and types that a resource or variant tensor carries for shape inference."""

import copy
from collections.abc import Iterable

import tensorflow as tf

from tensorflow_ckpt_ops._private.tensorflow_names import (
    clear_handle_data,
    create_handle_data,
    get_handle_data,
    set_handle_data,
)

NOT_A_VARIABLE = tf.TensorSpec([0], tf.resource)
"""A CheckpointTensor's second entry, which keeps autodiff from taking it for a variable."""


def _checked(handle: tf.Tensor) -> tf.Tensor:
    if not isinstance(handle, tf.Tensor) or handle.dtype not in (tf.resource, tf.variant):
        raise TypeError(
            f"expected a resource or variant tensor, such as `x.handle`; got {handle!r}"
        )
    return handle


def get_handle_shape_and_type(handle: tf.Tensor) -> list[tf.TensorSpec]:
    """Returns what the handle is known to hold; empty when nothing is.

    >>> ckpt.get_handle_shape_and_type(ckpt.CheckpointReader("model")["embedding"].handle)
    [TensorSpec(shape=(3, 4), dtype=tf.float32, name=None)]
    """
    data = get_handle_data(_checked(handle))
    items = data.shape_and_type if data is not None else []
    specs = [tf.TensorSpec(tf.TensorShape(item.shape), item.dtype) for item in items]
    return specs[:1] if specs[1:] == [NOT_A_VARIABLE] else specs


def set_handle_shape_and_type(
    handle: tf.Tensor, specs: tf.TensorSpec | Iterable[tf.TensorSpec]
) -> None:
    """Declares what the handle holds. In a graph, only ops created afterwards see it.

    No specs clear an eager handle. TensorFlow cannot clear a symbolic one.
    """
    specs = [specs] if isinstance(specs, tf.TensorSpec) else list(specs)
    if not all(isinstance(spec, tf.TensorSpec) for spec in specs):
        raise TypeError(f"specs must be tf.TensorSpec objects; got {specs!r}")
    earlier = get_handle_data(_checked(handle))
    if not specs:
        if not tf.is_symbolic_tensor(handle):
            clear_handle_data(handle)
        elif earlier.shape_and_type:
            raise ValueError("TensorFlow cannot clear the handle data of a symbolic tensor")
        return
    data, *rest = (create_handle_data(spec.shape, spec.dtype) for spec in specs)
    for more in rest:
        data.MergeFrom(more)
    # The full type is what marks a variant as a tensor list, say.
    for new, old in zip(
        data.shape_and_type, earlier.shape_and_type if earlier else [], strict=False
    ):
        if new.dtype == old.dtype:
            new.type.CopyFrom(old.type)
    set_handle_data(handle, data)


def copy_handle_shape_and_type(source: tf.Tensor, target: tf.Tensor) -> None:
    """Gives `target` the handle data of `source`, if that has any."""
    set_handle_data(_checked(target), copy.deepcopy(get_handle_data(_checked(source))))
