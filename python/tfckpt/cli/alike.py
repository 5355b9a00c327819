"""Whether the floats under one key in two checkpoints stand for the same things."""

import zipfile

import numpy as np

import tfckpt
from tfckpt._keras_vocabularies import checksum_of_zip
from tfckpt.cli import output

OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


def is_float(array: tfckpt.Array) -> bool:
    return "float" in str(array.dtype_name) or "complex" in str(array.dtype_name)


def _outline(array: tfckpt.Array | None) -> str:
    if array is None:
        return "nothing"
    # Other tensors, such as a table's keys, may grow from step to step.
    return f"floats of shape {list(array.shape)}" if is_float(array) else "no floats"


def _differ(a: tfckpt.Array, b: tfckpt.Array) -> bool:
    return a.shape != b.shape or not all(map(np.array_equal, a.blocks(4096), b.blocks(4096)))


def _vocabularies(checkpoint: tfckpt.Checkpoint) -> int | None:
    if not (checkpoint.path.endswith(".keras") and zipfile.is_zipfile(checkpoint.path)):
        return None
    with zipfile.ZipFile(checkpoint.path) as archive:
        return checksum_of_zip(archive) if "config.json" in archive.namelist() else None


def check_alike(first: tfckpt.Checkpoint, last: tfckpt.Checkpoint) -> None:
    a, b, both = dict(first), dict(last), f"{first.path!r} and {last.path!r}"
    for key in sorted({*a, *b} - {OBJECT_GRAPH}):
        if (ours := _outline(a.get(key))) != (theirs := _outline(b.get(key))):
            raise ValueError(
                f"under {key!r}, {first.path!r} has {ours}, but {last.path!r} has {theirs}"
            )
    if len({_vocabularies(first), _vocabularies(last)} - {None}) > 1:
        raise ValueError(f"{both} have other vocabularies, so their rows belong to other tokens")
    # Keras numbers unnamed layers anew for each model, so only a name that has moved counts.
    names = {array.variable_name for array in b.values()} - {None}
    row_counts = {array.shape[0] for array in b.values() if is_float(array) and array.ndim > 1}
    for key in sorted(a.keys() & b.keys()):
        ours, theirs = a[key].variable_name or "", b[key].variable_name or ""
        if ours != theirs and ours in names:
            raise ValueError(
                f"{both} order their layers differently: {key!r} is {ours!r} and {theirs!r}"
            )
        values = b.get(key.removesuffix("keys") + "values")
        if key.endswith("keys") and values is not None and is_float(values):
            if _differ(a[key], b[key]):
                raise ValueError(f"{both} differ in {key!r}, so their rows belong to other keys")
        elif (
            b[key].dtype_name == "string"
            and b[key].ndim == 1
            and len(b[key]) in row_counts
            and _differ(a[key], b[key])
        ):
            output.complain(
                f"warning: {both} differ in {key!r}, which may name the rows of a matrix"
            )
