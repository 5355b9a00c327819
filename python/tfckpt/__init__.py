"""Checkpoints as NumPy arrays, without importing TensorFlow."""

from tfckpt._array import Array
from tfckpt._checkpoint import Checkpoint, open
from tfckpt._errors import DataLossError, LimitError
from tfckpt._version import VERSION as __version__

__all__ = ["Array", "Checkpoint", "DataLossError", "LimitError", "__version__", "open"]
