"""TensorFlow's dtype names as NumPy dtypes."""

import functools
from typing import Any

import ml_dtypes
import numpy as np


@functools.cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    """Quantized types become plain integers; strings and variants become objects."""
    if name in ("string", "variant"):
        return np.dtype(object)
    return np.dtype(getattr(ml_dtypes, name, name.removeprefix("q")))
