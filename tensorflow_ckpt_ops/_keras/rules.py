"""Which of Keras's optimizers the step kernel computes, and which can train some rows alone."""

import zlib
from typing import Any

import keras

from tensorflow_ckpt_ops._keras.rowwise import RowwiseAdagrad
from tensorflow_ckpt_ops._keras.table import ACCUMULATOR, Table
from tensorflow_ckpt_ops._private.keras_training import orthogonalizes, steps_as
from tensorflow_ckpt_ops._rows.store import VALUES, Saved

_KERNEL_RULES = (
    "sgd",
    "momentum",
    "nesterov",
    "adagrad",
    "adam",
    "amsgrad",
    "rmsprop",
    "rowwise_adagrad",
)
"""Deltas store a rule by its place here."""


def _formula(given: Any) -> tuple[dict[str, Any], list[str]] | None:
    """The attributes of Ckpt>EmbeddingStep, and Keras's names for its slots."""
    kinds = keras.optimizers
    if steps_as(given, kinds.SGD):
        rule = "sgd" if not given.momentum else "nesterov" if given.nesterov else "momentum"
        return {"rule": rule, "momentum": given.momentum}, ["momentum"]
    if steps_as(given, kinds.Adagrad):
        return {"rule": "adagrad", "epsilon": given.epsilon}, ["accumulator"]
    if steps_as(given, RowwiseAdagrad):
        return {"rule": "rowwise_adagrad", "epsilon": given.epsilon}, ["accumulator"]
    if steps_as(given, kinds.RMSprop):
        numbers = {"momentum": given.momentum, "second_decay": 1 - given.rho}
        slots = ["velocity", "momentum", "average_gradient"]
        return {"rule": "rmsprop", "epsilon": given.epsilon, **numbers}, slots
    if not steps_as(given, kinds.Adam):
        return None
    return {
        "rule": "amsgrad" if given.amsgrad else "adam",
        "epsilon": given.epsilon,
        "beta_1": given.beta_1,
        "beta_2": given.beta_2,
        "first_decay": 1 - given.beta_1,
        "second_decay": 1 - given.beta_2,
    }, ["momentum", "velocity", "velocity_hat"]


def kernel_rule(optimizer: Any, table: Table) -> dict[str, Any] | None:
    """The attributes of its step but for the weight decay, or None if its own code must run."""
    if table.store.layout.dtype != "float32" or (found := _formula(optimizer)) is None:
        return None
    slots = table.slots(optimizer)
    columns = [slots[name]._column if name in slots else -1 for name in found[1]]
    return found[0] | {"slots": columns, "lazy": table.anchor.lazy}


def changes_gradients(optimizer: Any) -> bool:
    """Whether its step does something with them before the formula."""
    names = "clipnorm", "global_clipnorm", "clipvalue", "loss_scale_factor"
    return any(getattr(optimizer, name) for name in (*names, "gradient_accumulation_steps"))


def check_lazy(optimizer: Any, variable: Any) -> None:
    whole = tuple(
        getattr(keras.optimizers, name)
        for name in ("Adafactor", "Lamb", "ScheduleFreeAdamW")
        if hasattr(keras.optimizers, name)
    )
    if isinstance(optimizer, whole) or orthogonalizes(optimizer, variable):
        raise ValueError(
            f"{type(optimizer).__name__} updates each row of {variable.path!r} from all of them, "
            "so it cannot train only the rows that a step touches. Use another optimizer, or a "
            "stock Embedding without lazy=True."
        )


def saved_with(optimizer: Any, table: Table) -> Saved:
    """The values, and that optimizer's state."""
    if optimizer is None:
        return Saved()
    slots = [slot._column for name, slot in table.slots(optimizer).items() if name != ACCUMULATOR]
    if (found := _formula(optimizer)) is not None:
        return Saved((VALUES, *slots), _KERNEL_RULES.index(found[0]["rule"]))
    return Saved((VALUES, *slots), (1 << 32) + zlib.crc32(type(optimizer).__name__.encode()))


def described(optimizer: Any, first_step: int) -> dict[str, Any]:
    """For a delta's settings. A user's schedule need not have a config."""
    try:
        config = optimizer and keras.optimizers.serialize(optimizer)
    except NotImplementedError:
        config = None
    return {"optimizer": config, "first_step": first_step}
