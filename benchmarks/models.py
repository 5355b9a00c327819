"""A subclassed model with a stock Embedding of float32 [4,000,000, 64], and a ranker of 26 tables.

Each step has 2,048 bags of 32 fresh random ids.
"""

import functools
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from benchmarks import data, in_new_process
from benchmarks.measure import Near, added_memory, per_batch, race, warm
from benchmarks.report import Row

_BAGS, _TABLES = (2048, 32), 26


@keras.saving.register_keras_serializable("benchmarks")
class Bags(keras.Model):
    def __init__(self, rows: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rows, self.items = rows, keras.layers.Embedding(rows, 64)
        self.head = keras.layers.Dense(1)

    def build(self, shape: Any) -> None:
        self.items.build(), self.head.build([None, 64])

    def call(self, ids: Any) -> Any:
        return self.head(keras.ops.mean(self.items(ids), 1))

    def get_config(self) -> dict[str, Any]:
        return {"rows": self.rows}


def _write_bags(rows: int, path: str) -> None:
    (model := Bags(rows))(np.zeros((1, 1), int))
    model.save(path)


def _write_ranker(rows: int, path: str) -> None:
    ids = keras.Input([_TABLES], dtype="int64")
    vectors = [keras.layers.Embedding(rows, 64)(ids[:, table]) for table in range(_TABLES)]
    found = keras.layers.Concatenate()(vectors)
    for width in (256, 128):
        found = keras.layers.Dense(width, "relu")(found)
    keras.Model(ids, keras.layers.Dense(1)(found)).save(path)


def _saved(name: str, write: Callable[[int, str], None], rows: int) -> str:
    warm(
        path := data.cached(f"{name}-{rows}.keras", functools.partial(in_new_process, write, rows))
    )
    return path


def _batches(rows: int, shape: tuple[int, int], count: int) -> Iterator[np.ndarray]:
    """Stock squares each gradient of a repeated id on its own, so a column has no repeats."""
    rng, size = np.random.default_rng(0), shape[0] * shape[1]
    for _ in range(count):
        if size <= rows:
            yield rng.choice(rows, size, replace=False).reshape(shape)
        else:
            yield np.stack([rng.choice(rows, shape[0], False) for _ in range(shape[1])], 1)


def _train(
    path: str, side: str, optimizer: str, shape: tuple[int, int], steps: int
) -> tuple[float, np.ndarray]:
    """The median seconds of the first ten steps, and some of the rows in the end."""
    options = {"lazy": True} if side == "lazy" else {}
    model = (keras.models.load_model if side == "stock" else ckpt.load_model)(path, **options)
    # At ReLU's kink, a rounding error now and then gives one example another gradient.
    for layer in model.layers:
        if getattr(layer, "activation", None) is keras.activations.relu:
            layer.activation = keras.activations.silu
    model.compile(optimizer, "mse", jit_compile=False)
    model.make_train_function()
    table = max(model.weights, key=lambda weight: weight.shape[0])
    targets, times = tf.ones([shape[0], 1]), []
    batches = list(_batches(table.shape[0], shape, steps))
    for ids in batches:
        batch = [(tf.constant(ids), targets)]
        start = time.perf_counter()
        model.train_function(batch)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:11]), tf.gather(table, np.stack(batches)[:, :64, 0]).numpy()


def _step(
    work: str, path: str, optimizer: str, shape: tuple[int, int], steps: int = 11, **fields: Any
) -> Row:
    """Each side has a process of its own, since stock holds the table several times."""
    lazy = fields.pop("lazy", False)
    ours, stock = (
        in_new_process(_train, path, side, optimizer, shape, steps)
        for side in ("lazy" if lazy else "ours", "stock")
    )
    np.testing.assert_allclose(ours[1], stock[1], atol=1e-4)
    return Row(work, ours[0], "Keras", stock[0], **fields)


def _load_and_save(path: str) -> Iterator[Row]:
    ids = np.arange(64).reshape(2, 32)
    jobs = {
        "ours": lambda: ckpt.load_model(path)(ids),
        "load_model": lambda: keras.models.load_model(path)(ids),
    }
    yield Row.of("Load to the first prediction, in a later open", race(jobs, 3), at_least=40)
    memory = {name: added_memory(job) for name, job in jobs.items()}
    yield Row.of("Its private memory", memory, unit="B", under=100e6)

    models = {"ours": ckpt.load_model(path), "Keras": keras.models.load_model(path)}
    for model in models.values():
        model.compile("sgd", "mse")
        model.train_on_batch(next(_batches(model.rows, _BAGS, 1)), np.ones(_BAGS[0]))
    with tempfile.TemporaryDirectory(dir=data.DIRECTORY) as folder:

        def save(name: str) -> str:
            models[name].save(saved := f"{folder}/{name}.keras")
            return saved

        def save_and_sync() -> str:
            with open(saved := save("Keras"), "rb") as file:
                os.fsync(file.fileno())
            return saved

        jobs = {name: functools.partial(save, name) for name in models}
        times = race(
            jobs | {"Keras, then a sync": save_and_sync},
            3,
            lambda at: Near(ckpt.load_model(at)(ids)),
        )
        row = Row.of("`model.save` after a step", times, "Keras, then a sync", at_least=1)
        memory = {name: added_memory(job) for name, job in jobs.items()}
    yield row
    yield Row.of("Its private memory", memory, unit="B", under=200e6)


def _predictions(path: str, rows: int) -> Iterator[Row]:
    ours, stock = ckpt.load_model(path), keras.models.load_model(path)
    (compiled := keras.models.load_model(path)).jit_compile = True
    models = {"ours": ours, "Keras": stock, "Keras under XLA": compiled}
    functions = {name: model.predict_on_batch for name, model in models.items()}
    rng = np.random.default_rng(0)
    for size in (1, 256, 4096):
        batches = [tf.constant(rng.integers(rows, size=(size, _TABLES))) for _ in range(8)]
        times = per_batch(functions, batches, Near)
        yield Row.of(f"The ranker predicts a batch of {size:,}", times, "Keras", usual_at_least=1)


def run(scale: float) -> Iterator[Row]:
    # Stock's Adam holds the matrix about eight times in a step.
    rows = max(int(4_000_000 * min(scale, 1)), 100_000)
    path = _saved("bags", _write_bags, rows)
    yield from _load_and_save(path)
    headline = "Keras: a step with Adam on fresh ids"
    yield _step("A step with Adam", path, "adam", _BAGS, at_least=8, headline=headline)
    for optimizer, target in [("AdamW", 8), ("Adagrad", 5)]:
        yield _step(f"A step with {optimizer}", path, optimizer, _BAGS, at_least=target)
    # An idle row stays under Adadelta, and its state decays too little in these steps to show.
    work = "A step with Adadelta, which has no kernel, and `lazy=True`"
    yield _step(work, path, "adadelta", _BAGS, at_least=3, lazy=True)

    ranker = _saved("ranker", _write_ranker, each := max(rows // _TABLES, 5000))
    yield from _predictions(ranker, each)
    yield _step("A step of the ranker with Adam", ranker, "adam", (_BAGS[0], _TABLES), at_least=5)
    # Only for its check, that rows which sit idle for long end where Keras's do.
    _step("", path, "adamw", _BAGS, steps=max(int(300 * min(scale, 1)), 2))
