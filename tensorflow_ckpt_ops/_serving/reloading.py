"""Opens the data that a tensor or a table is about to serve, as a resource of its own."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ParamSpec, TypeVar

import tensorflow as tf

from tensorflow_ckpt_ops._runtime.graphs import Path, path_argument, run_now
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.source import (
    CheckpointFiles,
    CheckpointTableSource,
    TableSource,
    TensorSource,
    Text,
)

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def failed_reloads(owner: object) -> int:
    return int(vars(owner).get("_failed_reloads", 0))


def counts_failures(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    @functools.wraps(method)
    def counted(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            return method(*args, **kwargs)
        except Exception:
            vars(args[0])["_failed_reloads"] = failed_reloads(args[0]) + 1
            raise

    return counted


def _new_path(path: Path | None) -> Text | None:
    return None if path is None else path_argument(path)


def reload_tensor(
    handle: tf.Tensor, dtype: tf.DType, source: TensorSource | None, path: Path | None
) -> Any:
    if source is None:
        if path is None:
            raise ValueError("this tensor does not know where it came from, so reload needs a path")
        source = TensorSource(CheckpointFiles(b""), b"")
    reader = source.files.at(_new_path(path)).open()
    role = "rows" if source.name in (b"", b"values") else "ids"
    name = ops.ckpt_successor_name(reader, source.name, role=role)
    fresh = ops.ckpt_tensor(reader, name, dtype=dtype, partition_strategy=source.partition_strategy)
    return ops.ckpt_replace([handle], [fresh], [], [])


def _is_checkpoint(path: Text) -> bool:
    if not isinstance(path, bytes):
        return False
    try:
        with run_now():
            ops.ckpt_reader(path)
    except (tf.errors.DataLossError, tf.errors.InvalidArgumentError):
        return False
    return True


def reload_table(table: Any, source: TableSource | None, path: Path | None) -> Any:
    """A table from any source may go on to a packed one."""
    new = _new_path(path)
    source = source and source.at(new)
    from_text = source is not None and not isinstance(source, CheckpointTableSource)
    if new is not None and (source is None or (from_text and _is_checkpoint(new))):
        source = CheckpointTableSource(table.key_dtype, table.value_dtype, CheckpointFiles(new))
    if source is None:
        raise ValueError(
            "this table was not filled from a file, so reload needs a packed table's path"
        )
    if isinstance(source, CheckpointTableSource):
        reader, values = source.files.open(), source.values
        source = replace(
            source,
            files=replace(source.files, reader=reader),
            keys=ops.ckpt_successor_name(reader, source.keys, role="keys"),
            values=None
            if values is None
            else ops.ckpt_successor_name(reader, values, role="values"),
        )
    fresh = ops.ckpt_table(
        key_dtype=table.key_dtype, value_dtype=table.value_dtype, value_shape=table.value_shape
    )
    filled = source.fill(fresh)
    with tf.control_dependencies([filled] if isinstance(filled, tf.Operation) else []):
        return ops.ckpt_replace([], [], [table.resource_handle], [fresh])
