"""Loads the op library. `ops.ckpt_gather` runs the op Ckpt>Gather, and so on."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from tensorflow_ckpt_ops._private.tensorflow_names import (
    keep_from_autograph,
    register_read_only_resource_op,
)
from tensorflow_ckpt_ops._runtime.interrupts import interruptible
from tensorflow_ckpt_ops._runtime.lowering import lowerable
from tfckpt._loader import library_folder

_PACKAGE = Path(__file__).parents[1]
_LIBRARY = _PACKAGE / library_folder(tf.__version__) / "_ckpt_ops.so"
if not _LIBRARY.exists():
    raise ImportError(
        f"{_PACKAGE} is not built. Run `make build` in the checkout and use "
        ".venv/bin/python, or import the installed package from another directory."
    )
keep_from_autograph("tensorflow_ckpt_ops")

_loaded = vars(tf.load_op_library(str(_LIBRARY)))
ops: Any = SimpleNamespace(
    **{
        name: lowerable(name, interruptible(op))
        for name, op in _loaded.items()
        if name.startswith("ckpt_")
    }
)

# Within one tf.function, these may run side by side on the same resource.
for _name in (_PACKAGE / "_private/read_only_ops.txt").read_text().split():
    register_read_only_resource_op(_name)
    if not _name.endswith("Pool"):
        tf.no_gradient(_name)
