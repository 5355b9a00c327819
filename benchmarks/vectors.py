"""Vectors to search: two real sets, and clusters of any size.

The real sets are downloaded. spaCy's en_core_web_lg is by Explosion, and its vectors are under CC0.
The multilingual MiniLM is by Reimers and Gurevych (2020), under Apache-2.0.
"""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tfckpt
from benchmarks import data


def _spacy() -> np.ndarray:
    package = ["--no-deps", "-c", "conda-forge", "spacy-model-en_core_web_lg=3.8.0"]
    folder = data.cached(
        "spacy",
        lambda path: subprocess.check_call(["micromamba", "create", "-qyp", path, *package]),
    )
    return np.load(next(Path(folder).rglob("vocab/vectors")))


def _minilm() -> np.ndarray:
    from huggingface_hub import hf_hub_download

    model = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    weights = tfckpt.open(hf_hub_download(model, "model.safetensors"))
    return np.asarray(weights["embeddings.word_embeddings.weight"])


REAL = {"spaCy": _spacy, "MiniLM": _minilm}


def real(name: str, rows: int) -> list[np.ndarray]:
    """Rows, 1,000 queries, and 2,000 sample queries for a build. No vector is in two of them."""
    values = REAL[name]()
    order = np.random.default_rng(0).permutation(np.flatnonzero(np.abs(values).sum(1)))
    return np.split(values[order[: rows + 3000]], [rows, rows + 1000])


def clusters(rows: int, width: int, seed: int) -> Iterator[np.ndarray]:
    """Blocks of rows from 4,096 overlapping clusters in 32 dimensions, with noise in all."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    centres = fixed.standard_normal((4096, 32), np.float32)
    axes = fixed.standard_normal((32, width), np.float32) / np.float32(32**0.5)
    noise = 0.2 * fixed.standard_normal((1 << 15, width), np.float32)
    for start in range(0, rows, 1 << 13):
        count = min(1 << 13, rows - start)
        latent = centres[rng.integers(len(centres), size=count)]
        latent += 0.8 * rng.standard_normal(latent.shape, np.float32)
        yield latent @ axes + noise[rng.integers(len(noise), size=count)]
