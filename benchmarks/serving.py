"""Pooling 2,048 bags of 32 ids, searching and reloading, on float32 [4,000,000, 64]."""

import functools
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from benchmarks import data, peers, torch_peer
from benchmarks.measure import Near, alternate, per_batch, prefetched, race, relay
from benchmarks.report import Row


def _pool(prefix: str, matrix: tf.Tensor, batches: np.ndarray) -> Iterator[Row]:
    sums, usual = "gather, sum", "embedding_lookup_sparse"
    # A variable that is gathered from is copied for every dense read, so one peer takes a tensor.
    variable = tf.Variable(matrix)
    tensor = ckpt.CheckpointReader(prefetched(prefix))["m"]

    def gathered(ids: tf.Tensor) -> tf.Tensor:
        return tf.raw_ops.ResourceGather(resource=variable.handle, indices=ids, dtype=tf.float32)

    def ragged(ids: tf.Tensor) -> tf.RaggedTensor:
        return tf.RaggedTensor.from_row_splits(tf.reshape(ids, [-1]), splits, validate=False)

    # Ragged ids are put together inside the function, since passing them costs as much as pooling.
    splits = tf.range(0, batches[0].size + 1, batches.shape[2], tf.int64)
    bag_of_id = tf.ragged.row_splits_to_segment_ids(splits)
    # Each side is a function of the ids alone, since tf.function pays for every default argument.
    calls = {
        "ours": lambda ids: tensor.pool(ids),
        "ours, ragged": lambda ids: tensor.pool(ragged(ids)),
        sums: lambda ids: tf.reduce_sum(gathered(ids), 1),
        "sparse.segment_sum": lambda ids: tf.sparse.segment_sum(
            matrix, tf.reshape(ids, [-1]), bag_of_id
        ),
        usual: lambda ids: tf.nn.embedding_lookup_sparse(variable, ragged(ids), None, "sum"),
    }
    times = per_batch(
        {name: tf.function(call) for name, call in calls.items()},
        [*map(tf.constant, batches)],
        Near,
    )
    for layout, name in [("dense", "ours"), ("ragged", "ours, ragged")]:
        costs, work = times | {"ours": times[name]}, f"Pool {layout} ids in tf.function"
        yield Row.of(
            work,
            costs,
            sums,
            usual_at_least=3.5,
            headline="Pool in tf.function (peer: from RAM)" * (layout == "dense"),
        )
        yield Row.of("The same", costs, usual, usual_at_least=8)


def _against_torch(prefix: str, batches: np.ndarray) -> Iterator[Row]:
    quantized = data.cached(
        Path(prefix).name + "-int8",
        lambda path: ckpt.pack(ckpt.CheckpointReader(prefix)["m"], path, quantize="int8"),
    )
    for kind, path, target in [("float32", prefix, 1), ("int8", quantized, 1.1)]:
        with torch_peer.started(kind, prefix + data.SHARD, batches) as (result, their_turn):
            (array,) = tfckpt.open(prefetched(path)).values()
            # The two quantizers may round a value that lies between two codes either way.
            np.testing.assert_allclose(
                array.pool(batches[0]), result, atol=1e-2 if kind == "int8" else 1e-4
            )
            ours, theirs = alternate(
                lambda array=array: torch_peer.turn(array.pool, batches), their_turn
            )
        del array
        headline = f"Pool {kind} in NumPy (peer: PyTorch, from RAM)"
        yield Row(
            f"Pool {kind} rows, NumPy",
            ours,
            "torch embedding_bag",
            theirs,
            at_least=target,
            headline=headline,
        )


def _top_k(prefix: str, matrix: tf.Tensor, rng: np.random.Generator) -> Iterator[Row]:
    stock = tf.function(
        lambda rows, queries: tf.math.top_k(tf.matmul(queries, rows, transpose_b=True), 10)
    )
    searches = {"matmul, top_k": lambda queries, _: stock(matrix, queries)}
    if peers.has_indexes():
        (index := peers.import_faiss().IndexFlatIP(peers.WIDTH)).add(np.asarray(matrix))
        searches["FAISS flat"] = index.search
    searches["ours"] = tf.function(ckpt.CheckpointReader(prefetched(prefix))["m"].top_k)
    for count, target in [(1, 2), (64, 3)]:
        queries = rng.normal(size=(count, peers.WIDTH)).astype(np.float32)
        jobs = {name: functools.partial(search, queries, 10) for name, search in searches.items()}
        work = f"Top 10 for {count} quer{'y' if count == 1 else 'ies'}"
        times = relay(jobs, 2, lambda found: (Near(found[0]), np.sort(found[1]).tolist()))
        yield Row.of(work, times, at_least=target, headline=f"{work} (peer: from RAM)")
        if count == 1:
            # An exact search reads every row, so this is its ceiling. It has no result to compare.
            jobs = {"ours": jobs["ours"], "a bare pass": peers.bare_pass(prefix + data.SHARD)}
            yield Row.of("The same, beside the memory's rate", relay(jobs, 2, lambda _: None))


def _remote(prefix: str, ids: np.ndarray) -> Row:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
    from support.remote import RemoteStore

    store = RemoteStore(data.DIRECTORY)
    tensor = ckpt.CheckpointReader(store.url(Path(prefix).name))["m"]
    store.set_latency(0.02)
    times = race(
        {
            "ours": lambda: tensor.gather(ids),
            "local": lambda: peers.mapped_rows(prefix + data.SHARD, ids),
        },
        3,
    )
    return Row("1,024 scattered remote rows, at 20 ms a request", times["ours"], under=1)


def _reload(prefix: str, batches: np.ndarray) -> Iterator[Row]:
    tensor, ids = (
        ckpt.CheckpointReader(prefix)["m"],
        [tf.constant(batch.ravel()[:4096]) for batch in batches],
    )
    gather = tf.function(tensor.gather)
    expected = [gather(batch).numpy()[::64] for batch in ids]

    def reload_twice_a_second(stop: threading.Event, spans: list[tuple[float, float]]) -> None:
        while not stop.wait(0.5):
            start = time.perf_counter()
            tensor.reload()
            spans.append((start, time.perf_counter()))

    stop, spans, calls = threading.Event(), [], []
    for batch in ids * 20:
        gather(batch)
    (thread := threading.Thread(target=reload_twice_a_second, args=(stop, spans))).start()
    while len(spans) < 20:
        start, number = time.perf_counter(), len(calls) % len(ids)
        rows = gather(ids[number])
        calls.append((start, time.perf_counter()))
        np.testing.assert_array_equal(np.asarray(rows)[::64], expected[number])
    stop.set()
    thread.join()
    starts, ends = np.array(calls).T
    during = np.any([(ends > begin) & (starts < end + 0.05) for begin, end in spans], 0)
    ours, usual = (np.percentile((ends - starts)[chosen], 99) for chosen in (during, ~during))
    yield Row(
        "p99 of 4,096 rows, during a reload and 50 ms after",
        ours,
        "between reloads",
        usual,
        at_least=0.5,
    )
    yield Row("The reload itself", float(np.median(np.diff(spans))))


def run(scale: float) -> Iterator[Row]:
    # The peers hold the matrix three times.
    rows, rng = int(4_000_000 * min(scale, 4)), np.random.default_rng(0)
    matrix = data.restore(prefix := data.matrix(rows))
    batches = rng.integers(0, rows, (16, 2048, 32))
    yield from _pool(prefix, matrix, batches)
    if "TORCH_PYTHON" in os.environ:
        yield from _against_torch(prefix, batches)
    yield from _top_k(prefix, matrix, rng)
    yield _remote(prefix, rng.integers(0, rows, 1024))
    yield from _reload(prefix, batches)
