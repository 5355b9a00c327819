"""TensorFlow's dtype names as NumPy dtypes."""

import contextlib
import functools
from typing import Any

import numpy as np


@functools.cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    """Quantized types become plain integers; strings and variants become objects."""
    if name in ("string", "variant"):
        return np.dtype(object)
    if hasattr(np, plain := name.removeprefix("q")):
        return np.dtype(plain)
    # Only now, since importing it takes longer than all the rest.
    import ml_dtypes

    small: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(small)


def dtype_name(dtype: Any) -> str:
    """TensorFlow's name for a NumPy or TensorFlow dtype, or for the name of one."""
    if hasattr(dtype, "as_numpy_dtype"):
        return str(dtype.name)
    if isinstance(dtype, str):
        # NumPy itself knows neither "string" and "qint8" nor, at first, "bfloat16".
        with contextlib.suppress(AttributeError, TypeError):
            if numpy_dtype(dtype).name == dtype.removeprefix("q") or dtype in ("string", "variant"):
                return dtype if dtype != "object" else "string"
    known = np.dtype(dtype)
    if known.kind in "Mm" or known.names is not None:
        raise TypeError(f"a checkpoint cannot hold {known}; cast it to numbers or strings")
    return "string" if known.kind in "OSUT" else known.name


def native_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """One of NumPy's own types that holds the same values."""
    if dtype.isbuiltin != 2:  # NumPy's mark of a type that another package defines.
        return dtype
    return np.dtype(np.int8 if "int" in dtype.name else np.float32)
