"""Publish: `publish` as a callback of `fit`."""

import operator
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras.variable import DiskVariable
from tensorflow_ckpt_ops._private import patches
from tensorflow_ckpt_ops._runtime.graphs import Path
from tensorflow_ckpt_ops._versions.publishing import check_keep, publish


class Publish(keras.callbacks.Callback):
    """Publishes the model while `fit` trains it. Of several workers, only the chief does.

    Args:
        directory, keep, index: As for `publish`.
        every: "epoch", or a number of the optimizer's steps. Whatever has changed by the end of
            `fit` is published too.

    Attributes:
        version: The last one that it published, or None.
    """

    def __init__(
        self,
        directory: Path,
        every: str | int = "epoch",
        keep: int | None = 5,
        *,
        index: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__()
        if every != "epoch" and (isinstance(every, str) or operator.index(every) < 1):
            raise ValueError(f'every must be "epoch" or a number of steps; got {every!r}')
        check_keep(keep)
        self._directory, self._keep, self._index = directory, keep, index
        self._steps = None if isinstance(every, str) else every
        self._published_at, self._published = 0, list[Any]()
        self.version: int | None = None

    def _step(self) -> int:
        return int(self.model.optimizer.iterations.numpy())

    def _state(self) -> list[Any]:
        """An optimizer's averages and EarlyStopping change the weights without a step."""
        return [
            [int(part.version) for part in weight._store.counts()]
            if isinstance(weight, DiskVariable)
            else tf.fingerprint(tf.reshape(weight.value, [1, -1])).numpy().tobytes()
            for weight in self.model.weights
        ]

    def _note(self) -> None:
        self._published_at, self._published = self._step(), self._state()

    def _publish(self) -> None:
        if not self._is_spread() or self.model.distribute_strategy.extended.should_checkpoint:
            self.version = publish(self.model, self._directory, keep=self._keep, index=self._index)
        self._note()

    def _is_spread(self) -> bool:
        return getattr(self.model.distribute_strategy, "cluster_resolver", None) is not None

    def on_train_begin(self, logs: Any = None) -> None:
        self._note()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._steps is not None and self._step() - self._published_at >= self._steps:
            self._publish()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._steps is None:
            self._publish()

    def _finish(self) -> None:
        if self._step() != self._published_at or self._state() != self._published:
            self._publish()


@patches.around("callbacks.end")
def _end(stock: Any, callbacks: Any, *args: Any, **kwargs: Any) -> None:
    stock(callbacks, *args, **kwargs)
    for callback in callbacks.callbacks:
        if isinstance(callback, Publish):
            callback._finish()
