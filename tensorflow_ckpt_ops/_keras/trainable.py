"""What the argument `trainable` of load_model does."""

import collections
import warnings
from typing import Any

import keras

from tensorflow_ckpt_ops._keras.ours import disk_variables
from tensorflow_ckpt_ops._keras.own_optimizer import OwnOptimizer
from tensorflow_ckpt_ops._keras.variable import DiskVariable


def _set_trainable(variable: DiskVariable, trainable: bool) -> None:
    """A layer that has only this weight follows, so that a saved model says the same."""
    layer = variable._table.layer()
    if trainable and (getattr(layer, "lora_enabled", False) or "float" not in variable.dtype):
        return
    if len(layer.weights) == 1:
        layer.trainable = trainable
    variable.trainable = trainable


def _rebuild_optimizer(model: Any) -> None:
    """For the weights that train now. Those that trained before keep their state."""
    state = collections.defaultdict(list)
    for variable in model.optimizer.variables:
        state[variable.name, tuple(variable.shape)].append(variable)
    model.compile_from_config(model.get_compile_config())
    for variable in model.optimizer.variables:
        if earlier := state[variable.name, tuple(variable.shape)]:
            variable.assign(earlier.pop(0))


def _give_optimizer(variable: DiskVariable, optimizer: Any) -> None:
    """One of the same kind goes on with the rows' state, at its own learning rate."""
    old, new = variable._own, OwnOptimizer(variable, optimizer)
    roles = [[slot._role for slot in own.slots()] for own in (old or new, new)]
    if old is not None and type(old.given) is type(new.given) and roles[0] == roles[1]:
        for earlier, later in zip(
            old.slots() + old.numbers(), new.slots() + new.numbers(), strict=True
        ):
            later.assign(earlier)
        new.first_step -= int(variable._store.steps())
    else:
        variable._store.rearrange(steps=0)
    variable._own = new


def apply_trainable(model: Any, trainable: Any) -> None:
    if trainable is None:
        return
    tables = disk_variables(model)
    if isinstance(trainable, bool):
        before = list(map(id, model.trainable_variables))
        for variable in tables:
            _set_trainable(variable, trainable)
            variable._table.is_training |= trainable
        is_built = getattr(getattr(model, "optimizer", None), "built", False)
        if is_built and before != list(map(id, model.trainable_variables)):
            _rebuild_optimizer(model)
        return
    optimizer = keras.optimizers.get(trainable)
    if not (
        tables := [each for each in tables if each._store.tensor is not None and each.trainable]
    ):
        warnings.warn(
            "no table that trains stays on disk, so the optimizer in `trainable` trains nothing; "
            "`on_disk` can name the layers",
            stacklevel=4,
        )
    for variable in tables:
        _give_optimizer(variable, optimizer)
