"""Telling what is known while tracing from what is known only when the graph runs."""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

import tensorflow as tf

from tensorflow_ckpt_ops._private.tensorflow_names import eager_mode
from tensorflow_ckpt_ops._runtime.arguments import is_tensor
from tfckpt import _names

Path: TypeAlias = str | bytes | os.PathLike[Any] | tf.Tensor
Name: TypeAlias = str | bytes | tf.Tensor
_Result = TypeVar("_Result")


def _from_tensor(value: tf.Tensor, role: str) -> bytes | tf.Tensor:
    tensor = tf.convert_to_tensor(value)
    if tensor.dtype != tf.string or tensor.shape.rank not in (0, None):
        raise TypeError(
            f"{role} must be one string, not {tensor.dtype.name} of shape {tensor.shape}"
        )
    if not tf.is_symbolic_tensor(tensor):
        return tensor.numpy()
    return tensor.op.get_attr("value").string_val[0] if tensor.op.type == "Const" else tensor


def name_argument(name: Name | None) -> bytes | tf.Tensor:
    """Bytes where the name is known now, and otherwise a symbolic tensor."""
    if name is None:
        return b""  # Kernels take this for a checkpoint's only tensor.
    return _from_tensor(name, "a name") if is_tensor(name) else _names.encode(name)


def path_argument(path: Path) -> bytes | tf.Tensor:
    """The same for a path, made absolute so that it keeps its meaning after chdir."""
    known = _from_tensor(path, "a path") if is_tensor(path) else os.fsencode(path)
    if not isinstance(known, bytes) or not known or b"://" in known or os.path.isabs(known):
        return known
    return os.path.join(os.getcwdb(), known)


def is_v1_graph() -> bool:
    """Whether ops will run in a Session, which can hold no eager resource."""
    return not tf.compat.v1.executing_eagerly_outside_functions()


@contextlib.contextmanager
def run_now() -> Iterator[None]:
    """Runs ops eagerly, even while a function is traced or a v1 graph is built."""
    if tf.executing_eagerly():
        yield
    else:
        with tf.init_scope(), eager_mode():
            yield


def graph_shared_name() -> str:
    """A graph makes its handles anew on every run, so its resources need a name to last."""
    return "" if tf.executing_eagerly() else f"ckpt_{uuid.uuid4().hex}"


def in_file_order(run: Callable[[], _Result]) -> _Result:
    """Keeps an op that takes a resource in program order with other ops that use files.

    tf.function orders such an op only against others on the same resource. It does order
    stateful ops without resources among themselves, so one goes on either side.
    """
    if not tf.inside_function():
        return run()
    with tf.control_dependencies([tf.raw_ops.Assert(condition=True, data=[""])]):
        result = run()
    with tf.control_dependencies(tf.nest.flatten(result)):
        tf.raw_ops.Assert(condition=True, data=[""])
    return result
