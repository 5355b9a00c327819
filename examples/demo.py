"""From tokens to a shipped model, on an embedding that is never loaded.

With a checkpoint's path as its argument, it reads rows of that checkpoint's largest tensor.
"""

import shutil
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

TOKENS, WIDTH = 2_000_000, 128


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


def write_inputs(directory: Path) -> tuple[str, str]:
    """An embedding in which a token's first number tells its class."""
    words = tf.strings.join(["token", tf.strings.as_string(tf.range(TOKENS))])
    vectors = tf.Variable(tf.random.uniform([TOKENS, WIDTH], -1, 1), name="embedding")
    variables = {
        "embedding": vectors,
        "words": tf.Variable(words),
        "labels": tf.Variable(vectors[:, 0] > 0),
    }
    tf.io.write_file(
        vocabulary := str(directory / "vocab.txt"), tf.strings.reduce_join(words, separator="\n")
    )
    return tf.train.Checkpoint(**variables).write(str(directory / "model")), vocabulary


def compare_tables(vocabulary: str) -> None:
    lines = (
        vocabulary,
        tf.string,
        tf.lookup.TextFileIndex.WHOLE_LINE,
        tf.int64,
        tf.lookup.TextFileIndex.LINE_NUMBER,
    )
    ours = measure("ours", lambda: ckpt.StaticHashTable(ckpt.TextFileInitializer(*lines), -1))
    stock = measure(
        "stock", lambda: tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(*lines), -1)
    )
    probes = tf.constant(["token42", "unheard of"])
    print(f"   {probes.numpy()} -> ours {ours.lookup(probes)}, stock {stock.lookup(probes)}")


def tell_the_story(directory: Path) -> None:
    print(
        f"1. Stock TensorFlow writes {TOKENS:,} tokens and their "
        f"{TOKENS * WIDTH * 4 / 1e9:.1f} GB embedding"
    )
    prefix, vocabulary = write_inputs(directory / "source")
    print("2. A table from token to row")
    compare_tables(vocabulary)
    print("3. Rows from disk")
    compare_rows(prefix)

    print("4. A tf.data pipeline, shuffled over all rows")
    examples = ckpt.CheckpointDataset(prefix, ("words", "labels"), batch_size=1024, shuffle=True)
    measure(f"{len(examples):,} batches", lambda: sum(1 for _ in examples))

    print("5. A Keras model on top, from raw tokens")
    embedding = ckpt.layers.CheckpointEmbedding(prefix, "embedding", vocabulary=vocabulary)
    model = keras.Sequential(
        [keras.Input([], dtype="string"), embedding, keras.layers.Dense(1, "sigmoid")]
    )
    model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy", metrics=["accuracy"])
    model.fit(examples.take(300), verbose=0, shuffle=False)
    print(
        f"   accuracy {model.evaluate(examples.take(20), verbose=0)[1]:.1%}, "
        f"with {model.count_params()} weights in memory"
    )

    print("6. Exported, its sources deleted, and reloaded")
    measure("export", lambda: model.export(directory / "exported", verbose=False))
    shutil.rmtree(directory / "source")
    served = measure("load", lambda: tf.saved_model.load(directory / "exported"))
    probes = tf.constant(["token1", "token1999999", "unheard of"])
    np.testing.assert_allclose(served.serve(probes), model(probes), rtol=1e-5)
    print(f"   It predicts the same: {served.serve(probes).numpy().ravel().round(3)}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        try:
            compare_rows(sys.argv[1])
        except tf.errors.OpError as error:
            sys.exit(error.message)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            tell_the_story(Path(scratch))
