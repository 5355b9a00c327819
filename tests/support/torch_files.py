"""Writes what torch.save does, without PyTorch. Tests that have it check that it reads these."""

import collections
import io
import json
import os
import pickle
import subprocess
import sys
import types
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

TORCH_PYTHON = os.environ.get("TORCH_PYTHON")
needs_torch = pytest.mark.skipif(not TORCH_PYTHON, reason="TORCH_PYTHON names no Python with torch")

_STORAGES = {
    "float32": "Float",
    "float64": "Double",
    "float16": "Half",
    "bfloat16": "BFloat16",
    "int64": "Long",
    "int32": "Int",
    "int16": "Short",
    "int8": "Char",
    "uint8": "Byte",
    "bool": "Bool",
    "complex64": "ComplexFloat",
    "complex128": "ComplexDouble",
}
DTYPES = [*_STORAGES, "uint16", "uint32", "uint64", "float8_e5m2", "float8_e4m3fn"]


def run_torch(code, folder):
    """Runs it in that folder, with torch and NumPy imported."""
    program = f"import numpy, torch\n{code}"
    done = subprocess.run([TORCH_PYTHON, "-c", program], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


class _Storage:
    def __init__(self, kind, array):
        self.kind, self.array = kind, array


class _Pickler(pickle.Pickler):
    """An array becomes a tensor, and a view becomes a view of its base."""

    def __init__(self, file, protocol):
        super().__init__(file, protocol)
        self.modules, self.storages = {}, {}

    def _named(self, module, name):
        for known in ("torch", module):
            sys.modules[known] = self.modules.setdefault(known, types.ModuleType(known))
        return vars(sys.modules[module]).setdefault(name, type(name, (), {"__module__": module}))

    def persistent_id(self, value):
        if not isinstance(value, _Storage):
            return None
        key = self.storages.setdefault(id(value.array), (str(len(self.storages)), value.array))[0]
        count = value.array.nbytes if value.kind.__name__ == "UntypedStorage" else value.array.size
        return "storage", value.kind, key, "cpu", count

    def reducer_override(self, view):
        if not isinstance(view, np.ndarray):
            return NotImplemented
        base = view
        while getattr(base, "base", None) is not None:
            base = base.base
        offset = (view.ctypes.data - base.ctypes.data) // view.itemsize * bool(view.size)
        strides = tuple(stride // view.itemsize for stride in view.strides)
        rest = (offset, view.shape, strides, False, collections.OrderedDict())
        if view.dtype.name in _STORAGES:
            storage = _Storage(self._named("torch", f"{_STORAGES[view.dtype.name]}Storage"), base)
            return self._named("torch._utils", "_rebuild_tensor_v2"), (storage, *rest)
        storage = _Storage(self._named("torch.storage", "UntypedStorage"), base)
        dtype = self._named("torch", view.dtype.name)
        return self._named("torch._utils", "_rebuild_tensor_v3"), (storage, *rest, dtype)


def pickled(value, protocol=2):
    """The pickle, and each storage's key and array."""
    with mock.patch.dict(sys.modules):
        (pickler := _Pickler(file := io.BytesIO(), protocol)).dump(value)
    return file.getvalue(), dict(pickler.storages.values())


def write_archive(path, description, storages, deflated=False, order="little"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED * deflated) as archive:
        archive.writestr("c/data.pkl", description)
        archive.writestr("c/byteorder", order)
        for key, array in storages.items():
            stored = array.byteswap() if order == "big" else array
            archive.writestr(f"c/data/{key}", stored.tobytes("A"))
        archive.writestr("c/version", "3\n")
    return str(path)


def write_torch(prefix, value, protocol=2, **options):
    return write_archive(f"{prefix}.pt", *pickled(value, protocol), **options)


def write_sharded_torch(prefix, tensors, shards=2):
    files = {name: f"{Path(prefix).name}-{i % shards}.pt" for i, name in enumerate(tensors)}
    for file in set(files.values()):
        own = {name: tensors[name] for name in files if files[name] == file}
        write_torch(Path(prefix).with_name(file.removesuffix(".pt")), own)
    Path(path := f"{prefix}.bin.index.json").write_text(json.dumps({"weight_map": files}))
    return path


def scattered(value):
    """The same values, as a view with gaps and its axes in another order."""
    order = np.roll(np.arange(value.ndim), 1)
    room = np.zeros([2 * value.shape[axis] + 1 for axis in order], value.dtype)
    view = room[(*[slice(1, None, 2)] * value.ndim, ...)].transpose(np.argsort(order))
    view[...] = value
    return view
