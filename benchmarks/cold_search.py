"""Searching clustered float32 rows of 768 that take a tenth more than the machine's memory."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator

import numpy as np

import tensorflow_ckpt_ops as ckpt
import tfckpt
from benchmarks import data, vectors
from benchmarks.measure import MemoryPeak, cold
from benchmarks.report import Row

_WIDTH = 768


def run(scale: float) -> Iterator[Row]:
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 1.1 * min(scale, 1)
    data.DIRECTORY.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(data.DIRECTORY).free < 2 * size:
        print(f"Skipped: this suite needs {2 * size / 1e9:.0f} GB of free disk")
        return
    rows = int(size / 4 / _WIDTH)
    queries, sample = np.split(next(vectors.clusters(1200, _WIDTH, 1)), [200])
    with tempfile.TemporaryDirectory(dir=data.DIRECTORY) as folder:
        with tfckpt.create(f"{folder}/source") as out:
            blocks = map(np.float16, vectors.clusters(rows, _WIDTH, 2))
            out.write("m", (rows, _WIDTH), np.float16, blocks)
        prefix, start = f"{folder}/table", time.perf_counter()
        with MemoryPeak() as peak:
            source = ckpt.CheckpointReader(f"{folder}/source")["m"]
            ckpt.pack(source, prefix, dtype="float32", index="cosine", sample_queries=sample)
        yield Row(f"Pack {rows:,} rows with an index", time.perf_counter() - start)
        yield Row("Its private memory", peak.bytes, unit="B")

        def search(some: np.ndarray, recall: float | None) -> tuple[float, int, np.ndarray]:
            def job() -> np.ndarray:
                with tfckpt.open(prefix) as opened:
                    return opened["values"].top_k(some, 10, "cosine", recall=recall)[1]

            return cold(job, prefix + data.SHARD)

        exact, truth = search(queries[0], None)[0], search(queries, None)[2]
        seconds, read, found = zip(*(search(query, 0.95) for query in queries), strict=True)
    recall = float((np.array(found)[:, :, None] == truth[:, None]).any(2).mean())
    if recall < 0.93:
        raise AssertionError(f"the recall is {recall}")
    work = "Open and one query, with nothing cached"
    yield Row(f"{work}: the median", np.median(seconds), "our exact pass", exact, at_least=100)
    yield Row("The 99th percentile", np.percentile(seconds, 99), "our exact pass", exact)
    yield Row("Read from the disk for it", np.median(read), unit="B")
    yield Row("Recall when 0.95 is asked", recall, unit="%")
