"""Every private TensorFlow name that the package uses, so that an upgrade has one file to check."""

from tensorflow.python.data.ops.dataset_ops import DatasetSource
from tensorflow.python.eager.context import eager_mode
from tensorflow.python.framework.auto_control_deps_utils import register_read_only_resource_op
from tensorflow.python.framework.composite_tensor import CompositeTensor
from tensorflow.python.framework.type_spec_registry import register as register_type_spec
from tensorflow.python.ops.handle_data_util import (
    create_handle_data,
    get_handle_data,
    set_handle_data,
)
from tensorflow.python.ops.lookup_ops import TableInitializerBase
from tensorflow.python.saved_model.registration import register_serializable
from tensorflow.python.saved_model.save_context import in_save_context
from tensorflow.python.trackable.base import Trackable

__all__ = [
    "CompositeTensor",
    "DatasetSource",
    "TableInitializerBase",
    "Trackable",
    "create_handle_data",
    "eager_mode",
    "get_handle_data",
    "in_save_context",
    "register_read_only_resource_op",
    "register_serializable",
    "register_type_spec",
    "set_handle_data",
]
