"""Initializers that fill a table from a checkpoint, a text file, word vectors or a dataset."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import CheckpointReader, PathOrReader, as_reader
from tensorflow_ckpt_ops._runtime.arguments import check_choice
from tensorflow_ckpt_ops._runtime.graphs import Name, Path, name_argument, path_argument
from tensorflow_ckpt_ops._saving.source import (
    CheckpointFiles,
    CheckpointTableSource,
    DatasetTableSource,
    TextTableSource,
    VectorTableSource,
)
from tensorflow_ckpt_ops._tables.initializer import Initializer


def key_vector(keys: Any, dtype: tf.DType) -> tf.Tensor:
    """One key or several, as a vector."""
    if isinstance(keys, Iterable) and not (isinstance(keys, str | bytes) or hasattr(keys, "shape")):
        keys = list(keys)
    return tf.reshape(tf.convert_to_tensor(keys, dtype), [-1])


class CheckpointInitializer(Initializer):
    """Fills a table from tensors of a checkpoint. Our table leaves vector values on disk.

    Args:
        path: The checkpoint, or an open reader.
        keys: The name of a vector of string, int32 or int64.
        values: The name of a tensor with a row for each key. Without it, a key's value is its
            row number, as int64.
        ignore_keys: Keys to leave out, such as a DenseHashTable's empty and deleted markers.
        on_duplicate: For a key that comes again with another value: "error", "first" or "last".
        key_dtype, value_dtype: The stored types. Needed only with a symbolic path or name.

    >>> table = ckpt.StaticHashTable(ckpt.CheckpointInitializer("model", "words", "embedding"), 0)
    >>> table.lookup(["dog", "emu"]).numpy().tolist()
    [[4.0, 5.0, 6.0, 7.0], [0.0, 0.0, 0.0, 0.0]]
    """

    def __init__(
        self,
        path: PathOrReader,
        keys: Name,
        values: Name | None = None,
        ignore_keys: Any = (),
        on_duplicate: str = "error",
        *,
        key_dtype: Any = None,
        value_dtype: Any = None,
    ) -> None:
        # A path is opened again for each table, which so never shows an old file's contents.
        if isinstance(path, CheckpointReader):
            path = path._pinned()
            files, known = (
                CheckpointFiles(path._path, "", path.handle, path._verifies, path._maps),
                path._is_known,
            )
        else:
            files = CheckpointFiles(path := path_argument(path))
            known = isinstance(path, bytes)
        keys, values = name_argument(keys), None if values is None else name_argument(values)
        static = known and not any(map(tf.is_tensor, (keys, values)))
        value = tf.TensorSpec([], tf.int64)
        if static:
            reader = as_reader(path)
            key = reader.spec(keys)
            if values is not None:
                value = reader.spec(values)
                # A DenseHashTable stores scalars as [buckets, 1].
                scalars = key.shape[1:] == value.shape[1:] == [1]
                value = tf.TensorSpec([] if scalars else value.shape[1:], value.dtype)
            key_dtype, value_dtype = key_dtype or key.dtype, value_dtype or value.dtype
        elif key_dtype is None or (values is not None and value_dtype is None):
            raise ValueError(
                "pass `key_dtype` and `value_dtype`: the stored types are unknown while tracing"
            )
        elif values is not None:
            value = tf.TensorSpec(None, value_dtype)
        key_dtype, value_dtype = tf.as_dtype(key_dtype), tf.as_dtype(value_dtype or value.dtype)
        symbolic = not static or tf.is_symbolic_tensor(ignore_keys)
        with tf.control_dependencies([]) if symbolic else tf.init_scope():
            ignored = key_vector(ignore_keys, key_dtype)
        source = CheckpointTableSource(
            key_dtype, value_dtype, files, keys, values, ignored, on_duplicate=on_duplicate
        )
        super().__init__(source, value.shape, symbolic)


def _value_columns(value_index: int | slice) -> tuple[int, int, list[int | None]]:
    """The op's value_index and value_stop, and the shape of a value."""
    if not isinstance(value_index, slice):
        return value_index, 0, []
    start, stop = value_index.start or 0, value_index.stop
    if value_index.step not in (None, 1) or start < 0 or (stop is not None and stop <= start):
        raise ValueError(
            f"value_index must be a non-empty, ascending range of columns; got {value_index}"
        )
    return (start, -1, [None]) if stop is None else (start, stop, [stop - start])


class TextFileInitializer(Initializer):
    """Fills a table from a text file, plain or gzipped, with one entry on each line.

    The arguments up to `value_index_offset` are those of `tf.lookup.TextFileInitializer`, except
    that `value_index` may be a slice of columns, for a vector, and `delimiter` may be longer than
    one byte.

    Args:
        skip_lines: Header lines to pass over. Line numbers start after them.
        on_blank: What a blank line does to line numbers: "error", "skip" (it takes none) or
            "keep" (it takes one, and adds no key).
        validate_utf8: Whether text that is not UTF-8 is an error, or taken as raw bytes.
        on_duplicate: For a key that comes again with another value: "error", "first" or "last".

    >>> index = tf.lookup.TextFileIndex
    >>> columns = (tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER)
    >>> words = ckpt.TextFileInitializer("vocab.txt", *columns)
    >>> ckpt.StaticHashTable(words, -1).lookup(["dog", "emu"]).numpy().tolist()
    [1, -1]
    """

    def __init__(
        self,
        filename: Path,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int | slice,
        vocab_size: int | None = None,
        delimiter: str | bytes = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
        *,
        skip_lines: int = 0,
        on_blank: str = "error",
        validate_utf8: bool = True,
        on_duplicate: str = "error",
    ) -> None:
        path = path_argument(
            filename.asset_path if isinstance(filename, tf.saved_model.Asset) else filename
        )
        value_index, value_stop, value_shape = _value_columns(value_index)
        source = TextTableSource(
            tf.as_dtype(key_dtype),
            tf.as_dtype(value_dtype),
            path,
            key_index,
            value_index,
            value_stop,
            vocab_size=vocab_size or -1,
            delimiter=delimiter,
            offset=value_index_offset,
            skip_lines=skip_lines,
            on_blank=on_blank,
            validate_utf8=validate_utf8,
            name=name,
            on_duplicate=on_duplicate,
        )
        super().__init__(source, value_shape, symbolic=not isinstance(path, bytes))
        for role, index, dtype in [
            ("key", key_index, self.key_dtype),
            ("value", value_index, self.value_dtype),
        ]:
            if index < tf.lookup.TextFileIndex.WHOLE_LINE:
                raise ValueError(
                    f"{role}_index must be a column, LINE_NUMBER or WHOLE_LINE; got {index}"
                )
            if index == tf.lookup.TextFileIndex.LINE_NUMBER and dtype != tf.int64:
                raise ValueError(f"line numbers need {role}_dtype int64, not {dtype.name}")
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"vocab_size must be positive; got {vocab_size}")
        if skip_lines < 0 or not delimiter:
            raise ValueError("skip_lines cannot be negative, and delimiter cannot be empty")
        check_choice("on_blank", on_blank, ("error", "skip", "keep"))


class VectorFileInitializer(Initializer):
    """Fills a table from GloVe, fastText `.vec` or word2vec vectors, text or binary.

    The file may be gzipped, or alone in a zip archive. The width and any header come from it.

    Args:
        path: The file.
        key_dtype: The type of its tokens.
        on_duplicate, validate_utf8: As for TextFileInitializer.

    >>> tf.io.write_file("tiny.vec", "2 2\\nhot 1 0.5\\nnew york -1 2\\n")
    >>> ckpt.StaticHashTable(ckpt.VectorFileInitializer("tiny.vec"), 0)["new york"].numpy().tolist()
    [-1.0, 2.0]
    """

    def __init__(
        self,
        path: Path,
        *,
        key_dtype: Any = tf.string,
        on_duplicate: str = "error",
        validate_utf8: bool = True,
    ) -> None:
        path = path_argument(path.asset_path if isinstance(path, tf.saved_model.Asset) else path)
        source = VectorTableSource(
            tf.as_dtype(key_dtype), tf.float32, path, bool(validate_utf8), on_duplicate=on_duplicate
        )
        super().__init__(source, [None], symbolic=not isinstance(path, bytes))


class DatasetInitializer(Initializer):
    """Fills a table from a dataset of `(key, value)` elements. Batches are much faster.

    Args:
        dataset: Its values have the keys' shape, followed by the shape of one value.
        on_duplicate: For a key that comes again with another value: "error", "first" or "last".

    >>> squares = tf.data.Dataset.range(5).batch(2).map(lambda n: (n, n * n))
    >>> ckpt.StaticHashTable(ckpt.DatasetInitializer(squares), -1).lookup([3, 9]).numpy().tolist()
    [9, -1]
    """

    def __init__(self, dataset: tf.data.Dataset, on_duplicate: str = "error") -> None:
        if not isinstance(dataset, tf.data.Dataset):
            raise TypeError(f"expected a tf.data.Dataset, not {type(dataset).__name__}")
        spec = dataset.element_spec
        if not (
            isinstance(spec, tuple)
            and len(spec) == 2
            and all(isinstance(part, tf.TensorSpec) for part in spec)
        ):
            raise ValueError(
                f"the dataset must give (key, value) pairs of dense tensors; it gives {spec}"
            )
        key, value = spec
        value_shape = None
        if key.shape.rank is not None and value.shape.rank is not None:
            if not key.shape.is_compatible_with(value.shape[: key.shape.rank]):
                raise ValueError(
                    f"keys of shape {key.shape} do not match values of shape {value.shape}"
                )
            value_shape = value.shape[key.shape.rank :]
        source = DatasetTableSource(key.dtype, value.dtype, dataset, on_duplicate=on_duplicate)
        symbolic = tf.is_symbolic_tensor(tf.data.experimental.to_variant(dataset))
        super().__init__(source, value_shape, symbolic)
