"""What training rows needs to know of Keras's optimizers and of TensorFlow's replicas."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, TypeAlias

import keras
import tensorflow as tf
from tensorflow.python.distribute import distribute_lib
from tensorflow.python.ops.resource_variable_ops import default_variable_creator_v2

Optimizer: TypeAlias = keras.optimizers.Optimizer


def schedule_of(optimizer: Optimizer) -> Any:
    """Its schedule, or None. The public `learning_rate` gives only the present value."""
    rate = optimizer._learning_rate
    return rate if isinstance(rate, keras.optimizers.schedules.LearningRateSchedule) else None


def settings_of(optimizer: Optimizer) -> dict[str, Any]:
    """Its config without the learning rate, since a user's schedule need not have one."""
    passing: Any = object.__new__(type(optimizer))
    vars(passing).update(vars(optimizer), _learning_rate=None)
    return {name: value for name, value in passing.get_config().items() if name != "learning_rate"}


def variables_trained_by(optimizer: Optimizer) -> list[Any]:
    return list(optimizer._trainable_variables)


def place_of(optimizer: Optimizer, variable: Any) -> int:
    return int(optimizer._get_variable_index(variable))


def unlisted_variables(optimizer: Optimizer) -> dict[str, keras.Variable]:
    """By attribute. Nadam has one, which is missing from its `variables` and so from any file."""
    return {
        name: value
        for name, value in vars(optimizer).items()
        if isinstance(value, keras.Variable) and not any(value is v for v in optimizer.variables)
    }


def calls_of(optimizer: Optimizer) -> keras.Variable:
    """The public `iterations` leaves out those that only accumulated a gradient."""
    return optimizer._iterations


def accumulators_of(optimizer: Optimizer) -> list[Any]:
    return list(optimizer._accumulated_gradients)


def slots_in_memory(optimizer: Optimizer, weight: keras.Variable) -> list[keras.Variable]:
    """Those with a row for each of the weight's. Keras lists each kind by the weight's place."""
    trained = getattr(optimizer, "_trainable_variables", [])
    places = [place for place, each in enumerate(trained) if each is weight]
    lists = [each for each in vars(optimizer).values() if isinstance(each, list)]
    found = [each[place] for each in lists for place in places if len(each) == len(trained)]
    own = {id(slot): slot for slot in found if any(slot is each for each in optimizer._variables)}
    return [
        slot
        for slot in own.values()
        if slot.shape[:1] == weight.shape[:1] and (slot.shape[1:] in (weight.shape[1:], (), (1,)))
    ]


def weight_decay_of(optimizer: Optimizer, variable: Any) -> float:
    decays = optimizer.weight_decay and optimizer._use_weight_decay(variable)
    return float(optimizer.weight_decay) if decays else 0.0


def steps_as(optimizer: Optimizer, kind: type) -> bool:
    """Whether its formula is that of one of Keras's own classes, which it may extend."""
    hooks = "update_step", "_apply_weight_decay"
    return all(getattr(type(optimizer), name) is getattr(kind, name) for name in hooks)


def orthogonalizes(optimizer: Optimizer, variable: Any) -> bool:
    """Muon leaves some matrices to AdamW."""
    return isinstance(optimizer, keras.optimizers.Muon) and not optimizer._should_use_adamw(
        variable
    )


def local_replica() -> int:
    """The public `replica_id_in_sync_group` is a tensor, and counts those of other workers."""
    return int(getattr(threading.current_thread(), "replica_id", 0))


@contextlib.contextmanager
def outside_strategy() -> Iterator[None]:
    """A strategy's scope has no public way out."""
    distribute_lib._push_per_thread_mode(distribute_lib._get_default_replica_mode())
    try:
        with tf.variable_creator_scope(lambda _, **given: default_variable_creator_v2(**given)):
            yield
    finally:
        distribute_lib._pop_per_thread_mode()
