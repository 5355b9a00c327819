"""Random values of every dtype, and bit-for-bit comparison."""

import numpy as np
import tensorflow as tf

_NAMES = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64
complex64 complex128 string qint8 quint8 qint16 quint16 qint32 int2 uint2 int4 uint4 float8_e5m2
float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz float4_e2m1fn"""


def _known(name):
    try:
        return tf.as_dtype(name)
    except TypeError:  # An older TensorFlow.
        return None


DTYPES = [dtype for dtype in map(_known, _NAMES.split()) if dtype is not None]
# Every format stores the first, and all but V1 the second.
COMMON_NUMBERS = [
    *("int8", "int16", "int32", "int64", "uint8", "uint16"),
    *("float16", "float32", "float64", "complex64"),
]
NEWER_NUMBERS = ["uint32", "uint64", "bfloat16", "float8_e5m2", "float8_e4m3fn"]
_BITS = {"bool": 1, "int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}


def numpy_dtype(dtype):
    return np.dtype(dtype.name[1:] if dtype.is_quantized else dtype.as_numpy_dtype)


def random_values(rng, dtype, shape):
    """Random bits, so that floats include NaNs and subnormals."""
    size = int(np.prod(shape))
    if dtype == tf.string:
        values = np.empty(size, object)
        values[:] = [rng.bytes(n) for n in rng.choice([0, 1, 5, 30, 200], size)]
        return values.reshape(shape)
    target = numpy_dtype(dtype)
    bits = rng.integers(0, 1 << _BITS.get(dtype.name, 8), size * target.itemsize, np.uint8)
    return bits.view(target).reshape(shape)


def to_numpy(value):
    if isinstance(value, tf.Tensor) and value.dtype.is_quantized:
        value = tf.bitcast(value, numpy_dtype(value.dtype))
    value = value.numpy() if isinstance(value, tf.Tensor) else value
    return np.array(value, object) if isinstance(value, bytes) else np.asarray(value)


def assert_same(found, expected):
    found, expected = to_numpy(found), to_numpy(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype == object:
        assert found.tolist() == expected.tolist()
    else:
        assert found.tobytes() == expected.tobytes()
