"""Publishing and following a model with two tables of float32 [4,000,000, 64], under Adagrad."""

import functools
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from benchmarks import LIGHT, data, in_new_process
from benchmarks.measure import Near, per_batch, private_bytes, timed, warm
from benchmarks.report import Row
from tfckpt._versions import DATA, Directory, manifest_name

_REQUEST = np.arange(128).reshape(64, 2) * 31


def _write_model(rows: int, path: str) -> None:
    pairs = keras.Input([2], dtype="int64")
    towers = [keras.layers.Embedding(rows, 64, name=f"t{n}")(pairs[:, n]) for n in range(2)]
    hidden = keras.layers.Dense(64, "relu")(keras.layers.Concatenate()(towers))
    (model := keras.Model(pairs, keras.layers.Dense(1)(hidden))).compile(
        "adagrad", "mse", jit_compile=False
    )
    model.optimizer.build(model.trainable_variables)
    model.save(path)


def saved_model(rows: int) -> str:
    write = functools.partial(in_new_process, _write_model, rows)
    return data.cached(f"two-tables-{rows}.keras", write)


def _change(model: Any, version: int) -> np.ndarray:
    """Trains a hundredth of each table's rows."""
    rows = model.get_layer("t0").input_dim
    rng = np.random.default_rng(version)
    pairs = np.stack([rng.choice(rows, rows // 100, replace=False) for _ in range(2)], 1)
    model.train_on_batch(pairs, np.full((len(pairs), 1), 100.0))
    return pairs


def _save_by_hand(model: Any, pairs: np.ndarray, path: str) -> None:
    tables = [
        each
        for each in model.weights + model.optimizer.variables
        if each.shape[:1] == model.get_layer("t0").embeddings.shape[:1]
    ]
    small = [
        each.numpy()
        for each in model.weights + model.optimizer.variables
        if not any(each is table for table in tables)
    ]
    rows = [tf.gather(table.value, pairs[:, n % 2]).numpy() for n, table in enumerate(tables)]
    with open(path, "wb") as file:
        for array in (pairs, *rows, *small):
            np.save(file, array)
        file.flush(), os.fsync(file.fileno())


def _load_by_hand(model: Any, path: str) -> None:
    with open(path, "rb") as file:
        pairs = np.load(file)
        for n in range(2):
            table = model.get_layer(f"t{n}").embeddings.value
            table.scatter_update(tf.IndexedSlices(np.load(file), pairs[:, n]))


def _stock(source: str, folder: str) -> dict[str, Any]:
    model, times = keras.models.load_model(source), []

    @tf.function
    def serve(pairs: tf.Tensor) -> tf.Tensor:
        # Keras's own call would copy each table, once that has been scattered to.
        rows = [tf.gather(model.get_layer(f"t{n}").embeddings.value, pairs[:, n]) for n in range(2)]
        return model.layers[-1](model.layers[-2](tf.concat(rows, 1)))

    for version in range(1, 4):
        pairs = _change(model, version)
        saving = timed(functools.partial(_save_by_hand, model, pairs, f"{folder}/hand"))[0]
        times.append(
            (saving, timed(lambda: (_load_by_hand(model, f"{folder}/hand"), serve(_REQUEST)))[0])
        )
    saving, loading = np.median(times, 0)
    whole = timed(lambda: model.save(f"{folder}/stock.keras"))[0]
    return {"saving": saving, "loading": loading, "whole": whole}


def _stock_load(path: str) -> tuple[float, np.ndarray]:
    warm(path)
    return timed(lambda: keras.models.load_model(path, compile=False)(_REQUEST).numpy())


def _publish_and_refresh(source: str, folder: str) -> Iterator[Row]:
    stock = in_new_process(_stock, source, folder)
    loading, expected = in_new_process(_stock_load, f"{folder}/stock.keras")
    os.remove(f"{folder}/stock.keras"), os.sync(), warm(source)
    model, directory, times = ckpt.load_model(source), f"{folder}/v", []
    first = timed(lambda: ckpt.publish(model, directory))[0]
    with ckpt.follow(directory, None) as live:
        live(_REQUEST)
        for version in range(1, 33):
            changed = _change(model, version).size * 2 * 64 * 4
            saving = timed(lambda: ckpt.publish(model, directory, keep=None))[0]
            seconds, found = timed(lambda: (live.refresh(), live(_REQUEST))[1])
            times.append((saving, seconds, Directory.at(directory).manifest().written))
            if Near(found) != Near(expected if version == 3 else model(_REQUEST)):
                raise AssertionError(f"version {version + 1} gave other answers")
    (saving, refreshing, written), means = np.median(times, 0), np.mean(times, 0)
    for work, ours in [
        ("Publish after 1% of the rows changed", saving),
        ("The mean of 32, with their merges", means[0]),
    ]:
        costs = {"ours": ours, "by hand": stock["saving"], "model.save": stock["whole"]}
        yield Row.of(work, costs, "model.save", usual_at_least=20 * (ours is saving))
    for work, ours in [
        ("The bytes that it writes", written),
        ("The mean of 32, with their merges", means[2]),
    ]:
        yield Row(
            work,
            ours,
            "the changed rows and state",
            changed,
            unit="B",
            at_least=0.5 * (ours is written),
        )
    yield Row("The first version", first, "model.save", stock["whole"])
    costs = {"ours": refreshing, "by hand": stock["loading"], "load_model": loading}
    yield Row.of("Refresh, then the first answer", costs, "load_model", usual_at_least=30)


def _latencies(prepared: str, folder: str) -> tuple[float, float]:
    """The 99th percentiles of a quiet server, and of one that gets a version each second."""
    source = Directory.at(prepared)
    os.symlink(source.data, f"{folder}/{DATA}")

    def deliver(number: int) -> None:
        os.link(f"{prepared}/{manifest_name(number)}", f"{folder}/{manifest_name(number)}")

    def each_second(numbers: list[int], delivers: bool) -> None:
        for number in numbers:
            if delivers:
                deliver(number)
            time.sleep(0.05 if LIGHT else 1)

    deliver(1)
    with ckpt.follow(folder, 0.1) as live:
        with live.pinned() as model:
            rows = model.get_layer("t0").input_dim
        requests = [*map(tf.constant, np.random.default_rng(0).integers(rows, size=(5000, 64, 2)))]
        times: dict[bool, list[float]] = {False: [], True: []}
        live(requests[0])
        for part in np.array_split(source.numbers[1:25], 3):
            for delivers in (False, True):
                (clock := threading.Thread(target=each_second, args=(part, delivers))).start()
                while clock.is_alive():
                    request = requests[len(times[delivers]) % len(requests)]
                    times[delivers].append(timed(functools.partial(live, request))[0])
        if (live.refresh() if LIGHT else live.version) != 25:
            raise AssertionError(f"the server fell behind: {live.last_error}")
    return np.percentile(times[False], 99), np.percentile(times[True], 99)


def _longest_chain(directory: str, folder: str) -> Iterator[Row]:
    found = Directory.at(directory)
    longest = max(found.numbers, key=lambda number: (len(found.manifest(number).files), number))
    with ckpt.follow(directory, None) as live:
        ckpt.rollback(directory, longest), live.refresh()
        with live.pinned() as model:
            chain = model.get_layer("t0").embeddings
            ckpt.pack(model.get_layer("t0").embedding, prefix := f"{folder}/packed")
            with ckpt.on_disk():
                (layer := keras.layers.Embedding(*chain.shape)).build()
            layer.reload(prefix, same_vocabulary=True)
            batches = [
                *map(
                    tf.constant,
                    np.random.default_rng(0).integers(chain.shape[0], size=(16, 2048, 32)),
                )
            ]
            for name in ("gather", "pool"):
                sides = {"ours": chain, "a packed table": layer.embeddings}
                calls = {side: tf.function(getattr(table, name)) for side, table in sides.items()}
                work = f"{name.capitalize()} 65,536 ids over the longest chain"
                yield Row.of(work, per_batch(calls, batches, Near), at_least=0.7)


def _keyed(rows: int) -> tuple[Any, Any]:
    layer = ckpt.layers.TrainableEmbedding(optimizer="adagrad", dim=64, capacity=rows, seed=0)
    return keras.Sequential([keras.Input([], dtype="int64"), layer]), layer.embedding


def _replace_a_tenth(table: Any, rows: int, version: int) -> None:
    keys = (
        np.arange(rows)
        if version == 0
        else rows + (version - 1) * (rows // 10) + np.arange(rows // 10)
    )
    table.apply_gradients(keys * 2654435761, np.ones((len(keys), 64), np.float32))


def _longest_keyed_chain(rows: int, folder: str) -> Row:
    model, table = _keyed(rows)
    for version in range(5):
        _replace_a_tenth(table, rows, version), ckpt.publish(model, f"{folder}/keyed")
    ckpt.publish(model, f"{folder}/whole")
    keys = np.random.default_rng(0).choice(table.keys().numpy(), (16, 65_536))
    with (
        ckpt.follow(f"{folder}/keyed", None) as chain,
        ckpt.follow(f"{folder}/whole", None) as whole,
    ):
        times = per_batch({"ours": chain, "a packed table": whole}, [*map(tf.constant, keys)])
    return Row.of(
        f"Look up 65,536 of {rows:,} keys, after four versions replaced a tenth each",
        times,
        at_least=0.7,
    )


def _serve_until(directory: str, last: int) -> int:
    with ckpt.follow(directory, 0.005) as live:
        sizes, version = [], 0
        Path(f"{directory}.followed").touch()
        while version < last:
            live(np.arange(64)), time.sleep(0.002)
            sizes += [private_bytes()] * ((version := live.version) > last // 20)
    return max(sizes) - sizes[0]


def _long_run(rows: int, count: int, directory: str) -> list[Row]:
    (model, table), sizes, memory, server = _keyed(rows), [], [], []
    follower = threading.Thread(
        target=lambda: server.append(in_new_process(_serve_until, directory, count))
    )
    for version in range(count):
        _replace_a_tenth(table, rows, version), ckpt.publish(model, directory)
        if version == 0:
            follower.start()
        while follower.is_alive() and not os.path.exists(f"{directory}.followed"):
            time.sleep(0.1)
        sizes.append(sum(path.stat().st_size for path in Path(directory).rglob("*.*")))
        memory.append(private_bytes())
    follower.join()
    keys = table.keys()
    np.testing.assert_array_equal(ckpt.load_model(directory)(keys), model(keys))
    work = f"{count:,} versions that each replace a tenth of {rows:,} keys: the largest directory"
    return [
        Row(work, max(sizes), "one whole version", sizes[0], unit="B", at_least=1 / 3),
        Row(
            "The trainer's growth after the first 50",
            max(memory[count // 20 :]) - max(memory[: count // 20]),
            unit="B",
            under=50e6,
        ),
        Row("The server's growth", server[0], unit="B", under=50e6),
    ]


def run(scale: float) -> Iterator[Row]:
    if scale > 1:
        return
    source = saved_model(rows := int(4_000_000 * scale))
    with tempfile.TemporaryDirectory(dir=data.DIRECTORY) as folder:
        yield from _publish_and_refresh(source, folder)
        os.mkdir(mirror := f"{folder}/mirror")
        quiet, busy = in_new_process(_latencies, f"{folder}/v", mirror)
        work = "p99 of 64 pairs, while a version arrives each second"
        yield Row(work, busy, "a quiet server", quiet, at_least=0.67)
        yield from _longest_chain(f"{folder}/v", folder)
        shutil.rmtree(f"{folder}/v")
        yield _longest_keyed_chain(rows // 2, folder)
        yield from in_new_process(
            _long_run, rows // 40, max(int(1000 * scale), 40), f"{folder}/long"
        )
