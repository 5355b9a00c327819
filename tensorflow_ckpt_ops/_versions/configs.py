"""A model's config, as a version has it."""

from collections.abc import Callable
from typing import Any

from tensorflow_ckpt_ops._saving.stored_json import PACKAGE, Json

_TRAINABLE = f"{PACKAGE}>TrainableEmbedding"
_ONLY_FOR_TRAINING = "optimizer", "first_step", "follows_model", "seed", "stored"


def _mapped(config: Any, change: Callable[[Json], Json]) -> Any:
    if isinstance(config, dict):
        return {key: _mapped(value, change) for key, value in change(config).items()}
    return [_mapped(each, change) for each in config] if isinstance(config, list) else config


def standing_alone(config: Json) -> Any:
    """A version holds all the rows of a TrainableEmbedding, so that needs no base."""
    shared: dict[int, int] = {}

    def change(part: Json) -> Json:
        # Keras gives an address, with which no two processes would write the same config.
        if isinstance(identity := part.get("shared_object_id"), int):
            part = part | {"shared_object_id": shared.setdefault(identity, len(shared) + 1)}
        if part.get("registered_name") != _TRAINABLE:
            return part
        settings = part["config"]
        return part | {"config": settings | {"stored": settings["stored"] | {"base": None}}}

    return _mapped(config, change)


def for_serving(config: Json) -> Any:
    """Without what no call of the model depends on."""

    def change(part: Json) -> Json:
        if part.get("registered_name") == _TRAINABLE:
            part = part | {"config": part["config"] | dict.fromkeys(_ONLY_FOR_TRAINING)}
        return {key: value for key, value in part.items() if key != "compile_config"}

    return _mapped(config, change)
