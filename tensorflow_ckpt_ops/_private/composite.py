"""Values of our own that pass through tf.function, most as one resource handle.

The public route, tf.experimental.ExtensionType, allows no attributes and no Trackable base.
"""

from typing import Any

import tensorflow as tf
from tensorflow.python.framework.composite_tensor import CompositeTensor

# A SavedModel stores a type by its registered name.
from tensorflow.python.framework.type_spec_registry import register as register_type_spec

from tensorflow_ckpt_ops._private.trackable import RevivableResource

__all__ = ["ComputedSlices", "HandleSpec", "HandleValue", "ResourceValue", "register_type_spec"]


class HandleSpec(tf.TypeSpec):
    """The type of a HandleValue."""

    def _arguments(self) -> tuple[Any, ...]:
        """What the constructor takes to make an equal type."""
        raise NotImplementedError

    def _value_of(self, handle: tf.Tensor) -> Any:
        raise NotImplementedError

    def _serialize(self) -> tuple[Any, ...]:
        return self._arguments()

    @property
    def _component_specs(self) -> tf.TensorSpec:
        return tf.TensorSpec([], tf.resource)

    def _to_components(self, value: Any) -> tf.Tensor:
        return value.handle

    def _from_components(self, handle: tf.Tensor) -> Any:
        return self._value_of(handle)


class HandleValue(CompositeTensor):
    """An object with a `handle`."""

    def _handle_spec(self, shape: tf.TensorShape | None = None) -> HandleSpec:
        """Its type, or that of a loop variable whose shape invariant is `shape`."""
        raise NotImplementedError

    @property
    def _type_spec(self) -> HandleSpec:
        return self._handle_spec()

    def _shape_invariant_to_type_spec(self, shape: tf.TensorShape) -> HandleSpec:
        return self._handle_spec(shape)


class _BothMetaclasses(type(RevivableResource), type(HandleValue)):  # type: ignore[misc]
    pass


class ResourceValue(RevivableResource, HandleValue, metaclass=_BothMetaclasses):
    """A HandleValue that is also saved as a resource."""


class ComputedSlices(tf.IndexedSlices):
    """IndexedSlices whose parts are computed when they are asked for."""

    def _computed(self, name: str) -> tf.Tensor:
        raise NotImplementedError

    _values = property(lambda self: self._computed("values"))
    _indices = property(lambda self: self._computed("indices"))
    _dense_shape = property(lambda self: self._computed("dense_shape"))
