"""From a trained Keras model to a fine-tuned, reloaded and exported one, beside stock Keras.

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

ITEMS, WIDTH = 2_000_000, 128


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


def train(path: str) -> None:
    layers = [keras.layers.Embedding(ITEMS, WIDTH, name="items"), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input([], dtype="int64"), *layers])
    model.compile(keras.optimizers.SGD(0.5), "mse")
    model.fit(np.arange(256), np.ones(256), verbose=0)
    model.save(path)


def both(step: str, ours: Callable[[], Any], stock: Callable[[], Any]) -> tuple[Any, Any]:
    print(step)
    return measure("ours", ours), measure("stock", stock)


def tell_the_story(folder: Path) -> None:
    print(f"Stock Keras trains and saves a model with a {ITEMS * WIDTH * 4 / 1e9:.1f} GB embedding")
    train(path := str(folder / "trained.keras"))
    ids = np.random.default_rng(0).integers(ITEMS, size=20_000)

    def predicted(model: keras.Model) -> keras.Model:
        model(ids[:8])
        return model

    live, stock_live = both(
        "1. Open it, and predict",
        lambda: predicted(ckpt.load_model(path)),
        lambda: predicted(keras.models.load_model(path)),
    )

    def fine_tuned(model: keras.Model) -> keras.Model:
        # Only the rows train, so that a delta is the whole change.
        model.layers[-1].trainable = False
        model.compile(keras.optimizers.SGD(0.5), "mse")
        model.fit(ids, np.zeros(len(ids)), batch_size=1000, shuffle=False, verbose=0)
        return model

    tuned, stock_tuned = both(
        "2. Open it again, and fine-tune it on 20,000 clicks",
        lambda: fine_tuned(ckpt.load_model(path)),
        lambda: fine_tuned(keras.models.load_model(path)),
    )
    delta, weights = folder / "delta", folder / "tuned.weights.h5"
    both(
        "3. Save what changed",
        lambda: tuned.get_layer("items").embedding.save(delta),
        lambda: stock_tuned.save_weights(weights),
    )
    both(
        "4. Reload that into the live model",
        lambda: live.get_layer("items").reload(delta),
        lambda: stock_live.load_weights(weights),
    )
    both(
        "5. Export it for a server without this package",
        lambda: ckpt.export_stock(live, folder / "ours", mapped_at=folder / "ours"),
        lambda: stock_live.export(folder / "stock", verbose=False),
    )
    exports = both(
        "6. Load the export",
        lambda: tf.saved_model.load(folder / "ours"),
        lambda: tf.saved_model.load(folder / "stock"),
    )
    np.testing.assert_allclose(*(export.serve(ids) for export in exports), atol=1e-5)
    print("Both exports predict the same.")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        try:
            compare_rows(sys.argv[1])
        except tf.errors.OpError as error:
            sys.exit(error.message)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            tell_the_story(Path(scratch))
