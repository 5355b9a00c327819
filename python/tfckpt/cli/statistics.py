"""Statistics of numbers that arrive in chunks."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfckpt.cli.inputs import native_numbers


def measured(chunk: NDArray[Any]) -> NDArray[Any]:
    """Real numbers to describe: the lengths of strings, and the magnitudes of complex numbers."""
    if chunk.dtype == object:
        return np.fromiter(map(len, chunk), np.int64, chunk.size)
    if chunk.dtype == bool:
        return chunk.astype(np.uint8)
    return np.abs(chunk) if chunk.dtype.kind == "c" else native_numbers(chunk)


def non_finite_counts(chunk: NDArray[Any]) -> tuple[int, int]:
    """How many elements are NaN, and how many others are infinite."""
    if chunk.dtype.kind in "Obiu":
        return 0, 0
    chunk = native_numbers(chunk)
    others = chunk.size - int(np.count_nonzero(np.isfinite(chunk)))
    nans = int(np.count_nonzero(np.isnan(chunk))) if others else 0
    return nans, others - nans


class Summary:
    """The minimum, maximum and mean of the finite numbers among `size`."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._scaled_sum = 0.0
        self.finite = self.nans = self.infinities = 0
        self.low: Any = math.inf
        self.high: Any = -math.inf

    def add(self, numbers: NDArray[Any]) -> None:
        nans, infinities = non_finite_counts(numbers)
        self.nans += nans
        self.infinities += infinities
        finite = numbers[np.isfinite(numbers)] if nans or infinities else numbers
        if finite.size:
            first = self.finite == 0
            self.low = finite.min() if first else min(self.low, finite.min())
            self.high = finite.max() if first else max(self.high, finite.max())
            self.finite += finite.size
            # Dividing first keeps a sum of huge values finite.
            self._scaled_sum += float(np.divide(finite, self._size, dtype=np.float64).sum())

    @property
    def mean(self) -> float:
        return self._scaled_sum * (self._size / self.finite)


class Histogram:
    """Counts finite numbers in equal bins from `low` to `high`, which must differ."""

    def __init__(self, low: Any, high: Any, bins: int = 10) -> None:
        if isinstance(low, np.integer) and int(high) - int(low) < bins:
            bins, high = int(high) - int(low) + 1, int(high) + 1
        # Halves, since the whole range may overflow.
        self._low, self._width = float(low) / 2, float(high) / 2 - float(low) / 2
        self.counts = np.zeros(bins, np.int64)

    def add(self, numbers: NDArray[Any]) -> None:
        halves = np.multiply(numbers[np.isfinite(numbers)], 0.5, dtype=np.float64)
        places = (halves - self._low) / (self._width or 1) * len(self.counts) + 1e-9
        bins = np.clip(places.astype(np.int64), 0, len(self.counts) - 1)
        self.counts += np.bincount(bins, minlength=len(self.counts))

    def start_of(self, position: int) -> float:
        return 2 * (self._low + self._width * (position / len(self.counts)))
