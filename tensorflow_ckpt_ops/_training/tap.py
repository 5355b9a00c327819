"""Carries the gradients of rows from the backward pass to the optimizer's step.

The rows are no variable, so a small one, the anchor, stands in for them. The backward pass keeps
each gradient as a note, and gives the anchor a tiny gradient at that note's own position. The
optimizer calls the anchor's constraint when it takes a step. By then that position shows what was
done to the gradient on the way: unscaled, averaged, or left out with a step that was skipped.
"""

import collections
import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._private.keras_training import being_applied, replica_number
from tensorflow_ckpt_ops._private.trackable import in_save_context
from tensorflow_ckpt_ops._training.gradients import RowGradients
from tensorflow_ckpt_ops._training.replicas import apply_once

_NOTES = 64
ANCHOR_SHAPE = (_NOTES + 1,)
"""The last position is NaN after an overflow, so that loss scaling skips the step."""
_TINY = 2.0**-30

_LOST = (
    "a TrainableEmbedding's gradients must be computed and applied in one tf.function, or both "
    f"eagerly, in fewer than {_NOTES} backward passes for a step. The layer cannot train inside a "
    "nested tf.function, tf.cond or tf.while_loop."
)


def _is_within_reach(tensor: tf.Tensor) -> bool:
    if tf.executing_eagerly() or not tf.is_symbolic_tensor(tensor):
        return bool(tf.executing_eagerly() and not tf.is_symbolic_tensor(tensor))
    graph = tf.compat.v1.get_default_graph()
    while graph is not None and graph is not tensor.graph:
        graph = getattr(graph, "outer_graph", None)
    return graph is not None


class Tap(keras.constraints.Constraint):
    def __init__(
        self, anchor: keras.Variable, step_beside: Callable[[Any], Callable[[RowGradients], None]]
    ) -> None:
        """`step_beside` takes the model's optimizer, and gives what updates the rows."""
        self._anchor, self._step_beside = anchor, step_beside
        self._notes: dict[int, dict[int, RowGradients]] = collections.defaultdict(dict)
        self._counts: collections.Counter[int] = collections.Counter()

    def attach(self, vectors: tf.Tensor, to_rows: Callable[[tf.Tensor], RowGradients]) -> tf.Tensor:
        """The same vectors. `to_rows` turns their gradient into that of the rows."""

        @tf.custom_gradient
        def tapped(vectors: tf.Tensor, anchor: tf.Tensor) -> Any:
            def backward(upstream: Any) -> Any:
                if in_save_context():
                    return upstream, None
                dense, replica = tf.convert_to_tensor(upstream), replica_number()
                position = self._counts[replica] % _NOTES
                self._counts[replica] += 1
                self._notes[replica][position] = to_rows(dense)
                overflow = tf.where(tf.math.is_finite(tf.reduce_sum(dense)), 0.0, math.nan)
                return upstream, tf.concat([tf.one_hot(position, _NOTES, _TINY), [overflow]], 0)

            return tf.identity(vectors), backward

        return tapped(vectors, tf.convert_to_tensor(self._anchor))

    def __call__(self, anchor: keras.Variable) -> tf.Tensor:
        optimizer, gradient = being_applied(anchor)
        for setting in ("gradient_accumulation_steps", "global_clipnorm", "use_ema"):
            if getattr(optimizer, setting):
                raise ValueError(
                    f"a model with a TrainableEmbedding cannot train with {setting}, "
                    "since the optimizer does not see the embedding's rows"
                )
        notes = self._notes.pop(replica_number(), {})
        notes = {position: note for position, note in notes.items() if _is_within_reach(note.rows)}
        if not notes:
            raise ValueError(_LOST)
        factors = tf.convert_to_tensor(gradient)[:_NOTES] / _TINY
        used, missing = factors != 0, [position not in notes for position in range(_NOTES)]
        complete = ~tf.reduce_any(used & missing) & ~tf.reduce_all(used)
        with tf.control_dependencies([tf.debugging.Assert(complete, [_LOST])]):
            factors = tf.identity(factors)
        parts = [self._scaled(note, factors[position]) for position, note in notes.items()]
        apply_once(self._step_beside(optimizer), RowGradients.joined(parts))
        return tf.zeros(ANCHOR_SHAPE)

    @staticmethod
    def _scaled(note: RowGradients, factor: tf.Tensor) -> RowGradients:
        """A note of an earlier step has the factor 0, and must not even touch its rows."""
        count = tf.size(note.keys) * tf.cast(factor != 0, tf.int32)
        return note._replace(shares=note.shares * factor).selected(lambda vector: vector[:count])
