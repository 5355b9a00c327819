"""Columns of a store as chains of files in a directory of versions, and back.

cc/training/publishing.h and adopting.h have the contracts.
"""

import os
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._rows.store import VALUES, RowStore, Saved
from tensorflow_ckpt_ops._rows.tenure import AGES
from tensorflow_ckpt_ops._runtime.interrupts import interruptible
from tensorflow_ckpt_ops._runtime.library import ops
from tfckpt._drafts import ScratchDirectory


@dataclass(frozen=True)
class Mark:
    """What some columns were at one instant."""

    tops: list[str]
    """The names of the files that hold them, each with the chain under it."""
    numbers: Any


@dataclass(frozen=True)
class Chains:
    tops: list[str]
    initials: list[int]
    steps: int
    sightings: Any = ()


@dataclass(frozen=True)
class Published:
    chains: Chains
    mark: Mark
    rows: int
    changed_rows: int
    files: dict[str, int]
    """For each that is needed, the place among the columns of the one that needs it."""


def _columns(store: RowStore, saved: Saved) -> list[int]:
    return [*saved.columns, *[AGES] * (store.tenure.evicts and saved.rule >= 0)]


def _paths(folder: str, names: list[str]) -> tf.Tensor:
    return tf.constant([os.fsencode(f"{folder}/{name}") for name in names], tf.string)


def _names(paths: tf.Tensor) -> list[str]:
    return [os.path.basename(path).decode() for path in paths.numpy()]


def publish_columns(
    store: RowStore, saved: Saved, prefix: str, since: Mark | None, index: str | None
) -> Published:
    """Without a mark, and for a store on several devices, it writes all rows."""
    folder = os.path.dirname(prefix)
    done = interruptible(ops.ckpt_publish_columns)(
        store.in_one_piece(saved, os.fsencode(folder)).handles[0],
        os.fsencode(prefix),
        _paths(folder, since.tops if since else []),
        since.numbers if since else [],
        columns=_columns(store, saved),
        index=index or "",
    )
    tops = _names(done.tops)
    return Published(
        Chains(tops, done.initials.numpy().tolist(), int(done.steps), done.sightings.numpy()),
        Mark(tops, done.mark),
        int(done.rows),
        int(done.changed_rows),
        dict(zip(_names(done.files), done.file_columns.numpy().tolist(), strict=True)),
    )


def adopt_columns(
    store: RowStore, saved: Saved, folder: str, chains: Chains, **options: bool
) -> Mark:
    """`saved` may leave out the state. The options are Ckpt>AdoptColumns's."""
    here = store if store.placement.devices is None else store.blank_here(saved)
    columns = _columns(store, saved)
    if saved.rule >= 0 and len(columns) != len(chains.tops):
        raise ValueError("the table was published with another optimizer or kind of eviction")
    numbers = interruptible(ops.ckpt_adopt_columns)(
        here.handles[0],
        _paths(folder, chains.tops[: len(columns)]),
        tf.constant(chains.initials[: 4 * len(columns)], tf.int64),
        tf.constant(chains.steps, tf.int64),
        tf.constant(chains.sightings, tf.int64),
        columns=columns,
        servers=here.servers,
        **options,
    )
    if columns[0] == VALUES:
        store.base, store.copy_of = None, ()
    store.note_size()
    if here is not store:
        # Each server takes its own keys from one delta of them all.
        with ScratchDirectory(folder) as scratch:
            here.save(prefix := os.fsencode(f"{scratch}/all"), saved)
            store.restore([prefix], saved)
            store.await_servers()
    return Mark(chains.tops, numbers)
