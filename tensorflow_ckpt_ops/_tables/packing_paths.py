"""`pack` for a source that is given by its path, which the command's own code reads."""

import contextlib
import dataclasses
import os
import warnings
from typing import Any

import numpy as np
import tensorflow as tf

from tensorflow_ckpt_ops._runtime.graphs import Path
from tfckpt._drafts import ScratchDirectory
from tfckpt._pack import Request, pack_files


def pack_paths(
    source: Any,
    destination: Path,
    request: Request,
    vocabulary: Any = None,
    dtype: Any = None,
    sample_queries: Any = None,
    **options: Any,
) -> None:
    paths = list(map(os.fsdecode, source if isinstance(source, list | tuple) else [source]))
    options["vocabulary"] = vocabulary and os.fsdecode(vocabulary)
    options["dtype"] = None if dtype is None else tf.as_dtype(dtype).name
    with contextlib.ExitStack() as stack:
        if sample_queries is not None:
            options["sample_queries"] = f"{stack.enter_context(ScratchDirectory())}/queries.npy"
            np.save(options["sample_queries"], tf.cast(sample_queries, tf.float32))
        lost = pack_files(paths, os.fsdecode(destination), dataclasses.replace(request, **options))
    for warning in lost:
        warnings.warn(warning, RuntimeWarning, stacklevel=3)
