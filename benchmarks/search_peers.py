"""The indexes of FAISS and ScaNN for rows of length 1."""

import os
import sys
from unittest import mock

import numpy as np

from benchmarks import data, peers
from benchmarks.search_tuning import Index, K, Search

faiss = peers.import_faiss()
faiss.omp_set_num_threads(1)


def _lists(rows: np.ndarray) -> int:
    return min(1024, len(rows) // 128)


def build_ivf_pq(rows: np.ndarray, rotated: bool = False) -> faiss.Index:
    """Its k-means takes ten rounds on a sample like ours. The rotated kind codes residuals."""
    width, lists = rows.shape[1], _lists(rows)
    recipe = f"{'RR,' * rotated}IVF{lists},PQ{width // 2}x4fs{'r' * rotated},RFlat"
    index, sample = (
        faiss.index_factory(width, recipe, faiss.METRIC_INNER_PRODUCT),
        rows[: 64 * lists],
    )
    if rotated:
        (rotation := faiss.downcast_index(index.base_index).chain.at(0)).train(sample)
        sample = rotation.apply(sample)
    (means := faiss.Kmeans(width, lists, niter=10, spherical=True)).train(sample)
    faiss.extract_index_ivf(index).quantizer.add(means.centroids)
    index.train(rows[:20_000])
    index.add(rows)
    return index


def ivf_pq(index: faiss.Index) -> Index:
    def at(effort: int, depth: int) -> Search:
        faiss.extract_index_ivf(index).nprobe, index.k_factor = effort, depth / K
        return lambda queries: index.search(queries, K)[1]

    return Index(at, 256, (30, 60, 100, 200))


def hnsw(name: str, rows: np.ndarray) -> Index:
    def write(path: str) -> None:
        index = faiss.index_factory(rows.shape[1], "HNSW16", faiss.METRIC_INNER_PRODUCT)
        index.hnsw.efConstruction = 80
        index.add(rows)
        faiss.write_index(index, path)

    def at(effort: int, _: int) -> Search:
        index.hnsw.efSearch = effort
        return lambda queries: index.search(queries, K)[1]

    index = faiss.read_index(data.cached(f"{name}-{len(rows)}-hnsw", write))
    return Index(at, 1024)


def scann_with_soar(name: str, rows: np.ndarray) -> Index:
    # Its own ops are built for another TensorFlow, and it does without them.
    with mock.patch.dict(sys.modules, tensorflow=None):
        from scann import scann_ops_pybind as scann

    def write(path: str) -> None:
        lists = _lists(rows)
        soar = {"soar_lambda": 1.0, "overretrieve_factor": 1.5}
        builder = scann.builder(rows, K, "dot_product").tree(
            lists,
            50,
            64 * lists,
            training_iterations=10,
            spherical=True,
            quantize_centroids=True,
            **soar,
        )
        builder.score_ah(2, anisotropic_quantization_threshold=0.2, training_sample_size=20_000)
        os.makedirs(path, exist_ok=True)
        builder.reorder(100).build().serialize(path)

    def at(effort: int, depth: int) -> Search:
        return lambda queries: (
            index.search(queries[0], K, depth, effort)[0][None]
            if len(queries) == 1
            else index.search_batched(queries, K, depth, effort)[0]
        )

    index = scann.load_searcher(data.cached(f"{name}-{len(rows)}-scann", write))
    return Index(at, 256, (20, 30, 50, 80, 150))
