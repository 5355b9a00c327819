"""TensorFlow's private functions and attributes, each with the reason that we need it."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

# The public do_not_convert takes only one function at a time.
from tensorflow.python.autograph.core import config as autograph_config

# The base of a dataset without inputs. tf.data.Dataset leaves a private method abstract.
from tensorflow.python.data.ops.dataset_ops import DatasetSource

# tf.init_scope does not leave a v1 graph, where we still read shapes and dtypes eagerly.
from tensorflow.python.eager.context import eager_mode, get_server_def

# Otherwise tf.function runs all the ops on one resource in turn.
from tensorflow.python.framework.auto_control_deps_utils import register_read_only_resource_op

# Handle data has no public interface. Giving it one is a feature of ours.
from tensorflow.python.ops.handle_data_util import (
    create_handle_data,
    get_handle_data,
    set_handle_data,
)

__all__ = [
    "DatasetSource",
    "create_handle_data",
    "eager_mode",
    "get_handle_data",
    "register_read_only_resource_op",
    "set_handle_data",
]


def clear_handle_data(eager_handle: tf.Tensor) -> None:
    """set_handle_data ignores an empty value."""
    eager_handle._handle_data = None


def stock_value_shape(initializer: Any) -> tf.TensorShape:
    """Stock's KeyValueTensorInitializer shows a value's shape only in the tensor that it holds."""
    values = getattr(initializer, "_values", None)
    return tf.TensorShape(values.shape[1:] if isinstance(values, tf.Tensor) else [])


def keep_from_autograph(package: str) -> None:
    """AutoGraph would rewrite a package's code inside a tf.function, and warn where it fails."""
    rule = autograph_config.DoNotConvert(package)
    autograph_config.CONVERSION_RULES = (rule, *autograph_config.CONVERSION_RULES)


def graph_around_control_flow() -> Any:
    """Inside a tf.cond or tf.while_loop, the graph that holds them all. Otherwise None."""
    if tf.executing_eagerly():
        return None
    graph = inner = tf.compat.v1.get_default_graph()
    while getattr(graph, "is_control_flow_graph", False):
        graph = graph.outer_graph
    return None if graph is inner else graph


def traced_op_types() -> Iterator[str]:
    """Of the function being traced and all that it calls. as_graph_def would fail above 2 GB."""
    graph = graph_around_control_flow() or tf.compat.v1.get_default_graph()
    yield from (op.type for op in graph.get_operations())
    for function in graph._functions.values():
        yield from (node.op for node in function.cached_definition.node_def)


def connected_cluster() -> tf.train.ClusterSpec | None:
    """Nothing public gives the addresses of the devices that this process has connected to."""
    server = get_server_def()
    return None if server is None else tf.train.ClusterSpec(server.cluster)
