"""A checkpoint is data you can query: rows, slices, tables and datasets, straight from disk."""

from tensorflow_ckpt_ops import callbacks, layers, optimizers
from tensorflow_ckpt_ops._keras import patching as _patching  # noqa: F401
from tensorflow_ckpt_ops._keras.creating import on_disk
from tensorflow_ckpt_ops._keras.growing import add_rows, add_tokens
from tensorflow_ckpt_ops._keras.mutable_embedding import MutableEmbedding
from tensorflow_ckpt_ops._keras.ours import tables
from tensorflow_ckpt_ops._keras.variable import DiskVariable
from tensorflow_ckpt_ops._reading import sparse_dispatch as _dispatch  # noqa: F401
from tensorflow_ckpt_ops._reading.load_checkpoint import load_checkpoint
from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor, CheckpointTensorSpec
from tensorflow_ckpt_ops._runtime.handle_data import (
    copy_handle_shape_and_type,
    get_handle_shape_and_type,
    set_handle_shape_and_type,
)
from tensorflow_ckpt_ops._shipping.export import export_stock
from tensorflow_ckpt_ops._streaming.dataset import CheckpointDataset
from tensorflow_ckpt_ops._streaming.record_reader import CheckpointRecordReader
from tensorflow_ckpt_ops._tables.initializers import (
    CheckpointInitializer,
    DatasetInitializer,
    TextFileInitializer,
    VectorFileInitializer,
)
from tensorflow_ckpt_ops._tables.packed import load_table, pack
from tensorflow_ckpt_ops._tables.table import StaticHashTable
from tensorflow_ckpt_ops._versions.directory import rollback
from tensorflow_ckpt_ops._versions.following import LiveModel, follow
from tensorflow_ckpt_ops._versions.loading import load_model
from tensorflow_ckpt_ops._versions.publishing import publish
from tensorflow_ckpt_ops._versions.stats import stats
from tensorflow_ckpt_ops._vocabulary.vocabulary import Vocabulary
from tensorflow_ckpt_ops._warm_start.embedding import warm_start_embedding
from tensorflow_ckpt_ops._warm_start.variables import assign_variables
from tensorflow_ckpt_ops._writing.extract import extract
from tensorflow_ckpt_ops._writing.literal import read_text_literal, write_text_literal
from tensorflow_ckpt_ops.layers._saved import saved_layers
from tfckpt import __version__

__all__ = [
    "CheckpointDataset",
    "CheckpointInitializer",
    "CheckpointReader",
    "CheckpointRecordReader",
    "CheckpointTensor",
    "CheckpointTensorSpec",
    "DatasetInitializer",
    "DiskVariable",
    "LiveModel",
    "MutableEmbedding",
    "StaticHashTable",
    "TextFileInitializer",
    "VectorFileInitializer",
    "Vocabulary",
    "__version__",
    "add_rows",
    "add_tokens",
    "assign_variables",
    "callbacks",
    "copy_handle_shape_and_type",
    "export_stock",
    "extract",
    "follow",
    "get_handle_shape_and_type",
    "layers",
    "load_checkpoint",
    "load_model",
    "load_table",
    "on_disk",
    "optimizers",
    "pack",
    "publish",
    "read_text_literal",
    "rollback",
    "saved_layers",
    "set_handle_shape_and_type",
    "stats",
    "tables",
    "warm_start_embedding",
    "write_text_literal",
]
