"""Tuning any index to a recall."""

import dataclasses
import time
from collections.abc import Callable, Sequence

import numpy as np

K = 10
Search = Callable[[np.ndarray], np.ndarray]
"""From a batch of queries to the numbers of their best rows."""


@dataclasses.dataclass
class Index:
    """`at` gives a search for an effort from 1 to `most`, and a number of rows to score exactly."""

    at: Callable[[int, int], Search]
    most: int
    depths: Sequence[int] = (0,)

    def tuned(
        self, queries: np.ndarray, recall_of: Callable[[np.ndarray], float], recall: float
    ) -> tuple[int, int] | None:
        """The fastest setting that reaches the recall on these very queries."""
        seconds = {}
        for depth in self.depths:
            low, high = 0, 16
            while high < self.most and recall_of(self.at(high, depth)(queries)) < recall:
                low, high = high, min(2 * high, self.most)
            while high - low > 1 + high // 50:
                middle = (low + high) // 2
                reached = recall_of(self.at(middle, depth)(queries)) >= recall
                low, high = (low, middle) if reached else (middle, high)
            start, found = time.perf_counter(), self.at(high, depth)(queries)
            if recall_of(found) >= recall:
                seconds[high, depth] = time.perf_counter() - start
        return min(seconds, key=seconds.__getitem__, default=None)
