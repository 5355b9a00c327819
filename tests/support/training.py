"""A dense NumPy reference for sparse training, and models that can be checked against it."""

import keras
import numpy as np

OPTIMIZERS = {
    "sgd": lambda: keras.optimizers.SGD(0.1),
    "momentum": lambda: keras.optimizers.SGD(0.1, 0.9),
    "nesterov": lambda: keras.optimizers.SGD(0.1, 0.8, nesterov=True),
    "adagrad": lambda: keras.optimizers.Adagrad(0.3, 0.2, 1e-3),
    "adam": lambda: keras.optimizers.Adam(keras.optimizers.schedules.ExponentialDecay(0.1, 2, 0.5)),
    "amsgrad": lambda: keras.optimizers.Adam(0.05, 0.7, 0.5, amsgrad=True),
}


class Reference:
    """Every row of a small table, in float64. Only the rows that a step touches change."""

    def __init__(self, kind, rows):
        self.kind, self.steps, self.rows = kind, 0, np.array(rows, float)
        self.state = np.zeros((3, *self.rows.shape))
        self.reset(slice(None))

    def reset(self, ids):
        self.state[:, ids] = 0.2 if self.kind == "adagrad" else 0

    def apply(self, ids, gradients):
        summed = np.zeros_like(self.rows)
        np.add.at(summed, ids, gradients)
        ids = np.unique(ids)
        g, (a, b, c) = summed[ids], self.state[:, ids]
        self.steps += 1
        if self.kind == "sgd":
            change = -0.1 * g
        elif self.kind == "momentum":
            change = a = 0.9 * a - 0.1 * g
        elif self.kind == "nesterov":
            a = 0.8 * a - 0.1 * g
            change = 0.8 * a - 0.1 * g
        elif self.kind == "adagrad":
            a = a + g * g
            change = -0.3 * g / np.sqrt(a + 1e-3)
        else:
            plain = self.kind == "adam"
            rate, first, second = (
                (0.1 * 0.5 ** ((self.steps - 1) / 2), 0.9, 0.999) if plain else (0.05, 0.7, 0.5)
            )
            a, b = a + (g - a) * (1 - first), b + (g * g - b) * (1 - second)
            c = b if plain else np.maximum(b, c)
            rate *= np.sqrt(1 - second**self.steps) / (1 - first**self.steps)
            change = -rate * a / (np.sqrt(c) + 1e-7)
        self.rows[ids] += change
        self.state[:, ids] = a, b, c
