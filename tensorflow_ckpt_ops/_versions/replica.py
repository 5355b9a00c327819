"""One copy of a followed model, which takes later versions without being traced again."""

import collections
import contextlib
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._private.keras_names import layers_within
from tensorflow_ckpt_ops._versions import history
from tensorflow_ckpt_ops._versions.files import VersionFiles
from tensorflow_ckpt_ops._versions.reading import VersionReader

Signature = tuple[Any, Any]
"""The arguments of a call, with specs in place of tensors."""


def _is_same(old: Any, new: Any) -> bool:
    if old is new:
        return True
    if isinstance(old, tf.Tensor | np.ndarray | np.generic):
        return isinstance(new, tf.Tensor | np.ndarray | np.generic) and np.array_equal(old, new)
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(_is_same, old, new))
    return isinstance(old, int | float | str | bytes) and type(old) is type(new) and old == new


def _as_tensors(given: Any, is_structure: bool = False) -> Any:
    """A tf.function would take each list of Python's numbers or strings for a new constant."""
    if isinstance(given, dict):
        return {key: _as_tensors(value) for key, value in given.items()}
    if type(given) not in (list, tuple):
        return given
    leaves = () if is_structure else tf.nest.flatten(given)
    if not is_structure and all(isinstance(leaf, int | float | str | bytes) for leaf in leaves):
        with contextlib.suppress(ValueError):
            return tf.constant(given)
    return type(given)(map(_as_tensors, given))


class Replica:
    """Only a replica without users may be changed."""

    def __init__(self, files: VersionFiles, options: dict[str, Any]) -> None:
        reader = VersionReader(files)
        self.model: keras.Model = (model := reader.load_model(**options))
        self._note(files, reader)
        self.users, self._is_spoilt = 0, False
        self.signatures: list[Signature] = (signatures := [])

        def call(*args: Any, **kwargs: Any) -> Any:
            result = model(*args, **kwargs)
            signatures.append(tf.nest.map_structure(_spec_of, (args, kwargs)))
            return result

        # One function cannot generalise over calls with different arguments.
        self._by_arguments: dict[object, Any] = collections.defaultdict(
            lambda: tf.function(call, reduce_retracing=True)
        )
        self._takes_several = len(getattr(model, "inputs", None) or ()) > 1

    def _note(self, files: VersionFiles, reader: VersionReader) -> None:
        self.manifest = files.manifest
        history.note(self.model, history.key_of(files.path), reader.standing)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        function = self._by_arguments[1 + len(args), frozenset(kwargs)]
        return function(_as_tensors(inputs, self._takes_several), *args, **kwargs)

    def trace_like(self, other: "Replica") -> None:
        for args, kwargs in list(other.signatures):
            if not any(repr((args, kwargs)) == repr(own) for own in self.signatures):
                self._by_arguments[len(args), frozenset(kwargs)].get_concrete_function(
                    *args, **kwargs
                )

    def take(self, files: VersionFiles) -> bool:
        """False if what has been traced would not see all of it. The replica is then spoilt."""
        if files.manifest.structure != self.manifest.structure or self._is_spoilt:
            return False
        # A layer such as Normalization turns its weights into constants.
        before = [(layer, dict(vars(layer))) for layer in layers_within(self.model)]
        try:
            (reader := VersionReader(files)).load_weights(self.model)
        finally:
            self._is_spoilt = not all(
                _is_same(value, vars(layer).get(name))
                for layer, attributes in before
                for name, value in attributes.items()
            )
        self._note(files, reader)
        return not self._is_spoilt


def _spec_of(value: Any) -> Any:
    return tf.type_spec_from_value(value) if tf.is_tensor(value) else value
