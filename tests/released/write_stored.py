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


def shop():
    """Ids under AdamW, whose idle rows move, beside keys that come and go."""
    keras.utils.set_random_seed(0)
    item, user = keras.Input([], dtype="int64"), keras.Input([], dtype="string")
    users = ckpt.layers.TrainableEmbedding(
        optimizer=ckpt.optimizers.RowwiseAdagrad(0.5),
        dim=4,
        key_dtype="string",
        min_count=2,
        capacity=3,
        seed=1,
        name="users",
    )
    with ckpt.on_disk():
        rows = keras.layers.Embedding(100, 4, name="items")(item) + users(user)
    model = keras.Model([item, user], keras.layers.Dense(1)(rows))
    model.compile(keras.optimizers.AdamW(0.125), "mse")
    model.optimizer.build(model.trainable_variables)
    return model


def shop_answers(model):
    return np.asarray(model([tf.range(8, dtype=tf.int64), tf.constant(list("abcdefgh"))]))


def shop_step(model, day):
    users = tf.constant(list("abcdefgh")[day : day + 3])
    model.train_on_batch([np.arange(day, day + 3), users], np.ones([3, 1]))
    return shop_answers(model)


def write_shop():
    """Three versions and a rollback, the last state in each other kind of file, and one step on."""
    Path("shop").mkdir()
    model, answers = shop(), []
    for day in range(3):
        answers.append(shop_step(model, day))
        ckpt.publish(model, "shop/versions")
    ckpt.rollback("shop/versions", 2)
    model.save("shop/model.keras"), model.save_weights("shop/model.weights.h5")
    tf.train.Checkpoint(model).write("shop/checkpoint")
    model.export("shop/exported", verbose=False)
    np.save("shop/answers.npy", [*answers, shop_step(model, 3), shop_step(model, 4)])


def points(count, seed):
    """By a generator whose stream NumPy never changes."""
    axes = np.random.RandomState(0).normal(size=(4, 16))
    return np.float32(np.random.RandomState(seed).normal(size=(count, 4)) @ axes)


def write_index():
    np.save(source := "points.npy", points(12_000, 1))
    ckpt.pack(ckpt.CheckpointReader(source).tensor(), "indexed", dtype="float16", index="l2")
    os.remove(source)


def copy_out(source, destination):
    if not tf.io.gfile.isdir(source):
        tf.io.gfile.copy(source, destination)
        return
    destination.mkdir()
    for name in tf.io.gfile.listdir(source):
        copy_out(f"{source}/{name}", destination / name)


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
    write_shop()
    write_index()
    write_tables()
    copy_out(TABLES, Path("tables"))
    ckpt.write_text_literal("literal.txt", np.float32([[1 / 3, -np.inf]]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
