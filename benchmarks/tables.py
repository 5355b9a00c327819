"""Filling and searching tables of 5,000,000 keys."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from benchmarks import data, peers
from benchmarks.measure import Job, added_memory, digest, per_batch, race, rounds_at
from benchmarks.report import Row

LINES = (
    tf.string,
    tf.lookup.TextFileIndex.WHOLE_LINE,
    tf.int64,
    tf.lookup.TextFileIndex.LINE_NUMBER,
)


def ours(initializer: Any) -> ckpt.StaticHashTable:
    return ckpt.StaticHashTable(initializer, -1)


def stock(initializer: Any) -> tf.lookup.StaticHashTable:
    return tf.lookup.StaticHashTable(initializer, -1, experimental_is_anonymous=True)


_STOCK_TABLES = {"StaticHashTable": peers.static_table, "DenseHashTable": peers.dense_table}
Pairs = Callable[[], tuple[tf.Tensor, tf.Tensor]]


def _from_pairs(how: str, pairs: Pairs) -> dict[str, Job]:
    return {how + name: lambda make=make: make(*pairs()) for name, make in _STOCK_TABLES.items()}


def _fill(
    source: str,
    initializer: Callable[[], Any],
    others: dict[str, Job],
    probes: tf.Tensor,
    rounds: int,
    usual: str = "",
    **targets: float,
) -> Iterator[Row]:
    def check(table: Any) -> Any:
        return int(table.size()), digest(table.lookup(probes))

    jobs = {"ours": lambda: ours(initializer()), "ours, mixed": lambda: stock(initializer())}
    # Stock's initializer of single pairs takes too long to repeat.
    slow = {usual: others.pop(usual)} if usual == "DatasetInitializer" else {}
    times = race({"ours": jobs["ours"], **slow}, 0, check) | race(jobs | others, rounds, check)
    yield Row.of(
        f"Fill from {source}", times, usual, headline=f"Fill a table from {source}", **targets
    )
    static = {name: cost for name, cost in times.items() if "DenseHashTable" not in name}
    yield Row.of(
        "The same, into stock's StaticHashTable",
        static | {"ours": times["ours, mixed"]},
        usual,
        usual_at_least=float(not slow),
    )


def _look_up(kind: str, jobs: dict[str, Job], batches: list[tf.Tensor], **options: Any) -> Row:
    tables = {name: make() for name, make in jobs.items()}
    times = per_batch({name: tf.function(table.lookup) for name, table in tables.items()}, batches)
    return Row.of(f"Look up 65,536 {kind} keys in tf.function", times, "StaticHashTable", **options)


def _from_text(path: str, probes: list[tf.Tensor], rounds: int) -> Iterator[Row]:
    def initializer() -> ckpt.TextFileInitializer:
        return ckpt.TextFileInitializer(path, *LINES)

    usual, lines = "TextFileInitializer", functools.partial(peers.numbered_lines, path)
    others = {usual: lambda: stock(tf.lookup.TextFileInitializer(path, *LINES))}
    others |= _from_pairs("split, ", lines)
    jobs = {"ours": lambda: ours(initializer()), **others}
    memory = {name: added_memory(job) for name, job in jobs.items()}
    yield from _fill(
        "a text file", initializer, others, probes[0], rounds, usual, usual_at_least=12
    )
    yield Row.of("Our table's private memory", memory, unit="B", at_least=1 / 0.65)
    yield _look_up(
        "string",
        {"ours": jobs["ours"], **_from_pairs("", lines)},
        probes,
        usual_at_least=3,
        headline="Look up 65,536 strings",
    )


def _from_checkpoint(prefix: str, count: int, probes: tf.Tensor, rounds: int) -> Iterator[Row]:
    def restored() -> tuple[tf.Tensor, tf.Tensor]:
        return data.restore(prefix, "k", tf.string), data.restore(prefix, "v", tf.int64)

    yield from _fill(
        "a checkpoint",
        lambda: ckpt.CheckpointInitializer(prefix, "k", "v"),
        _from_pairs("restore, ", restored),
        probes,
        rounds,
        "restore, StaticHashTable",
        usual_at_least=4,
    )

    # Both datasets slice the same tensors in RAM. Stock's initializer takes only single pairs.
    pairs = tuple(part[: count - count % 4096] for part in restored())
    batched = tf.data.Dataset.from_tensor_slices(
        tuple(tf.reshape(part, [-1, 4096]) for part in pairs)
    )
    single = tf.data.Dataset.from_tensor_slices(pairs)

    def concatenated() -> tuple[tf.Tensor, tf.Tensor]:
        keys, values = batched.batch(count).get_single_element()
        return tf.reshape(keys, [-1]), tf.reshape(values, [-1])

    def looped() -> tuple[tf.Tensor, tf.Tensor]:
        keys, values = zip(*batched, strict=True)
        return tf.concat(keys, 0), tf.concat(values, 0)

    others = _from_pairs("batch, ", concatenated) | _from_pairs("concat, ", looped)
    others["DatasetInitializer"] = lambda: stock(tf.data.experimental.DatasetInitializer(single))
    yield from _fill(
        "a dataset",
        lambda: ckpt.DatasetInitializer(batched),
        others,
        probes,
        rounds,
        "DatasetInitializer",
    )


def _integers(kind: str, keys: tf.Tensor, batches: list[tf.Tensor], rounds: int) -> Iterator[Row]:
    pairs = keys, tf.range(len(keys), dtype=tf.int64)
    initializer = tf.lookup.KeyValueTensorInitializer(*pairs)
    jobs = {"ours": lambda: ours(initializer), **_from_pairs("", lambda: pairs)}
    if kind == "strided":
        # It takes an integer's low bits for its bucket, so these keys would fill it for hours.
        del jobs["DenseHashTable"]
    times = race(jobs, rounds, lambda table: digest(table.lookup(batches[0])))
    yield Row.of(f"Fill with {kind} int64 keys", times, "StaticHashTable")
    yield _look_up(f"{kind} int64", jobs, batches)


def run(scale: float) -> Iterator[Row]:
    count, rng, rounds = int(5_000_000 * scale), np.random.default_rng(0), rounds_at(scale, 3)
    prefix = data.cached(
        f"pairs-{count}",
        lambda p: data.save(
            p, {"k": data.tokens(np.arange(count)), "v": np.arange(count)[::-1].copy()}
        ),
    )
    # One probe in eleven misses.
    numbers = [rng.integers(0, count * 11 // 10, 65_536) for _ in range(8)]
    probes = [data.tokens(batch) for batch in numbers]
    yield from _from_text(data.vocabulary(count), probes, rounds)
    yield from _from_checkpoint(prefix, count, probes[0], rounds)
    for kind, stride in [("sequential", 1), ("strided", 1 << 20)]:
        batches = [tf.constant(batch * stride) for batch in numbers]
        yield from _integers(kind, tf.constant(np.arange(count) * stride), batches, rounds)
