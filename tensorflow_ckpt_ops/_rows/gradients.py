"""Gradients of rows: how they leave the backward pass, and how the step kernel takes them."""

import contextlib
import secrets
import warnings
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tensorflow_ckpt_ops._private.composite import ComputedSlices
from tensorflow_ckpt_ops._private.tensorflow_names import graph_around_control_flow
from tensorflow_ckpt_ops._private.vectorizing import takes_stacked_ids
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._serving.bags import Bags


class RowGradients(NamedTuple):
    """The gradient of keys[i] is shares[i] * rows[picks[i]], so a bag's is stored only once.

    Without picks and shares, it is rows[i].
    """

    keys: tf.Tensor
    rows: tf.Tensor
    picks: tf.Tensor | None = None
    shares: tf.Tensor | None = None

    @classmethod
    def of(cls, slices: tf.IndexedSlices) -> "RowGradients":
        if isinstance(slices, RowSlices):
            return slices.parts
        return cls(tf.convert_to_tensor(slices.indices), tf.convert_to_tensor(slices.values))

    def picked(self) -> "RowGradients":
        """The same, with picks and shares."""
        if self.picks is not None:
            return self
        count = tf.size(self.keys, tf.int64)
        return self._replace(picks=tf.range(count), shares=tf.ones([count], self.rows.dtype))

    def selected(self, positions: tf.Tensor) -> "RowGradients":
        keys, rows, *rest = self.picked()
        return RowGradients(
            tf.gather(keys, positions), rows, *(tf.gather(part, positions) for part in rest)
        )

    def spread(self) -> tf.Tensor:
        """A row for each key."""
        if self.picks is None or self.shares is None:
            return self.rows
        return tf.gather(self.rows, self.picks) * self.shares[:, tf.newaxis]

    def summed(self, others: tf.Tensor | None = None) -> "RowGradients":
        """With each key once. The keys in `others`, which are distinct, come first."""
        before = 0 if others is None else tf.size(others)
        keys, places = tf.unique(self.keys if others is None else tf.concat([others, self.keys], 0))
        rows = tf.math.unsorted_segment_sum(self.spread(), places[before:], tf.size(keys))
        return RowGradients(keys, rows)


class RowSlices(ComputedSlices):
    """IndexedSlices that can be added and scaled, as the dense gradient that they stand for.

    Their indices and values are computed only if something asks for them, which a plain step
    does not.
    """

    def __init__(self, parts: RowGradients, shape: Sequence[int], distinct: bool = False) -> None:
        """With `distinct`, equal keys show as one, so that a norm of the values is right."""
        self.parts, self._table_shape, self._distinct = parts, tuple(shape), distinct
        self._known: dict[str, tf.Tensor] = {}
        self._graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()

    def _computed(self, name: str) -> tf.Tensor:
        if name not in self._known:
            # init_scope would hide the ops from an outer tape.
            eager = contextlib.nullcontext if tf.executing_eagerly() else tf.init_scope
            with eager() if self._graph is None else self._graph.as_default():
                if name == "dense_shape":
                    self._known[name] = tf.constant(self._table_shape)
                else:
                    parts = self.parts.summed() if self._distinct else self.parts
                    self._known |= {"indices": parts.keys, "values": parts.spread()}
        return self._known[name]

    def _like(self, parts: RowGradients) -> "RowSlices":
        return RowSlices(parts, self._table_shape, self._distinct)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, int | float) and other == 0:
            return self
        if not isinstance(other, tf.IndexedSlices):
            return tf.convert_to_tensor(self) + other
        both = self.parts, RowGradients.of(other)
        keys, rows = [part.keys for part in both], [part.spread() for part in both]
        return self._like(RowGradients(tf.concat(keys, 0), tf.concat(rows, 0)))

    def __mul__(self, factor: Any) -> Any:
        factor = tf.convert_to_tensor(factor, self.parts.rows.dtype)
        if factor.shape.rank != 0:
            return tf.convert_to_tensor(self) * factor
        return self._like(self.parts._replace(rows=self.parts.rows * factor))

    def __truediv__(self, divisor: Any) -> Any:
        return self * (1 / tf.convert_to_tensor(divisor, self.parts.rows.dtype))

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    __radd__, __rmul__ = __add__, __mul__


_anchors: "weakref.WeakValueDictionary[int, Anchor]" = weakref.WeakValueDictionary()


class Anchor:
    """A variable of no rows, which takes a table's gradients as IndexedSlices of its keys."""

    def __init__(
        self, variable: tf.Variable, name: str, shape: tuple[int, int], lazy: bool
    ) -> None:
        """With `lazy`, an optimizer leaves alone the rows that a step has no gradient for."""
        self.variable, self.name, self.shape, self.lazy = variable, name, shape, lazy
        # A loaded SavedModel must not take another table of this process for its own.
        self._number, self._has_warned = secrets.randbits(62), False
        _anchors[self._number] = self

    def track(
        self,
        values: tf.Tensor,
        keys: tf.Tensor,
        *,
        use: str = "",
        kept: tf.Tensor | None = None,
        pooled: tuple[Bags, tf.Tensor] | None = None,
    ) -> tf.Tensor:
        """The same values, which are the rows of these keys.

        Args:
            values, keys: As above.
            use: What has read them, if that reads every row.
            kept: Which of the keys are to train.
            pooled: The bags and their divisors, if the values are one row for each bag.
        """
        bags = [] if kept is None else [kept]
        if pooled is not None:
            bags += [*pooled[0].splits, *pooled[0].weights, pooled[1]]
        if (graph := graph_around_control_flow()) is None:
            anchor = self.variable.value()
        else:
            with graph.as_default(), tf.device("CPU:0"):
                none = tf.constant([], keys.dtype if keys.dtype == tf.string else tf.int64)
                anchor = ops.ckpt_list_gradients(none, self.variable.value(), table=self._number)
        return ops.ckpt_track(values, anchor, keys, bags, table=self._number, use=use)

    def warn_of_every_row(self, cause: str, lazy_helps: bool = True) -> None:
        if self._has_warned or not self.variable.trainable:
            return
        self._has_warned = True
        advice = (
            "With lazy=True, only the rows that a step touches change."
            if lazy_helps
            else "That holds with lazy=True too."
        )
        warnings.warn(
            f"{self.name!r} is on disk, but because of {cause}, each step of training reads and "
            f"writes all of its rows. The results are Keras's. {advice}",
            stacklevel=2,
        )


REGULARIZER = "its regularizer"


def _of_tracked(keys: tf.Tensor, upstream: Any, rest: Sequence[tf.Tensor], dim: int) -> Any:
    keys = keys if keys.dtype == tf.string else tf.cast(keys, tf.int64)
    flat, floats = tf.reshape(keys, [-1]), [part for part in rest if part.dtype.is_floating]
    if isinstance(upstream, tf.IndexedSlices) and keys.shape.rank == 1 and not rest:
        return RowGradients(tf.gather(keys, upstream.indices), upstream.values)
    parts = RowGradients(flat, rows := tf.reshape(upstream, [-1, dim]))
    if floats:
        *weights, divisors = floats
        splits = [part for part in rest if part.dtype == tf.int64]
        picks = Bags(keys, splits, weights).bag_of_id()
        shares = tf.math.divide_no_nan(
            tf.reshape(weights[0], [-1]) if weights else 1.0,
            tf.gather(tf.reshape(divisors, [-1]), picks),
        )
        parts = RowGradients(flat, rows, picks, tf.cast(shares, rows.dtype))
    if rest and rest[0].dtype == tf.bool:
        return parts.selected(tf.where(tf.reshape(rest[0], [-1]))[:, 0])
    return parts


@tf.RegisterGradient("Ckpt>Track")
def _track_gradient(op: tf.Operation, upstream: Any) -> list[Any]:
    _, given, keys, *rest = op.inputs
    gradient = None
    if (anchor := _anchors.get(op.get_attr("table"))) is not None:
        if use := tf.compat.as_str(op.get_attr("use")):
            anchor.warn_of_every_row(use, lazy_helps=use == REGULARIZER)
        parts = _of_tracked(keys, upstream, rest, anchor.shape[1])
        dtype = anchor.variable.dtype
        shares = None if parts.shares is None else tf.cast(parts.shares, dtype)
        gradient = RowSlices(
            parts._replace(rows=tf.cast(parts.rows, dtype), shares=shares), anchor.shape
        )
        if given.dtype == tf.variant:
            gradient = ops.ckpt_list_gradients(gradient.indices, gradient.values)
    # Pooled values also depend on their weights.
    has_weights = sum(part.dtype.is_floating for part in rest) > 1
    return [upstream if has_weights else None, gradient, None, *[None] * len(rest)]


@tf.RegisterGradient("Ckpt>ListGradients")
def _list_gradient(op: tf.Operation, upstream: tf.Tensor) -> list[Any]:
    if (anchor := _anchors.get(op.get_attr("table"))) is None:
        return [None, None]
    types = op.get_attr("Tkeys"), op.get_attr("T")
    parts = RowGradients(*ops.ckpt_unlist_gradients(upstream, *types, dim=anchor.shape[1]))
    return [None, RowSlices(parts, anchor.shape)]


@tf.RegisterGradient("Ckpt>PoolVectors")
def _pool_vectors_gradient(op: tf.Operation, upstream: Any, _: Any) -> list[Any]:
    """Only for the weights. The vectors' gradient goes to the anchor."""
    vectors, ids, *rest = op.inputs
    if not op.get_attr("Tweights"):
        return [None] * len(op.inputs)
    combiner, (pooled, divisors) = tf.compat.as_str(op.get_attr("combiner")), op.outputs
    gradient = Bags(ids, rest[:-1], rest[-1:]).weight_gradient(
        combiner, vectors, pooled, divisors, upstream
    )
    return [None] * (len(op.inputs) - 1) + [tf.where(ids < 0, 0.0, gradient)]


for _op in ("Ckpt>Gather", "Ckpt>WrapIds", "Ckpt>EmbeddingLookup"):
    takes_stacked_ids(_op, 1, most_inputs=2)
takes_stacked_ids("Ckpt>Track", 0, 2, most_inputs=3)
