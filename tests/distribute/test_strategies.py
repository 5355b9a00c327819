"""Distribution strategies, each in a process of its own, and with servers on 127.0.0.1."""

import json
import subprocess
import sys

import pytest

from support.environment import free_port, run_python

WARM_START = """
import sys
import keras, numpy as np, tensorflow as tf
import tensorflow_ckpt_ops as ckpt
prefix, matrix = sys.argv[1], np.arange(40.0).reshape(10, 4)
old = [f"w{i}" for i in range(10)]
"""


def test_every_replica_is_warm_started(prefix):
    code = """
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
for scope in (strategy.scope, tf.init_scope):
    for make in (tf.Variable, keras.Variable):
        with strategy.scope():
            warm, assigned = make(tf.zeros([10, 4])), make(tf.zeros([10, 4]))
        with scope():
            ckpt.warm_start_embedding(prefix, "m", old, old[::-1], out=warm)
            ckpt.assign_variables(prefix, {"m": assigned})
        for variable, expected in [(warm, matrix[::-1]), (assigned, matrix)]:
            value = variable.value if make is keras.Variable else variable
            replicas = strategy.experimental_local_results(value)
            np.testing.assert_array_equal(replicas, [expected] * 2)
"""
    run_python(WARM_START + code, prefix)


SERVER = """
import json, sys
import tensorflow as tf
import tensorflow_ckpt_ops
tf.distribute.Server(json.loads(sys.argv[1]), sys.argv[2], 0, protocol="grpc").join()
"""


@pytest.fixture
def cluster():
    spec = json.dumps({job: [f"127.0.0.1:{free_port()}"] for job in ("chief", "worker", "ps")})
    servers = [
        subprocess.Popen([sys.executable, "-c", SERVER, spec, job]) for job in ("worker", "ps")
    ]
    yield spec
    for server in servers:
        server.kill()
        server.wait()


def test_parameter_servers(prefix, cluster):
    code = """
import json, os
resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
    tf.train.ClusterSpec(json.loads(sys.argv[2])), rpc_layer="grpc"
)
partitioner = tf.distribute.experimental.partitioners.FixedShardsPartitioner(3)
strategy = tf.distribute.ParameterServerStrategy(resolver, partitioner)
coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
with strategy.scope():
    warm, assigned = tf.Variable(tf.zeros([10, 4])), tf.Variable(tf.zeros([10, 4]))
    table = ckpt.StaticHashTable(ckpt.CheckpointInitializer(prefix, "words", "m"), 0)
    ckpt.warm_start_embedding(prefix, "m", old, old[::-1], out=warm)
    ckpt.assign_variables(prefix, {"m": assigned})
assert len(warm.variables) == 3 and type(table) is ckpt.StaticHashTable
np.testing.assert_array_equal([warm.numpy(), assigned.numpy()], [matrix[::-1], matrix])

@tf.function
def step(iterator):
    words, rows = next(iterator)
    return strategy.run(table.lookup, [words]), rows

def make():
    return ckpt.CheckpointDataset(prefix, "words", 5).map(lambda w: (w, table.lookup(w)))

iterator = iter(coordinator.create_per_worker_dataset(make))
for expected in np.split(matrix, 2):
    np.testing.assert_array_equal(coordinator.schedule(step, [iterator]).fetch(), [expected] * 2)
os._exit(0)
"""
    run_python(WARM_START + code, prefix, cluster)
