"""Writes what a user could have stored with this release, into the new directory given.

Run it for each new format version, and never change a directory that is committed.
"""

import os
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt

# States and references hold absolute paths. This one exists in any process that writes it.
SOURCE = "ram://released/model"
VOCABULARY = "ram://released/vocab.txt"
TABLES = "ram://released/tables"
KEYS = ["x" * length for length in range(40)]
NUMBERS = np.arange(-20, 20) << 33


def write_sources():
    values = [tf.reshape(tf.range(24.0), [8, 3]), tf.constant(list("abcdefgh"))]
    tf.raw_ops.SaveV2(
        prefix=SOURCE, tensor_names=["m", "words"], shape_and_slices=["", ""], tensors=values
    )
    if not tf.io.gfile.exists(VOCABULARY):
        tf.io.write_file(VOCABULARY, "a\nb\nc\n")


def iterators():
    return tf.train.Checkpoint(
        **{
            name: iter(
                ckpt.CheckpointDataset(SOURCE, "words", shuffle=name == "shuffled").repeat(2)
            )
            for name in ("ordered", "shuffled")
        }
    )


def model(copy_on_save):
    tokens = keras.Input([None], dtype="string")
    ids = ckpt.layers.VocabularyLookup(VOCABULARY, copy_on_save=copy_on_save)(tokens)
    by_id = ckpt.layers.CheckpointEmbedding(SOURCE, "m", combiner="sum", copy_on_save=copy_on_save)(
        ids
    )
    by_token = ckpt.layers.CheckpointEmbedding(
        SOURCE, "m", keys="words", mask_zero=True, copy_on_save=copy_on_save
    )(tokens)
    return keras.Model(tokens, [by_id, keras.layers.GlobalAveragePooling1D()(by_token)])


def write_tables():
    """Keys of every length that the hash tells apart, and a delta over them."""
    rows = tf.reshape(tf.range(3.0 * len(KEYS)), [-1, 3])
    ckpt.pack(tf.lookup.KeyValueTensorInitializer(KEYS, rows), f"{TABLES}/strings", quantize="int4")
    ckpt.pack(
        tf.lookup.KeyValueTensorInitializer(NUMBERS, tf.range(len(NUMBERS))), f"{TABLES}/numbers"
    )
    table = trainable(f"{TABLES}/strings")
    table.apply_gradients(["x", "new"], tf.ones([2, 3]))
    table.remove([""])
    table.save(f"{TABLES}/delta")
    tf.train.Checkpoint(t=table).write(f"{TABLES}/state")
    table.apply_gradients(["x", "newer"], tf.ones([2, 3]))
    np.save("next_step.npy", table.lookup(["x", "new", "newer", ""]))


def write_loaded_models():
    """A model that load_model opened, as it is served and after a step of training."""
    lookup = keras.layers.StringLookup()
    lookup.adapt(["a", "a", "b"])
    rows = keras.layers.Embedding(3, 1, "ones", name="e")
    keras.Sequential([keras.Input([], dtype="string"), lookup, rows]).save("stock.keras")
    tf.io.gfile.copy("stock.keras", source := "ram://released/stock.keras")
    ckpt.load_model(source, "e").save("served.keras")
    tuned = ckpt.load_model(source, "e", trainable=keras.optimizers.SGD(0.25))
    tuned.compile("sgd", "mse")
    tuned.fit(tf.constant(["b"]), tf.zeros([1, 1]), verbose=0)
    tuned.save("tuned.keras")
    tuned.save_weights("tuned.weights.h5")


def tuned_layer():
    layer = ckpt.layers.TrainableEmbedding(
        ckpt.CheckpointReader(SOURCE)["m"], optimizer=keras.optimizers.Adam(0.5), seed=1
    )
    model = keras.Sequential(
        [keras.Input([], dtype="int64"), layer, keras.layers.Dense(1, kernel_initializer="ones")]
    )
    model.compile(keras.optimizers.Adam(0.125), "mse")
    return model


def tuned_stock(source):
    model = ckpt.load_model(source, "e", trainable=keras.optimizers.Adagrad(0.25))
    model.compile("adam", "mse")
    return model


def take_step(model):
    inputs = tf.constant(["b", "a"] if model.inputs[0].dtype == "string" else [2, 99])
    model.fit(inputs, tf.zeros([2, 1]), verbose=0, shuffle=False)
    return model(inputs).numpy()


def write_runs():
    """Models in training, in every kind of file, and what their next step gives."""
    Path("runs").mkdir()
    tf.io.gfile.copy("stock.keras", source := "ram://released/stock.keras", overwrite=True)
    (served := ckpt.load_model(source, "e")).export("runs/served", verbose=False)
    served.save_weights("runs/served.weights.h5")
    for name, model in [("layer", tuned_layer()), ("stock", tuned_stock(source))]:
        take_step(model)
        model.save(f"runs/{name}.keras"), model.save_weights(f"runs/{name}.weights.h5")
        tf.train.Checkpoint(model).write(f"runs/{name}")
        np.save(f"runs/{name}.npy", take_step(model))


def trainable(base):
    return ckpt.MutableEmbedding(base, optimizer="adam", initializer="normal", seed=5)


def blocks():
    return iter(ckpt.CheckpointDataset(SOURCE, "words", shuffle="blocks", seed=3))


def main(directory):
    directory.mkdir()
    os.chdir(directory)
    write_sources()
    for name, copy_on_save in [("copied", True), ("referenced", False)]:
        model(copy_on_save).save(f"{name}.keras")
        model(copy_on_save).export(name, verbose=False)

    state = iterators()
    for _ in range(3):
        next(state.ordered), next(state.shuffled)
    state.write("iterators")
    Path("shuffled_rest.txt").write_bytes(b"".join(word.numpy() for word in state.shuffled))

    queue, reader = tf.queue.FIFOQueue(1, tf.string), ckpt.CheckpointRecordReader("m")
    queue.enqueue(SOURCE)
    reader.read_up_to(queue, 3)
    tf.io.write_file("reader_state", reader.serialize_state())
    Path("blocks.txt").write_bytes(b"".join(word.numpy() for word in blocks()))
    write_loaded_models()
    write_runs()
    write_tables()
    for name in tf.io.gfile.listdir(TABLES):
        Path("tables").mkdir(exist_ok=True)
        tf.io.gfile.copy(f"{TABLES}/{name}", f"tables/{name}")
    ckpt.write_text_literal("literal.txt", np.float32([[1 / 3, -np.inf]]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
