"""The MLServer runtime, over HTTP, while versions come and go."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support import versions
from support.environment import ROOT
from support.servers import fetch, listens, running, wait_until

tensors = pytest.importorskip("tensorflow_ckpt_ops.mlserver._tensors", exc_type=ImportError)
COMMAND = [sys.executable, "-m", "tensorflow_ckpt_ops.mlserver"]
PORT, INPUTS = 8080, versions.batch(0, 40)[0]


def described(name, tensor):
    values = np.asarray(tensor)
    is_text = values.dtype.kind in "OU"
    data = (values.astype(str) if is_text else values).ravel().tolist()
    datatype = "BYTES" if is_text else values.dtype.name.upper().replace("FLOAT", "FP")
    return {"name": name, "shape": values.shape, "datatype": datatype, "data": data}


def infer(**changed):
    inputs = [described(name, tensor) | changed.get(name, {}) for name, tensor in INPUTS.items()]
    status, text = fetch(PORT, "/v2/models/shop/infer", {"inputs": inputs})
    return status, json.loads(text)


def served_version():
    return infer()[1]["parameters"]["version"]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    directory, model = tmp_path_factory.mktemp("served") / "shop", versions.shop()
    ckpt.publish(versions.train(model, 0), directory)
    options = ["--import", "support.versions", "--interval", 0.02]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    with running(*COMMAND, directory, *options, env=environment) as process:
        wait_until(lambda: fetch(PORT, "/v2/models/shop/ready")[0] == 200, process)
        yield SimpleNamespace(directory=directory, model=model)
        process.terminate()
        assert process.wait(60) == 0


def test_no_answer_fails_or_mixes_versions(shop):
    expected, answers, done = {1: shop.model(INPUTS)}, [], threading.Event()

    def ask():
        while not done.is_set():
            answers.append(infer())

    def await_version(number):
        wait_until(lambda: answers and answers[-1][1]["parameters"]["version"] == number)

    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(ask) for _ in range(3)]
        try:
            await_version(1)
            for number in range(2, 10):
                expected[number] = versions.train(shop.model, 0, size=40)(INPUTS)
                await_version(ckpt.publish(shop.model, shop.directory))
                if number % 4 == 0:
                    ckpt.rollback(shop.directory, number - 2)
                    await_version(number - 2)
        finally:
            done.set()
        for caller in callers:
            caller.result()
    assert {status for status, _ in answers} == {200}
    for _, answer in answers:
        (output,) = answer["outputs"]
        found = np.reshape(output["data"], output["shape"])
        np.testing.assert_allclose(found, expected[answer["parameters"]["version"]], atol=1e-5)


def test_stats_are_metrics(shop):
    def metrics():
        text = fetch(PORT + 2, "/metrics")[1]
        found = re.findall(r'(?m)^ckpt_(\w+?)(?:_total)?\{model_name="shop".*\} (.*)', text)
        return {name: float(value) for name, value in found}

    before, version, after = metrics(), served_version(), metrics()
    assert after.keys() == ckpt.stats(shop.model).keys()
    assert (after["version"], after["rows"]) == (version, ckpt.stats(shop.model)["rows"])
    assert after["lookups"] - before["lookups"] == 3 * 40


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"data": [400] * 40}, "400"),
        ({"data": [1.5] * 40}, "no INT64"),
        ({"data": [2**70] * 40}, "no INT64"),
        ({"data": [None] * 40}, "no INT64"),
        ({"data": [None] * 40, "datatype": "FP32"}, "no FP32"),
        ({"data": [1]}, "shape"),
        ({"name": "thing"}, "looks for 'item'"),
        ({"name": "user"}, "name of its own"),
        ({"datatype": "BYTES"}, "no BYTES"),
        ({"datatype": "BYTES", "data": ["1"] * 40}, "string"),
    ],
    ids=lambda changed: str(changed)[:16],
)
@pytest.mark.usefixtures("shop")
def test_a_bad_request_is_refused(changed, cause):
    status, answer = infer(item=changed)
    assert status == 400
    assert cause in answer["error"]
    assert not re.search(r'File "|x1b|\x1b', answer["error"])
    assert infer()[0] == 200


@pytest.mark.usefixtures("shop")
def test_an_output_that_the_model_lacks_is_refused():
    inputs = [described(name, tensor) for name, tensor in INPUTS.items()]
    request = {"inputs": inputs, "outputs": [{"name": "click"}]}
    status, text = fetch(PORT, "/v2/models/shop/infer", request)
    assert (status, "'click', but ['output']" in text) == (400, True)


@pytest.mark.usefixtures("shop")
def test_it_listens_on_loopback_alone():
    ours, addresses = [PORT, PORT + 1, PORT + 2], set()
    assert all(map(listens, ours))
    for table in ("tcp", "tcp6"):
        with open(f"/proc/net/{table}") as sockets:
            found = re.findall(r"(\w+):(\w{4}) 0+:0000 0A", sockets.read())
        addresses |= {address[-8:] for address, port in found if int(port, 16) in ours}
    assert addresses == {"0100007F"}


@pytest.mark.parametrize("cause", ["no version", "ckpt.publish", "--import", "in use"])
def test_a_mistake_ends_it_with_the_cause(shop, tmp_path, cause):
    (file := tmp_path / "m.keras").touch()
    given = {"no version": tmp_path, "ckpt.publish": file}.get(cause, shop.directory)
    port = PORT - 1 if cause == "in use" else 9090
    command = [*COMMAND, given, f"--port={port}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert cause in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("kind", ["one", "dict of one", "named list", "list"])
def test_a_request_takes_the_structure_of_the_models_inputs(kind):
    from mlserver.types import RequestInput

    a, b = keras.Input([1], name="a"), keras.Input([1], name="b")
    model, request, expected = {
        "one": lambda: (keras.Model(a, 2 * a), {"x": 3}, 6),
        "dict of one": lambda: (keras.Model({"a": a}, 2 * a), {"a": 3}, 6),
        "named list": lambda: (keras.Model([b, a], a - b), {"a": 3, "b": 1}, 2),
        "list": lambda: (keras.Model([b, a], a - b), {"1": 3, "0": 1}, 2),
    }[kind]()
    given = [RequestInput(**described(name, np.float32([[x]]))) for name, x in request.items()]
    assert model(tensors.inputs_of(given, model)) == expected


@pytest.mark.parametrize("kind", ["sequential", "one", "dict", "list", "nested outputs"])
def test_the_metadata_describes_a_request_and_its_answer(kind):
    a, b = keras.Input([3], dtype="int64", name="a"), keras.Input([None], dtype="string", name="b")
    items = keras.layers.Embedding(5, 2, dtype="mixed_bfloat16", name="items")
    model, expected = {
        "sequential": lambda: (keras.Sequential([a, items]), "a INT64 output FP32"),
        "one": lambda: (keras.Model(a, items(a)), "a INT64 output FP32"),
        "dict": lambda: (keras.Model({"a": a}, {"y": items(a)}), "a INT64 y FP32"),
        "list": lambda: (
            keras.Model([b, a], [items(a), keras.layers.Hashing(4, name="bin")(b)]),
            "b BYTES a INT64 items FP32 bin INT64",
        ),
        "nested outputs": lambda: (
            keras.Model(a, {"y": [items(a), a > 1]}),
            "a INT64 y.0 FP32 y.1 BOOL",
        ),
    }[kind]()
    inputs, outputs = tensors.metadata_of(model)
    assert " ".join(f"{each.name} {each.datatype}" for each in inputs + outputs) == expected

    def request(each):
        values = np.full(np.abs(each.shape), "x" if each.datatype == "BYTES" else 1)
        return tensors.RequestInput(**described(each.name, values))

    answer = tensors.outputs_of(model(tensors.inputs_of([*map(request, inputs)], model)), model)
    assert [(o.name, o.datatype, o.shape) for o in answer] == [
        (o.name, o.datatype, np.abs(o.shape).tolist()) for o in outputs
    ]


def test_it_gives_the_metadata_of_the_current_version_and_ends_quietly_at_ctrl_c(tmp_path):
    def publish(width):
        ids = keras.Input([], dtype="int64", name="ids")
        ckpt.publish(keras.Sequential([ids, keras.layers.Embedding(9, width)]), tmp_path / "m")

    def shapes():
        metadata = json.loads(fetch(9090, "/v2/models/m")[1])
        return {each["name"]: each["shape"] for each in metadata["inputs"] + metadata["outputs"]}

    publish(2)
    log = tmp_path / "log"
    command = [*COMMAND, tmp_path / "m", "--port=9090", "--interval=0.02"]
    with log.open("w") as errors, running(*command, stderr=errors) as process:
        wait_until(lambda: fetch(9090, "/v2/models/m/ready")[0] == 200, process)
        assert shapes() == {"ids": [-1], "output": [-1, 2]}
        publish(3)
        wait_until(lambda: shapes() == {"ids": [-1], "output": [-1, 3]}, process)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert "Traceback" not in log.read_text()


def test_working_out_the_metadata_does_not_hold_up_other_requests(tmp_path, monkeypatch):
    from mlserver.settings import ModelSettings

    from tensorflow_ckpt_ops.mlserver import Runtime

    ids, threads = keras.Input([], dtype="int64", name="ids"), set()
    ckpt.publish(keras.Sequential([ids, keras.layers.Embedding(9, 2)]), tmp_path / "m")
    parameters = {"uri": str(tmp_path / "m")}
    runtime = Runtime(ModelSettings(name="m", implementation=Runtime, parameters=parameters))

    def output_spec(model, inputs):
        threads.add(threading.current_thread())
        return model.outputs[0]

    async def ask():
        runtime.ready = await runtime.load()
        monkeypatch.setattr(keras.Sequential, "compute_output_spec", output_spec)
        await runtime.metadata()
        await runtime.unload()

    asyncio.run(ask())
    assert len(threads) == 1
    assert threading.current_thread() not in threads


def test_a_subclassed_model_declares_no_tensors():
    class Doubling(keras.Model):
        def call(self, x):
            return 2 * x

    (model := Doubling())(tf.ones([1]))
    assert tensors.metadata_of(model) == ([], [])


def test_values_may_be_nested():
    given = tensors.RequestInput(name="x", shape=[2, 1], datatype="INT8", data=[[1], [2]])
    assert tensors.inputs_of([given], keras.Sequential()).numpy().tolist() == [[1], [2]]


def test_outputs_keep_their_names_shapes_and_text():
    result = {"top": (tf.ones([], tf.bfloat16), tf.constant([["é", ""]])), "none": None}
    assert [
        (o.name, o.shape, o.datatype, o.data.root) for o in tensors.outputs_of(result, None)
    ] == [
        ("top.0", [], "FP32", [1.0]),
        ("top.1", [1, 2], "BYTES", ["é".encode(), b""]),
    ]


def test_a_list_of_outputs_has_the_names_of_its_layers():
    x = keras.Input([1])
    model = keras.Model(x, [keras.layers.Dense(1, name=name)(x) for name in ("click", "buy")])
    assert [o.name for o in tensors.outputs_of(model(tf.ones([1, 1])), model)] == ["click", "buy"]
