"""A random matrix, stored in each way that the kernels tell apart."""

import ml_dtypes
import numpy as np

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.writers import boxes, write_keras, write_v2

KINDS = [
    "float32",
    "float16",
    "bfloat16",
    "int8",
    "int4",
    "float64",
    "int16",
    "unaligned",
    "sliced",
]


def stored_matrix(kind, shape, rng, prefix):
    """The path of a checkpoint with the tensor "values", and those values as float64."""
    values = rng.normal(size=shape) * (9 if kind == "int16" else 1)
    dtype = {"bfloat16": ml_dtypes.bfloat16}.get(
        kind, kind if kind[-2:] in ("16", "64") else "float32"
    )
    tensors = {"a": np.int8(0), "values": values.astype(dtype)}
    if kind == "unaligned":
        path = write_keras(prefix, tensors)
    else:
        path = write_v2(
            prefix,
            tensors,
            {"values": boxes(shape, [[shape[0] // 3], []])} if kind == "sliced" else None,
        )
    if kind in ("int8", "int4"):
        ckpt.pack(ckpt.CheckpointReader(path)["values"], path, quantize=kind)
        return path, np.asarray(tfckpt.open(path)["values"], float)
    return path, tensors["values"].astype(float)
