"""CheckpointTensor: a read-only variable that stays on disk."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import tensorflow as tf

from tensorflow_ckpt_ops._private.composite import HandleSpec, ResourceValue, register_type_spec
from tensorflow_ckpt_ops._private.trackable import in_save_context, register_serializable
from tensorflow_ckpt_ops._reading.subscript import subscript, traced_rows
from tensorflow_ckpt_ops._runtime.arguments import as_default, check_choice, string_input
from tensorflow_ckpt_ops._runtime.graphs import Path, graph_shared_name
from tensorflow_ckpt_ops._runtime.handle_data import NOT_A_VARIABLE, set_handle_shape_and_type
from tensorflow_ckpt_ops._runtime.ids import Ids, as_int64, as_integers, map_values
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.saving import Copy, Reference, SavedResource, version_of
from tensorflow_ckpt_ops._saving.source import CheckpointFiles, TensorSource
from tensorflow_ckpt_ops._saving.stored_json import (
    PACKAGE,
    pack_state,
    parse_tensor_source,
    source_json,
    unpack_state,
)
from tensorflow_ckpt_ops._serving.bags import COMBINERS, Bags, float_type, pool_last_axis
from tensorflow_ckpt_ops._serving.reloading import counts_failures, reload_tensor
from tensorflow_ckpt_ops._serving.search import Found, Search, Searchable


@dataclass(frozen=True)
class Origin:
    """The CheckpointReader that a tensor came from, and its name there."""

    reader: Any
    name: bytes


def stored_spec(eager_reader: tf.Tensor, name: bytes) -> tf.TensorSpec:
    _, dtype, shape = ops.ckpt_describe(eager_reader, string_input(name))
    return tf.TensorSpec(shape.numpy().tolist(), int(dtype.numpy()))


@register_type_spec(f"{PACKAGE}.CheckpointTensorSpec")
class CheckpointTensorSpec(HandleSpec):
    """The type of a CheckpointTensor, as in a tf.function's `input_signature`."""

    def __init__(self, shape: Any, dtype: Any = tf.float32) -> None:
        self.shape = tf.TensorShape(shape)
        self.dtype = tf.as_dtype(dtype)

    @property
    def value_type(self) -> type:
        return CheckpointTensor

    def _arguments(self) -> tuple[tf.TensorShape, tf.DType]:
        return self.shape, self.dtype

    def _value_of(self, handle: tf.Tensor) -> "CheckpointTensor":
        return CheckpointTensor(handle, self.shape, self.dtype)


@register_serializable(PACKAGE)
class CheckpointTensor(Searchable, SavedResource, ResourceValue):
    """One tensor of a checkpoint, as `reader[name]` returns it.

    `[]` follows NumPy, and `tf.gather` and the `tf.nn.embedding_lookup` functions read only the
    rows they need. Nothing but `read()` loads all of it. As an attribute of a `tf.Module`, it is
    saved with the model.

    >>> embedding = ckpt.CheckpointReader("model")["embedding"]
    >>> embedding[1:, ::2].numpy().tolist()
    [[4.0, 6.0], [8.0, 10.0]]
    >>> embedding.gather([2, 7], default=0).numpy().tolist()
    [[8.0, 9.0, 10.0, 11.0], [0.0, 0.0, 0.0, 0.0]]
    """

    _origin: "Origin | None" = None
    """Set where the rows are in stored order, and the checkpoint is known while tracing."""
    _first_source: TensorSource | None = None
    """What `reload` opens."""

    def __init__(self, handle: tf.Tensor, shape: Any, dtype: Any) -> None:
        super().__init__()
        self._adopt(handle)
        self._describe(shape, dtype)

    def _describe(self, shape: Any, dtype: Any) -> None:
        self._spec, handle = CheckpointTensorSpec(shape, dtype), self.handle
        # Signatures and tf.cond drop handle data, so it is set again from the type.
        set_handle_shape_and_type(handle, [tf.TensorSpec(self.shape, self.dtype), NOT_A_VARIABLE])
        self._saving = Copy(
            lambda prefix: ops.ckpt_save_tensor(handle, prefix, dtype=dtype),
            TensorSource,
            version_of(handle),
        )

    @classmethod
    def _from_source(
        cls, source: TensorSource, spec: tf.TensorSpec | None, by_reference: bool
    ) -> Self:
        """Without a `spec`, it has the stored one, which takes eager mode."""
        reader = source.files.open(graph_shared_name())
        if spec is None:
            spec = stored_spec(reader, source.name)
        handle = ops.ckpt_tensor(
            reader, string_input(source.name), dtype=spec.dtype, shape=spec.shape
        )
        tensor = cls(handle, spec.shape, spec.dtype)
        if by_reference:
            tensor._saving = Reference(source.released())
        return tensor

    @property
    def shape(self) -> tf.TensorShape:
        return self._spec.shape

    @property
    def dtype(self) -> tf.DType:
        return self._spec.dtype

    @property
    def handle(self) -> tf.Tensor:
        """The resource, whose handle data is this tensor's shape and dtype."""
        return self.resource_handle

    def read(self) -> tf.Tensor:
        """Reads the whole tensor."""
        return ops.ckpt_read(self.handle, dtype=self.dtype, traced_rows=traced_rows(self.shape))

    def gather(self, ids: Ids, default: Any = None, *, dtype: Any = None) -> Any:
        """Reads rows, as `tf.gather` on the first axis would.

        Args:
            ids: Dense, ragged or sparse integers.
            default: The row, or a scalar to fill one, for ids outside `[0, rows)`. Without it,
                they are an InvalidArgumentError.
            dtype: The result's type, if not the tensor's.
        """
        dtype = self._spec.dtype if dtype is None else tf.as_dtype(dtype)
        fallback = [] if default is None else [self._default_row(default, dtype)]
        handle = self.resource_handle
        # For a few rows, each Python call is a noticeable part of the time.
        if isinstance(ids, tf.Tensor):
            return ops.ckpt_gather(handle, as_integers(ids), fallback, dtype)
        return map_values(
            lambda dense: ops.ckpt_gather(handle, as_integers(dense), fallback, dtype), ids
        )

    def pool(
        self, ids: Ids, weights: Any = None, combiner: str = "sum", *, dtype: Any = None
    ) -> Any:
        """Combines the rows of each bag of ids into one vector, without gathering them first.

        Args:
            ids: Dense, ragged or sparse integers, whose last axis holds the bags.
            weights: A factor for each id, in the same structure. It has a gradient.
            combiner: "sum", "mean", which divides by the sum of the weights, or "sqrtn", which
                divides by the root of the sum of their squares. An empty bag gives zeros.
            dtype: The result's type. By default it is float32, unless the tensor is float64 or
                complex.

        >>> rows = ckpt.CheckpointReader("model")["embedding"]
        >>> rows.pool([[0, 2]], combiner="mean").numpy().tolist()
        [[4.0, 5.0, 6.0, 7.0]]
        """
        check_choice("combiner", combiner, COMBINERS)
        if dtype is None:
            dtype = self.dtype if self.dtype.is_complex else float_type(self.dtype)
        dtype = tf.as_dtype(dtype)
        return pool_last_axis(
            lambda bags: self._pool(bags, combiner, dtype), ids, weights, float_type(dtype)
        )

    def _pool(self, bags: Bags, combiner: str, dtype: tf.DType, **attributes: Any) -> tf.Tensor:
        inputs = self.handle, as_int64(bags.ids), bags.splits, bags.weights
        return ops.ckpt_pool(
            *inputs, dtype=dtype, weight_dtype=float_type(dtype), combiner=combiner, **attributes
        )[0]

    def _top_k(self, search: Search) -> Found:
        return ops.ckpt_top_k(self.handle, **search.arguments(self.dtype))

    @counts_failures
    def reload(self, path: Path | None = None) -> tf.Operation | None:
        """Switches to the tensor of the same name at `path`, or at the original path again.

        Each op sees the old rows or the new ones, also in functions that are already traced. The
        number of rows may change, but not their dtype or shape. After an error, the old rows go
        on being served.
        """
        op = reload_tensor(self.handle, self.dtype, self._first_source, path)
        self._origin = None
        if tf.executing_eagerly():
            self._describe(ops.ckpt_shape(self.handle).numpy().tolist(), self.dtype)
        elif self.shape.rank:
            self._describe([None, *self.shape[1:]], self.dtype)
        return op

    def prefetch(self, ids: Ids = None) -> tf.Operation | None:
        """Starts loading these rows, or all of them, into the page cache."""
        if isinstance(ids, tf.RaggedTensor | tf.SparseTensor):
            return self.prefetch(ids.values)
        return ops.ckpt_prefetch(self.handle, [] if ids is None else [as_int64(ids)])

    def verify(self) -> tf.Operation | None:
        """Reads the tensor in bounded memory and checks it, whatever is remembered."""
        return ops.ckpt_verify_tensor(self.handle)

    def __getitem__(self, index: Any) -> tf.Tensor:
        return subscript(self.handle, self.shape, self.dtype, index)

    def __repr__(self) -> str:
        return f"<CheckpointTensor shape={self.shape} dtype={self.dtype.name}>"

    def _refuse_conversion(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"{self!r} stays on disk and never converts implicitly. "
            "Call .read() to load all of it, or use [] or .gather() for a part."
        )

    __array__ = __iter__ = _refuse_conversion

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int | float | complex):
            self._refuse_conversion()
        return True if self is other else NotImplemented

    __hash__ = object.__hash__

    def _default_row(self, default: Any, dtype: tf.DType) -> tf.Tensor:
        row = as_default(default, dtype)
        if row.shape.rank == 0 or (row.shape.is_fully_defined() and row.shape == self.shape[1:]):
            return row
        return tf.broadcast_to(row, ops.ckpt_shape(self.handle)[1:])

    def _handle_spec(self, shape: tf.TensorShape | None = None) -> CheckpointTensorSpec:
        return self._spec if shape is None else CheckpointTensorSpec(shape, self.dtype)

    def _create_resource(self) -> tf.Tensor:
        return ops.ckpt_unbound_tensor(
            dtype=self.dtype, shape=self.shape, shared_name=graph_shared_name()
        )

    def _initialize(self) -> tf.Operation | None:
        # A loader calls this too, on a tensor that came back bound.
        return self._saving.fill(self.handle) if in_save_context() else tf.no_op()

    def _saved_state(self) -> str:
        shape = None if self.shape.rank is None else self.shape.as_list()
        return pack_state(
            shape=shape,
            dtype=self.dtype.name,
            reference=self._saving.json(),
            first_source=self._first_source and source_json(self._first_source),
        )

    @classmethod
    def _revive(cls, text: str, children: Mapping[str, Any]) -> Self:
        state = unpack_state(text)
        reference = state["reference"]
        source = (
            TensorSource(CheckpointFiles(children["files"].path))
            if reference is None
            else parse_tensor_source(reference)
        )
        spec = tf.TensorSpec(state["shape"], state["dtype"])
        tensor = cls._from_source(source, spec, by_reference=reference is not None)
        tensor._first_source = (first := state.get("first_source")) and parse_tensor_source(first)
        return tensor


tf.register_tensor_conversion_function(CheckpointTensor, CheckpointTensor._refuse_conversion)
