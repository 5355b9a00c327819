"""Finds a model's variables in a checkpoint by their names."""

import collections
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._private.keras_names import layers_within
from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._runtime.graphs import run_now
from tensorflow_ckpt_ops._runtime.library import ops
from tfckpt import _names

_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


def _endings(path: str) -> Iterator[str]:
    """A model's own name is seldom the one that was saved, but "kernel" alone means nothing."""
    parts = path.split("/")
    for start in range(max(len(parts) - 1, 1)):
        yield "/".join(parts[start:])
        yield "/".join(parts[start:]) + ":0"


def _keras_names(model: keras.layers.Layer) -> list[tuple[Any, str, list[str]]]:
    positions: dict[int, Any] = {}
    for layer in layers_within(model):
        inherited = {id(w) for child in layers_within(layer)[1:] for w in child.weights}
        own = [weight for weight in layer.weights if id(weight) not in inherited]
        # Keras's own files number the weights of a layer.
        positions |= {id(weight): f"{layer.name}/{i}" for i, weight in enumerate(own)}
    return [(w, w.path, [*_endings(w.path), positions[id(w)]]) for w in model.weights]


def _module_names(module: tf.Module, reader: CheckpointReader) -> list[tuple[Any, str, list[str]]]:
    """The attributes that lead to a variable count for more than its name."""
    paths, queue = {id(module): ""}, collections.deque([module])
    while queue:
        parent = queue.popleft()
        for name, child in tf.train.TrackableView.children(parent).items():
            if id(child) not in paths:
                paths[id(child)] = f"{paths[id(parent)]}/{name}"
                queue.append(child)
    by_ending = collections.defaultdict(list)
    for key in reader:
        if key.endswith(_VALUE) and ".OPTIMIZER_SLOT" not in key:
            # The module may have been saved as the root, or under one name.
            for path in (f"/{key}", f"/{key.partition('/')[2]}"):
                by_ending[path.removesuffix(_VALUE)].append(key)
    found = []
    for variable in module.variables:
        path, name = paths.get(id(variable), ""), variable.name.removesuffix(":0")
        keys = [key for key in by_ending[path] if f"/{key}" == path + _VALUE] or by_ending[path]
        found.append(
            (variable, path[1:] or name, (keys if len(keys) == 1 else []) + [*_endings(name)])
        )
    return found


def _stored_key(reader: CheckpointReader, names: list[str]) -> str | None:
    """The first name that the checkpoint knows decides. An ambiguous one is an error."""
    for name in names:
        try:
            with run_now():
                key = ops.ckpt_describe(reader._known(), _names.encode(name))[0]
        except tf.errors.NotFoundError:
            continue
        return _names.decode(key.numpy())
    return None


def match_variables(reader: CheckpointReader, model: Any) -> dict[str, Any]:
    """Each variable by its stored key. A ValueError lists every one that has no single match."""
    if isinstance(model, keras.layers.Layer):
        wanted = _keras_names(model)
    elif isinstance(model, tf.Module):
        wanted = _module_names(model, reader)
    else:
        raise TypeError(
            f"expected a dict, a Keras model or a tf.Module, not {type(model).__name__}"
        )
    if not wanted:
        raise ValueError("the model has no variables yet; build it, or call it once")
    matched: dict[str, Any] = {}
    labels: dict[str, str] = {}
    problems = []
    for variable, label, names in wanted:
        try:
            key = _stored_key(reader, names)
        except tf.errors.InvalidArgumentError as error:
            problems.append(f"{label!r} is ambiguous: {error.message.partition('tensors, ')[2]}")
            continue
        if key is None:
            problems.append(f"{label!r} is missing")
        elif key in matched:
            problems.append(f"{label!r} is ambiguous: {key!r} fits {labels[key]!r} too")
        elif not (shape := reader.spec(key).shape).is_compatible_with(variable.shape):
            problems.append(f"{label!r} has shape {variable.shape}, but {key!r} has {shape}")
        else:
            matched[key], labels[key] = variable, label
    if problems:
        lines = [f"{len(problems)} of {len(wanted)} variables have no match:", *problems]
        raise ValueError(
            "\n  ".join(lines) + "\nA dict from names to variables can say which is which."
        )
    return matched
