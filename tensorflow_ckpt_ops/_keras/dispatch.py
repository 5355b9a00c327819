"""Makes the ops that models apply to a table read only its rows, or stream them."""

from typing import Any, Union

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras.variable import DiskVariable
from tensorflow_ckpt_ops._keras.views import PRODUCT, Lazy, LazyRows, RowView, Transposed
from tensorflow_ckpt_ops._private import patches
from tensorflow_ckpt_ops._private.keras_names import in_layer_call, stored_embeddings
from tensorflow_ckpt_ops._private.keras_variables import may_be_differentiated
from tensorflow_ckpt_ops._reading import sparse_dispatch
from tensorflow_ckpt_ops._reading.dispatch import look_up
from tensorflow_ckpt_ops._runtime.ids import map_values
from tensorflow_ckpt_ops._saving import gate

_dispatch = tf.experimental.dispatch_for_api
# Dispatch reads only the old spelling of these types.
_ROWS = Union[DiskVariable, RowView]  # noqa: UP007
_ANY = Union[DiskVariable, RowView, Transposed]  # noqa: UP007


def _has_rows(given: Any) -> bool:
    """Whether its row i is the table's row i."""
    is_narrowed = isinstance(given, DiskVariable) and given._window() is not None
    return isinstance(given, LazyRows) and not is_narrowed


def _whole(given: Any) -> Any:
    return tf.convert_to_tensor(given) if isinstance(given, Lazy) else given


def _is_used_at_once() -> bool:
    """A view shows the rows as they are when it is read, so none may outlast a step."""
    return not tf.executing_eagerly() or in_layer_call() or gate.is_saving()


class _Gathered:
    """A table, as the look-ups of a CheckpointTensor take one."""

    def __init__(self, rows: Any) -> None:
        self.gather, self.dtype = rows._rows, tf.as_dtype(rows.dtype)
        if isinstance(rows, DiskVariable) and rows._stateless_value() is None:
            self._pool = rows._pool


@_dispatch(tf.gather, {"params": _ROWS})
def _gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Any:
    if (
        batch_dims == 0
        and _has_rows(params)
        and (axis is None or tf.get_static_value(axis) in (0, -2))
    ):
        return params._rows(indices)
    return tf.gather(_whole(params), indices, axis=axis, batch_dims=batch_dims)


@_dispatch(tf.compat.v1.gather, {"params": _ROWS})
def _gather_v1(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Any:
    return _gather(params, indices, axis=axis, batch_dims=batch_dims)


@_dispatch(tf.gather_nd, {"params": _ROWS})
def _gather_nd(
    params: Any, indices: Any, batch_dims: int = 0, name: Any = None, bad_indices_policy: str = ""
) -> Any:
    is_plain = not (batch_dims or bad_indices_policy or isinstance(indices, tf.RaggedTensor))
    if is_plain and _has_rows(params) and (ids := tf.convert_to_tensor(indices)).shape[-1] == 1:
        return params._rows(ids[..., 0])
    return tf.gather_nd(_whole(params), indices, batch_dims, name, bad_indices_policy)


@_dispatch(tf.nn.embedding_lookup, {"params": _ROWS})
def _embedding_lookup(params: Any, ids: Any, max_norm: Any = None, name: Any = None) -> Any:
    return look_up(_Gathered(params), ids, max_norm)


@_dispatch(tf.nn.embedding_lookup_sparse, {"params": _ROWS})
def _embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    combiner: str | None = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Any:
    return sparse_dispatch.look_up_sparse(
        _Gathered(params), sp_ids, sp_weights, combiner, max_norm, name, allow_fast_lookup
    )


@_dispatch(tf.nn.safe_embedding_lookup_sparse, {"embedding_weights": _ROWS})
def _safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str = "mean",
    default_id: Any = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Any:
    return sparse_dispatch.look_up_safely(
        *(_Gathered(embedding_weights), sparse_ids, sparse_weights, combiner, default_id),
        *(max_norm, name, allow_fast_lookup),
    )


@patches.around("take")
def _take(stock: Any, x: Any, indices: Any, axis: Any = None) -> Any:
    if not (_has_rows(x) and axis in (0, -2)):
        return stock(x, indices, axis=axis)
    if not isinstance(indices, tf.SparseTensor):
        return map_values(lambda dense: x._take(x._wrapped(dense)), indices)
    # Keras reads row 0 for a missing id.
    rows = x._take(x._wrapped(tf.sparse.to_dense(indices, validate_indices=False)))
    return tf.ensure_shape(rows, indices.shape.concatenate(x.shape[1:]))


@_dispatch(tf.shape, {"input": _ANY})
def _shape(input: Any, out_type: Any = None, name: str | None = None) -> tf.Tensor:
    if isinstance(input, Transposed):
        return tf.shape(input.rows, out_type)[::-1]
    return tf.cast(tf.stack([input._count(), input.shape[1]]), out_type or tf.int32)


@_dispatch(tf.cast, {"x": _ANY})
def _cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    if isinstance(x, Transposed):
        return tf.transpose(tf.cast(x.rows, dtype))
    if not (_has_rows(x) and _is_used_at_once()):
        return tf.cast(_whole(x), dtype)
    if tf.as_dtype(dtype) == x.dtype and (in_layer_call() or gate.is_saving()):
        return x
    return RowView(x, lambda rows, _: tf.cast(rows, dtype), dtype)


@_dispatch(tf.transpose, {"a": _ANY})
def _transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str = "transpose") -> Any:
    swaps = perm is None or (isinstance(perm, list | tuple) and list(perm) == [1, 0])
    if swaps and isinstance(a, Transposed):
        return a.rows
    stays = swaps and _has_rows(a) and _is_used_at_once()
    return Transposed(a) if stays else tf.transpose(_whole(a), perm)


def _head(matrix: Any, is_transposed: bool) -> LazyRows | None:
    """The table, if a product with this on the right has a column for each of its rows."""
    if not isinstance(matrix, Lazy) or not matrix._is_lazy():
        return None
    if isinstance(matrix, Transposed):
        return None if is_transposed else matrix.rows
    return matrix if is_transposed and isinstance(matrix, LazyRows) else None


@_dispatch(tf.matmul, {"b": _ANY})
def _matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> tf.Tensor:
    a, flipped = _whole(a), transpose_b or adjoint_b
    options = {"transpose_a": transpose_a or adjoint_a, "output_type": output_type}
    if (rows := _head(b, flipped)) is None:
        return tf.matmul(a, tf.convert_to_tensor(b), transpose_b=flipped, **options)
    parts = rows._streamed(lambda block: tf.matmul(a, block, transpose_b=True, **options), PRODUCT)
    return tf.concat(parts, -1)


@_dispatch(tf.tensordot, {"b": _ANY})
def _tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> tf.Tensor:
    a, given = _whole(a), [-1, 0] if (axes == 1) is True else tf.nest.flatten(axes)
    is_plain = len(given) == 2 and all(isinstance(axis, int) for axis in given)
    if not is_plain or (rows := _head(b, given[1] % 2 == 1)) is None:
        return tf.tensordot(a, tf.convert_to_tensor(b), axes)
    parts = rows._streamed(lambda block: tf.tensordot(a, block, [[given[0]], [1]]), PRODUCT)
    return tf.concat(parts, -1)


@patches.around("copy")
def _copy(stock: Any, x: Any) -> Any:
    """An optimizer may start a slot from it."""
    if not (isinstance(x, DiskVariable) and _has_rows(x)):
        return stock(x)
    if may_be_differentiated() or not tf.executing_eagerly():
        return stock(x)
    copy = DiskVariable._of(keras.Variable("zeros", (0, x.shape[1]), x.dtype, False), x._table)
    copy._be_slot(copy, "copy", x._store.add_column(copy, {"like": x._column}))
    return copy


@patches.around("einsum")
def _einsum(stock: Any, subscripts: str, *operands: Any, **kwargs: Any) -> Any:
    if len(operands) != 2 or not _has_rows(rows := operands[1]) or "->" not in subscripts:
        return stock(subscripts, *operands, **kwargs)
    left, right, result = subscripts.replace(" ", "").replace("->", ",").split(",")
    _, row, after = result.partition(right[0])
    if not row or row in left + right[1:] or "." in right + after or not rows._is_lazy():
        return stock(subscripts, *operands, **kwargs)
    first = _whole(operands[0])
    parts = rows._streamed(lambda block: stock(subscripts, first, block, **kwargs), PRODUCT)
    return tf.concat(parts, -1 - len(after))


@patches.around("embeddings")
def _embeddings(stock: Any, layer: Any) -> Any:
    table = stored_embeddings(layer)
    if not (isinstance(table, DiskVariable) and layer.lora_enabled) or layer.quantization_mode:
        return stock(layer)

    def adapted(rows: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        change = keras.ops.matmul(tf.gather(layer.lora_embeddings_a, ids), layer.lora_embeddings_b)
        total = keras.ops.add(rows, layer.lora_alpha / layer.lora_rank * change)
        return tf.cast(total, layer.compute_dtype)

    view = RowView(table, adapted, layer.compute_dtype)
    return view if _is_used_at_once() else tf.convert_to_tensor(view)
