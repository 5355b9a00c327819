"""stats: what a table, a model or a followed model holds, and what it has served."""

import time
from typing import Any

import keras

from tensorflow_ckpt_ops._versions import history
from tensorflow_ckpt_ops._versions.counters import NAMES, counters_of
from tensorflow_ckpt_ops._versions.following import LiveModel
from tfckpt._versions import Manifest


def stats(subject: Any) -> dict[str, Any]:
    """Counters for a table of this package, or their sums for a model, a layer or a `LiveModel`.

    Returns:
        `version` and `age_seconds`, which are None without a version, and the counts `rows`,
        `changed_rows`, `lookups`, `unknown_keys`, `evictions`, `memory_bytes`, `spilled_bytes`
        and `failed_reloads`.

    >>> table = ckpt.StaticHashTable(ckpt.CheckpointInitializer("model", "words", "embedding"), 0)
    >>> _ = table.lookup(["cat", "emu"])
    >>> [ckpt.stats(table)[name] for name in ("rows", "lookups", "unknown_keys")]
    [3, 2, 1]
    """
    manifest: Manifest | None = None
    if isinstance(subject, LiveModel):
        manifest, counters = subject._stats()
    else:
        counters = counters_of(subject)
        for standing in (
            history.standings(subject).values() if isinstance(subject, keras.Layer) else ()
        ):
            manifest = standing.manifest or manifest
    return {
        "version": manifest and manifest.number,
        "age_seconds": manifest and max(time.time() - manifest.time, 0),
        **{name: counters[name] for name in NAMES},
    }
