"""Checkpoints as NumPy arrays, without importing TensorFlow."""

from tfckpt._array import Array
from tfckpt._checkpoint import Checkpoint, open
from tfckpt._errors import DataLossError, LimitError
from tfckpt._table import Table, open_table
from tfckpt._version import VERSION as __version__
from tfckpt._writer import Writer, create

__all__ = [
    "Array",
    "Checkpoint",
    "DataLossError",
    "LimitError",
    "Table",
    "Writer",
    "__version__",
    "create",
    "open",
    "open_table",
]
