"""The inside of a Keras variable, which has no public way to keep its values elsewhere."""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any, Self

import keras
import tensorflow as tf
from keras.src.backend.common import global_state
from keras.src.backend.common.stateless_scope import get_stateless_scope
from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function
from tensorflow.python.eager.record import could_possibly_record
from tensorflow.python.ops.resource_variable_ops import variable_accessed

# Dispatch takes only composite tensors and the types that are registered so.
from tensorflow.python.util.dispatch import register_dispatchable_type

__all__ = ["register_dispatchable_type"]

TensorLike: Any = tf.__internal__.types.Tensor
"""What tf.is_tensor accepts, and Keras therefore passes on without converting it."""


@contextlib.contextmanager
def creating_now() -> Iterator[None]:
    """While Keras only traces a model for its shapes, it would put new variables off."""
    scope = get_stateless_scope()
    global_state.set_global_attribute("stateless_scope", None)
    try:
        with tf.init_scope():
            yield
    finally:
        global_state.set_global_attribute("stateless_scope", scope)


def is_stateless() -> bool:
    return get_stateless_scope() is not None


def may_be_differentiated() -> bool:
    """A tape may come later to any traced function, except to the step that Keras itself runs."""
    if could_possibly_record() or tf.executing_eagerly():
        return bool(could_possibly_record())
    return not getattr(tf.compat.v1.get_default_graph(), "name", "").startswith("one_step_on_data")


def set_value(variable: keras.Variable, value: Any) -> None:
    """Gives it a new tf.Variable, of any shape, that a built optimizer takes for the old one."""
    known_as = variable._value._unique_id
    variable._shape = tuple(value.shape)
    with creating_now():
        variable._initialize(value)
    getattr(variable._value, "_primary", variable._value)._unique_id = known_as


def retrace_users(handles: list[tf.Tensor]) -> None:
    """Makes every tf.function that has captured one of these resources forget its traces."""
    stale = set(map(id, handles))
    for function in gc.get_objects():
        if issubclass(type(function), Function):
            traces = function._function_cache.values()
            if any(id(each) in stale for trace in traces for each in trace.captured_inputs):
                function._function_cache.clear()


class HollowVariable(keras.Variable):
    """One whose tf.Variable has no rows. That is all that tapes and SavedModels see of it."""

    @classmethod
    def _take_over(cls, variable: keras.Variable) -> Self:
        """It stays the same object, which its layer or optimizer has listed already."""
        variable.__class__ = cls
        return variable  # type: ignore[no-any-return]

    def _become_plain(self, value: tf.Tensor) -> None:
        self.__class__ = keras.Variable
        set_value(self, value)

    def _stateless_value(self) -> Any:
        """What stands in for it in a stateless call, or None."""
        scope = get_stateless_scope()
        value = None if scope is None else scope.get_current_value(self)
        return None if value is self else value

    def _note_use(self) -> None:
        """tf.recompute_grad pauses every tape, and asks afterwards which variables were read."""
        variable_accessed(self._value)

    _hollow = property(lambda self: self._value)
    _stored_dtype = property(lambda self: self._dtype)
    """`dtype` is the compute dtype while a layer casts its weights."""
    ref = property(lambda self: self._value.ref)
    handle = property(lambda self: self._value.handle)
    device = property(lambda self: self._value.device)
    _unique_id = property(lambda self: self._value._unique_id)
    _shared_name = property(lambda self: self._value._shared_name)

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return {"VARIABLE_VALUE": tf.convert_to_tensor(self._value)}

    def _restore_from_tensors(self, tensors: Any) -> Any:
        return tf.no_op()

    def _export_to_saved_model_graph(self, object_map: Any, *args: Any, **kwargs: Any) -> Any:
        resources = self._value._export_to_saved_model_graph(object_map, *args, **kwargs)
        object_map[self] = object_map[self._value]
        return resources

    def _write_object_proto(self, proto: Any, options: Any) -> Any:
        return self._value._write_object_proto(proto, options)
