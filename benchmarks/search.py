"""The ten nearest of 200,000 real vectors by cosine, on one thread, through indexes and filters."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import tensorflow_ckpt_ops as ckpt
import tfckpt
from benchmarks import data, in_new_process, peers, report, vectors
from benchmarks.measure import MemoryPeak, Near, relay, timed
from benchmarks.report import Row
from benchmarks.search_tuning import Index, K, Search

RECALL = 0.95
Curves = dict[str, list[tuple[float, float]]]


def _unit(values: np.ndarray) -> np.ndarray:
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def _pack(rows: np.ndarray, prefix: str, metric: str, sample: np.ndarray | None) -> float:
    np.save(prefix + "-source.npy", rows)
    source = ckpt.CheckpointReader(prefix + "-source.npy").tensor()
    return timed(lambda: ckpt.pack(source, prefix, index=metric, sample_queries=sample))[0]


def _judge(
    rows: np.ndarray, queries: np.ndarray, metric: str = "cosine", k: int = K
) -> Callable[[np.ndarray], float]:
    """The recall of found rows, by NumPy. A row that ties with the last true one counts."""
    if metric == "cosine":
        rows, queries = _unit(rows), _unit(queries)
    offsets = (rows**2).sum(1) / 2 * (metric == "l2")
    last = np.concatenate(
        [np.partition(some @ rows.T - offsets, -k)[:, -k].copy() for some in np.split(queries, 20)]
    )[:, None]

    def recall_of(found: np.ndarray) -> float:
        found = np.where(found < len(rows), found, -1).astype(np.int64)
        scores = np.einsum("qkd,qd->qk", rows[found], queries) - offsets[found]
        return float(((scores >= last - 1e-5 * (1 + abs(last))) & (found >= 0)).mean())

    return recall_of


def _one_at_a_time(search: Search, queries: np.ndarray) -> np.ndarray:
    return np.concatenate([search(query) for query in queries[:, None]])


def _ours(prefix: str) -> Index:
    """Its effort stands for the recall that is asked for."""
    array = tfckpt.open(prefix)["values"]

    def at(effort: int, _: int) -> Search:
        recall = 1 - 1 / (1 + effort / 4)
        return lambda queries: array.top_k(queries, K, "cosine", recall=recall)[1]

    return Index(at, 4096)


def _rates(
    name: str, indexes: dict[str, Index], rows: np.ndarray, queries: np.ndarray, curves: Curves
) -> Iterator[Row]:
    recall_of, jobs = _judge(rows, queries), {}
    for label, index in indexes.items():
        if (setting := index.tuned(queries, recall_of, RECALL)) is None:
            continue
        jobs[label], (effort, depth) = index.at(*setting), setting
        for factor in (1 / 8, 1 / 4, 1 / 2, 1, 2, 4):
            deeper = max(K, round(depth * factor**0.5))
            search = index.at(max(1, round(effort * factor)), deeper)
            seconds, found = timed(partial(_one_at_a_time, search, queries))
            curves.setdefault(label, []).append((recall_of(found), len(queries) / seconds))
        index.at(*setting)
    if "ScaNN, SOAR" not in jobs:
        raise AssertionError(f"ScaNN did not reach a recall of {RECALL}")
    singly = {label: partial(_one_at_a_time, job, queries) for label, job in jobs.items()}
    batched = {label: partial(job, queries) for label, job in jobs.items()}
    for way, calls in [("one at a time", singly), ("in a batch of 1,000", batched)]:
        times = relay(calls, 0, lambda found: recall_of(found) >= RECALL - 0.002)
        costs = {label: seconds / len(queries) for label, seconds in times.items()}
        faiss = min((label for label in costs if label.startswith("FAISS")), key=costs.__getitem__)
        headline = "Search at recall 0.95" * (name == "spaCy" and calls is singly)
        work = f"{name}: a query, {way}"
        yield Row.of(work, costs, faiss, usual_at_least=1.15, headline=headline)
        yield Row.of("The same", costs, "ScaNN, SOAR", usual_at_least=0.9)


def _first_query(prefix: str, query: np.ndarray) -> tuple[float, int]:
    tfckpt.open(prefix + "-source.npy")
    with MemoryPeak() as peak:
        start, array = time.perf_counter(), tfckpt.open(prefix)["values"]
        array.top_k(query, K, "cosine", recall=RECALL)
        seconds = time.perf_counter() - start
    return seconds, peak.bytes


def _costs(prefix: str, rows: np.ndarray, queries: np.ndarray) -> Iterator[Row]:
    seconds, memory = in_new_process(_first_query, prefix, queries[0])
    yield Row("Open, then the first query, in a new process", seconds, under=0.01)
    yield Row("Its private memory", memory, unit="B", under=5e6)
    size = os.path.getsize(prefix + data.SHARD) - rows.nbytes
    yield Row("The index's size", size, "the table", rows.nbytes, unit="B", at_least=5)

    def read_so_far() -> int:
        return int(Path("/proc/self/io").read_text().split()[1])

    search = partial(tfckpt.open(prefix, mmap=False)["values"].top_k, k=K, metric="cosine")
    search(queries[0], recall=RECALL)
    before = read_so_far()
    _one_at_a_time(lambda query: search(query, recall=RECALL)[1], queries)
    read = (read_so_far() - before) / queries.nbytes
    yield Row("Rows read for a query", read, unit="", under=64)


def _filters(prefix: str, rows: np.ndarray, queries: np.ndarray) -> Iterator[Row]:
    search = partial(tfckpt.open(prefix)["values"].top_k, metric="cosine")
    rng = np.random.default_rng(0)
    allowed = rng.choice(len(rows), len(rows) // 100, replace=False)
    for count, calls in [(1, queries[:20, None]), (256, queries[None, :256])]:
        # The worst exclusions are each query's nearest rows.
        deep = [search(batch, 100 + K) for batch in calls]
        seen = [np.ascontiguousarray(found[:, :100]) for _, found in deep]
        jobs = {
            "all": lambda calls=calls: [search(batch, K)[0] for batch in calls],
            "exclude": lambda calls=calls, seen=seen: [
                search(batch, K, exclude=each)[0] for batch, each in zip(calls, seen, strict=True)
            ],
            "allow": lambda calls=calls: [search(batch, K, allow=allowed)[0] for batch in calls],
        }
        among = np.sort(_unit(calls.reshape(-1, rows.shape[1])) @ _unit(rows[allowed]).T)
        if Near(jobs["exclude"]()) != Near([scores[:, 100:] for scores, _ in deep]) or Near(
            np.concatenate(jobs["allow"]())
        ) != Near(among[:, : -K - 1 : -1]):
            raise AssertionError("a filter gave other rows")
        times = {name: cost / len(calls) for name, cost in relay(jobs, 1, lambda _: 0).items()}
        work = f"Exact search for {count} quer{'y' if count == 1 else 'ies'}"
        for label, name, target in [
            ("100 exclusions", "exclude", 0.9),
            ("1% allowed", "allow", 20),
        ]:
            yield Row(f"{work}, {label}", times[name], "no filter", times["all"], at_least=target)


def _recalls(name: str, prefix: str, *sets: np.ndarray) -> Iterator[Row]:
    rows, queries, sample = sets
    for metric in ("cosine", "dot", "l2"):
        judges, found = {k: _judge(rows, queries, metric, k) for k in (1, K, 100)}, {}
        for given in (None, sample):
            _pack(rows, prefix, metric, given)
            array = tfckpt.open(prefix)["values"]
            for k, asked in [(K, 0.8), (K, RECALL), (K, 0.99), (1, RECALL), (100, RECALL)]:
                search = partial(array.top_k, k=k, metric=metric, recall=asked)
                best = np.array([search(query)[1] for query in queries])
                found[given is sample, k, asked] = recall = judges[k](best)
                if recall < asked - 0.02:
                    raise AssertionError(f"{name}, {metric}, k={k}: {recall} for {asked}")
        for sampled, work in [
            (True, f"{name}, {metric}: recall when 0.95 is asked"),
            (False, "The same, without sample queries"),
        ]:
            yield Row(work, found[sampled, K, RECALL], unit="%")


def _real_set(name: str, count: int, folder: str, curves: Curves) -> Iterator[Row]:
    from benchmarks import search_peers

    rows, queries, sample = vectors.real(name, count)
    prefix, unit_rows = f"{folder}/{name}", _unit(rows)
    seconds = _pack(rows, prefix, "cosine", sample)
    theirs, plain = timed(lambda: search_peers.build_ivf_pq(unit_rows))
    indexes = {
        "ours": _ours(prefix),
        "FAISS IVF-PQ": search_peers.ivf_pq(plain),
        "FAISS rotated IVF-PQ": search_peers.ivf_pq(search_peers.build_ivf_pq(unit_rows, True)),
        "FAISS HNSW": search_peers.hnsw(name, unit_rows),
        "ScaNN, SOAR": search_peers.scann_with_soar(name, unit_rows),
    }
    yield from _rates(name, indexes, rows, _unit(queries), curves)
    yield Row("Pack with an index", seconds, "FAISS IVF-PQ", theirs, at_least=0.67)
    cautious = _pack(rows, f"{folder}/cautious", "cosine", None)
    yield Row("The same, without sample queries", cautious, "FAISS IVF-PQ", theirs, at_least=0.67)
    yield from _costs(prefix, rows, queries)
    if name == "spaCy":
        yield from _filters(prefix, rows, queries)
    yield from _recalls(name, f"{folder}/other", rows, queries, sample)


def _growth(count: int, folder: str) -> Iterator[Row]:
    queries, sample = np.split(next(vectors.clusters(3000, 128, 1)), [1000])
    builds, jobs = [], {}
    for size in (count, 10 * count):
        rows = np.concatenate([*vectors.clusters(size, 128, 2)])
        builds.append(_pack(rows, f"{folder}/{size}", "cosine", sample))
        index = _ours(f"{folder}/{size}")
        search = index.at(*index.tuned(queries, _judge(rows, queries), RECALL))
        jobs[size] = partial(_one_at_a_time, search, queries)
    small, large = (seconds / len(queries) for seconds in relay(jobs, 0, lambda _: 0).values())
    work, peer = f"{10 * count:,} clustered rows of 128", "a tenth of them"
    yield Row(f"{work}: pack with an index", builds[1], peer, builds[0], at_least=1 / 20)
    yield Row("A query", large, peer, small, at_least=1 / 4)


def _without_peers(count: int, folder: str) -> Iterator[Row]:
    values = np.concatenate([*vectors.clusters(count + 3000, 128, 3)])
    rows, queries, sample = np.split(values, [count, count + 1000])
    yield Row("Pack with an index", _pack(rows, prefix := f"{folder}/rows", "cosine", sample))
    yield from _costs(prefix, rows, queries)
    yield from _filters(prefix, rows, queries)
    yield from _recalls("Clusters", prefix, rows, queries, sample)


def run(scale: float) -> Iterator[Row]:
    if scale > 1:
        return
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    count, curves = int(200_000 * scale), {name: {} for name in vectors.REAL}
    data.DIRECTORY.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data.DIRECTORY) as folder:
        if peers.has_indexes() and shutil.which("micromamba"):
            for name in vectors.REAL:
                yield from _real_set(name, count, folder, curves[name])
            report.draw_recalls(curves, report.RESULTS / f"search-{scale:g}.png")
        else:
            print("Without FAISS, ScaNN or micromamba, this searches generated rows alone")
            yield from _without_peers(count, folder)
        yield from _growth(count, folder)
