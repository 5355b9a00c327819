"""publish: the next version of a model, and who may write it."""

import contextlib
import gc
import operator
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras.choosing import Choice
from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.graphs import Path
from tensorflow_ckpt_ops._saving import gate
from tensorflow_ckpt_ops._serving.search import METRICS
from tensorflow_ckpt_ops._versions import directory as changes
from tensorflow_ckpt_ops._versions import history
from tensorflow_ckpt_ops._versions.history import Standing
from tensorflow_ckpt_ops._versions.lock import Lock, second_publisher
from tensorflow_ckpt_ops._versions.writing import VersionWriter
from tfckpt._versions import Directory

_publishers: "weakref.WeakValueDictionary[str, Standing]" = weakref.WeakValueDictionary()
"""Of each directory, the one in this process."""
_turn = threading.RLock()


def check_keep(keep: int | None) -> None:
    if keep is not None and operator.index(keep) < 1:
        raise ValueError(f"keep must be at least 1, or None for all versions; got {keep}")


def _indexes(model: Any, index: Mapping[str, str] | None) -> dict[int, str]:
    if not isinstance(index, Mapping | None):
        raise TypeError(
            f'index takes a metric for each table, as in {{"items": "dot"}}; got {index!r}'
        )
    metrics: dict[int, str] = {}
    for name, metric in (index or {}).items():
        check_choice("an index", metric, METRICS)
        if not (tables := Choice(name).tables(model)):
            known = sorted({each._table.layer().name for each in Choice(True).tables(model)})
            raise ValueError(f"index names {name!r}, which is no table on disk; those are {known}")
        metrics |= {id(table): metric for table in tables}
    return metrics


def _take_turn(model: Any, path: str) -> tuple[Standing, Directory]:
    """A model that was loaded from the directory takes over from its publisher in this process."""
    standing = history.standings(model).setdefault(path, Standing())
    if standing.manifest is None and _publishers.get(path, standing) is not standing:
        gc.collect()
        if path in _publishers and Directory.at(path).numbers:
            raise second_publisher(path, "another model of this process")
    holder = _publishers.get(path, standing)
    lock, directory = Lock.on(path, holder.lock), Directory.at(path)
    if standing.manifest is not None and directory.newest > standing.newest:
        del lock
        raise second_publisher(path, f"it has written version {directory.newest} since")
    holder.lock, standing.lock = None, lock
    _publishers[path] = standing
    return standing, directory


def _can_build_on(standing: Standing, directory: Directory) -> bool:
    if (
        known := standing.manifest
    ) is None or not known.number == directory.current == directory.newest:
        return False
    try:
        directory.check_sizes(known)
        return directory.manifest().token == known.token
    except OSError:
        return False


def publish(
    model: keras.Model,
    directory: Path,
    *,
    keep: int | None = 5,
    index: Mapping[str, str] | None = None,
) -> int:
    """Writes the whole model as the directory's next version, at the cost of what has changed.

    The version appears whole or not at all. `load_model` and `follow` take the directory.

    Args:
        model: A built Keras model.
        directory: It needs no other file, and has one publisher at a time.
        keep: How many versions stay, or None for all.
        index: For tables on disk, named as in `load_model`'s `on_disk`, the metric of a search
            index to keep.

    Returns:
        The version's number. The first is 1.

    >>> import keras
    >>> with ckpt.on_disk():
    ...     model = keras.Sequential([keras.Input([]), keras.layers.Embedding(10**9, 2)])
    >>> ckpt.publish(model, "versions"), ckpt.load_model("versions").count_params()
    (1, 2000000000)
    """
    if not isinstance(model, keras.Layer):
        raise TypeError(f"publish takes a Keras model, not {type(model).__name__}")
    if not tf.executing_eagerly():
        raise ValueError("publish runs eagerly, not in a tf.function")
    if not (model.built or model.weights):
        raise ValueError("the model has no weights yet; call it or train it first")
    check_keep(keep)
    path, indexes = history.key_of(changes.absolute(directory)), _indexes(model, index)
    with _turn, gate.saving(), changes.tensorflow_errors():
        is_first = path not in _publishers
        before, found = _take_turn(model, path)
        earlier = before if _can_build_on(before, found) else Standing()
        number = found.newest + 1
        # Under the lock, files of no version are those of a publisher that was killed.
        unfinished = number if before.lock is not None else number - 1
        writer = VersionWriter(path, number, earlier, indexes)
        try:
            if is_first:
                changes.clear(path, None, unfinished)
            changes.commit(path, writer.write(model))
        except BaseException:
            with contextlib.suppress(OSError, tf.errors.OpError):
                changes.clear(path, None, unfinished)
                # The error may have come just after the commit.
                if Directory.at(path).manifest(number).token == writer.token:
                    before.newest = number
            raise
        after = _publishers[path] = writer.standing
        after.lock, after.files, before.lock = before.lock, before.files, None
        history.note(model, path, after)
        # The version stands, and the next one clears what is left.
        with contextlib.suppress(OSError, tf.errors.OpError):
            changes.clear(path, keep, number)
    return number
