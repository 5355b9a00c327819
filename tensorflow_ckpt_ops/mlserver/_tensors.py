"""Between the tensors of the Open Inference Protocol and a model's inputs and outputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from mlserver.codecs.numpy import to_datatype, to_dtype
from mlserver.types import RequestInput, ResponseOutput


def _decoded(given: RequestInput) -> tf.Tensor:
    # MLServer's own codec takes a string for a row of bytes, and rounds a fraction to an id.
    cells = np.array(given.data.root, object).reshape(given.shape)
    if given.datatype == "BYTES":
        return tf.constant(cells, tf.string)
    values = cells.astype(to_dtype(given))
    if values.dtype.kind != "f" and not (values == cells).all():
        raise ValueError(f"the input {given.name!r} has a value that is no {given.datatype}")
    return tf.constant(values)


def inputs_of(given: Sequence[RequestInput], takes_dict: bool) -> Any:
    named = {each.name: _decoded(each) for each in given}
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


def outputs_of(result: Any, name: str = "") -> list[ResponseOutput]:
    """Each is named by its keys and positions, with a dot between them."""
    if tf.is_tensor(result):
        return [_encoded(name or "output", result)]
    items = result.items() if isinstance(result, Mapping) else enumerate(result or ())
    return [
        output for key, part in items for output in outputs_of(part, f"{name}.{key}".lstrip("."))
    ]
