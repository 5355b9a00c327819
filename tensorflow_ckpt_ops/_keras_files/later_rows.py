"""Finds the rows of a loaded model's table in a later file, and refuses another layer's."""

import os
from dataclasses import dataclass

import tfckpt
from tensorflow_ckpt_ops._keras_files.archive import KerasArchive
from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._runtime.library import ops
from tfckpt._keras_vocabularies import NO_VOCABULARIES


@dataclass(frozen=True)
class Origin:
    """Where a table's rows were first found. A SavedModel stores these fields."""

    path: str | None
    key: str
    """Their name in that file, which only counts its layers."""
    weight: str
    """The layer's name and the weight's position, or nothing if the layer gets a new name each
    time that it is made."""
    vocabularies: int | None
    """The checksum of those in the model, if it is known."""
    verify: bool = True


def _trained_from(path: str) -> tuple[str, str] | None:
    """For a delta, the file and the tensor under it and under any deltas that it lies over."""
    found = None
    while values := ops.ckpt_describe_delta(os.fsencode(path)).values.numpy():
        base = CheckpointReader._of_handle(ops.ckpt_open_base(os.fsencode(path)))
        found = (path := os.fsdecode(base._path)), os.fsdecode(values)
    return found


def _check_vocabularies(path: str, expected: int | None, same_vocabulary: bool) -> None:
    archive = KerasArchive.at(path) or KerasArchive.at(path.removesuffix("/model.weights.h5"))
    found = archive and archive.vocabularies_checksum()
    if None not in (found, expected) and found != expected:
        raise ValueError(
            f"cannot reload: the lookup layers of {path!r} have other vocabularies, "
            "so its rows belong to other ids; load the whole model again"
        )
    if not (
        same_vocabulary or NO_VOCABULARIES in (found, expected) or None not in (found, expected)
    ):
        raise ValueError(
            f"cannot reload: nothing shows that the rows of {path!r} belong to the ids that this "
            "model's lookup layers give. Reload a .keras file into a model that was loaded from "
            "one, or pass same_vocabulary=True if you know that the ids are the same."
        )


def rows_in(path: str, origin: Origin, same_vocabulary: bool) -> str:
    """The name to open. The layer's name decides, where it has a lasting one."""
    key, weight, base = origin.key, origin.weight, _trained_from(path)
    with tfckpt.open(base[0] if base else path, mmap=False) as stored:
        _check_vocabularies(stored.path, origin.vocabularies, same_vocabulary)
        owners = {name: array.variable_name for name, array in stored.items()}
        owner = base and owners.get(base[1])
        if base and owner and (owner != weight if weight else key not in ("", base[1])):
            raise ValueError(
                f"cannot reload: {path!r} was trained on the rows of {owner!r}, "
                f"not on those of {weight or key!r}"
            )
        if base is not None or (key in owners and weight in ("", owners[key])):
            return key
        if weight and weight in stored:
            return stored[weight].name
    if any(owners.values()):
        raise ValueError(f"cannot reload: {path!r} has no single weight {weight or key!r}")
    return key
