"""Random training, publishing, killing, rolling back and following, beside a plain model."""

import copy
import gc

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.tenure import PlainTable
from tfckpt._versions import Directory

ITEMS, USERS, DIM = 3000, 3000, 4
TENURE = {"min_count": 2, "max_idle_steps": 60, "capacity": 700}


def item_model():
    ids = keras.Input([], dtype="int64")
    return keras.Model(ids, keras.layers.Dense(DIM)(keras.layers.Embedding(ITEMS, DIM)(ids)))


def optimizer():
    return keras.optimizers.AdamW(0.05, 0.1, beta_1=0.1, epsilon=1e-2)


class Life:
    """The loss is linear, so the gradient of each row is the target of its example."""

    def __init__(self, seed):
        keras.utils.set_random_seed(seed)
        inputs = [keras.Input([], dtype="int64") for _ in range(2)]
        with ckpt.on_disk():
            users = ckpt.layers.TrainableEmbedding(
                optimizer=keras.optimizers.Adagrad(0.5), dim=DIM, name="users", **TENURE
            )
            self.model = keras.Model(inputs, [users(inputs[0]), item_model()(inputs[1])])
        self.model.compile(optimizer())
        self.model.optimizer.build(self.model.trainable_variables)
        self.users = PlainTable(users.embedding.lookup(range(USERS)).numpy(), **TENURE)
        self.items, self.optimizer = item_model(), optimizer()
        self.items.set_weights(self.model.layers[-1].get_weights())
        self.optimizer.build(self.items.trainable_variables)

    def train(self, rng, size):
        keys = [(count * rng.random(size) ** 3).astype("int64") for count in (USERS, ITEMS)]
        targets = np.float32(rng.normal(size=(size, DIM)))
        for model, optimizer, inputs in [
            (self.model, self.model.optimizer, keys),
            (self.items, self.optimizer, keys[1]),
        ]:
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.add_n(tf.nest.flatten(model(inputs))) * targets)
            gradients = tape.gradient(loss, model.trainable_variables)
            dense = model is self.items
            optimizer.apply([*map(tf.convert_to_tensor, gradients)] if dense else gradients)
        self.users.step(keys[0], targets)

    def remove(self, keys):
        self.model.get_layer("users").embedding.remove(keys)
        self.users.remove(keys)

    def plain_state(self):
        numbers = [each.numpy() for each in self.items.weights + self.optimizer.variables]
        return copy.deepcopy(self.users), numbers, self.answers()

    def resume(self, directory, state):
        self.model = None
        gc.collect()
        self.model, self.users = ckpt.load_model(directory), copy.deepcopy(state[0])
        for variable, value in zip(
            self.items.weights + self.optimizer.variables, state[1], strict=True
        ):
            variable.assign(value)

    def answers(self):
        return self.users.rows.copy(), self.items(np.arange(ITEMS)).numpy()


def assert_gives(model, answers):
    for found, expected in zip(model([np.arange(USERS), np.arange(ITEMS)]), answers, strict=True):
        np.testing.assert_allclose(found, expected, 1e-3, 1e-4)


def publish_and_die(model, directory, rng):
    """Leaves some of a version's files, whole or cut, as a kill before its commit does."""
    before = set(directory.rglob("*"))
    ckpt.publish(model, directory, keep=None)
    for path in sorted(set(directory.rglob("*")) - before):
        if path.parent == directory or rng.random() < 0.3:
            path.unlink()
        elif rng.random() < 0.3:
            path.write_bytes(path.read_bytes()[:50])


@pytest.mark.parametrize("seed", range(3))
def test_every_version_agrees(seed, tmp_path):
    rng, life, directory = np.random.default_rng(seed), Life(seed), tmp_path / "v"
    life.train(rng, 5000)
    states = {ckpt.publish(life.model, directory): life.plain_state()}
    with ckpt.follow(directory, None) as live:
        for _ in range(70):
            for _ in range(rng.integers(3)):
                life.train(rng, rng.choice([4, 30, 1000], p=[0.6, 0.37, 0.03]))
            life.remove(rng.integers(100, size=rng.integers(3)))
            fate = rng.choice(["publish", "kill", "rollback"], p=[0.88, 0.07, 0.05])
            if fate == "publish":
                number = ckpt.publish(life.model, directory, keep=3)
                assert number == max(states) + 1
                states[number] = life.plain_state()
            elif fate == "kill":
                publish_and_die(life.model, directory, rng)
            else:
                ckpt.rollback(directory, rng.choice(Directory.at(str(directory)).numbers))
            current = Directory.at(str(directory)).current
            if fate != "publish":
                life.resume(directory, states[current])
            assert (live.refresh(), live.last_error) == (current, None)
            assert_gives(live, states[current][2])
            assert ckpt.stats(live)["rows"] == len(states[current][0].ages) + ITEMS
    assert_gives(life.model, life.answers())
