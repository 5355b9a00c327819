"""TensorFlow's dtype names as NumPy dtypes."""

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
