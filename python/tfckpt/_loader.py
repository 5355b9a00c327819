"""Checks that the libraries fit the installed TensorFlow, and only then loads them."""

import ctypes
import functools
import importlib.util
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfckpt._native import Checkpoint

_BUILT_AGAINST = Path(__file__).with_name("built_against.txt")


def library_folder(installed: str) -> str:
    """Where in each package its library for this TensorFlow is. ImportError if there is none.

    A release has folders such as tf_2_20, beside the libraries for the latest version.
    """
    if not _BUILT_AGAINST.exists():
        raise ImportError(
            "tensorflow_ckpt_ops is not built. Run `make build` in the checkout and use "
            ".venv/bin/python, or run `pip install .` and import from another directory."
        )
    latest = _BUILT_AGAINST.read_text().strip()
    folders = {
        path.name[3:].replace("_", "."): path.name for path in _BUILT_AGAINST.parent.glob("tf_*")
    }
    folders[latest] = "."
    for built, folder in folders.items():
        if built.split(".")[:2] == installed.split(".")[:2]:
            return folder
    raise ImportError(
        f"tensorflow_ckpt_ops was built against TensorFlow {', '.join(sorted(folders))}, "
        f"but TensorFlow {installed} is installed. Rebuild it with `make install` in its "
        f"source tree, or install TensorFlow {latest}."
    )


def _tensorflow_directory() -> Path:
    spec = importlib.util.find_spec("tensorflow")
    if spec is None or spec.origin is None:
        raise ImportError(
            "this package needs TensorFlow: pip install tensorflow, or tensorflow-cpu"
        )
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
    spec = importlib.util.spec_from_file_location("tfckpt._native", _LIBRARY)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def open_native(path: bytes, verify: bool, mmap: bool, fingerprint: str = "") -> "Checkpoint":
    """Pickles name this function, so it must keep its place and its arguments."""
    opened: Checkpoint = native_module().Checkpoint(path, verify, mmap, fingerprint)
    return opened


_TENSORFLOW = _tensorflow_directory()
_LIBRARY = _BUILT_AGAINST.parent / library_folder(_installed_version(_TENSORFLOW)) / "_native.so"
