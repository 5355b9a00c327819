"""An open checkpoint, as a mapping from names to arrays."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, Self

from tfckpt import _names
from tfckpt._array import Array
from tfckpt._loader import open_native

Path = str | bytes | os.PathLike[Any]


class Checkpoint(Mapping[str, Array]):
    """A snapshot of a checkpoint. Threads may share it, and reads release the GIL.

    Iteration gives the sorted stored keys. A look-up also takes an object path or a variable's
    own name. A pickle of it, or of an array, holds only the path, the options and a fingerprint.
    """

    def __init__(self, path: Path, verify: bool = True, mmap: bool = True) -> None:
        self._native = open_native(os.fsencode(path), bool(verify), bool(mmap))
        self._path = self._native.path()

    @property
    def path(self) -> str:
        """The file that the given path resolved to."""
        return self._path

    @property
    def metadata(self) -> dict[str, str]:
        """The text that a safetensors file carries. A PyTorch file has {"format": "pt"}."""
        return self._native.metadata()

    def __getitem__(self, name: _names.Name) -> Array:
        return Array(self._native, self._native.find(_names.encode(name)))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str | bytes) and self._native.contains(_names.encode(name))

    def get(self, name: _names.Name, default: Any = None) -> Any:
        # Spares a miss the search for close names.
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        return iter(self._native.keys())

    def __len__(self) -> int:
        return self._native.size()

    def shapes(self) -> dict[str, list[int]]:
        """Every stored key's shape, in one call."""
        return self._native.shapes()

    def verify(self) -> None:
        """Checks every checksum. A DataLossError lists the damaged tensors."""
        self._native.verify()

    def close(self) -> None:
        """Releases the files. Later reads, also of its arrays, raise ValueError."""
        self._native.close()

    # Mapping's would compare every array.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        try:
            count = len(self)
        except ValueError:
            return f"<tfckpt.Checkpoint {self._path!r}, closed>"
        arrays = [Array(self._native, position) for position in range(min(count, 20))]
        lines = [f"  {a.name!r}: {a.dtype_name}{list(a.shape)}" for a in arrays]
        lines += [f"  and {count - 20:,} more"] * (count > 20)
        return "\n".join([f"<tfckpt.Checkpoint {self._path!r}", *lines]) + ">"


def open(path: Path, verify: bool = True, mmap: bool = True) -> Checkpoint:
    """Opens a checkpoint without reading its tensors.

    Args:
        path: A prefix, file or directory: TensorFlow, Keras, HDF5, NumPy, safetensors or PyTorch.
        verify: Whether the first use of each tensor checks its bytes, in one pass whose result
            is remembered.
        mmap: Whether to map the files, which makes scattered rows much faster to read.

    >>> with tfckpt.open("model") as checkpoint:
    ...     checkpoint["embedding"][[2, 0], :2]
    array([[8., 9.],
           [0., 1.]], dtype=float32)
    """
    return Checkpoint(path, verify, mmap)
