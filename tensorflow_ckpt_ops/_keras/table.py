"""What a weight on disk shares with the slots that optimizers keep for it."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import keras

from tensorflow_ckpt_ops._keras_files.later_rows import Origin
from tensorflow_ckpt_ops._rows.gradients import Anchor
from tensorflow_ckpt_ops._rows.store import RowStore

ACCUMULATOR, AVERAGE = "gradient_accumulator", "average"
"""Keras's names for the slots that belong to no formula."""
FORMAT_2_ANCHOR = (65,)
"""The shape of what format 2 stored for a table's weight, and for each of the model's slots."""


def _nothing() -> None:
    return None


@dataclass(eq=False)
class Table:
    """It holds no variable strongly, so the rows go as soon as their last user does."""

    store: RowStore
    anchor: Anchor
    layer: Callable[[], Any] = _nothing
    trainer: Callable[[], Any] = _nothing
    """The optimizer that was last built for it, or took a step."""
    origin: Origin | None = None
    may_move: bool = False
    """Whether nothing has read it by row yet, so that it may still turn out to be no table."""
    is_training: bool = False
    has_grown: bool = False
    _members: list[weakref.ref[Any]] = field(default_factory=list)

    def join(self, variable: Any) -> None:
        self._members = [*map(weakref.ref, self.members()), weakref.ref(variable)]

    def members(self) -> list[Any]:
        """The weight and its slots."""
        return [found for member in self._members if (found := member()) is not None]

    def slots(self, optimizer: Any) -> dict[str, Any]:
        """By Keras's names for them, in the order of their making."""
        return {
            slot._role: slot
            for slot in self.members()
            if slot._role and slot._optimizer() is optimizer
        }

    def stores(self) -> list[RowStore]:
        return list({id(member._store): member._store for member in self.members()}.values())

    def note_size(self, changed: RowStore | None = None) -> None:
        """After the number of rows may have changed, in that store or in the values'."""
        rows = (changed or self.store).layout.rows
        for store in self.stores():
            if store.layout.rows != rows:
                store.rearrange(rows=rows)
        self.anchor.shape = self.store.shape
        if isinstance(layer := self.layer(), keras.layers.Embedding):
            layer.input_dim = rows
