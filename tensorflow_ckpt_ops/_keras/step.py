"""An optimizer's step on tables.

Keras's own `apply` runs, with a matrix of the touched rows' gradients for each table. So it scales,
accumulates and clips them as it would a dense gradient, whose other rows are zero. The update is
then the step kernel's, or else the optimizer's own code on those rows.
"""

import contextlib
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras import rules
from tensorflow_ckpt_ops._keras.table import ACCUMULATOR, AVERAGE
from tensorflow_ckpt_ops._keras.variable import DiskVariable, stepper
from tensorflow_ckpt_ops._private import keras_training, patches
from tensorflow_ckpt_ops._private.tensorflow_names import traced_op_types
from tensorflow_ckpt_ops._rows import replicas
from tensorflow_ckpt_ops._rows.gradients import RowGradients, RowSlices
from tensorflow_ckpt_ops._rows.store import VALUES


@dataclass
class _Step:
    """Of one table."""

    keys: tf.Tensor
    rule: dict[str, Any] | None = None


_steps: dict[tuple[int, object], _Step] = {}
_scaled_keys: dict[tuple[int, object], tf.Tensor] = {}
"""Of the gradients that a LossScaleOptimizer is handing on."""


@contextlib.contextmanager
def _noting(notes: dict[Any, Any], variable: Any, note: Any) -> Iterator[None]:
    notes[key := (id(variable), stepper())] = note
    try:
        yield
    finally:
        del notes[key]


def _noted(notes: dict[Any, Any], variable: Any) -> Any:
    return notes.get((id(variable), stepper())) if notes else None


def _has_tables(variables: Any) -> bool:
    return any(isinstance(variable, DiskVariable) for variable in variables)


def _as_rows(gradient: Any, variable: DiskVariable) -> RowGradients:
    if (keys := _noted(_scaled_keys, variable)) is not None:
        return RowGradients(keys, gradient)
    if isinstance(gradient, tf.IndexedSlices):
        keys, *rest = RowGradients.of(gradient)
        return RowGradients(keys if keys.dtype == tf.string else tf.cast(keys, tf.int64), *rest)
    if variable._store.tensor is None:
        raise ValueError(
            f"{variable.path!r} takes any key, so its gradient cannot be a dense tensor. Keep it "
            "as the IndexedSlices that the tape gave, which can be added, scaled and clipped."
        )
    gradient = tf.ensure_shape(tf.convert_to_tensor(gradient), variable.shape)
    keys = tf.where(tf.reduce_any(gradient != 0, 1))[:, 0]
    return RowGradients(keys, tf.gather(gradient, keys))


def _regularized(rows: RowGradients, variable: DiskVariable, scale: float) -> RowGradients:
    """With the gradient of the regularizer over just these rows."""
    values = variable._read(rows.keys)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(values)
        penalty = variable._given_regularizer(values) * (scale / replicas.count())
    return rows._replace(rows=rows.rows + tape.gradient(penalty, values))


def _warn_of_every_row(optimizer: Any, variable: DiskVariable, has_kernel: bool) -> None:
    name, dtype = type(optimizer).__name__, variable._stored_dtype
    causes = {
        name if dtype == "float32" else f"{name} on {dtype}": not has_kernel,
        "use_ema": optimizer.use_ema,
        "its constraint": variable.constraint is not None,
    }
    if found := [cause for cause, holds in causes.items() if holds]:
        variable._table.anchor.warn_of_every_row(" and ".join(found))


def _prepared(
    optimizer: Any, variable: DiskVariable, rows: RowGradients, opened: contextlib.ExitStack
) -> Any:
    """The gradient for Keras's `apply`, with the variables narrowed to its rows."""
    table, is_ours = variable._table, variable._own is None
    slots, lazy = table.slots(optimizer), table.anchor.lazy or not is_ours
    rule = rules.kernel_rule(optimizer, table) if is_ours else None
    if rule is not None:
        rule["weight_decay"] = keras_training.weight_decay_of(optimizer, variable)
    if not lazy:
        _warn_of_every_row(optimizer, variable, rule is not None)
    elif is_ours:
        rules.check_lazy(optimizer, variable)
    regularizes = is_ours and lazy and variable._given_regularizer is not None
    runs_own_code = is_ours and (rule is None or optimizer.use_ema or variable.constraint)
    if not (rules.changes_gradients(optimizer) or regularizes or runs_own_code):
        opened.enter_context(_noting(_steps, variable, _Step(rows.keys, rule)))
        return RowSlices(rows, table.anchor.shape)

    others = None
    if rule is None and not lazy:
        others = tf.range(variable._count())
    elif ACCUMULATOR in slots:
        others = slots[ACCUMULATOR]._store.touched_keys()
    elif replicas.count() > 1 and (runs_own_code or regularizes):
        others = replicas.distinct_keys(rows.keys)
    rows = rows.summed(others)
    if regularizes:
        rows = _regularized(rows, variable, optimizer.loss_scale_factor or 1)
    opened.enter_context(_noting(_steps, variable, _Step(rows.keys, rule)))
    if rule is None and not lazy:
        return tf.ensure_shape(rows.rows, variable.shape)
    for name, member in ({"": variable} | slots).items():
        if name == ACCUMULATOR or (lazy and is_ours):
            opened.enter_context(member._narrowed_to(rows.keys))
    return rows.rows


def _leave_alone(optimizer: Any, variable: DiskVariable, opened: contextlib.ExitStack) -> None:
    """Keras's average and weight decay would pass over rows that this step does not train."""
    none = tf.constant([], variable._store.layout.key_dtype)
    for member in (variable, *variable._table.slots(optimizer).values()):
        if member._window() is None:
            opened.enter_context(member._narrowed_to(none))


def _start_average(optimizer: Any, variable: DiskVariable) -> None:
    """Keras's first step copies every row into it, and a lazy one would copy only some."""
    column = variable._table.slots(optimizer)[AVERAGE]._column
    tf.cond(
        tf.equal(keras_training.calls_of(optimizer), 0),
        lambda: variable._store.rearrange(column=column, like=VALUES),
        lambda: None,
    )


@patches.around("optimizer.apply")
def _apply(stock: Any, optimizer: Any, grads: Any, trainable_variables: Any = None) -> Any:
    known = keras_training.variables_trained_by(optimizer)
    given = None if trainable_variables is None else list(trainable_variables)
    variables = known if given is None else given
    if not (_has_tables(variables) or _has_tables(known)) or len(grads) != len(variables):
        return stock(optimizer, grads, given)
    if not optimizer.built:
        with keras.name_scope(optimizer.name, caller=optimizer):
            optimizer.build(variables)
        optimizer.built, known = True, keras_training.variables_trained_by(optimizer)
    tables = [each for each in known if isinstance(each, DiskVariable)]
    with contextlib.ExitStack() as opened:
        for variable in tables:
            if optimizer.use_ema and variable._table.anchor.lazy and variable._own is None:
                _start_average(optimizer, variable)
        pairs = []
        for gradient, variable in zip(grads, variables, strict=True):
            if gradient is not None and any(variable is table for table in tables):
                rows, own = _as_rows(gradient, variable), variable._own
                variable._table.is_training = True
                if own is not None and not own.follows(optimizer):
                    scale = optimizer.loss_scale_factor
                    own.step(rows if scale is None else rows._replace(rows=rows.rows / scale))
                    continue
                if own is None:
                    variable._table.trainer = weakref.ref(optimizer)
                gradient = _prepared(optimizer, variable, rows, opened)
            pairs.append((gradient, variable))
        for variable in tables:
            if variable._table.anchor.lazy or variable._own is not None:
                _leave_alone(optimizer, variable, opened)
        if pairs and (len(pairs) == len(grads) or any(pair[0] is not None for pair in pairs)):
            return stock(optimizer, *map(list, zip(*pairs, strict=True)))
        keras_training.calls_of(optimizer).assign_add(1)
    return None


def _update(optimizer: Any, variable: DiskVariable, gradient: Any, learning_rate: Any) -> None:
    step, is_merged = _noted(_steps, variable), replicas.count() > 1
    rows = gradient.parts if isinstance(gradient, RowSlices) else RowGradients(step.keys, gradient)

    def update(rows: RowGradients) -> None:
        if step.rule is not None:
            variable._store.step(rows, learning_rate, optimizer.iterations, **step.rule)
        else:
            summed = tf.ensure_shape(rows.summed().rows if is_merged else rows.rows, variable.shape)
            optimizer.update_step(summed, variable, learning_rate)

    if variable._own is not None:
        variable._own.step(rows, learning_rate)
    else:
        replicas.apply_once(update, rows)


@patches.around("optimizer.update")
def _update_all(stock: Any, optimizer: Any, grads: Any, variables: Any, learning_rate: Any) -> Any:
    if not _has_tables(variables):
        return stock(optimizer, grads, variables, learning_rate)
    pairs = list(zip(grads, variables, strict=True))
    if others := [pair for pair in pairs if not isinstance(pair[1], DiskVariable)]:
        stock(optimizer, *map(list, zip(*others, strict=True)), learning_rate)
    for gradient, variable in pairs:
        if isinstance(variable, DiskVariable):
            _update(optimizer, variable, gradient, learning_rate)
    return None


def _traces_our_ops() -> bool:
    """An optimizer knows nothing of the frozen tables that its step reads."""
    return any(name.startswith("Ckpt>") for name in traced_op_types())


@patches.around("optimizer.sum_replicas")
def _sum_over_replicas(stock: Any, optimizer: Any, pairs: Any) -> Any:
    """One sparse gradient, as Keras's own table would add, lets the graph and its tables go."""
    if not (_has_tables(keras_training.variables_trained_by(optimizer)) or _traces_our_ops()):
        return stock(optimizer, pairs)
    sparse = tf.IndexedSlices(tf.zeros([1]), tf.zeros([1], tf.int32), tf.ones([1], tf.int32))
    return stock(optimizer, [*pairs, (sparse, None)])[:-1]


@patches.around("optimizer.decays")
def _decays(stock: Any, optimizer: Any, variable: Any) -> Any:
    step = _noted(_steps, variable)
    return (step is None or step.rule is None) and stock(optimizer, variable)


@patches.around("optimizer.reset_accumulators")
def _reset_accumulators(stock: Any, optimizer: Any) -> Any:
    if not _has_tables(accumulators := keras_training.accumulators_of(optimizer)):
        return stock(optimizer)
    for each in accumulators:
        if isinstance(each, DiskVariable):
            each._store.rearrange(column=VALUES)
        elif each is not None:
            each.assign(tf.zeros(each.shape, each.dtype))
    return None


@patches.around("optimizer.finalize")
def _finalize(stock: Any, optimizer: Any, var_list: Any) -> None:
    stock(optimizer, var_list)
    for variable in var_list:
        if isinstance(variable, DiskVariable) and variable._own is not None:
            variable._own.finalize()


@patches.around("loss_scale.apply")
def _apply_scaled(stock: Any, optimizer: Any, grads: Any, trainable_variables: Any = None) -> Any:
    given = None if trainable_variables is None else list(trainable_variables)
    variables = keras_training.variables_trained_by(optimizer) if given is None else given
    if not _has_tables(variables):
        return stock(optimizer, grads, given)
    with contextlib.ExitStack() as opened:
        grads = list(grads)
        for position, (gradient, variable) in enumerate(zip(grads, variables, strict=False)):
            if gradient is not None and isinstance(variable, DiskVariable):
                keys, grads[position], *_ = _as_rows(gradient, variable).summed()
                opened.enter_context(_noting(_scaled_keys, variable, keys))
        return stock(optimizer, grads, given)


@patches.around("strategy.update")
def _update_variable(stock: Any, extended: Any, var: Any, fn: Any, *rest: Any, **more: Any) -> Any:
    if not isinstance(var, DiskVariable):
        return stock(extended, var, fn, *rest, **more)
    given = dict(zip(("args", "kwargs"), rest, strict=False)) | more
    return fn(var, *given.get("args", ()), **(given.get("kwargs") or {}))


@patches.around("tape.gradient")
def _gradient(stock: Any, tape: Any, target: Any, sources: Any, *rest: Any, **more: Any) -> Any:
    gradients = stock(tape, target, sources, *rest, **more)
    if not _has_tables(tf.nest.flatten(sources)):
        return gradients

    def summed(source: Any, gradient: Any) -> Any:
        if not (isinstance(source, DiskVariable) and isinstance(gradient, tf.IndexedSlices)):
            return gradient
        return RowSlices(RowGradients.of(gradient), source._table.anchor.shape, distinct=True)

    return tf.nest.map_structure(summed, sources, gradients, check_types=False)


@patches.around("tape.watch")
def _watch(stock: Any, tape: Any, tensor: Any) -> None:
    if _has_tables(watched := tf.nest.flatten(tensor)):
        tensor = [each._hollow if isinstance(each, DiskVariable) else each for each in watched]
    stock(tape, tensor)
