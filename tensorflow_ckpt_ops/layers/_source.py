"""Where a layer's data came from, and what the layer knows of it without opening it."""

import uuid
from dataclasses import dataclass, field, replace
from typing import Self

import tensorflow as tf

from tensorflow_ckpt_ops._saving.identity import Identity
from tensorflow_ckpt_ops._saving.source import (
    CheckpointFiles,
    CheckpointTableSource,
    Key,
    TableSource,
    TensorSource,
)
from tensorflow_ckpt_ops._saving.stored_json import (
    Json,
    from_json,
    parse_table_source,
    parse_tensor_source,
    source_json,
    to_json,
)
from tensorflow_ckpt_ops._vocabulary.numbering import Numbering


@dataclass(frozen=True)
class LayerSource:
    """An embedding's rows, a table of tokens, or both."""

    rows: TensorSource | None = None
    table: TableSource | None = None
    shape: tuple[int, ...] = ()
    """Of the rows."""
    padding: Key | None = 0
    """The id or token of row 0, if it has one."""
    token_dtype: str = "int64"
    count: int = 0
    """How many ids a vocabulary gives to its tokens."""
    numbering: Numbering | None = None
    """Absent where the layer's own arguments say how tokens are numbered."""
    identity: Identity = field(default_factory=Identity)
    lineage: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Shared by a layer and all that are cloned or loaded from it."""

    @property
    def input_dtype(self) -> tf.DType:
        return tf.int64 if self.table is None else self.table.key_dtype

    def part_names(self) -> list[str]:
        return [name for name in ("rows", "table") if getattr(self, name) is not None]

    @property
    def is_pinned(self) -> bool:
        return all(getattr(self, name).is_pinned for name in self.part_names())

    def adding_to_identity(self, sampled: object, whole: object) -> Self:
        return replace(self, identity=self.identity.adding(sampled, whole))

    def succeeded_by(self, fresh: Self, masks_row_zero: bool) -> Self:
        """`fresh` with a new lineage, unless it would change what traced functions hold."""
        if fresh.input_dtype != self.input_dtype:
            raise ValueError(
                f"cannot reload: the new data takes {fresh.input_dtype.name} keys, "
                f"but the layer takes {self.input_dtype.name}"
            )
        old, new = ((source.numbering or Numbering()).traced_part() for source in (self, fresh))
        if old != new or (masks_row_zero and fresh.padding != self.padding):
            raise ValueError(
                "cannot reload: the new tokens have another first_row, oov_token or padding, which "
                "traced functions hold as constants. Pass a ckpt.Vocabulary with the same ones, "
                "or make a new layer."
            )
        return replace(fresh, lineage=uuid.uuid4().hex)

    def copied_to(self, copies: dict[str, CheckpointFiles]) -> Self:
        """The same data, in the saved copy of each part."""
        table = self.table and CheckpointTableSource(
            self.table.key_dtype, self.table.value_dtype, copies["table"]
        )
        return replace(self, rows=self.rows and TensorSource(copies["rows"]), table=table)

    def sources_json(self) -> Json:
        return {name: source_json(getattr(self, name)) for name in self.part_names()}

    def facts_json(self) -> Json:
        known: Json = {
            "identity": self.identity.sampled,
            "whole_identity": self.identity.whole,
            "lineage": self.lineage,
        }
        if self.numbering is not None:
            known["numbering"] = self.numbering.json()
        return {"input_dtype": self.input_dtype.name, **known} | (
            {"token_dtype": self.token_dtype, "count": self.count}
            if self.rows is None
            else {"shape": list(self.shape), "padding": to_json(self.padding)}
        )

    @classmethod
    def parse(cls, sources: Json, facts: Json) -> Self:
        return cls(
            parse_tensor_source(sources["rows"]) if "rows" in sources else None,
            parse_table_source(sources["table"]) if "table" in sources else None,
            tuple(facts.get("shape", ())),
            from_json(facts.get("padding", 0)),
            facts.get("token_dtype", "int64"),
            facts.get("count", 0),
            Numbering.parse(facts["numbering"]) if "numbering" in facts else None,
            Identity(sampled := facts.get("identity", ""), facts.get("whole_identity") or sampled),
            facts.get("lineage") or uuid.uuid4().hex,
        )
