"""What tells one frozen layer's data from another's."""

import hashlib
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Identity:
    """Digests of a layer's data, which do not depend on where that lies. Format 1 had none."""

    sampled: str = ""
    """By the recipe of format 2, which samples a large file without checksums."""
    whole: str = ""
    """The same as `sampled` where that covers every byte, or is all that was taken."""

    def adding(self, sampled: object, whole: object) -> Self:
        pairs = (self.sampled, sampled), (self.whole, whole)
        return type(self)(*(hashlib.sha256(repr(p).encode()).hexdigest()[:32] for p in pairs))

    def matches(self, other: Self) -> bool:
        return self.sampled == other.sampled and (
            self.whole == other.whole or self.sampled in (self.whole, other.whole)
        )
