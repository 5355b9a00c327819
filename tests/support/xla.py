"""XLA's own float printer, called inside TensorFlow's framework library."""

import ctypes
from pathlib import Path

import tensorflow as tf

_LIBRARY = ctypes.CDLL(str(Path(tf.sysconfig.get_lib()) / "libtensorflow_framework.so.2"))
_MANGLED = {
    "float32": "f",
    "float64": "d",
    "float16": "N5Eigen4halfE",
    "bfloat16": "N5Eigen8bfloat16E",
}
_free = ctypes.CDLL(None).free


def float_texts(values):
    """What xla::RoundTripFpToString gives for each of a flat array's values."""
    name = values.dtype.name
    space = "16mxfloat_internal" if name.startswith("float4") else "15float8_internal"
    function = _LIBRARY[
        "_ZN3xla19RoundTripFpToStringB5cxx11E"
        + _MANGLED.get(name, f"N9ml_dtypes{space}{len(name)}{name}E")
    ]
    argument = {"float32": ctypes.c_float, "float64": ctypes.c_double}.get(name) or {
        1: ctypes.c_uint8,
        2: ctypes.c_uint16,
    }[values.itemsize]
    texts = []
    for value in (
        (argument * len(values)).from_buffer_copy(values.tobytes())
        if name not in ("float32", "float64")
        else values
    ):
        string = (ctypes.c_size_t * 4)()  # A libstdc++ string: pointer, length, small buffer.
        function(
            string,
            argument(value)
            if isinstance(value, int)
            else argument.from_buffer_copy(value.tobytes()),
        )
        texts.append(ctypes.string_at(string[0], string[1]).decode())
        if string[1] > 15:
            _free(ctypes.c_void_p(string[0]))
    return texts
