"""A checkpoint is data you can query: rows, slices, tables and datasets, straight from disk."""

from tensorflow_ckpt_ops import _dispatch as _dispatch
from tensorflow_ckpt_ops import layers
from tensorflow_ckpt_ops._dataset import CheckpointDataset
from tensorflow_ckpt_ops._extract import extract
from tensorflow_ckpt_ops._handle_data import (
    copy_handle_shape_and_type,
    get_handle_shape_and_type,
    set_handle_shape_and_type,
)
from tensorflow_ckpt_ops._initializers import (
    CheckpointInitializer,
    DatasetInitializer,
    TextFileInitializer,
)
from tensorflow_ckpt_ops._literal import read_text_literal, write_text_literal
from tensorflow_ckpt_ops._load_checkpoint import load_checkpoint
from tensorflow_ckpt_ops._reader import CheckpointReader
from tensorflow_ckpt_ops._record_reader import CheckpointRecordReader
from tensorflow_ckpt_ops._table import StaticHashTable
from tensorflow_ckpt_ops._tensor import CheckpointTensor, CheckpointTensorSpec
from tensorflow_ckpt_ops._warm_start import assign_variables, warm_start_embedding
from tfckpt import __version__

__all__ = [
    "CheckpointDataset",
    "CheckpointInitializer",
    "CheckpointReader",
    "CheckpointRecordReader",
    "CheckpointTensor",
    "CheckpointTensorSpec",
    "DatasetInitializer",
    "StaticHashTable",
    "TextFileInitializer",
    "__version__",
    "assign_variables",
    "copy_handle_shape_and_type",
    "extract",
    "get_handle_shape_and_type",
    "layers",
    "load_checkpoint",
    "read_text_literal",
    "set_handle_shape_and_type",
    "warm_start_embedding",
    "write_text_literal",
]
