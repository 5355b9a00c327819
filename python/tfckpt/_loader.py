"""Checks that the libraries fit the installed TensorFlow, and only then loads them."""

import ctypes
import functools
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfckpt._native import Checkpoint

_BUILT_AGAINST = Path(__file__).with_name("built_against.txt")


def check_build(installed: str) -> None:
    """Raises ImportError unless the libraries exist and were built for this minor version."""
    if not _BUILT_AGAINST.exists():
        raise ImportError(
            "tensorflow_ckpt_ops is not built. Run `make build` in the checkout and use "
            ".venv/bin/python, or run `pip install .` and import from another directory."
        )
    built = _BUILT_AGAINST.read_text().strip()
    if built.split(".")[:2] != installed.split(".")[:2]:
        raise ImportError(
            f"tensorflow_ckpt_ops was built against TensorFlow {built}, but TensorFlow "
            f"{installed} is installed. Rebuild it with `make install` in its source tree, "
            f"or install TensorFlow {built}."
        )


def _tensorflow_directory() -> Path:
    spec = importlib.util.find_spec("tensorflow")
    if spec is None or spec.origin is None:
        raise ImportError("tfckpt needs TensorFlow's framework library: pip install tensorflow")
    return Path(spec.origin).parent


def _installed_version(directory: Path) -> str:
    # The folder's name has the version, which spares importing importlib.metadata.
    for name in ("tensorflow", "tensorflow_cpu", "tf_nightly", "tf_nightly_cpu"):
        for record in directory.parent.glob(f"{name}-*.dist-info"):
            return record.stem.partition("-")[2]
    raise ImportError(f"cannot tell the version of the TensorFlow in {directory}")


@functools.cache
def native_module() -> Any:
    """The C++ library. Loaded on first use, so that the command can first silence TensorFlow."""
    ctypes.CDLL(str(_TENSORFLOW / "libtensorflow_framework.so.2"))
    return importlib.import_module("tfckpt._native")


def open_native(path: bytes, verify: bool, mmap: bool, fingerprint: str = "") -> "Checkpoint":
    """Pickles name this function, so it must keep its place and its arguments."""
    opened: Checkpoint = native_module().Checkpoint(path, verify, mmap, fingerprint)
    return opened


_TENSORFLOW = _tensorflow_directory()
check_build(_installed_version(_TENSORFLOW))
