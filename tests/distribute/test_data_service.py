"""tf.data service, with real processes on 127.0.0.1."""

import contextlib
import re
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.environment import ROOT, free_port, holds_on
from support.manual import shell_commands
from support.values import assert_same
from support.writers import write_v2

service = tf.data.experimental.service
ROWS = 3000


@contextlib.contextmanager
def server(*arguments):
    command = [sys.executable, "-m", "tensorflow_ckpt_ops.data_service", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def cluster():
    with server("dispatcher") as dispatcher:
        address = "127.0.0.1:" + dispatcher.stdout.readline().split()[-1]
        arguments = ("worker", "--dispatcher", address, "--host=127.0.0.1", "--heartbeat-ms=100")
        with server(*arguments, f"--port={free_port()}") as first, server(*arguments) as second:
            assert first.stdout.readline() == second.stdout.readline() == "worker ready\n"
            yield f"grpc://{address}", [first, second]


@pytest.fixture
def path(tmp_path):
    ids = np.arange(ROWS)
    return write_v2(tmp_path / "c", {"ids": ids, "vectors": np.stack([ids, -ids], 1)})


def distributed(dataset, cluster, policy=service.ShardingPolicy.DYNAMIC):
    return dataset.apply(service.distribute(policy, cluster[0], max_outstanding_requests=2))


def test_the_manuals_commands(path):
    script = "\n".join(shell_commands(ROOT / "docs/streaming.md"))
    for port in ("5050", "5051"):
        script = script.replace(port, str(free_port()))
    dispatcher, worker = (line.split() for line in re.findall(r"\.data_service (.*)", script))
    with server(*dispatcher), server(*worker):
        address = worker[worker.index("--dispatcher") + 1]
        rows = distributed(ckpt.CheckpointDataset(path, "ids", 100), [f"grpc://{address}"])
        assert sorted(np.concatenate(list(rows))) == [*range(ROWS)]


@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
def test_each_row_exactly_once(cluster, path, shuffle):
    dataset = ckpt.CheckpointDataset(path, "ids", 7, shuffle=shuffle).repeat(2)
    assert sorted(np.concatenate(list(distributed(dataset, cluster)))) == sorted([*range(ROWS)] * 2)


def test_a_map_takes_our_resources_to_the_workers(cluster, path, tmp_path):
    (text := tmp_path / "ids.txt").write_text("".join(f"{i}\n" for i in range(ROWS)))
    reader = ckpt.CheckpointReader(path)
    tensor = reader["vectors"]
    initializers = [
        ckpt.CheckpointInitializer(path, "ids"),
        ckpt.TextFileInitializer(text, tf.int64, -2, tf.int64, -1),
        ckpt.DatasetInitializer(ckpt.CheckpointDataset(path, ("ids", "ids"), 100)),
    ]
    tables = [
        kind(source, -1)
        for kind in (ckpt.StaticHashTable, tf.lookup.StaticHashTable)
        for source in initializers
    ]
    vectors = ckpt.StaticHashTable(ckpt.CheckpointInitializer(reader, "ids", "vectors"), 0)

    def look_up(ids):
        name = tf.where(ids[0] < 0, "", "vectors")
        rows = [reader.tensor(name, tf.int64).gather(ids), tensor.gather(ids), vectors.lookup(ids)]
        return ids, tf.stack([table.lookup(ids) for table in tables] + [-row[:, 1] for row in rows])

    results = list(
        distributed(
            tf.data.Dataset.range(ROWS).batch(1000).map(look_up),
            cluster,
            service.ShardingPolicy.OFF,
        )
    )
    assert len(results) == 6
    for ids, found in results:
        assert_same(found, np.tile(ids, (9, 1)))


def test_vector_values_stay_on_disk(cluster, path):
    vectors = ckpt.StaticHashTable(ckpt.CheckpointInitializer(path, "ids", "vectors"), 0)
    elements = iter(distributed(tf.data.Dataset.range(ROWS).map(vectors.lookup).repeat(), cluster))
    first, second = next(elements)
    assert first == -second
    assert any(holds_on(path, worker.pid) for worker in cluster[1])


@pytest.mark.parametrize("values", [None, "vectors"])
def test_a_packed_table(values, cluster, path, tmp_path):
    ckpt.pack(ckpt.CheckpointInitializer(path, "ids", values), packed := tmp_path / "packed")
    table = ckpt.load_table(packed, -1)
    pairs = tf.data.Dataset.range(ROWS).map(lambda key: (key, table.lookup(key)))
    elements = iter(distributed(pairs.repeat(), cluster))
    key, value = next(elements)
    assert value.numpy().tolist() == table.lookup(key).numpy().tolist() != -1
    # A small table of scalars travels in the graph, so that a worker needs no file for it.
    assert any(holds_on(packed, worker.pid) for worker in cluster[1]) == bool(values)


def test_workers_refuse_a_replaced_checkpoint(cluster, path):
    dataset = ckpt.CheckpointDataset(path, "ids")
    write_v2(path, {"ids": -np.arange(ROWS)})
    with pytest.raises(tf.errors.OpError, match="is different from"):
        list(distributed(dataset, cluster))


def test_a_killed_worker_loses_rows_but_repeats_none(cluster, path):
    """Last, since it leaves the cluster a worker short."""
    elements = iter(distributed(ckpt.CheckpointDataset(path, "ids", shuffle=True), cluster))
    rows = [int(next(elements)) for _ in range(500)]
    killed = cluster[1][0]
    killed.kill()
    killed.wait()
    # The job ends only once a worker is back at the same address.
    with server(*killed.args[3:]):
        rows += map(int, elements)
    assert ROWS * 0.8 < len(rows) == len(set(rows)) <= ROWS
