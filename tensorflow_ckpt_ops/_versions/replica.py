"""One copy of a followed model, which takes later versions without being traced again."""

import contextlib
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._private.keras_names import layers_within
from tensorflow_ckpt_ops._versions import history
from tensorflow_ckpt_ops._versions.files import VersionFiles
from tensorflow_ckpt_ops._versions.reading import VersionReader

Signature = tuple[Any, Any, Any]
"""The kind of a call, and its arguments with specs in place of tensors."""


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


def _kinds_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """Calls of one kind share a trace. They agree in their shapes, or rows, or only in rank."""
    shapes = [tuple(getattr(leaf, "shape", ())) for leaf in tf.nest.flatten((args, kwargs))]
    rows = [(None, *shape[1:])[: len(shape)] for shape in shapes]
    ranks = [(None,) * len(shape) for shape in shapes]
    return [(len(args), frozenset(kwargs), *each) for each in (shapes, rows, ranks)]


class Replica:
    """Only a replica without users may be changed."""

    def __init__(self, files: VersionFiles, options: dict[str, Any]) -> None:
        reader = VersionReader(files)
        self.model: keras.Model = reader.load_model(**options)
        self._note(files, reader)
        self.users, self._is_spoilt = 0, False
        self.signatures: list[Signature] = []
        self._by_kind: dict[Any, Any] = {}
        self._takes_several = len(getattr(self.model, "inputs", None) or ()) > 1

    def _note(self, files: VersionFiles, reader: VersionReader) -> None:
        self.manifest = files.manifest
        history.note(self.model, history.key_of(files.path), reader.standing)

    def _function_for(self, kind: Any) -> Any:
        """It is kept once it has been traced, so calls that the model refuses leave nothing."""
        model, signatures, by_kind = self.model, self.signatures, self._by_kind
        if (function := by_kind.get(kind)) is not None:
            return function

        def call(*args: Any, **kwargs: Any) -> Any:
            result = model(*args, **kwargs)
            signatures.append((kind, *tf.nest.map_structure(_spec_of, (args, kwargs))))
            by_kind.setdefault(kind, function)
            return result

        return (function := tf.function(call, reduce_retracing=True))

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        args = _as_tensors(inputs, self._takes_several), *args
        *kinds, widest = _kinds_of(args, kwargs)
        known = [number for number, kind in enumerate(kinds) if kind in self._by_kind]
        *wider, narrowest = reversed(kinds[: known[0] + 1] if known else [*kinds, widest])
        for kind in wider:
            try:
                return self._function_for(kind)(*args, **kwargs)
            except tf.errors.OpError:
                raise
            except Exception:
                continue  # The model may need a size that this kind leaves open.
        return self._function_for(narrowest)(*args, **kwargs)

    def trace_like(self, other: "Replica") -> None:
        for signature in list(other.signatures):
            if not any(repr(signature) == repr(own) for own in self.signatures):
                kind, args, kwargs = signature
                self._function_for(kind).get_concrete_function(*args, **kwargs)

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
