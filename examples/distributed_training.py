"""Trains on two worker processes, each of which reads only its shard of one checkpoint.

    python examples/distributed_training.py

On real machines, run `train` on each with its own TF_CONFIG, and the checkpoint at the same path.
Here the workers run in a network of their own, since they listen on every address.
"""

import json
import multiprocessing
import os
import socket
import sys
import tempfile

import loopback
import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt

ROWS, BATCH, WORKERS = 8192, 128, 2
TRUE_WEIGHTS = np.float32([2, -3, 0.5])


def train(prefix: str, config: dict[str, object]) -> None:
    os.environ["TF_CONFIG"] = json.dumps(config)
    strategy = tf.distribute.MultiWorkerMirroredStrategy()

    def shard_for(context: tf.distribute.InputContext) -> tf.data.Dataset:
        return ckpt.CheckpointDataset(
            prefix,
            ("row", "x", "y"),
            context.get_per_replica_batch_size(BATCH),
            drop_remainder=True,
            shuffle=True,
            num_shards=context.num_input_pipelines,
            shard_index=context.input_pipeline_id,
        )

    with strategy.scope():
        weights = tf.Variable(tf.zeros(3), aggregation=tf.VariableAggregation.MEAN)

    def step(row: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((tf.linalg.matvec(x, weights) - y) ** 2)
        weights.assign_sub(0.1 * tape.gradient(loss, weights))
        return row

    run_step = tf.function(lambda batch: strategy.run(step, batch))
    rows = np.concatenate(
        [run_step(batch) for batch in strategy.distribute_datasets_from_function(shard_for)]
    )
    worker, learned = (
        strategy.cluster_resolver.task_id,
        [round(weight, 2) for weight in weights.numpy().tolist()],
    )
    sys.stdout.write(
        f"worker {worker} read {len(set(rows))} rows, {rows.min()} "
        f"to {rows.max()}, and learned {learned}\n"
    )


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def main() -> int:
    x = np.random.default_rng(0).normal(size=(ROWS, 3)).astype(np.float32)
    columns = {"row": np.arange(ROWS), "x": x, "y": x @ TRUE_WEIGHTS}
    cluster = {"worker": [free_address() for _ in range(WORKERS)]}
    with tempfile.TemporaryDirectory() as directory:
        prefix = tf.train.Checkpoint(
            **{name: tf.Variable(value) for name, value in columns.items()}
        ).write(f"{directory}/data")
        configs = [
            {"cluster": cluster, "task": {"type": "worker", "index": i}} for i in range(WORKERS)
        ]
        spawn = multiprocessing.get_context("spawn")
        workers = [
            spawn.Process(target=train, args=(prefix, config), daemon=True) for config in configs
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(120)
        return int(any(worker.exitcode != 0 for worker in workers))


if __name__ == "__main__":
    loopback.enter()
    sys.exit(main())
