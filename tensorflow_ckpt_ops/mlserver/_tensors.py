"""Between the tensors of the Open Inference Protocol and a model's inputs and outputs."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from mlserver.codecs.numpy import to_datatype, to_dtype
from mlserver.types import MetadataTensor, RequestInput, ResponseOutput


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


def _flattened(nest: Any, name: str = "") -> dict[str, Any]:
    if tf.is_tensor(nest) or keras.backend.is_keras_tensor(nest):
        return {name or "output": nest}
    items = nest.items() if isinstance(nest, Mapping) else enumerate(nest or ())
    parts = [_flattened(part, f"{name}.{key}".lstrip(".")) for key, part in items]
    return {name: tensor for part in parts for name, tensor in part.items()}


def _named_outputs(result: Any, model: keras.Model) -> dict[str, Any]:
    """Each is named by its layer, or else by its keys and positions with a dot between them."""
    layers = getattr(model, "output_names", ())
    if isinstance(result, list | tuple) and len(result) == len(set(layers)) == len(layers):
        result = dict(zip(layers, result, strict=True))
    return _flattened(result)


def _sent_dtype(tensor: Any) -> tf.DType:
    """The protocol has no bfloat16."""
    dtype = tf.as_dtype(tensor.dtype)
    return tf.float32 if dtype == tf.bfloat16 else dtype


def _datatype(tensor: Any) -> str:
    dtype = _sent_dtype(tensor)
    return "BYTES" if dtype == tf.string else to_datatype(np.dtype(dtype.as_numpy_dtype))


def _encoded(name: str, tensor: tf.Tensor) -> ResponseOutput:
    values = np.asarray(tf.cast(tensor, _sent_dtype(tensor)))
    data = values.ravel().tolist()
    return ResponseOutput(name=name, shape=values.shape, datatype=_datatype(tensor), data=data)


def outputs_of(result: Any, model: keras.Model) -> list[ResponseOutput]:
    return [_encoded(name, tensor) for name, tensor in _named_outputs(result, model).items()]


def _described(tensors: Mapping[str, keras.KerasTensor]) -> list[MetadataTensor]:
    return [
        MetadataTensor(
            name=name,
            datatype=_datatype(tensor),
            shape=[-1 if size is None else size for size in tensor.shape],
        )
        for name, tensor in tensors.items()
    ]


def metadata_of(model: keras.Model) -> tuple[list[MetadataTensor], list[MetadataTensor]]:
    """Its inputs and outputs. A subclassed model declares none."""
    if not getattr(model, "inputs", None):
        return [], []
    inputs = model.input if _takes_dict(model) else {each.name: each for each in model.inputs}
    result = model.compute_output_spec(getattr(model, "input", model.inputs[0]))
    return _described(_flattened(inputs)), _described(_named_outputs(result, model))
