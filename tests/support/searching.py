"""NumPy's answer to a search, and every kind of thing that has `top_k`."""

import json
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.writers import write_v2

METRICS = ["dot", "cosine", "l2"]


def all_scores(matrix, queries, metric):
    matrix, queries = np.asarray(matrix, float), np.asarray(queries, float)
    if metric == "l2":
        return np.array([((matrix - query) ** 2).sum(1) for query in queries])
    if metric == "cosine":
        matrix, queries = (
            x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-300)
            for x in (matrix, queries)
        )
    return queries @ matrix.T


def clustered(rng, rows, width, queries=150):
    """Rows and unseen queries of uneven lengths, in clusters that overlap, as real ones do."""
    count, rank = rows + queries, min(width, 12)
    latent = rng.normal(size=(200, rank))[rng.integers(200, size=count)]
    latent += 0.6 * rng.normal(size=latent.shape)
    values = latent @ rng.normal(size=(rank, width)) + 0.3 * rng.normal(size=(count, width))
    values *= rng.lognormal(0, 0.2, (count, 1)) / np.sqrt(rank * width)
    return np.split(np.float32(values), [rows])


def one_at_a_time(searched, queries, k, metric, exclude=None, **options):
    """A large batch over a small table would be searched exactly, since that is faster."""
    barred = exclude or [None] * len(queries)
    found = [
        searched.top_k(query, k, metric, exclude=each, **options)
        for query, each in zip(queries, barred, strict=True)
    ]
    return [np.array([np.asarray(each) for each in part]) for part in zip(*found, strict=True)]


def plain(keys):
    """As Python's str and int."""
    keys = np.asarray(keys)
    return np.vectorize(lambda key: key.decode() if isinstance(key, bytes) else key, [object])(keys)


@dataclass
class Subject:
    """`keys` and `values` are its rows, in the order in which it takes a bias."""

    searched: Any
    keys: list
    values: np.ndarray

    @property
    def missing(self):
        return "" if isinstance(self.keys[0], str) else -1

    def compare(self, found, queries, k, metric, exclude=None, allow=None, bias=None):
        """Checks that every score is right, and returns the share of the true rows found."""
        scores, keys = np.asarray(found[0]), plain(found[1])
        sign, place = -1 if metric == "l2" else 1, {key: i for i, key in enumerate(self.keys)}
        merit = sign * all_scores(self.values, queries, metric) + (0 if bias is None else bias)
        if allow is not None:
            is_mask = np.asarray(allow).dtype == bool
            allowed = allow if is_mask else np.isin(np.array(self.keys, object), list(allow))
            merit[:, ~allowed] = -np.inf
        for each, barred in zip(merit, exclude or [], strict=False):
            each[[place[key] for key in barred if key in place]] = -np.inf
        assert scores.shape == keys.shape == (len(queries), k)
        hits = wanted = 0
        for each, its_scores, its_keys in zip(merit, sign * scores, keys, strict=True):
            count = min(k, np.isfinite(each).sum())
            rows = [place[key] for key in its_keys[:count]]
            assert len(set(rows)) == count
            assert (its_scores[:-1] >= its_scores[1:]).all()
            np.testing.assert_allclose(its_scores[:count], each[rows], 1e-4, 1e-4)
            assert list(its_keys[count:]) == [self.missing] * (k - count)
            assert (its_scores[count:] == -np.inf).all()
            last = np.sort(each)[-count]
            hits, wanted = (
                hits + (each[rows] >= last - 1e-5 * (1 + abs(last))).sum(),
                wanted + count,
            )
        return hits / wanted if wanted else 1.0


def _trained(embedding, keys, values, rng, new_keys):
    """Changes a tenth of the rows, removes some, and adds `new_keys`."""
    rows = dict(zip(keys, values, strict=True))
    picked = [keys[i] for i in rng.permutation(len(keys))[: len(keys) // 8]]
    changed, gone = picked[::2] + new_keys, picked[1::2] + new_keys[:1]
    fresh = values[rng.integers(len(values), size=len(changed))] * np.float32(1.01)
    embedding.assign(changed, fresh)
    embedding.remove(gone)
    rows.update(zip(changed, fresh, strict=True))
    assert set(plain(embedding.keys())) == set(rows) - set(gone)
    return rows


def _variable(path, values, rng, optimizer):
    with ckpt.on_disk():
        (layer := keras.layers.Embedding(*values.shape)).build()
    layer.reload(path, same_vocabulary=True)
    ckpt.add_rows(layer, 3)
    (model := keras.Sequential([layer])).compile(optimizer, "mse", run_eagerly=True)
    for _ in range(2):
        ids = rng.integers(len(values), size=len(values) // 20)
        model.train_on_batch(ids, values[ids[::-1]])
    return layer


SUBJECTS = [
    "tensor",
    "array",
    "table",
    "numpy_table",
    "int32_table",
    "id_layer",
    "keyed_layer",
    "json_layer",
    "mutable",
    "trainable_layer",
    "delta",
    "numpy_delta",
    "variable",
    "variable_delta",
]


def subject(kind, values, folder, rng, **packing):
    """A searchable thing of this kind, whose rows are float32 `values` or start from them."""
    numbers, words = list(range(len(values))), [f"w{i}" for i in range(len(values))]
    codes = np.int32(numbers) * 3 - 1
    stored = {"m": values, "words": np.array([w.encode() for w in words], object), "codes": codes}
    source, path = write_v2(folder / "source", stored), folder / "packed"
    by_number = kind in ("tensor", "array", "id_layer", "json_layer") or "variable" in kind
    keyed = ckpt.CheckpointInitializer(source, "codes" if "int32" in kind else "words", "m")
    ckpt.pack(ckpt.CheckpointReader(source)["m"] if by_number else keyed, path, **packing)
    values = np.asarray(tfckpt.open(path)["values"], np.float32)
    if kind == "json_layer":
        order = rng.permutation(len(values) - 2)
        (folder / "v.json").write_text(json.dumps({words[i]: int(i) for i in order}))
        vocabulary = ckpt.Vocabulary(folder / "v.json", first_row=2)
        layer = ckpt.layers.CheckpointEmbedding(path, "values", vocabulary=vocabulary)
        return Subject(layer, words[:-2], values[2:])
    if "variable" in kind:
        layer = _variable(path, values, rng, keras.optimizers.AdamW(0.05, 0.5))
        values = np.array(layer.embeddings)
        if kind == "variable_delta":
            layer = ckpt.CheckpointReader(layer.embeddings.save(folder / "delta"))["rows"]
        return Subject(layer, list(range(len(values))), values)
    if kind in ("mutable", "trainable_layer") or "delta" in kind:
        if "delta" in kind:
            first = ckpt.MutableEmbedding(path, optimizer="sgd")
            rows, words = _trained(first, words, values, rng, ["x", "y"]), list(plain(first.keys()))
            path, values = first.save(folder / "first"), np.array([rows[word] for word in words])
        layer = ckpt.layers.TrainableEmbedding(path, optimizer="sgd")
        searched = layer if kind == "trainable_layer" else layer.embedding
        rows, words = _trained(layer.embedding, words, values, rng, list("cab")), None
        if "delta" in kind:
            path = searched.save(folder / "second")
            searched = tfckpt.open_table(path) if "numpy" in kind else ckpt.load_table(path, 0)
            words = list(tfckpt.open_table(path))
        words = words or list(plain(layer.embedding.keys()))
        return Subject(searched, words, np.array([rows[word] for word in words]))
    searched = {
        "tensor": lambda: ckpt.CheckpointReader(path)["values"],
        "array": lambda: tfckpt.open(path)["values"],
        "numpy_table": lambda: tfckpt.open_table(path),
        "id_layer": lambda: ckpt.layers.CheckpointEmbedding(path),
        "keyed_layer": lambda: ckpt.layers.CheckpointEmbedding(path),
    }.get(kind, lambda: ckpt.load_table(path, 0))()
    keys = numbers if by_number else (codes + 0).tolist() if "int32" in kind else words
    return Subject(searched, keys, values)
