"""Where a tensor's or a table's data came from. A source runs the op that reads it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import tensorflow as tf

from tensorflow_ckpt_ops._runtime.arguments import as_tensor, string_input
from tensorflow_ckpt_ops._runtime.library import ops

Text: TypeAlias = bytes | tf.Tensor
"""A path or a name, which is a tensor where it is known only when a graph runs."""

Key = bytes | int


@dataclass(frozen=True)
class CheckpointFiles:
    """A checkpoint's path. With a fingerprint, any other checkpoint there is refused."""

    path: Text
    fingerprint: str = ""
    reader: tf.Tensor | None = field(default=None, compare=False)
    """The handle of a reader that has these files open already."""

    verify: bool = True
    mmap: bool = True
    servers: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """Those that read its matrices' rows. They are never saved."""

    def options(self) -> dict[str, Any]:
        return {"fingerprint": self.fingerprint, "verify": self.verify, "mmap": self.mmap}

    def open(self, shared_name: str = "") -> tf.Tensor:
        if self.reader is not None:
            return self.reader
        reader = ops.ckpt_reader(string_input(self.path), reader_name=shared_name, **self.options())
        return ops.ckpt_copy_reader(reader, self.servers) if self.servers else reader

    def identify(self, name: Text, recipe: str) -> bytes:
        found = ops.ckpt_identify_tensor(self.open(), string_input(name), recipe=recipe)
        return bytes(found.numpy())

    def released(self) -> Self:
        """The same files, without holding them open."""
        return replace(self, reader=None)

    def at(self, path: Text | None) -> Self:
        """Whatever checkpoint lies at `path`, or else at this one's."""
        return replace(self, path=self.path if path is None else path, fingerprint="", reader=None)


@dataclass(frozen=True)
class TensorSource:
    """One tensor of a checkpoint."""

    files: CheckpointFiles
    name: bytes = b"values"
    """By default, the name that a saved copy has."""
    partition_strategy: str = "div"

    def released(self) -> Self:
        return replace(self, files=self.files.released())

    @property
    def is_pinned(self) -> bool:
        return bool(self.files.fingerprint)

    def contents(self, recipe: str) -> object:
        """Equal for two pinned sources only if their data is, as far as the recipe can tell.

        It takes eager mode, and a recipe of Ckpt>IdentifyTensor.
        """
        return self.files.identify(self.name, recipe)

    def fill(self, tensor: tf.Tensor) -> Any:
        """Binds the handle of an unbound tensor."""
        return ops.ckpt_bind_tensor(tensor, self.files.open(), self.name)


@dataclass(frozen=True)
class TableSource:
    """Keys and their values."""

    key_dtype: tf.DType
    value_dtype: tf.DType
    on_duplicate: str = field(default="error", kw_only=True)

    @property
    def is_pinned(self) -> bool:
        """Whether it refuses any data but what it first gave."""
        return False

    def contents(self, recipe: str) -> object:
        """As for TensorSource."""
        raise NotImplementedError

    def fill(self, table: tf.Tensor) -> Any:
        """Fills the table behind a handle, ours or stock's. In a graph, returns the op."""
        raise NotImplementedError

    def at(self, path: Text | None) -> Self | None:
        """The same reading of whatever lies at `path`, or else at its own. None without files."""
        return None

    def fill_and_pin(self, table: tf.Tensor) -> Self:
        """Fills eagerly. Returns a source that holds nothing open, and refuses other data."""
        raise NotImplementedError


@dataclass(frozen=True)
class CheckpointTableSource(TableSource):
    """Tensors of a checkpoint. The other fields are Ckpt>InitializeTableFromCheckpoint's."""

    files: CheckpointFiles
    keys: Text = b"keys"
    values: Text | None = b"values"
    """By default, the names that a saved copy has."""
    ignore_keys: tuple[Key, ...] | tf.Tensor = ()
    vocabulary: str = "none"
    skip_rows: int = 0

    @property
    def stored_dtype(self) -> tf.DType:
        """The type of the tensor `keys`."""
        return self.value_dtype if self.vocabulary == "from_ids" else self.key_dtype

    @property
    def is_pinned(self) -> bool:
        return bool(self.files.fingerprint)

    def contents(self, recipe: str) -> object:
        tensors = [self.files.identify(name, recipe) for name in (self.keys, self.values) if name]
        return tensors, self.ignore_keys, self.vocabulary, self.skip_rows, self.on_duplicate

    def fill(self, table: tf.Tensor) -> Any:
        return ops.ckpt_initialize_table_from_checkpoint(
            table,
            self.files.open(),
            string_input(self.keys),
            as_tensor([] if self.values is None else [self.values], tf.string),
            as_tensor(self.ignore_keys, self.stored_dtype),
            Tkeys=self.key_dtype,
            Tvalues=self.value_dtype,
            vocabulary=self.vocabulary,
            skip_rows=self.skip_rows,
            on_duplicate=self.on_duplicate,
        )

    def at(self, path: Text | None) -> Self:
        return replace(self, files=self.files.at(path))

    def fill_and_pin(self, table: tf.Tensor) -> Self:
        self.fill(table)
        return replace(self, files=self.files.released())


@dataclass(frozen=True)
class TextTableSource(TableSource):
    """Lines of a text file. The other fields are Ckpt>InitializeTableFromTextFile's."""

    path: Text
    key_index: int
    value_index: int
    value_stop: int = 0
    vocab_size: int = -1
    delimiter: str | bytes = "\t"
    offset: int = 0
    skip_lines: int = 0
    on_blank: str = "error"
    validate_utf8: bool = True
    text_crc: int = -1
    name: str | None = None

    @property
    def is_pinned(self) -> bool:
        return self.text_crc != -1

    def at(self, path: Text | None) -> Self:
        return replace(self, path=self.path if path is None else path, text_crc=-1)

    def _run(self, table: tf.Tensor) -> Any:
        attributes = dict(vars(self))
        return ops.ckpt_initialize_table_from_text_file(
            table,
            attributes.pop("path"),
            Tkeys=attributes.pop("key_dtype"),
            Tvalues=attributes.pop("value_dtype"),
            **attributes,
        )

    def fill(self, table: tf.Tensor) -> Any:
        crc, _ = self._run(table)
        return crc.op if tf.is_symbolic_tensor(crc) else None

    def fill_and_pin(self, table: tf.Tensor) -> Self:
        return replace(self, text_crc=int(self._run(table)[0]))


@dataclass(frozen=True)
class VectorTableSource(TableSource):
    """A file of word vectors."""

    path: Text
    validate_utf8: bool = True

    def at(self, path: Text | None) -> Self:
        return replace(self, path=self.path if path is None else path)

    def fill(self, table: tf.Tensor) -> Any:
        crc, _ = ops.ckpt_initialize_table_from_vector_file(
            table,
            self.path,
            Tkeys=self.key_dtype,
            validate_utf8=self.validate_utf8,
            on_duplicate=self.on_duplicate,
        )
        return crc.op if tf.is_symbolic_tensor(crc) else None


@dataclass(frozen=True)
class DatasetTableSource(TableSource):
    """Elements of a dataset. It may give others when it runs again, so it cannot be pinned."""

    dataset: tf.data.Dataset

    def fill(self, table: tf.Tensor) -> Any:
        dataset = tf.data.experimental.to_variant(self.dataset)
        return ops.ckpt_initialize_table_from_dataset(
            table, dataset, on_duplicate=self.on_duplicate
        )


Source = TensorSource | TableSource
