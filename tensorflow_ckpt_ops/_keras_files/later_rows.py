"""Finds the rows of a loaded model's embedding in a later file, and refuses another layer's."""

import os

import tfckpt
from tensorflow_ckpt_ops._keras_files.archive import KerasArchive
from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._runtime.library import ops
from tfckpt._keras_vocabularies import NO_VOCABULARIES


def _trained_from(path: str) -> tuple[str, str] | None:
    """For a delta, the file and the tensor under it and under any deltas that it lies over."""
    found = None
    while values := ops.ckpt_describe_delta(os.fsencode(path)).values.numpy():
        base = CheckpointReader._of_handle(ops.ckpt_open_base(os.fsencode(path)))
        found = (path := os.fsdecode(base._path)), os.fsdecode(values)
    return found


def _check_vocabularies(path: str, expected: int, same_vocabulary: bool) -> None:
    archive = KerasArchive.at(path) or KerasArchive.at(path.removesuffix("/model.weights.h5"))
    if archive is not None and archive.vocabularies_checksum() != expected:
        raise ValueError(
            f"cannot reload: the lookup layers of {archive.path!r} have other vocabularies, "
            "so its rows belong to other ids; load the whole model again"
        )
    is_unknown = archive is None and expected != NO_VOCABULARIES and not same_vocabulary
    if is_unknown:
        raise ValueError(
            f"cannot reload: {path!r} holds no vocabularies, so its rows may belong to other ids "
            "than this model's lookup layers give. Reload a .keras file, or pass "
            "same_vocabulary=True if you know that the ids are the same."
        )


def rows_of_layer(path: str, layer: str, key: str, vocabularies: int, same: bool) -> str:
    """The name to open. `key` only counts the first file's layers, so the layer's name decides."""
    weight, base = f"{layer}/0", _trained_from(path)
    with tfckpt.open(base[0] if base else path, mmap=False) as stored:
        _check_vocabularies(stored.path, vocabularies, same)
        owners = {name: array.variable_name for name, array in stored.items()}
        if base is not None and (owner := owners.get(base[1])) not in (None, weight):
            raise ValueError(
                f"cannot reload: {path!r} was trained on the rows of {owner!r}, "
                f"not on those of layer {layer!r}"
            )
        if base is not None or owners.get(key) == weight:
            return key
        if weight in stored:
            return weight
    if any(owners.values()):
        raise ValueError(
            f"cannot reload: {path!r} has no single stock Embedding named {layer!r}. For a "
            "fine-tuned one, reload the delta that its `embedding.save` writes."
        )
    return key
