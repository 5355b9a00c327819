"""Streams tables into Keras's files: whole into a model's, and as deltas into one of weights."""

import contextlib
import contextvars
import io
import json
import math
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import h5py
import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._keras import deltas
from tensorflow_ckpt_ops._keras.ours import has_our_tables
from tensorflow_ckpt_ops._keras.stored_weights import Blocks, packed_delta
from tensorflow_ckpt_ops._keras.variable import DiskVariable
from tensorflow_ckpt_ops._keras.views import LazyRows
from tensorflow_ckpt_ops._keras_files.archive import WEIGHTS
from tensorflow_ckpt_ops._private import keras_saving, patches
from tensorflow_ckpt_ops._rows.store import Saved
from tensorflow_ckpt_ops._saving import gate
from tfckpt._drafts import ScratchDirectory

# Users store these names, and plain Keras passes them by. docs/training.md describes them.
FACTS, OWN_STATE, NEEDED_BASES = "tensorflow_ckpt_ops", "_OWN_OPTIMIZERS", "_NEEDED_BASES"


class _PatientFile(io.FileIO):
    """Keeps an error for later. HDF5 crashes the process after one of its writes has failed."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        view = rest = memoryview(data).cast("B")
        try:
            while rest and self.error is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0


@dataclass
class _Writing:
    owner: bytes | None = None
    """The path of a file of weights, which takes deltas."""
    kept: list[bytes] = field(default_factory=list)
    holes: list[tuple[int, Blocks]] | None = None
    """For a file that goes into an archive: where each table belongs that is not written yet."""
    file: _PatientFile | None = None
    takes_variables: bool = False
    """Whether the store is no file of Keras's, and knows what to do with any table."""

    def check(self) -> None:
        if self.file is not None and self.file.error is not None:
            raise self.file.error


_writing: contextvars.ContextVar[_Writing | None] = contextvars.ContextVar("writing", default=None)


@contextlib.contextmanager
def _as(writing: _Writing) -> Iterator[_Writing]:
    token = _writing.set(writing)
    try:
        yield writing
    finally:
        _writing.reset(token)
        if writing.file is not None:
            writing.file.close()
    writing.check()


def whole_tables() -> contextlib.AbstractContextManager[object]:
    """While a model is written to a folder."""
    return _as(_Writing())


@patches.around("open_weights")
def _open_weights(stock: Any, store: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
    if (writing := _writing.get()) is None or writing.file is not None or store.mode != "w":
        return stock(store, path, *args, **kwargs)
    writing.file = _PatientFile(path, "w+")
    return h5py.File(writing.file, "w")


def deltas_for(owner: bytes) -> contextlib.AbstractContextManager[object]:
    """While weights are written that will lie at that path."""
    return _as(_Writing(owner))


def tables_as_they_are() -> contextlib.AbstractContextManager[object]:
    return _as(_Writing(takes_variables=True))


def for_store(variable: Any) -> Any:
    """What `save_own_variables` should store."""
    is_keyed = isinstance(variable, DiskVariable) and variable._store.tensor is None
    if is_keyed and not (_writing.get() or _Writing()).takes_variables:
        return packed_delta(variable, deltas.with_state(variable))[0]
    return variable


def _blocks_of(value: Any, writing: _Writing, file: h5py.File) -> Blocks:
    if isinstance(value, Blocks):
        return value
    if writing.owner is None or not isinstance(value, DiskVariable):
        dtype = np.dtype(tf.as_dtype(value.dtype).as_numpy_dtype)
        return Blocks(tuple(value.shape), dtype, value._blocks)
    saved = Saved((value._column,))
    blocks, kept = packed_delta(value, saved, owner=writing.owner, keep_base="always")
    writing.kept += [path for path in kept if path not in writing.kept]
    file.pop(NEEDED_BASES, None)
    file[NEEDED_BASES] = np.frombuffer(b"".join(path + b"\0" for path in writing.kept), np.uint8)
    return blocks


def _write(group: h5py.Group, key: str, value: Any) -> None:
    writing = _writing.get() or _Writing()
    blocks = _blocks_of(value, writing, group.file)
    allocated = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    allocated.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    allocated.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    dataset = group.create_dataset(key, blocks.shape, blocks.dtype, dcpl=allocated)
    if blocks.dtype.name == "bfloat16":
        dataset.attrs["dtype"] = "bfloat16"
    if writing.holes is not None:
        writing.holes.append((dataset.id.get_offset(), blocks))
    else:
        start = 0
        for part in blocks.parts():
            dataset[start : (start := start + len(part))] = part
            writing.check()
    if not isinstance(value, DiskVariable):
        return
    facts: dict[str, Any] = {"grown": True} if value._table.has_grown else {}
    if (own := value._own) is not None:
        facts["own"] = own.json() | {
            "follows": own.is_the_models,
            "steps": int(value._store.steps()),
        }
        for number, slot in enumerate(own.slots()):
            _write(group.file.require_group(f"{OWN_STATE}{dataset.name}"), str(number), slot)
    if facts:
        dataset.attrs[FACTS] = json.dumps(facts)


@patches.around("store_weight")
def _store_weight(stock: Any, store: Any, key: str, value: Any) -> Any:
    if not isinstance(value, LazyRows | Blocks):
        return stock(store, key, value)
    return _write(keras_saving.group_being_written(store), key, for_store(value))


@patches.around("optimizer.save")
def _save_optimizer(stock: Any, optimizer: Any, store: Any) -> Any:
    if not any(isinstance(variable, DiskVariable) for variable in optimizer.variables):
        return stock(optimizer, store)
    for number, variable in enumerate(optimizer.variables):
        store[str(number)] = for_store(variable)
    return None


def _copy_filled(sparse: IO[bytes], holes: list[tuple[int, Blocks]], out: IO[bytes]) -> None:
    for offset, blocks in sorted(holes, key=lambda hole: hole[0]):
        while (gap := offset - sparse.tell()) > 0:
            out.write(sparse.read(min(gap, 4 << 20)))
        for part in blocks.parts():
            out.write(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        sparse.seek(offset + math.prod(blocks.shape) * blocks.dtype.itemsize)
    shutil.copyfileobj(sparse, out)


@patches.around("write_archive")
def _write_archive(stock: Any, model: Any, file: Any, *rest: Any, **options: Any) -> Any:
    """Each table is written once, straight into the archive."""
    if not has_our_tables(model):
        return stock(model, file, *rest, **options)
    holes: list[tuple[int, Blocks]] = []
    with ScratchDirectory() as scratch, zipfile.ZipFile(file, "w") as archive:
        with _as(_Writing(holes=holes)), gate.saving():
            keras_saving.save_parts(model, archive, weights := f"{scratch}/{WEIGHTS}")
        with open(weights, "rb") as sparse, archive.open(WEIGHTS, "w", force_zip64=True) as out:
            _copy_filled(sparse, holes, out)
    return None
