"""Packed tables of 5,000,000 and of 50,000,000 string keys, and files of word vectors."""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import lmdb
import marisa_trie
import numpy as np
import tensorflow as tf
from gensim.models import KeyedVectors

import tensorflow_ckpt_ops as ckpt
import tfckpt
from benchmarks import data, peers
from benchmarks.measure import (
    MemoryPeak,
    added_memory,
    digest,
    per_batch,
    prefetched,
    race,
    relay,
    warm,
)
from benchmarks.report import Row
from benchmarks.tables import LINES, ours, stock

_USUAL = "TextFileInitializer"


def _probes(count: int) -> list[tf.Tensor]:
    rng = np.random.default_rng(0)
    return [data.tokens(rng.integers(0, count * 11 // 10, 65_536)) for _ in range(8)]


def _stock_fills(text: str) -> dict[str, Callable[[], Any]]:
    return {
        _USUAL: lambda: stock(tf.lookup.TextFileInitializer(text, *LINES)),
        "split, DenseHashTable": lambda: peers.dense_table(*peers.numbered_lines(text)),
    }


def _traced_lookup(table: Any) -> Callable[[tf.Tensor], tf.Tensor]:
    return tf.function(lambda keys: table.lookup(keys))


def _keys(count: int, rounds: int, openers: dict[str, Callable[[], int]]) -> Iterator[Row]:
    text, path, probes = (
        data.vocabulary(count),
        str(data.DIRECTORY / f"packed-{count}"),
        _probes(count),
    )
    tables, peak = {}, MemoryPeak()

    def pack() -> ckpt.StaticHashTable:
        with peak:
            ckpt.pack(ckpt.TextFileInitializer(text, *LINES), path)
        return ckpt.load_table(path, -1)

    def keep(table: Any) -> Any:
        tables[type(table).__name__ if tables else "ours"] = table
        return int(table.size()), digest(table.lookup(probes[0]))

    # Deleting an earlier run's file is no part of the job.
    Path(path + data.SHARD).unlink(missing_ok=True)
    os.sync()
    warm(text)
    fills = race({"ours": pack, **_stock_fills(text)}, rounds, keep)
    large = count >= 50_000_000
    yield Row.of(f"Pack {count:,} keys", fills, _USUAL, usual_at_least=3 * large)
    yield Row("Its private memory", peak.bytes, unit="B", under=512e6)

    def first_key() -> int:
        return int(ckpt.load_table(path, -1).lookup(one))

    one = data.tokens(np.array(7))
    # The sizes take turns, since the target compares them.
    openers[path] = first_key
    opening = relay({"expected": lambda: 7} | openers, 21)
    yield Row.of(
        f"Open {count:,} keys, and look up one",
        fills | {"ours": opening[path]},
        _USUAL,
        usual_at_least=200,
        under=2 * opening[next(iter(openers))] * large,
        headline="" if large else "Open a packed table",
    )
    yield Row("Its private memory", added_memory(first_key), unit="B", under=5e6)
    del tables["ours"]
    tables["ours"] = ckpt.load_table(prefetched(path, as_table=True), -1)
    times = per_batch({name: _traced_lookup(table) for name, table in tables.items()}, probes)
    yield Row.of("Look up 65,536 of them, steady", times, "StaticHashTable", usual_at_least=3)


def _other_stores(count: int) -> Iterator[Row]:
    """Each is asked from Python, as its users do, and gives an array of row numbers."""
    words = [word.decode() for word in data.tokens(np.arange(count)).numpy()]

    def write_lmdb(path: str) -> None:
        pairs = sorted((word.encode(), row.to_bytes(8, "little")) for row, word in enumerate(words))
        with lmdb.open(path, map_size=1 << 36) as store, store.begin(write=True) as writing:
            writing.cursor().putmulti(pairs, append=True)

    cursor = lmdb.open(data.cached(f"lmdb-{count}", write_lmdb), readonly=True).begin()
    trie = marisa_trie.Trie().mmap(
        data.cached(f"trie-{count}", lambda path: marisa_trie.Trie(words).save(path))
    )
    row_of_id = np.full(count + 1, -1)
    row_of_id[[trie[word] for word in words]] = np.arange(count)
    vectors = KeyedVectors(1)
    vectors.add_vectors(words, np.zeros([count, 1], np.float32))
    table, miss = tfckpt.open_table(data.DIRECTORY / f"packed-{count}"), b"\xff" * 8
    stores = {
        "ours": lambda keys: table.lookup(keys, -1),
        "LMDB": lambda keys: np.frombuffer(
            b"".join([cursor.get(key.encode(), miss) for key in keys]), np.int64
        ),
        "marisa-trie": lambda keys: row_of_id[[trie.get(key, -1) for key in keys]],
        "gensim": lambda keys: np.array([vectors.key_to_index.get(key, -1) for key in keys]),
    }
    keys = [key.decode() for key in _probes(count)[0].numpy()]
    times = relay({name: functools.partial(find, keys) for name, find in stores.items()}, 1)
    for name in list(stores)[1:]:
        yield Row.of("Look up 65,536 keys from Python", times, name)


def _first_prediction(count: int) -> Row:
    prefix, text = data.matrix(count), data.vocabulary(count)
    path = data.cached(
        f"embedding-{count}",
        lambda path: ckpt.pack(ckpt.CheckpointReader(prefix)["m"], path, vocabulary=text),
    )
    few, usual = data.tokens(np.arange(0, count, count // 32)), "StringLookup, Embedding"

    def predict(*layers: keras.Layer) -> tf.Tensor:
        return keras.Sequential([keras.Input([], dtype="string"), *layers])(few)

    def mapped() -> np.ndarray:
        rows = peers.dense_table(*peers.numbered_lines(text)).lookup(few).numpy()
        return peers.mapped_rows(prefix + data.SHARD, rows)

    jobs = {
        "ours": lambda: predict(ckpt.layers.CheckpointEmbedding(path)),
        "DenseHashTable, np.memmap": mapped,
        usual: lambda: predict(
            peers.string_lookup(text),
            keras.layers.Embedding(count, 64, lambda shape, dtype: data.restore(prefix)),
        ),
    }
    return Row.of(
        "Keras, from a packed table to the first prediction",
        relay(jobs, 1),
        usual,
        usual_at_least=100,
    )


def _uneven_keys(count: int, rounds: int) -> Row:
    text = data.vocabulary(count, data.uneven_tokens)
    probes = data.uneven_tokens(np.arange(0, count, 999))
    jobs = {"ours": lambda: ours(ckpt.TextFileInitializer(text, *LINES)), **_stock_fills(text)}
    warm(text)
    times = race(jobs, rounds, lambda table: digest(table.lookup(probes)))
    return Row.of(
        f"Fill {count:,} keys of uneven length from text", times, _USUAL, usual_at_least=10
    )


def _glove(count: int) -> Row:
    def write(path: str) -> None:
        rows = np.random.default_rng(0).normal(0, 0.4, [count, 50])
        with open(path, "w") as file:
            for word, row in zip(data.tokens(np.arange(count)).numpy(), rows.tolist(), strict=True):
                print(word.decode(), *(f"{value:.5g}" for value in row), file=file)

    text, path = data.cached(f"glove-{count}.txt", write), data.DIRECTORY / "packed-glove"

    def pack() -> Any:
        ckpt.pack(ckpt.VectorFileInitializer(text), path)
        return tfckpt.open(path)["values"]

    def split() -> tf.Tensor:
        fields = tf.raw_ops.StringSplit(input=[tf.io.read_file(text)], delimiter=" \n").values
        return tf.strings.to_number(tf.reshape(fields, [count, 51])[:, 1:])

    jobs = {"ours": pack, "StringSplit, to_number": split}
    once = {
        "ours": pack,
        "gensim": lambda: KeyedVectors.load_word2vec_format(text, no_header=True).vectors,
    }
    return Row.of(
        f"Pack {count:,} GloVe vectors of 50",
        race(once, 0) | race(jobs, 3),
        "gensim",
        usual_at_least=25,
    )


def run(scale: float) -> Iterator[Row]:
    # It has its own factor of ten, and a hundred would not fit in memory.
    if scale > 1:
        return
    count, openers = int(5_000_000 * scale), {}
    yield from _keys(count, 2, openers)
    yield from _other_stores(count)
    yield from _keys(10 * count, 0, openers)
    yield _first_prediction(count)
    yield _uneven_keys(count, 3)
    yield _uneven_keys(10 * count, 0)
    yield _glove(int(400_000 * scale))
