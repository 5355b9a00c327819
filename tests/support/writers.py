"""Writes checkpoints with stock TensorFlow and safetensors, which serve as the oracle."""

import itertools
import json
import os
import zipfile
from pathlib import Path

import h5py
import numpy as np
import safetensors.numpy
import tensorflow as tf


def boxes(shape, cuts):
    """The grid that `cuts`, a list of cut points for each axis, makes of `shape`."""
    edges = [sorted({0, dim, *points}) for dim, points in zip(shape, cuts, strict=True)]
    return list(
        itertools.product(*[[slice(a, b) for a, b in itertools.pairwise(e)] for e in edges])
    )


def _slices(tensors, partitions, dtypes):
    for name, value in tensors.items():
        value, dtype = np.asarray(value), (dtypes or {}).get(name)
        if name not in (partitions or {}):
            yield name, "", to_tensor(value, dtype)
        for box in (partitions or {}).get(name, []):
            extents = ":".join(f"{s.start},{s.stop - s.start}" for s in box)
            yield name, f"{' '.join(map(str, value.shape))} {extents}", to_tensor(value[box], dtype)


def to_tensor(value, dtype=None):
    if dtype is not None and dtype.is_quantized:
        return tf.bitcast(value, dtype)
    return tf.constant(value, tf.string if value.dtype == object else None)


def write_v2(prefix, tensors, partitions=None, shards=1, dtypes=None):
    prefix = os.fspath(prefix)
    if "://" not in prefix:
        os.makedirs(os.path.dirname(prefix), exist_ok=True)
    items = list(_slices(tensors, partitions, dtypes))
    parts = (
        [prefix] if shards == 1 else [f"{prefix}_part{i}" for i in range(min(shards, len(items)))]
    )
    for i, part in enumerate(parts):
        names, specs, values = zip(*items[i :: len(parts)], strict=True)
        tf.raw_ops.SaveV2(prefix=part, tensor_names=names, shape_and_slices=specs, tensors=values)
    if shards > 1:
        tf.raw_ops.MergeV2Checkpoints(
            checkpoint_prefixes=parts, destination_prefix=prefix, delete_old_dirs=False
        )
    return prefix


def write_v1(prefix, tensors, partitions=None, shards=1, dtypes=None):
    prefix = os.fspath(prefix)
    Path(prefix).parent.mkdir(parents=True, exist_ok=True)
    items = list(_slices(tensors, partitions, dtypes))
    shards = min(shards, len(items))
    for i in range(shards):
        names, specs, values = zip(*items[i::shards], strict=True)
        filename = prefix if shards == 1 else f"{prefix}-{i:05d}-of-{shards:05d}"
        tf.raw_ops.SaveSlices(
            filename=filename, tensor_names=names, shapes_and_slices=specs, data=values
        )
    return prefix


def write_safetensors(prefix, tensors, shards=1):
    directory, stem = Path(prefix).parent, Path(prefix).name
    directory.mkdir(parents=True, exist_ok=True)
    tensors = {name: np.asarray(value) for name, value in tensors.items()}
    if shards == 1:
        safetensors.numpy.save_file(tensors, f"{prefix}.safetensors", metadata={"format": "np"})
        return f"{prefix}.safetensors"
    files = {name: f"{stem}-part{i % shards}.safetensors" for i, name in enumerate(tensors)}
    for file in set(files.values()):
        safetensors.numpy.save_file(
            {n: tensors[n] for n in files if files[n] == file}, directory / file
        )
    Path(f"{prefix}.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return f"{prefix}.safetensors.index.json"


def write_hdf5(prefix, tensors, **options):
    """Stores bfloat16 as Keras does, and strings with variable length."""
    Path(prefix).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path := f"{prefix}.h5", "w", **options) as file:
        for name, value in tensors.items():
            value = np.asarray(value)
            text = h5py.string_dtype("ascii") if value.dtype == object else None
            dataset = file.create_dataset(name, data=value, dtype=text)
            if value.dtype.name == "bfloat16":
                dataset.attrs["dtype"] = "bfloat16"
    return path


def write_keras(prefix, tensors, compressed=False):
    weights = Path(write_hdf5(prefix, tensors))
    method = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
    with zipfile.ZipFile(path := f"{prefix}.keras", "w", method) as archive:
        archive.writestr("config.json", "{}")
        archive.write(weights, "model.weights.h5")
    weights.unlink()
    return path


def write_npy(prefix, array):
    np.save(path := f"{prefix}.npy", array)
    return path


def write_npz(prefix, tensors, compressed=False):
    arrays = {name: v.astype("S") if v.dtype == object else v for name, v in tensors.items()}
    (np.savez_compressed if compressed else np.savez)(path := f"{prefix}.npz", **arrays)
    return path


def write_records(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)
    return str(path)


def data_file(prefix):
    return Path(f"{prefix}.data-00000-of-00001")


def flip(path, offset, mask=1):
    with open(path, "r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)
        os.pwrite(file.fileno(), bytes([byte[0] ^ mask]), offset)


def damage(prefix, value):
    """Flips a bit in the middle of the stored bytes of `value`."""
    stored = value if isinstance(value, bytes) else value.tobytes()
    flip(data_file(prefix), data_file(prefix).read_bytes().index(stored) + len(stored) // 2)
