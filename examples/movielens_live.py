"""A trainer replays MovieLens 100K by date, while a server in another process recommends films.

    python examples/movielens_live.py [FOLDER]

A film becomes recommendable once five users have liked it. movielens.py has the ratings' credit.
"""

import multiprocessing
import sys
import tempfile
import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from movielens import read_tables

import tensorflow_ckpt_ops as ckpt

MONTH = 30 * 86_400


@keras.saving.register_keras_serializable()
class Recommender(keras.Model):
    """It needs no list of users or films, since both tables take any key."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        options = {"optimizer": ckpt.optimizers.RowwiseAdagrad(0.2), "dim": 32}
        self.users = ckpt.layers.TrainableEmbedding(**options)
        self.films = ckpt.layers.TrainableEmbedding(**options, min_count=5)

    def call(self, users: Any) -> Any:
        return self.films.top_k(self.users(users), 10)[1]

    def train_step(self, pairs: Any) -> dict[str, Any]:
        with tf.GradientTape() as tape:
            scores = self.users(pairs[:, 0]) @ keras.ops.transpose(self.films(pairs[:, 1]))
            loss = -keras.ops.mean(keras.ops.diagonal(keras.ops.log_softmax(scores)))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}

    def build(self, shape: Any) -> None:
        self.users.build(shape), self.films.build(shape)


def serve(directory: str, served: Any, last: int) -> None:
    users, known, requests = np.arange(1, 944), set(), 0
    with ckpt.follow(directory, interval=0.05) as live:
        while served.value < last:
            version, films = live.version, set(live(users).numpy().ravel()) - {-1}
            requests += 1
            if version > served.value:
                new, known = films - known, known | films
                print(f"version {version}: {len(new)} films are recommended for the first time")
                served.value = version
        print(f"{requests} requests, {ckpt.stats(live)['failed_reloads']} failed reloads")


def main(folder: str) -> None:
    ratings = np.array(read_tables(folder)[0], float).astype("int64")
    liked = ratings[ratings[:, 2] >= 4]
    months = (liked[:, 3] - liked[:, 3].min()) // MONTH
    keras.utils.set_random_seed(0)
    (model := Recommender()).build([None])
    model.compile("sgd")

    processes, directory = multiprocessing.get_context("spawn"), tempfile.mkdtemp(dir=folder)
    served, last = processes.Value("i", 0), int(months.max()) + 1
    server = processes.Process(target=serve, args=(directory, served, last), daemon=True)
    for month in range(last):
        model.fit(liked[months == month, :2], batch_size=256, verbose=0)
        version = ckpt.publish(model, directory)
        if month == 0:
            server.start()
        # A real trainer would not wait. This shows each version.
        while served.value < version and server.is_alive():
            time.sleep(0.01)
    server.join()
    sys.exit(server.exitcode)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if len(sys.argv) > 1 else scratch)
