"""Filling and searching tables of 5,000,000 keys."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from benchmarks import data
from benchmarks.measure import added_memory, digest, race, relay, rounds_at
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


def _fill(
    source: str,
    our_initializer: Callable[[], Any],
    stock_initializer: Callable[[], Any],
    probes: tf.Tensor,
    target: float,
    rounds: int,
) -> Iterator[Row]:
    jobs = {
        "ours": lambda: ours(our_initializer()),
        "mixed": lambda: stock(our_initializer()),
        "stock": lambda: stock(stock_initializer()),
    }
    times = race(jobs, rounds, lambda table: (int(table.size()), digest(table.lookup(probes))))
    yield Row(
        f"Fill from {source}",
        times["ours"],
        "stock",
        times["stock"],
        at_least=target,
        headline=f"Fill a table from {source}",
    )
    yield Row("The same, into stock's table", times["mixed"], "stock", times["stock"], at_least=1)


def _look_up(kind: str, tables: list[Any], batches: list[tf.Tensor], **options: Any) -> Row:
    def each_batch(function: Callable[[tf.Tensor], tf.Tensor]) -> list[tf.Tensor]:
        return [function(keys) for keys in batches]

    first, second = (tf.function(table.lookup) for table in tables)
    times = relay(
        {"ours": lambda: each_batch(first), "stock": lambda: each_batch(second)},
        5,
        lambda found: digest(np.stack(found)),
    )
    return Row(
        f"Look up 65,536 {kind} keys in tf.function",
        times["ours"] / len(batches),
        "stock",
        times["stock"] / len(batches),
        **options,
    )


def run(scale: float) -> Iterator[Row]:
    count, rng, rounds = int(5_000_000 * scale), np.random.default_rng(0), rounds_at(scale, 3)
    path = data.vocabulary(count)
    prefix = data.cached(
        f"pairs-{count}",
        lambda p: data.save(
            p, {"k": data.tokens(np.arange(count)), "v": np.arange(count)[::-1].copy()}
        ),
    )
    # One probe in eleven misses.
    numbers = [rng.integers(0, count * 11 // 10, 65_536) for _ in range(8)]
    probes = [data.tokens(batch) for batch in numbers]

    text = [
        lambda: ckpt.TextFileInitializer(path, *LINES),
        lambda: tf.lookup.TextFileInitializer(path, *LINES),
    ]
    memory = added_memory(lambda: ours(text[0]())), added_memory(lambda: stock(text[1]()))
    yield from _fill("a text file", *text, probes[0], 12, rounds)
    yield Row("Our table's private memory", memory[0], "stock", memory[1], "B", at_least=1 / 0.65)
    yield _look_up(
        "string",
        [ours(text[0]()), stock(text[1]())],
        probes,
        at_least=3,
        headline="Look up 65,536 strings",
    )

    def restored() -> tuple[tf.Tensor, tf.Tensor]:
        return data.restore(prefix, "k", tf.string), data.restore(prefix, "v", tf.int64)

    yield from _fill(
        "a checkpoint",
        lambda: ckpt.CheckpointInitializer(prefix, "k", "v"),
        lambda: tf.lookup.KeyValueTensorInitializer(*restored()),
        probes[0],
        4,
        rounds,
    )

    # Both datasets slice the same tensors in RAM. Stock's initializer takes only single pairs.
    pairs = [part[: count - count % 4096] for part in restored()]
    batched = tf.data.Dataset.from_tensor_slices(
        tuple(tf.reshape(part, [-1, 4096]) for part in pairs)
    )
    single = tf.data.Dataset.from_tensor_slices(tuple(pairs))
    yield from _fill(
        "a dataset",
        lambda: ckpt.DatasetInitializer(batched),
        lambda: tf.data.experimental.DatasetInitializer(single),
        probes[0],
        20,
        0,
    )

    for kind, stride in [("sequential", 1), ("strided", 1 << 20)]:
        integers = tf.lookup.KeyValueTensorInitializer(np.arange(count) * stride, np.arange(count))
        batches = [tf.constant(batch * stride) for batch in numbers]
        times = race(
            {"ours": lambda i=integers: ours(i), "stock": lambda i=integers: stock(i)},
            rounds,
            lambda table, keys=batches[0]: digest(table.lookup(keys)),
        )
        yield Row(f"Fill with {kind} int64 keys", times["ours"], "stock", times["stock"])
        yield _look_up(f"{kind} int64", [ours(integers), stock(integers)], batches)
