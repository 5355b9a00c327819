"""When keys join a table, and when they leave it. cc/training/tenure.h has the rules."""

import operator
from dataclasses import dataclass
from typing import Any

AGES = 1 << 30
"""The column of the step of each row's last update, in a table that evicts."""


@dataclass(frozen=True)
class Tenure:
    """The fields are MutableEmbedding's arguments."""

    min_count: int = 1
    max_idle_steps: int | None = None
    capacity: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is None and name != "min_count":
                continue
            if not 1 <= operator.index(value) < 2**62:
                raise ValueError(f"{name} must be at least 1; got {value}")
            object.__setattr__(self, name, int(value))

    @property
    def evicts(self) -> bool:
        return self.max_idle_steps is not None or self.capacity is not None

    def attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}
