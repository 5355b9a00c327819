"""What tf.function makes of a reader that is passed to it."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._private.composite import HandleSpec

_HANDLE = tf.TensorSpec([], tf.resource)
# tf.function caches each call's type too, so a pin must hold for every type with that layout.
_PINNED_LAYOUTS: set[bytes | None] = {None}


class ReaderType(tf.types.experimental.TraceType):
    """Readers with the same names, dtypes and shapes share a trace, which takes their handle.

    A trace that needs a reader's data while tracing pins them: each gets traces of its own.
    """

    def __init__(self, reader: Any, layout: bytes | None, stand_in: Callable[..., Any]) -> None:
        """The function gets stand_in(handle, self). Without a `layout`, it captures the reader."""
        self._reader, self._layout = weakref.ref(reader), layout
        self._make_stand_in = stand_in

    def reader(self, pin: bool = False) -> Any:
        """The reader that the function is being traced for."""
        if pin:
            _PINNED_LAYOUTS.add(self._layout)
        if (reader := self._reader()) is None:
            raise ValueError("the reader that this function was traced for is gone")
        return reader

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ReaderType) or self._layout != other._layout:
            return False
        return self._layout not in _PINNED_LAYOUTS or self._reader == other._reader

    def __hash__(self) -> int:
        return hash(self._layout)

    def is_subtype_of(self, other: Any) -> bool:
        return bool(self == other)

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Any:
        return self if all(self == other for other in others) else None

    def placeholder_value(self, placeholder_context: Any) -> Any:
        if self._layout is None:
            return self._reader()
        return self._stand_in(_HANDLE.placeholder_value(placeholder_context))

    def _stand_in(self, handle: tf.Tensor) -> Any:
        return self._make_stand_in(handle, self)

    def to_tensors(self, value: Any) -> list[tf.Tensor]:
        return [] if self._layout is None else [value.handle]

    def from_tensors(self, tensors: Iterator[tf.Tensor]) -> Any:
        return self._reader() if self._layout is None else self._stand_in(next(tensors))

    def flatten(self) -> list[tf.TensorSpec]:
        return [] if self._layout is None else [_HANDLE]

    def cast(self, value: Any, cast_context: Any) -> Any:
        return value


class StandInSpec(HandleSpec):
    """tf.function finds a trace's inputs by taking its arguments apart as composite tensors."""

    value_type = object

    def __init__(self, traced: ReaderType) -> None:
        self._traced = traced

    def _arguments(self) -> tuple[ReaderType]:
        return (self._traced,)

    def _value_of(self, handle: tf.Tensor) -> Any:
        return self._traced._stand_in(handle)
