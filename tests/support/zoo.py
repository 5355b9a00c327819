"""Models as people write them, and stock Keras with dense gradients as their oracle."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

ROWS, DIM, LENGTH = 41, 6, 4
saveable = keras.saving.register_keras_serializable("zoo")


def as_sparse(ids):
    """With the odd ids left out."""
    places = tf.where(ids % 2 == 0)
    return tf.SparseTensor(places, tf.gather_nd(ids, places), tf.shape(ids, tf.int64))


def full_sparse(ids):
    return tf.RaggedTensor.from_tensor(ids).to_sparse()


def weights_of(ids):
    return ids.with_values(tf.cast(ids.values % 3 + 1, tf.float32))


def in_while_loop(w, ids):
    def add(column, total):
        return column + 1, total + tf.gather(w, ids[:, column])

    return tf.while_loop(lambda column, _: column < LENGTH, add, (1, tf.gather(w, ids[:, 0])))[1]


def in_cond(w, ids):
    return tf.cond(
        ids[0, 0] % 3 > 0, lambda: tf.gather(w, ids[:, 0]), lambda: tf.ones([len_of(ids), DIM])
    )


def len_of(ids):
    return tf.shape(ids)[0]


def with_head(product):
    return lambda w, ids: product(tf.gather(w, ids[:, 0]), w)[:, -DIM:]


READS = {
    "take": lambda w, ids: ops.take(w, ids - 9, axis=0),
    "take sparse": lambda w, ids: ops.take(w, as_sparse(ids), axis=0),
    "take ragged": lambda w, ids: ops.take(w, tf.RaggedTensor.from_tensor(ids), axis=0).to_tensor(),
    "gather": tf.gather,
    "gather value": lambda w, ids: tf.gather(w.value, ids),
    "gather cast": lambda w, ids: tf.cast(tf.gather(tf.cast(w, tf.float64), ids), tf.float32),
    "gather_nd": lambda w, ids: tf.gather_nd(w, ids[..., None]),
    "max_norm": lambda w, ids: tf.nn.embedding_lookup(w.value, ids, max_norm=0.5),
    "sparse": lambda w, ids: tf.nn.embedding_lookup_sparse(
        w.value, full_sparse(ids), weights_of(full_sparse(ids)), "sqrtn"
    ),
    "sparse clipped": lambda w, ids: tf.nn.embedding_lookup_sparse(
        w.value, full_sparse(ids), None, "sum", max_norm=0.5
    ),
    "safe sparse": lambda w, ids: tf.nn.safe_embedding_lookup_sparse(
        w.value, as_sparse(ids - 4), default_id=3
    ),
    "sparse matmul": lambda w, ids: ops.matmul(
        tf.sparse.from_dense(tf.one_hot(ids[:, 0], ROWS)), w
    ),
    "positions": lambda w, ids: tf.gather(w, ids) + w[:LENGTH] * w[-1],
    "function": lambda w, ids: tf.function(lambda ids: tf.gather(w, ids))(ids),
    "cond": in_cond,
    "while": in_while_loop,
    "matmul": with_head(lambda h, w: ops.matmul(h, ops.transpose(w))),
    "transpose_b": with_head(lambda h, w: tf.matmul(h, w, transpose_b=True)),
    "einsum": with_head(lambda h, w: ops.einsum("bd,vd->bv", h, w)),
    "normalised": with_head(lambda h, w: h @ ops.transpose(w / ops.norm(w, axis=1, keepdims=True))),
    "scaled first": lambda w, ids: tf.gather(w * 2, ids),
}
EVERY_ROW = {"matmul", "transpose_b", "einsum", "normalised", "tied", "regularized", "constrained"}
IN_MEMORY = {"scaled first"}


@saveable
class Reader(layers.Layer):
    def __init__(self, read, **kwargs):
        super().__init__(**kwargs)
        self.read = read

    def build(self, shape):
        self.w = self.add_weight(shape=(ROWS, DIM), initializer="glorot_normal", name="w")

    def compute_output_shape(self, shape):
        return shape[0], DIM

    def call(self, ids):
        rows = READS[self.read](self.w, tf.cast(ids, tf.int64))
        return tf.reshape(tf.reduce_mean(rows, 1) if rows.shape.rank == 3 else rows, [-1, DIM])

    def get_config(self):
        return super().get_config() | {"read": self.read}


@saveable
class Doubled(layers.Embedding):
    def call(self, ids):
        return 2 * super().call(ids)


def table(**options):
    return layers.Embedding(ROWS, DIM, "he_normal", **options)


LAYERS = {
    "stock": table,
    "twice": table,
    "masked": lambda: table(mask_zero=True),
    "called in build": table,
    "mixed": lambda: table(dtype="mixed_bfloat16"),
    "regularized": lambda: table(embeddings_regularizer=keras.regularizers.L1L2(1e-3, 1e-2)),
    "constrained": lambda: table(embeddings_constraint=keras.constraints.MaxNorm(1.0)),
    "subclass": lambda: Doubled(ROWS, DIM),
    "distributed": lambda: layers.TimeDistributed(table()),
    "tied": lambda: layers.ReversibleEmbedding(ROWS, DIM, embeddings_initializer="he_normal"),
    "untied": lambda: layers.ReversibleEmbedding(ROWS, DIM, tie_weights=False),
    "lora": lambda: table(lora_rank=2),
}
KINDS = [*LAYERS, *READS, "nested", "made in build"]


@saveable
class Net(keras.Model):
    def __init__(self, kind="stock", **kwargs):
        super().__init__(**kwargs)
        self.kind, self.head, self.mean = kind, layers.Dense(1), layers.GlobalAveragePooling1D()
        if kind == "nested":
            tower = keras.Sequential([table(), layers.GlobalAveragePooling1D()])
            self.towers = {"user": [tower], "item": [Reader("take")]}
        elif kind != "made in build":
            self.items = LAYERS[kind]() if kind in LAYERS else Reader(kind)

    def build(self, shape):
        if self.kind == "made in build":
            self.items = table()
        ids = np.zeros((2, LENGTH), "int32")
        self.call(
            tf.constant(ids)
            if self.kind == "called in build"
            else keras.Input([LENGTH], dtype="int32")
        )

    def call(self, ids):
        if self.kind == "nested":
            return self.head(self.towers["user"][0](ids) * self.towers["item"][0](ids))
        found = (
            self.items(ids[..., None])[:, :, 0] if self.kind == "distributed" else self.items(ids)
        )
        if self.kind in ("tied", "untied"):
            found = self.items(found, reverse=True)[..., :DIM]
        found = self.mean(found) if len(found.shape) == 3 else found
        return self.head(found + self.items(ids[:, 0]) if self.kind == "twice" else found)

    def get_config(self):
        return super().get_config() | {"kind": self.kind}


def data(count=24, seed=0):
    """Low ids are frequent, and the last rows are never touched."""
    rng = np.random.default_rng(seed)
    ids = ((ROWS - 5) * rng.random((count, LENGTH)) ** 2).astype("int32")
    return ids, rng.normal(size=(count, 1)).astype("float32")


def saved(path, kind="stock", optimizer="adam", trained=True, **options):
    keras.utils.set_random_seed(1)
    (model := Net(kind))(data()[0])
    model.compile(optimizer, "mse", **options)
    if trained:
        fit(with_dense_gradients(model), seed=9)
    else:
        model.optimizer.build(model.trainable_variables)
    model.save(path)
    return path


def with_dense_gradients(model):
    optimizer = model.optimizer

    def apply(gradients, variables=None):
        dense = [None if each is None else tf.convert_to_tensor(each) for each in gradients]
        return type(optimizer).apply(optimizer, dense, variables)

    vars(optimizer)["apply"] = apply
    return model


def oracle(path):
    return with_dense_gradients(keras.models.load_model(path))


def fit(model, seed=0, epochs=1, **options):
    options = {"batch_size": 4, "shuffle": False, "verbose": 0} | options
    return model.fit(*data(seed=seed), epochs=epochs, **options).history["loss"]


def state_of(model):
    optimizer = getattr(model, "optimizer", None)
    return [
        np.asarray(each.numpy(), float)
        for each in model.weights + getattr(optimizer, "variables", [])
    ]


def assert_same_state(model, expected, tolerance=2e-5):
    for found, wanted in zip(state_of(model), state_of(expected), strict=True):
        np.testing.assert_allclose(found, wanted, 10 * tolerance, tolerance)
