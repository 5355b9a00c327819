"""Stock ops that compute what ours do. Each method stands in for the op of its name."""

import posixpath
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.graphs import run_now
from tensorflow_ckpt_ops._runtime.handle_data import get_handle_shape_and_type
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._serving.bags import Bags, float_type
from tensorflow_ckpt_ops._serving.search import Found
from tensorflow_ckpt_ops._shipping.initial_rows import initial_rows
from tensorflow_ckpt_ops._shipping.stock_search import Searched, stock_top_k
from tensorflow_ckpt_ops._shipping.stored import InGraphRows, KeyRows, LoadedRows, MappedRows, Rows


def _where(chosen: tf.Tensor, rows: tf.Tensor, others: Any) -> tf.Tensor:
    """`chosen` has an element for each row."""
    ones = tf.ones([tf.rank(rows) - tf.rank(chosen)], tf.int32)
    result = tf.where(tf.reshape(chosen, tf.concat([tf.shape(chosen), ones], 0)), rows, others)
    return tf.ensure_shape(result, rows.shape)


def _gather(matrix: Rows, ids: tf.Tensor, dtype: tf.DType, fallback: Any = None) -> tf.Tensor:
    if fallback is None:
        return tf.cast(matrix.gather(ids), dtype)
    ids, count = tf.cast(ids, tf.int64), matrix.count()
    known = (ids >= 0) & (ids < count)
    return _where(
        known, tf.cast(matrix.gather(tf.where(known, ids, tf.zeros_like(ids))), dtype), fallback
    )


def _pool(
    matrix: Rows,
    bags: Bags,
    combiner: str,
    dtype: tf.DType,
    skipped: Sequence[int],
    lenient: bool,
) -> Any:
    summed = float_type(dtype) if matrix.dtype != tf.float64 else tf.float64
    ids, bag_of_id = tf.reshape(bags.ids, [-1]), bags.bag_of_id()
    shape = tf.shape(bags.splits[0]) - 1 if bags.splits else tf.shape(bags.ids)[:-1]
    weights = (
        tf.cast(tf.reshape(bags.weights[0], [-1]), summed)
        if bags.weights
        else tf.ones_like(ids, summed)
    )
    if skipped:
        kept = tf.reduce_all(ids[:, tf.newaxis] != tf.constant(skipped, tf.int64), 1)
        ids, bag_of_id, weights = (
            tf.boolean_mask(part, kept) for part in (ids, bag_of_id, weights)
        )
    rows = _gather(matrix, ids, summed, tf.zeros([], summed) if lenient else None)
    spread = (..., *[tf.newaxis] * (matrix.shape.rank - 1))
    pooled = tf.math.unsorted_segment_sum(rows * weights[spread], bag_of_id, tf.reduce_prod(shape))
    divisors = tf.math.unsorted_segment_sum(
        weights if combiner == "mean" else weights**2, bag_of_id, tf.reduce_prod(shape)
    )
    if combiner != "sum":
        pooled = tf.math.divide_no_nan(
            pooled, (divisors if combiner == "mean" else tf.sqrt(divisors))[spread]
        )
    pooled = tf.reshape(tf.cast(pooled, dtype), tf.concat([shape, tf.shape(pooled)[1:]], 0))
    known = tf.TensorShape([None]) if bags.splits else bags.ids.shape[:-1]
    return tf.ensure_shape(pooled, known.concatenate(matrix.shape[1:])), divisors


class StockOps:
    def __init__(self, directory: str, scratch: str, mapped_at: str | None) -> None:
        self._directory, self._scratch, self._mapped_at = directory, scratch, mapped_at
        self._made: dict[tuple[int, str], tuple[Any, Any]] = {}
        self.loaded: list[tuple[LoadedRows, CheckpointTensor]] = []
        """The variables that have yet to get their rows."""

    def _once(self, owner: Any, make: Callable[[], Any], part: str = "") -> Any:
        if tf.is_symbolic_tensor(owner):
            raise ValueError(
                "export_stock needs tensors and tables that were made before the model's call"
            )
        if (key := (id(owner), part)) not in self._made:
            with run_now():
                self._made[key] = owner, make()
        return self._made[key][1]

    def _store(self, tensor: CheckpointTensor) -> LoadedRows | MappedRows:
        if not tensor.shape.num_elements():
            raise ValueError(f"export_stock cannot export an empty table, of shape {tensor.shape}")
        if self._mapped_at is None or tensor.dtype == tf.string:
            self.loaded.append((LoadedRows(tensor), tensor))
            return self.loaded[-1][0]
        # Unique, so that a mapped_at which leads to another export fails at load.
        name = f"assets.extra/rows_{uuid.uuid4().hex}"
        return MappedRows(
            tensor, f"{self._directory}/{name}", posixpath.join(self._mapped_at, name)
        )

    def _matrix(self, handle: tf.Tensor) -> Any:
        def make() -> Any:
            (spec,) = get_handle_shape_and_type(handle)
            return self._store(CheckpointTensor(handle, ops.ckpt_shape(handle).numpy(), spec.dtype))

        return self._once(handle, make)

    def _table_of(self, reader: CheckpointReader, keys: Any, values: Any) -> tuple[KeyRows, Any]:
        return KeyRows(reader[keys], self._scratch), self._store(reader[values])

    def _packed_table(self, write: Callable[[str], object]) -> tuple[KeyRows, Any]:
        write(prefix := f"{self._scratch}/table_{len(self._made)}")
        return self._table_of(CheckpointReader(prefix), "keys", "values")

    def trained_rows(self, store: Any, keys: tf.Tensor) -> tf.Tensor:
        table, rows = self._once(store, lambda: self._packed_table(store.shards[0].saving.write))
        return _gather(rows, table.find(keys), tf.float32, initial_rows(keys, store.attributes()))

    def _table(self, handle: tf.Tensor) -> Any:
        def make() -> Any:
            try:
                reader, *names = ops.ckpt_stored_source(handle, is_table=True)
            except tf.errors.NotFoundError:
                return self._packed_table(lambda prefix: ops.ckpt_save_table(handle, prefix))
            return self._table_of(CheckpointReader._of_handle(reader), *names)

        return self._once(handle, make)

    def _keys_by_row(self, table: KeyRows) -> Any:
        return self._once(table, lambda: self._store(table.keys))

    def _listed_keys(self, store: Any, keys_of: Any) -> Any:
        def make() -> KeyRows:
            prefix = f"{self._scratch}/listed_{len(self._made)}"
            tf.raw_ops.SaveV2(
                prefix=prefix,
                tensor_names=["keys"],
                shape_and_slices=[""],
                tensors=[keys_of(store)],
            )
            return KeyRows(CheckpointReader(prefix)["keys"], self._scratch)

        return self._once(store, make, "keys")

    def trained_keys(self, store: Any, keys_of: Any) -> tf.Tensor:
        keys = self._keys_by_row(self._listed_keys(store, keys_of))
        return keys.gather(tf.range(keys.count()))

    def trained_top_k(self, store: Any, keys_of: Any, **search: Any) -> Found:
        keys = self._keys_by_row(table := self._listed_keys(store, keys_of))

        def gather(rows: tf.Tensor) -> tf.Tensor:
            return self.trained_rows(store, keys.gather(rows))

        row = tf.TensorShape([store.layout.dim])
        return stock_top_k(Searched(keys.count(), row, gather, table.find, keys.gather), **search)

    def ckpt_top_k(self, handle: tf.Tensor, **search: Any) -> Found:
        rows = self._matrix(handle)
        return stock_top_k(Searched(rows.count(), rows.shape[1:], rows.gather), **search)

    def ckpt_matrix_top_k(self, matrix: tf.Tensor, **search: Any) -> Found:
        count = tf.shape(matrix, tf.int64)[0]
        rows = Searched(count, matrix.shape[1:], lambda ids: tf.gather(matrix, ids))
        return stock_top_k(rows, **search)

    def ckpt_table_top_k(self, handle: tf.Tensor, Tkeys: tf.DType, **search: Any) -> Found:
        table, rows = self._table(handle)
        names = table.find, self._keys_by_row(table).gather
        return stock_top_k(Searched(rows.count(), rows.shape[1:], rows.gather, *names), **search)

    def ckpt_vocabulary_top_k(
        self, handle: tf.Tensor, vocabulary: Any, first_row: int, Tkeys: tf.DType, **search: Any
    ) -> Found:
        rows, (table, numbers) = self._matrix(handle), self._table(vocabulary)
        tokens, places = self._keys_by_row(table), tf.range(numbers.count())
        place_of_row = tf.math.unsorted_segment_min(
            places, numbers.gather(places) + first_row, rows.count()
        )

        def rows_of(keys: tf.Tensor) -> tf.Tensor:
            none = tf.constant(-1 - first_row, tf.int64)
            return _gather(numbers, table.find(keys), tf.int64, none) + first_row

        def tokens_of(found: tf.Tensor) -> tf.Tensor:
            return tokens.gather(tf.gather(place_of_row, found) % numbers.count())

        names = rows_of, tokens_of, place_of_row < numbers.count()
        return stock_top_k(Searched(rows.count(), rows.shape[1:], rows.gather, *names), **search)

    def ckpt_table_find(
        self, handle: tf.Tensor, keys: tf.Tensor, fallback: tf.Tensor, name: Any = None
    ) -> tf.Tensor:
        table, rows = self._table(handle)
        return _gather(rows, table.find(keys), fallback.dtype, fallback)

    def ckpt_pin(self, tensor: tf.Tensor, table: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tensor, table

    def ckpt_shape(self, handle: tf.Tensor, name: Any = None) -> tf.Tensor:
        with run_now():
            shape = ops.ckpt_shape(handle).numpy()
        return tf.constant(shape)

    def ckpt_gather(
        self, handle: tf.Tensor, ids: tf.Tensor, fallback: Sequence[tf.Tensor], dtype: tf.DType
    ) -> tf.Tensor:
        return _gather(self._matrix(handle), ids, dtype, *fallback)

    def ckpt_pool(
        self, handle: tf.Tensor, *bags: Any, combiner: str, dtype: tf.DType, **others: Any
    ) -> Any:
        return _pool(
            self._matrix(handle),
            Bags(*bags),
            combiner,
            dtype,
            others.get("skipped", []),
            others.get("allow_missing", False),
        )

    def ckpt_pool_vectors(self, vectors: tf.Tensor, *bags: Any, combiner: str) -> Any:
        return _pool(InGraphRows(vectors), Bags(*bags), combiner, tf.float32, [-1], lenient=False)

    def ckpt_group_into_bags(
        self, bag_of_id: tf.Tensor, count: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        sizes = tf.math.unsorted_segment_sum(tf.ones_like(bag_of_id), bag_of_id, count)
        return tf.argsort(bag_of_id, stable=True), tf.pad(tf.cumsum(sizes), [[1, 0]])
