"""Publish: `publish` as a callback of `fit`."""

import operator
from collections.abc import Mapping
from typing import Any

import keras

from tensorflow_ckpt_ops._runtime.graphs import Path
from tensorflow_ckpt_ops._versions.publishing import check_keep, publish


class Publish(keras.callbacks.Callback):
    """Publishes the model while `fit` trains it. Of several workers, only the chief does.

    Args:
        directory, keep, index: As for `publish`.
        every: "epoch", or a number of the optimizer's steps. What is left at the end of `fit` is
            then published too.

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
        self._published_at = 0
        self.version: int | None = None

    def _step(self) -> int:
        return int(self.model.optimizer.iterations.numpy())

    def _publish(self) -> None:
        self._published_at = self._step()
        if not self._is_spread() or self.model.distribute_strategy.extended.should_checkpoint:
            self.version = publish(self.model, self._directory, keep=self._keep, index=self._index)

    def _is_spread(self) -> bool:
        return getattr(self.model.distribute_strategy, "cluster_resolver", None) is not None

    def on_train_begin(self, logs: Any = None) -> None:
        self._published_at = self._step()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._steps is not None and self._step() - self._published_at >= self._steps:
            self._publish()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._steps is None:
            self._publish()

    def on_train_end(self, logs: Any = None) -> None:
        if self._step() != self._published_at:
            self._publish()
