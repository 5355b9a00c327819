"""A table that several tf.distribute.Servers serve gives the results of one machine."""

import contextlib
import gc
import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support import versions, zoo
from support.environment import holds_on
from support.searching import METRICS, Subject, clustered, one_at_a_time
from support.servers import CountingProxy, ShareServer, wait_until


@pytest.fixture(scope="module")
def servers():
    started = [ShareServer() for _ in range(2)]
    try:
        for server in started:
            server.wait()
        yield started
    finally:
        for server in started:
            server.kill()


@pytest.fixture
def devices(servers):
    return [server.address for server in servers]


def packed(path, values, **options):
    keys = [f"k{n}" for n in range(len(values))]
    ckpt.pack(tf.lookup.KeyValueTensorInitializer(keys, values), path, **options)
    return keys


@pytest.mark.parametrize("rows", [1, 1001])
@pytest.mark.parametrize("options", [{}, {"dtype": tf.bfloat16}, {"quantize": "int4"}], ids=str)
def test_look_ups(devices, tmp_path, rng, rows, options):
    keys = packed(path := tmp_path / "t", rng.normal(size=(rows, 6)).astype("f"), **options)
    alone, shared = ckpt.load_table(path, 7), ckpt.load_table(path, 7, devices=devices)
    asked = tf.constant(rng.choice([*keys, "missing"], (50, 4)))
    for wanted in (asked, asked[:0], asked[0, 0]):
        np.testing.assert_array_equal(tf.function(shared.lookup)(wanted), alone.lookup(wanted))
    np.testing.assert_array_equal(shared.export()[1], alone.export()[1])


@pytest.mark.parametrize("metric", METRICS)
def test_search_with_every_filter(devices, tmp_path, rng, metric):
    values, queries = clustered(rng, 501, 8, 6)
    keys = packed(tmp_path / "t", values)
    subject = Subject(ckpt.load_table(tmp_path / "t", 0, devices=devices), keys, values)
    barred = [[*rng.choice(keys, 200), "missing"] for _ in queries]
    for filters in [
        {},
        {"exclude": barred},
        {"allow": keys[:3]},
        {"allow": rng.random(501) < 0.3, "exclude": barred},
        {"exclude": barred, "bias": rng.random(501, "f")} if metric == "dot" else {},
    ]:
        given = filters | ({"exclude": tf.ragged.constant(barred)} if "exclude" in filters else {})
        found = subject.searched.top_k(queries, 10, metric, **given)
        assert subject.compare(found, queries, 10, metric, **filters) == 1


def test_ties_go_to_the_same_rows(devices, tmp_path):
    packed(path := tmp_path / "t", np.ones((9, 2), "f"))
    alone, shared = ckpt.load_table(path, 0), ckpt.load_table(path, 0, devices=devices)
    np.testing.assert_array_equal(shared.top_k([1, 1], 7)[1], alone.top_k([1, 1], 7)[1])


def test_search_through_an_index(devices, tmp_path, rng):
    values, queries = clustered(rng, 30_000, 32)
    keys = packed(tmp_path / "t", values, index="l2")
    subject = Subject(ckpt.load_table(tmp_path / "t", 0, devices=devices), keys, values)
    found = one_at_a_time(subject.searched, queries, 10, "l2", recall=0.9)
    assert subject.compare(found, queries, 10, "l2") >= 0.88


def test_a_delta(devices, tmp_path, rng):
    keys = packed(tmp_path / "t", rng.normal(size=(100, 4)).astype("f"))
    trained = ckpt.MutableEmbedding(tmp_path / "t", optimizer="sgd")
    trained.assign(["k3", "k77", "new"], np.full((3, 4), 9, "f"))
    trained.remove(["k5"])
    delta, asked = trained.save(tmp_path / "d"), [*keys, "new"]
    alone, shared = ckpt.load_table(delta, 0), ckpt.load_table(delta, 0, devices=devices)
    np.testing.assert_array_equal(shared.lookup(asked), alone.lookup(asked))
    np.testing.assert_array_equal(*(table.top_k([1.0] * 4, 100)[1] for table in (shared, alone)))


def test_a_call_makes_one_round_trip_to_each_server(servers, tmp_path, rng):
    proxies = [CountingProxy(server.port) for server in servers]
    devices = [proxy.address for proxy in proxies]
    keys = packed(tmp_path / "t", rng.random((50_000, 16), "f"))
    table = ckpt.load_table(tmp_path / "t", 0, devices=devices)
    model = keras.Sequential([keras.Input([8], dtype="int64"), keras.layers.Embedding(50_000, 16)])
    model.save(tmp_path / "m.keras")
    served = ckpt.load_model(tmp_path / "m.keras", True, devices=devices)
    rows, ids = served.layers[0].embeddings, rng.integers(50_000, size=(5000, 8))
    bags = tf.sparse.from_dense(ids)
    for call in (
        lambda: table.lookup(keys),
        lambda: table.top_k(rng.random((300, 16), "f"), 5),
        lambda: served(ids),
        lambda: tf.nn.embedding_lookup_sparse(rows, bags, None),
    ):
        before = [proxy.calls for proxy in proxies]
        call()
        assert [proxy.calls - 1 for proxy in proxies] == before


def resident_bytes(path, process="self"):
    mappings = re.findall(
        rf"{re.escape(str(path))}.*\n(?:.*\n)*?Rss: +(\d+)",
        Path(f"/proc/{process}/smaps").read_text(),
    )
    return 1024 * sum(map(int, mappings))


def test_each_maps_only_its_share(servers, devices, tmp_path, rng):
    keys = packed(path := tmp_path / "t", values := rng.random((40_000, 512), "f"))
    table = ckpt.load_table(path, 0, devices=devices)
    for _ in range(3):
        np.testing.assert_array_equal(table.lookup(keys[::3]), values[::3])
        table.top_k(values[0], 3)
    for server in servers:
        assert 0.1 < resident_bytes(path, server.process.pid) / values.nbytes < 0.6
    assert resident_bytes(path) < 0.1 * values.nbytes
    del table
    gc.collect()
    wait_until(lambda: not any(holds_on(path, server.process.pid) for server in servers))


def test_a_reload_switches_all_shares_together(devices, tmp_path):
    keys = packed(path := tmp_path / "t", np.zeros((40, 2), "f"))
    table, seen = ckpt.load_table(path, -1, devices=devices), set()

    def ask():
        while 8 not in seen:
            (value,) = np.unique(table.lookup(keys))
            seen.add(value)

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(ask) for _ in range(2)]
        try:
            for number in range(1, 9):
                packed(path, np.full((40 + number, 2), number, "f"))
                table.reload()
        except BaseException:
            seen.add(8)
            raise
        for caller in callers:
            caller.result()
    assert len(seen) > 2


def test_a_server_that_is_down_is_named_and_comes_back(servers, devices, tmp_path, matrix):
    keys = packed(path := tmp_path / "t", matrix)
    packed(replaced := tmp_path / "u", matrix)
    table, stale = (ckpt.load_table(each, 0, devices=devices) for each in (path, replaced))
    servers[1].process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(1) as pool:
        under_way = pool.submit(table.top_k, matrix, 2)
        assert not wait([under_way], 0.5).done
        servers[1].kill()
        with pytest.raises(tf.errors.UnavailableError, match=devices[1]):
            under_way.result()
    for call in (
        lambda: table.lookup(keys),
        lambda: table.top_k(matrix, 2),
        table.reload,
        lambda: ckpt.load_table(path, 0, devices=devices),
    ):
        with pytest.raises(tf.errors.UnavailableError, match=devices[1]):
            call()
    packed(replaced, matrix + 1)
    servers[1].start(), servers[1].wait()

    def serves():
        with contextlib.suppress(tf.errors.UnavailableError):
            np.testing.assert_array_equal(table.lookup(keys), matrix)
            return True

    wait_until(serves)
    with pytest.raises(tf.errors.OpError, match=f"{devices[1]}.*fingerprint"):
        stale.lookup(keys)
    stale.reload()
    np.testing.assert_array_equal(stale.lookup(keys), matrix + 1)


def test_devices_are_named_as_in_a_cluster(devices, tmp_path, matrix, monkeypatch):
    keys = packed(path := tmp_path / "t", matrix)
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": {"ps": devices}}))
    table = ckpt.load_table(path, 0, devices=["/job:ps/task:0", "/job:ps/task:1"])
    np.testing.assert_array_equal(table.lookup(keys), matrix)
    for bad in ([], devices[0], ["/job:ps/task:2"], ["nowhere"]):
        with pytest.raises(ValueError, match="device|cluster"):
            ckpt.load_table(path, 0, devices=bad)


@pytest.mark.parametrize("kind", ["stock", "tied", "nested"])
def test_a_loaded_model_predicts_and_trains_as_keras_does(servers, devices, tmp_path, kind):
    zoo.saved(path := tmp_path / "m.keras", kind)
    stock, model = zoo.oracle(path), ckpt.load_model(path, True, devices=devices)
    np.testing.assert_allclose(model(zoo.data()[0]), stock(zoo.data()[0]), atol=1e-6)
    assert all(holds_on(path, server.process.pid) for server in servers)
    zoo.fit(stock), zoo.fit(model)
    zoo.assert_same_state(model, stock)


def test_following(servers, devices, tmp_path):
    model, directory = versions.train(versions.shop(), 1), tmp_path / "v"
    model.items.embeddings.assign(np.random.default_rng(0).random((400, 8), "f"))
    ckpt.publish(model, directory)
    with ckpt.follow(directory, None, devices=devices) as live:
        for seed in range(2, 22):
            ckpt.publish(versions.train(model, seed), directory, keep=2)
            assert live.refresh() == seed
            versions.assert_answers_as(live, model)
        assert all(holds_on(directory, server.process.pid) for server in servers)
    wait_until(lambda: not any(holds_on(directory, server.process.pid) for server in servers))
    with ckpt.follow(directory, None, devices=devices) as live:
        servers[1].kill()
        with pytest.raises(tf.errors.UnavailableError, match=devices[1]):
            live(versions.EVERYONE)
        servers[1].start(), servers[1].wait()
