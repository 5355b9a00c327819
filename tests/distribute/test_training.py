"""Training rows under tf.distribute, with real processes on 127.0.0.1."""

import contextlib
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from support.environment import ROOT, free_port, run_python

MODEL = """
import json, sys, keras, numpy as np, tensorflow as tf, tensorflow_ckpt_ops as ckpt
WORDS = np.array([b"", b"\\xff\\0", *(b"w" * n for n in range(1, 9))], object)
rng = np.random.default_rng(0)
tokens = tf.constant(WORDS[ids := rng.integers(len(WORDS), size=(32, 3))])
targets = rng.normal(size=(32, 2)).astype("f")
data = tf.data.Dataset.from_tensor_slices((tokens, targets)).batch(8)

def make(**options):
    return ckpt.layers.TrainableEmbedding(
        optimizer=keras.optimizers.Adagrad(0.3), dim=2, key_dtype=tf.string, combiner="mean",
        mask_token="w", **{"seed": 0} | options)

def show(embedding):
    print(json.dumps(embedding.lookup(WORDS).numpy().tolist()))

def step_of(layer, optimizer):
    def step(tokens, targets):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum((layer(tokens) - targets) ** 2) / 16
        optimizer.apply(tape.gradient(loss, layer.trainable_weights), layer.trainable_weights)
    return step
"""

MIRRORED = """
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2)
"""


def rows(printed):
    return [np.array(json.loads(line)) for line in printed.splitlines()]


@pytest.fixture(scope="module")
def alone():
    code = """
step = step_of(layer := make(), keras.optimizers.SGD())
for batch in data:
    step(*batch)
show(layer.embedding)
"""
    return rows(run_python(MODEL + code))[0]


def test_mirrored(alone):
    code = """
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
# Keras itself cannot feed strings to replicas.
numbered = tf.data.Dataset.from_tensor_slices((ids, targets)).batch(8)
words = keras.layers.Lambda(lambda ids: tf.gather(tf.constant(WORDS), ids))
for wrap in (lambda inner: inner, keras.optimizers.LossScaleOptimizer):
    with strategy.scope():
        model = keras.Sequential([keras.Input([3], dtype="int64"), words, layer := make()])
        model.compile(wrap(keras.optimizers.SGD()), "mse")
    model.fit(numbered, verbose=0, shuffle=False)
    show(layer.embedding)
"""
    plain, scaled = rows(run_python("import tensorflow as tf" + MIRRORED + MODEL + code))
    np.testing.assert_allclose([plain, scaled], [alone, alone], atol=1e-6)


@contextlib.contextmanager
def started(code, cluster, tasks, *arguments):
    with contextlib.ExitStack() as stack:
        processes = []
        for kind, index in tasks:
            config = json.dumps({"cluster": cluster, "task": {"type": kind, "index": index}})
            command = [sys.executable, "-c", code, *map(str, arguments)]
            process = subprocess.Popen(
                command, env=os.environ | {"TF_CONFIG": config}, stdout=subprocess.PIPE, text=True
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield processes


def addresses(count):
    return [f"127.0.0.1:{free_port()}" for _ in range(count)]


def test_multi_worker(alone):
    start = "import tensorflow as tf\nstrategy = tf.distribute.MultiWorkerMirroredStrategy()"
    code = """
with strategy.scope():
    step = step_of(layer := make(), keras.optimizers.SGD())
run = tf.function(lambda batch: strategy.run(step, batch))
for batch in strategy.experimental_distribute_dataset(data):
    run(batch)
show(layer.embedding)
with strategy.scope():
    show(make(seed=None).embedding)
"""
    with started(
        start + MODEL + code, {"worker": addresses(2)}, [("worker", 0), ("worker", 1)]
    ) as workers:
        first, second = (rows(worker.communicate(timeout=200)[0]) for worker in workers)
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first[0], alone, atol=1e-6)


def test_parameter_servers(alone, tmp_path):
    server = """
import tensorflow as tf, tensorflow_ckpt_ops
resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
tf.distribute.Server(resolver.cluster_spec(), resolver.task_type, resolver.task_id, "grpc").join()
"""
    start = """
import tensorflow as tf
resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
strategy = tf.distribute.ParameterServerStrategy(resolver)
"""
    code = """
servers = [f"/job:ps/task:{task}/device:CPU:0" for task in range(3)]
with strategy.scope():
    step = step_of(layer := make(devices=servers[:2]), optimizer := keras.optimizers.SGD())
    optimizer.build(layer.trainable_weights)
coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
run = tf.function(lambda *batch: strategy.run(step, batch))
for batch in data:
    coordinator.schedule(run, batch)
    coordinator.join()
show(embedding := layer.embedding)
assert all(part.added > 0 for part in embedding._store.counts())
assert ["job:ps" in handle.device for handle in embedding._store.handles] == [True, True]
show(ckpt.MutableEmbedding.load(embedding.save(sys.argv[1] + "/delta"), devices=servers))
state = tf.train.Checkpoint(rows=embedding).write(sys.argv[1] + "/state")
for devices in (servers, None):
    tf.train.Checkpoint(rows=(other := make(devices=devices).embedding)).read(state)
    assert other.size() == embedding.size()
    show(other)
"""
    cluster = {"chief": addresses(1), "worker": addresses(1), "ps": addresses(3)}
    with (
        started(server, cluster, [("worker", 0), *(("ps", task) for task in range(3))]),
        started(start + MODEL + code, cluster, [("chief", 0)], tmp_path) as (chief,),
    ):
        found = rows(chief.communicate(timeout=250)[0])
    np.testing.assert_allclose(found, [alone] * 4, atol=1e-6)


def test_a_loaded_model_trains_as_keras_does_on_two_devices(tmp_path):
    code = """
import sys, warnings, keras, numpy as np, tensorflow_ckpt_ops as ckpt
from keras import optimizers
sys.path.insert(0, sys.argv[2])
from support import zoo
warnings.simplefilter("ignore")
strategy, path = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), sys.argv[1]
for optimizer in [
    optimizers.AdamW(0.02, clipnorm=0.05),
    optimizers.LossScaleOptimizer(optimizers.Adagrad(0.1)),
    optimizers.Adamax(0.02, weight_decay=0.1, use_ema=True),
]:
    zoo.saved(path, "twice", optimizer)
    with strategy.scope():
        stock, model = zoo.oracle(path), ckpt.load_model(path, True)
    zoo.fit(stock), zoo.fit(model)
    zoo.assert_same_state(model, stock)

zoo.saved(path, "regularized", optimizers.Adamax(0.02))
with strategy.scope():
    model = ckpt.load_model(path, True, lazy=True)
zoo.fit(model), zoo.fit(alone := ckpt.load_model(path, True, lazy=True))
zoo.assert_same_state(model, alone)
own = optimizers.Nadam(0.02, global_clipnorm=0.1)
with strategy.scope():
    model = ckpt.load_model(path, True, trainable=own)
zoo.fit(model), zoo.fit(alone := ckpt.load_model(path, True, trainable=own))
zoo.assert_same_state(model, alone)

# Only the table is on the first device.
tf.config.set_soft_device_placement(False)
zoo.saved(path)
with tf.device("CPU:1"):
    stock, model = zoo.oracle(path), ckpt.load_model(path, True)
    zoo.fit(stock), zoo.fit(model)
    graph = tf.function(model).get_concrete_function(zoo.data()[0]).graph
zoo.assert_same_state(model, stock)
print(model.head.kernel.value.device[-5:], model.items.embeddings._store.handles[0].device[-5:])
print(*{op.device[-5:] for op in graph.get_operations() if op.type == "Ckpt>Track"})
"""
    found = run_python(
        "import tensorflow as tf" + MIRRORED + code, tmp_path / "m.keras", ROOT / "tests"
    )
    assert found == "CPU:1 CPU:0\nCPU:0\n"
