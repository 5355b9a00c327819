"""Which columns of a table hold the keys and the values. In doubt, the user is asked."""

import dataclasses
import enum
import itertools
import re
from collections.abc import Sequence

Names = str | int | Sequence[str | int]


class Holds(enum.Enum):
    TEXT = enum.auto()
    INTEGERS = enum.auto()
    FLOATS = enum.auto()
    VECTORS = enum.auto()
    """Of floats, one in each cell."""
    NOTHING_LIKELY = enum.auto()


class Implied(enum.Enum):
    INDEX = enum.auto()
    PARTITION = enum.auto()


@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    """Without a header, its position."""
    holds: Holds
    family: str | None = None
    """What "dim_0", "dim_1" and so on have in common."""
    number: int = 0
    implied: Implied | None = None
    has_points: bool = False
    """Whether its integers are written as floats, as `np.savetxt` writes ids."""

    @classmethod
    def named(cls, name: str, holds: Holds) -> "Column":
        numbered = re.fullmatch(r"(.*?)([0-9]{1,9})\]?", name)
        if numbered is None or name.startswith("Unnamed: "):
            return cls(name, holds)
        return cls(name, holds, numbered[1], int(numbered[2]))

    @property
    def is_number(self) -> bool:
        return self.holds in (Holds.INTEGERS, Holds.FLOATS) and not self.implied

    @property
    def is_index(self) -> bool:
        return self.implied is Implied.INDEX or self.name.startswith("Unnamed: ")


def _text_of(run: Sequence[Column]) -> str:
    return run[0].name if len(run) == 1 else f"{run[0].name}..{run[-1].name}"


def _runs(columns: Sequence[Column], labels: Sequence[object]) -> list[list[Column]]:
    """Neighbours with the same label, unless that is None."""
    groups = itertools.groupby(zip(labels, columns, strict=True), key=lambda pair: pair[0])
    return [[column for _, column in group] for label, group in groups if label is not None]


@dataclasses.dataclass
class Table:
    path: str
    columns: list[Column]
    is_typed: bool
    """In text, a column of floats may look like one of integers."""
    has_names: bool = True

    def _listed(self) -> str:
        labels = [n if c.family is None else c.family for n, c in enumerate(self.columns)]
        if not self.has_names:
            labels = [0] * len(labels)
        runs = _runs(self.columns, labels)
        return ", ".join(repr(_text_of(run)) for run in runs if run[0].name != "__index_level_0__")

    def _place(self, name: str) -> int:
        places = [n for n, column in enumerate(self.columns) if column.name == name]
        if len(places) > 1:
            raise ValueError(f"{self.path!r} has {len(places)} columns named {name!r}")
        if not places:
            raise ValueError(f"{self.path!r} has no column {name!r}; it has {self._listed()}")
        return places[0]

    def find(self, names: Names) -> list[Column]:
        """One name, a list of them, or FIRST..LAST."""
        if not isinstance(names, str | int):
            return [self.columns[self._place(str(name))] for name in names]
        first, dots, last = str(names).partition("..")
        if not dots or any(column.name == names for column in self.columns):
            return [self.columns[self._place(str(names))]]
        start = self._place(first) if first else 0
        end = self._place(last) if last else sum(not c.implied for c in self.columns) - 1
        low, high = self.columns[start], self.columns[end]
        if low.family is None or low.family != high.family or not (first and last):
            return self.columns[start : end + 1]
        return [c for c in self._families()[low.family] if low.number <= c.number <= high.number]

    def _families(self) -> dict[str, list[Column]]:
        """In the order of their numbers, since a tool may have sorted dim_10 before dim_2."""
        families: dict[str, list[Column]] = {}
        for column in sorted(self.columns, key=lambda column: column.number):
            if column.family is not None:
                families.setdefault(column.family, []).append(column)
        return families

    def choose(
        self, keys: str | int | None, values: Names | None, wants_keys: bool
    ) -> tuple[Column | None, list[Column]]:
        key = None if keys is None else self.columns[self._place(str(keys))]
        chosen = self._likely_values(key) if values is None else self.find(values)
        if not chosen:
            raise ValueError(f"{values!r} names no column of {self.path!r}")
        if implied := [column.name for column in chosen if column.implied]:
            raise ValueError(f"{implied[0]!r} is an index or a partition, so it holds no values")
        if key in chosen:
            raise ValueError(f"the column {keys!r} cannot hold both the keys and the values")
        for column in chosen:
            self._place(column.name)
        if key is not None or not wants_keys:
            return key, chosen
        taken = set(chosen)
        likely = [
            column
            for column in self.columns
            if column not in taken and column.holds in (Holds.TEXT, Holds.INTEGERS)
        ]
        if len(likely) > 1:
            raise ValueError(
                f"several columns of {self.path!r} could hold the keys; pass "
                + " or ".join(f"keys={column.name!r}" for column in likely[:20])
            )
        spare = [c for c in self.columns if c not in taken and not c.is_index]
        if spare and spare[-1].implied and not likely and values is None:
            raise ValueError(
                f"the folders of {self.path!r} could name its keys; pass "
                f"keys={spare[-1].name!r}, or values={_text_of(chosen)!r} for rows alone"
            )
        if spare and self.has_names and not likely and values is None:
            raise ValueError(
                f"keys are strings or integers, which the column {spare[0].name!r} of "
                f"{self.path!r} does not hold; pass values={_text_of(chosen)!r} for rows alone"
            )
        return next(iter(likely), None), chosen

    def _likely_values(self, key: Column | None) -> list[Column]:
        free = [column.is_number and column is not key for column in self.columns]
        pairs = list(zip(self.columns, free, strict=True))
        families = [
            [c for c in family if c.is_number and c is not key]
            for family in self._families().values()
        ]
        runs = [run for run in families if len(run) > 1]
        vectors = [[column] for column in self.columns if column.holds is Holds.VECTORS]
        if len(runs) == 1 and not vectors:
            # Floats that adjoin a numbered run may be part of it, as "emb" is of "emb.1".
            members = set(runs[0])
            fits = [ok and (c.holds is Holds.FLOATS or c in members) for c, ok in pairs]
            runs += [
                run
                for run in _runs(self.columns, [fit or None for fit in fits])
                if members < set(run)
            ]
        # Beside vectors, numbers without a common name are the rows' other features.
        if not runs and not vectors:
            fits = [ok and not (self.is_typed and c.holds is Holds.INTEGERS) for c, ok in pairs]
            runs = _runs(self.columns, [fit or None for fit in fits])
            longer = [run for run in runs if len(run) > 1]
            runs = longer or [run for run in runs if run[0].holds is Holds.FLOATS]
            if len(runs) == 1:
                self._check_ends(runs[0], key)
                stored = [c for c in self.columns if not (c.is_index or c.implied)]
                if not longer and len(stored) > 2:
                    raise ValueError(
                        f"no column of {self.path!r} holds vectors of floats; pass "
                        f"values={runs[0][0].name!r} for that one number. It has {self._listed()}"
                    )
        if len(likely := vectors + runs) == 1:
            return likely[0]
        if not likely:
            raise ValueError(
                f"no column of {self.path!r} holds floats or vectors of them; name one with "
                f"values=NAME. It has {self._listed()}"
            )
        raise ValueError(
            f"several columns of {self.path!r} could hold the values; pass "
            + " or ".join(f"values={_text_of(run)!r}" for run in likely[:20])
        )

    def _check_ends(self, run: list[Column], key: Column | None) -> None:
        """Integers at the end of a run of numbers may be ids, counts or labels."""
        has_key = key is not None or any(column.holds is Holds.TEXT for column in self.columns)
        is_mixed = any(column.holds is Holds.FLOATS for column in run)
        if len(run) == 1 or (has_key and not (self.has_names and is_mixed)):
            return
        for end, rest in [(run[0], run[1:]), (run[-1], run[:-1])]:
            if end.holds is Holds.INTEGERS:
                without = f"values={_text_of(rest)!r}" if has_key else f"keys={end.name!r}"
                raise ValueError(
                    f"the column {end.name!r} of {self.path!r} holds integers, which could be "
                    f"either ids or values; pass {without} for ids, or "
                    f"values={_text_of(run)!r} for values"
                )
