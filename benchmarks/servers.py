"""A model behind MLServer, and a table over one and two servers, in a network of loopback alone."""

import asyncio
import contextlib
import dataclasses
import functools
import http.client
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from mlserver.settings import ModelParameters, ModelSettings

import tensorflow_ckpt_ops as ckpt
from benchmarks import data, versions
from benchmarks.measure import TURNS, Near, per_batch, prefetched, timed
from benchmarks.report import Row
from examples import loopback
from tensorflow_ckpt_ops.mlserver import Runtime
from tensorflow_ckpt_ops.mlserver.__main__ import serve
from tensorflow_ckpt_ops.mlserver._tensors import inputs_of, outputs_of

_PORT, _CLIENTS, _PAIRS = 8080, 4, 64
_MODELS = ["ours", "stock", "stock-xla"]
_SHARE_SERVER = """
import sys, tensorflow as tf, tensorflow_ckpt_ops
tf.distribute.Server({"ps": [sys.argv[1]]}).join()
"""


class StockRuntime(Runtime):
    """Decodes and encodes as ours does, around a model that is in memory."""

    async def load(self) -> bool:
        self._model = keras.models.load_model(self.settings.parameters.uri, compile=False)
        self._call = tf.function(self._model, jit_compile=self.name.endswith("xla"))
        return True

    def _answer(self, given: Any) -> tuple[Any, int]:
        return outputs_of(self._call(inputs_of(given, self._model)), self._model), 1


def serve_models(source: str, directory: str) -> None:
    models = [
        ModelSettings(
            name=name,
            implementation=Runtime if name == "ours" else StockRuntime,
            parameters=ModelParameters(uri=directory if name == "ours" else source),
        )
        for name in _MODELS
    ]
    asyncio.run(serve(models, "127.0.0.1", _PORT))


@contextlib.contextmanager
def _started(port: int, code: str, *arguments: str) -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", code, *arguments], stdout=sys.stderr) as server:
        try:
            while True:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                if server.poll() is not None:
                    raise RuntimeError(f"the server for port {port} has ended")
                time.sleep(0.2)
            yield
        finally:
            server.kill()


def _ask(name: str, bodies: list[str]) -> list[tuple[float, bytes]]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", _PORT)) as connection:

        def post(body: str) -> bytes:
            headers = {"Content-Type": "application/json"}
            connection.request("POST", f"/v2/models/{name}/infer", body.encode(), headers)
            return connection.getresponse().read()

        return [timed(functools.partial(post, body)) for body in bodies]


def _model_server(rows: int, requests: int, folder: str) -> Iterator[Row]:
    source = versions.saved_model(rows)
    ckpt.publish(ckpt.load_model(source, True, compile=False), directory := f"{folder}/v")
    tensor = {"name": "pairs", "shape": [_PAIRS, 2], "datatype": "INT64"}
    rng = np.random.default_rng(0)
    code = "import sys; from benchmarks import servers; servers.serve_models(*sys.argv[1:])"
    seconds: dict[str, list[float]] = {name: [] for name in _MODELS}
    latencies: dict[str, list[float]] = {name: [] for name in _MODELS}
    with _started(_PORT, code, source, directory), ThreadPoolExecutor(_CLIENTS) as clients:
        for is_timed in [False] * 2 + [True] * TURNS:
            ids = rng.integers(rows, size=(_CLIENTS, requests, 2 * _PAIRS)).tolist()
            bodies = [[json.dumps({"inputs": [tensor | {"data": x}]}) for x in own] for own in ids]
            results = []
            for name in _MODELS:
                while not is_timed and b"not ready" in _ask(name, bodies[0][:1])[0][1]:
                    time.sleep(0.2)
                asking = functools.partial(clients.map, _ask, [name] * _CLIENTS, bodies)
                elapsed, answers = timed(lambda asking=asking: [a for o in asking() for a in o])
                results.append(Near([json.loads(a)["outputs"][0]["data"] for _, a in answers]))
                seconds[name] += [elapsed / len(answers)] * is_timed
                latencies[name] += [each for each, _ in answers] * is_timed
            if any(result != results[0] for result in results):
                raise AssertionError("the models gave other answers")
    costs = {name: float(np.median(times)) for name, times in seconds.items()}
    yield Row.of(f"A request over HTTP, with {_CLIENTS} clients", costs)
    peer = min(_MODELS[1:], key=costs.__getitem__)
    yield Row(f"Requests a second ({peer}: {1 / costs[peer]:,.0f})", 1 / costs["ours"], unit="")
    yield Row.of("Their 99th percentile", {n: np.percentile(t, 99) for n, t in latencies.items()})


def _shares(rows: int, folder: str) -> Iterator[Row]:
    keys, path = tf.range(rows, dtype=tf.int64), f"{folder}/table"
    ckpt.pack(tf.lookup.KeyValueTensorInitializer(keys, data.restore(data.matrix(rows))), path)
    prefetched(path, as_table=True)
    devices, rng = ["127.0.0.1:7001", "127.0.0.1:7002"], np.random.default_rng(0)
    with _started(7001, _SHARE_SERVER, devices[0]), _started(7002, _SHARE_SERVER, devices[1]):
        tables = {
            name: ckpt.load_table(path, 0, devices=servers)
            for name, servers in [("ours", devices), ("one server", devices[:1]), ("none", None)]
        }
        lookups = {name: tf.function(table.lookup) for name, table in tables.items()}
        searches = {
            name: tf.function(lambda query, table=table: table.top_k(query, 10)[1])
            for name, table in tables.items()
        }
        for work, functions, batches in [
            ("look up 128 keys", lookups, rng.integers(rows, size=(200, 128))),
            ("look up 65,536 keys", lookups, rng.integers(rows, size=(8, 65_536))),
            ("an exact search", searches, rng.normal(size=(4, 64)).astype("f")),
        ]:
            costs = per_batch(functions, list(map(tf.constant, batches)))
            against = "one server", costs["one server"], "no server", costs["none"]
            yield Row(f"Two servers: {work}", costs["ours"], *against)


def run(scale: float) -> Iterator[Row]:
    try:
        command = loopback.wrapped([sys.executable, "-m", __name__, str(scale)])
    except OSError as error:
        print(f"The suite Servers is skipped, since {error}")
        return
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    yield from (Row(**row) for row in json.loads(printed))


def _measure(scale: float) -> None:
    rows = int(4_000_000 * min(scale, 1))
    data.DIRECTORY.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data.DIRECTORY) as folder:
        found = [*_model_server(rows, max(int(100 * min(scale, 1)), 3), folder)]
        found += _shares(rows, folder)
    print(json.dumps([dataclasses.asdict(row) for row in found]))


if __name__ == "__main__":
    loopback.enter()
    _measure(float(sys.argv[1]))
