"""Loads, trains, publishes and searches a subclassed model, beside stock Keras.

With a checkpoint's path as its argument, it reads rows of that checkpoint's largest tensor.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from benchmarks.measure import MemoryPeak

ROWS, WIDTH = 1_000_000, 128


def measure(label: str, job: Callable[[], Any]) -> Any:
    """Prints the job's time, and the peak of the private memory that it adds."""
    with MemoryPeak() as peak:
        start = time.perf_counter()
        result = job()
        seconds = time.perf_counter() - start
    print(f"   {label:<32}{seconds * 1000:9,.1f} ms {peak.bytes / 1e6:9,.0f} MB")
    return result


def compare_rows(path: str) -> None:
    reader = ckpt.CheckpointReader(path)
    specs = {name: reader.spec(name) for name in reader.names()}
    with_rows = [
        name
        for name, spec in specs.items()
        if spec.shape.rank and spec.shape[0] and spec.dtype != tf.variant
    ]
    if not with_rows:
        print(
            "   No tensor has rows. Whole tensors: "
            f"{ {name: reader.read(name).shape for name in specs} }"
        )
        return
    name = max(with_rows, key=lambda name: specs[name].shape.num_elements())
    print(
        f"   4,096 rows of {name!r}, {specs[name].dtype.name} {specs[name].shape}, in a tf.function"
    )
    ids = tf.random.uniform([4096], maxval=specs[name].shape[0], dtype=tf.int64)
    gather = tf.function(lambda table: tf.gather(table, ids))
    gather(reader[name])  # Traced before the clock starts.
    rows = measure("ours: open, then gather", lambda: gather(ckpt.CheckpointReader(path)[name]))

    def restore_then_gather() -> tuple[tf.Tensor, tf.Tensor]:
        whole = tf.constant(tf.train.load_checkpoint(path).get_tensor(name))
        return whole, tf.gather(whole, ids)

    try:
        _, expected = measure("stock: restore, then gather", restore_then_gather)
    except (tf.errors.OpError, ValueError, RuntimeError) as error:
        print(f"   stock cannot read it by this path: {str(error).splitlines()[0][:150]}")
    else:
        np.testing.assert_array_equal(rows, expected)
        print("   The rows are equal.")


@keras.saving.register_keras_serializable()
class Recommender(keras.Model):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.users = keras.layers.Embedding(ROWS, WIDTH)
        self.films = keras.layers.Embedding(ROWS, WIDTH)

    def call(self, pairs: Any) -> Any:
        return keras.ops.sum(self.users(pairs[:, 0]) * self.films(pairs[:, 1]), -1)


def both(step: str, ours: Callable[[], Any], stock: Callable[[], Any]) -> tuple[Any, Any]:
    print(step)
    return measure("ours", ours), measure("stock", stock)


def tell_the_story(folder: Path) -> None:
    print(f"Stock Keras saves a model with {2 * ROWS * WIDTH * 4 / 1e9:.1f} GB of embeddings")
    likes = np.random.default_rng(0).choice(ROWS, (20_000, 2), replace=False)
    (plain := Recommender())(likes[:8])
    plain.save(path := folder / "films.keras")
    del plain

    def predicted(model: Any) -> Any:
        model(likes[:8])
        return model

    model, stock = both(
        "1. Load it, and predict",
        lambda: predicted(ckpt.load_model(path)),
        lambda: predicted(keras.models.load_model(path)),
    )
    for each in (model, stock):
        each.compile(keras.optimizers.Adagrad(100.0), "mse")

    def train(each: keras.Model) -> None:
        each.fit(likes, np.ones(len(likes)), batch_size=1000, shuffle=False, verbose=0)

    both("2. Train it on 20,000 likes", lambda: train(model), lambda: train(stock))
    versions, saved = folder / "films", folder / "trained.keras"
    both("3. Publish it", lambda: ckpt.publish(model, versions), lambda: stock.save(saved))
    live = predicted(ckpt.follow(versions, interval=None))
    train(model), train(stock)
    both(
        "4. Train on, and publish the next version",
        lambda: ckpt.publish(model, versions),
        lambda: stock.save(saved),
    )
    _, stock_live = both(
        "5. Bring that version into a server, and predict",
        lambda: (live.refresh(), predicted(live)),
        lambda: predicted(keras.models.load_model(saved, compile=False)),
    )
    user, seen = likes[:1, 0], likes[:1, 1]

    def stock_search() -> tf.Tensor:
        scores = tf.linalg.matvec(stock_live.films.embeddings.value, stock_live.users(user)[0])
        return tf.math.top_k(tf.tensor_scatter_nd_update(scores, [seen], [-np.inf]), 10).indices

    with live, live.pinned() as served:
        for step in ("6. Search for a user's ten best unseen films, exactly", "7. Search again"):
            found = both(
                step,
                lambda: served.films.top_k(served.users(user)[0], 10, exclude=seen)[1],
                stock_search,
            )
    np.testing.assert_array_equal(*found)
    print("Both find the same films.")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        try:
            compare_rows(sys.argv[1])
        except tf.errors.OpError as error:
            sys.exit(error.message)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            tell_the_story(Path(scratch))
