"""Between the tensors of the Open Inference Protocol and a model's inputs and outputs."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from mlserver.codecs.numpy import to_datatype, to_dtype
from mlserver.types import RequestInput, ResponseOutput


def _decoded(given: RequestInput) -> tf.Tensor:
    # MLServer's own codec takes a string for a row of bytes, and rounds a fraction to an id.
    cells = np.array(given.data.root, object).reshape(given.shape)
    kinds = set(map(type, cells.flat))
    if given.datatype == "BYTES" and kinds <= {str, bytes}:
        return tf.constant(cells, tf.string)
    if given.datatype != "BYTES" and kinds <= {bool, int, float}:
        with contextlib.suppress(OverflowError):
            values = cells.astype(to_dtype(given))
            if values.dtype.kind == "f" or (values == cells).all():
                return tf.constant(values)
    raise ValueError(f"the input {given.name!r} has a value that is no {given.datatype}")


def _takes_dict(model: keras.Model) -> bool:
    shapes = (model.get_build_config() or {}).get("input_shape")
    return isinstance(getattr(model, "input", shapes), dict)


def inputs_of(given: Sequence[RequestInput], model: keras.Model) -> Any:
    named, takes_dict = {each.name: _decoded(each) for each in given}, _takes_dict(model)
    if len(named) < len(given) or not named:
        raise ValueError("a request needs inputs, each with a name of its own")
    if len(named) == 1 and not takes_dict:
        return next(iter(named.values()))
    positions = [str(n) for n in range(len(named))]
    is_list = set(named) == set(positions) and not takes_dict
    return [named[name] for name in positions] if is_list else named


def _encoded(name: str, tensor: tf.Tensor) -> ResponseOutput:
    values = np.asarray(tf.cast(tensor, tf.float32) if tensor.dtype == tf.bfloat16 else tensor)
    datatype = "BYTES" if tensor.dtype == tf.string else to_datatype(values.dtype)
    return ResponseOutput(
        name=name, shape=list(values.shape), datatype=datatype, data=values.ravel().tolist()
    )


def _flattened(result: Any, name: str) -> list[ResponseOutput]:
    if tf.is_tensor(result):
        return [_encoded(name or "output", result)]
    items = result.items() if isinstance(result, Mapping) else enumerate(result or ())
    return [
        output for key, part in items for output in _flattened(part, f"{name}.{key}".lstrip("."))
    ]


def outputs_of(result: Any, model: keras.Model) -> list[ResponseOutput]:
    """Each is named by its layer, or else by its keys and positions with a dot between them."""
    layers = getattr(model, "output_names", ())
    if isinstance(result, list | tuple) and len(result) == len(set(layers)) == len(layers):
        result = dict(zip(layers, result, strict=True))
    return _flattened(result, "")
