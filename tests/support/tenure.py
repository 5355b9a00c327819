"""Keys that come and go, in plain Python."""

import collections

import numpy as np


class PlainTable:
    """Its keys are row numbers of `initial`. It trains as Keras's Adagrad does at a rate of 0.5."""

    def __init__(self, initial, min_count=1, max_idle_steps=None, capacity=None):
        self.initial, self.rows = initial, np.array(initial)
        self.sums, self.limits = np.full(initial.shape, 0.1), (min_count, max_idle_steps, capacity)
        self.ages, self.sightings, self.steps = {}, collections.Counter(), 0

    def step(self, keys, gradients):
        self.steps += 1
        self.sightings.update(key for key in keys.tolist() if key not in self.ages)
        for key in set(keys.tolist()):
            if key in self.ages or self.sightings[key] >= self.limits[0]:
                del self.sightings[key]
                gradient, self.ages[key] = gradients[keys == key].sum(0), self.steps
                self.sums[key] += gradient**2
                self.rows[key] -= 0.5 * gradient / np.sqrt(self.sums[key] + 1e-7)
        _, idle, capacity = self.limits
        self.remove([key for key, age in self.ages.items() if idle and self.steps - age >= idle])
        self.remove(sorted(self.ages, key=lambda key: (self.ages[key], key))[: -(capacity or 0)])

    def remove(self, keys):
        for key in keys:
            self.ages.pop(key, None)
            self.rows[key], self.sums[key] = self.initial[key], 0.1
