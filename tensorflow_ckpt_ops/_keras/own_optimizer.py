"""An optimizer that trains one table, whichever one the model is compiled with."""

import threading
import weakref
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras import rules
from tensorflow_ckpt_ops._keras.table import ACCUMULATOR
from tensorflow_ckpt_ops._keras.variable import DiskVariable
from tensorflow_ckpt_ops._private import keras_training
from tensorflow_ckpt_ops._private.keras_variables import creating_now
from tensorflow_ckpt_ops._rows import replicas
from tensorflow_ckpt_ops._rows.gradients import RowGradients, RowSlices

_BEFORE_THE_FORMULA = "clipnorm", "global_clipnorm", "clipvalue", "gradient_accumulation_steps"


class OwnOptimizer:
    """The given optimizer is only read, so it may serve several tables and a model too.

    A copy of it holds the state, and the table counts the steps.
    """

    def __init__(
        self,
        variable: DiskVariable,
        given: Any,
        first_step: int | None = None,
        follows: bool = False,
    ) -> None:
        """`first_step` is where its schedule stood when the rows began to train.

        With `follows`, it was the model's optimizer too, until saving made two of it.
        """
        # One that was made while a function is traced has no values yet.
        has_values = tf.executing_eagerly()
        with creating_now():
            given = keras.optimizers.get(given)
            self.given = getattr(given, "inner_optimizer", given)
            if first_step is None and (has_values or self.given.built):
                first_step = int(self.given.iterations.numpy())
        self.first_step = first_step or 0
        self.is_the_models, self._stepping = follows, threading.Lock()
        self._table = table = variable._table
        rules.check_lazy(self.given, variable)
        rate: list[Any] = [0.0]
        self._rate = rate
        settings = keras_training.settings_of(self.given) | {"loss_scale_factor": None}
        device = table.store.handles[0].device
        with creating_now(), keras_training.outside_strategy(), tf.device(device):
            self._copy = type(self.given).from_config(settings | {"learning_rate": lambda: rate[0]})
            # The variable holds this object, so the copy must not hold the variable.
            empty = keras.Variable(
                "zeros", (0, variable.shape[1]), variable.dtype, name="embeddings"
            )
            self._weight = DiskVariable._of(empty, table)
            self._weight.regularizer = variable._given_regularizer
            self._weight.constraint = variable.constraint
            table.anchor.lazy = True
            self._copy.build([self._weight])
        table.trainer, table.is_training = weakref.ref(self._copy), True

    def follows(self, optimizer: Any) -> bool:
        """Whether that one is this, and so scales, accumulates and clips the rows' gradients."""
        self.is_the_models |= optimizer is self.given
        return self.is_the_models and type(optimizer) is type(self.given)

    def holds(self, slot: DiskVariable) -> bool:
        return any(slot is own for own in self._copy.variables)

    def slots(self) -> list[DiskVariable]:
        return list(self._table.slots(self._copy).values())

    def accumulators(self) -> list[DiskVariable]:
        """The slots that a delta leaves out."""
        return [slot for slot in self.slots() if slot._role == ACCUMULATOR]

    def numbers(self) -> list[keras.Variable]:
        """The state that belongs to no row, but for the count of steps."""
        calls = keras_training.calls_of(self._copy)
        variables = *self._copy.variables, *keras_training.unlisted_variables(self._copy).values()
        return [v for v in variables if not (isinstance(v, DiskVariable) or v is calls)]

    def json(self) -> dict[str, Any]:
        numbers = [number.numpy().tolist() for number in self.numbers()]
        return rules.described(self.given, self.first_step) | {"numbers": numbers}

    def take_numbers(self, settings: dict[str, Any]) -> None:
        for number, value in zip(self.numbers(), settings.get("numbers", ()), strict=False):
            number.assign(value)

    def step(self, gradients: RowGradients, models_rate: Any = None) -> None:
        """With `models_rate`, the model's optimizer has prepared the gradients."""
        replicas.apply_once(lambda merged: self._step(merged, models_rate), gradients)

    def finalize(self) -> None:
        with keras_training.outside_strategy():
            self._copy.finalize_variable_values([self._weight])

    def _step(self, gradients: RowGradients, models_rate: Any) -> None:
        store, copy, rate = self._table.store, self._copy, models_rate
        gradients = store.admitted(gradients)
        if rate is None:
            schedule = keras_training.schedule_of(self.given)
            rate = (
                schedule(store.steps() + self.first_step) if schedule else self.given.learning_rate
            )
        is_prepared = models_rate is not None
        needs_keras = copy.use_ema or self._weight.constraint or self._weight._given_regularizer
        rule = rules.kernel_rule(copy, self._table)
        if rule and not needs_keras and (is_prepared or not rules.changes_gradients(copy)):
            store.step(gradients, rate, -1, weight_decay=copy.weight_decay or 0, **rule)
            return
        rate = tf.cast(rate, tf.float32)
        with self._stepping, keras_training.outside_strategy():
            for name in _BEFORE_THE_FORMULA:
                setattr(copy, name, None if is_prepared else getattr(self.given, name))
            self._rate[0], before = rate, store.steps()
            keras_training.calls_of(copy).assign(before)
            copy.apply([RowSlices(gradients, store.shape)], [self._weight])
            self._rate[0] = 0.0
            tf.cond(store.steps() == before, store.count_step, lambda: None)
