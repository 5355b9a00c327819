"""Loads the op library. `ops.ckpt_gather` runs the op Ckpt>Gather, and so on."""

import threading
from pathlib import Path
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._private.tensorflow_names import (
    keep_from_autograph,
    register_read_only_resource_op,
)
from tensorflow_ckpt_ops._runtime.interrupts import interruptible
from tfckpt._loader import library_folder

_PACKAGE = Path(__file__).parents[1]
_LIBRARY = _PACKAGE / library_folder(tf.__version__) / "_ckpt_ops.so"
if not _LIBRARY.exists():
    raise ImportError(
        f"{_PACKAGE} is not built. Run `make build` in the checkout and use "
        ".venv/bin/python, or import the installed package from another directory."
    )
keep_from_autograph("tensorflow_ckpt_ops")


class _Ops(threading.local):
    """An export replaces the ops for its own thread, by setting them on the instance."""


for _name, _op in vars(tf.load_op_library(str(_LIBRARY))).items():
    if _name.startswith("ckpt_"):
        setattr(_Ops, _name, staticmethod(interruptible(_op)))
ops: Any = _Ops()

# Within one tf.function, these may run side by side on the same resource.
for _name in (_PACKAGE / "_private/read_only_ops.txt").read_text().split():
    register_read_only_resource_op(_name)
    if not _name.endswith("Pool"):
        tf.no_gradient(_name)
