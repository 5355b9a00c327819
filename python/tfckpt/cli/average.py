"""Write the mean of several checkpoints' floats, and their other tensors from the last."""

import argparse
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tfckpt
from tfckpt.cli import inputs, output

EXAMPLE = "tfckpt average run/ckpt-7 run/ckpt-8 run/ckpt-9 -o mean"
_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", metavar="PATH", nargs="+", help="checkpoints with the same tensors"
    )
    inputs.add_destination(parser)


def _is_float(array: tfckpt.Array) -> bool:
    return "float" in str(array.dtype_name) or "complex" in str(array.dtype_name)


def _check_alike(first: tfckpt.Checkpoint, last: tfckpt.Checkpoint) -> None:
    def outline(array: tfckpt.Array | None) -> str:
        if array is None:
            return "nothing"
        # Other tensors, such as a table's keys, may grow from step to step.
        return f"floats of shape {list(array.shape)}" if _is_float(array) else "no floats"

    a, b = dict(first), dict(last)
    for name in sorted({*a, *b} - {_OBJECT_GRAPH}):
        if (ours := outline(a.get(name))) != (theirs := outline(b.get(name))):
            raise ValueError(
                f"under {name!r}, {first.path!r} has {ours}, but {last.path!r} has {theirs}"
            )


def _means(
    arrays: Sequence[tfckpt.Array], advance: Callable[[int], None]
) -> Iterator[NDArray[Any]]:
    rows = max((1 << 18) // max(math.prod(arrays[0].shape[1:]), 1), 1)
    wide = np.complex128 if any(array.dtype.kind == "c" for array in arrays) else np.float64
    passes = [array.blocks(rows) for array in arrays]
    for first in passes[0]:
        # Summing differences keeps equal values exact, and huge ones finite.
        base, change = first.astype(wide), np.zeros(first.shape, wide)
        with np.errstate(all="ignore"):
            for blocks in passes[1:]:
                other = next(blocks).astype(wide)
                change += np.where(
                    np.isfinite(base), other / len(arrays) - base / len(arrays), other
                )
            mean = np.where(change == 0, base, base + change)
        yield mean
        advance(first.size)


def run(options: argparse.Namespace) -> int:
    *earlier, last = checkpoints = list(map(inputs.open_checkpoint, options.paths))
    for checkpoint in earlier:
        _check_alike(checkpoint, last)
    arrays = dict(last)
    if options.output.endswith(".safetensors"):
        arrays.pop(_OBJECT_GRAPH, None)
    floats = {name for name, array in arrays.items() if _is_float(array)}
    work = sum(arrays[name].size for name in floats)
    with output.progress("Averaging", work) as advance, tfckpt.create(options.output) as out:
        for name, array in arrays.items():
            if name in floats:
                means = _means([checkpoint[name] for checkpoint in checkpoints], advance)
                out.write(name, array.shape, array.dtype_name, means)
            else:
                out[name] = array
    print(
        f"Wrote the mean of {output.count_text(len(floats), 'tensor')} over "
        f"{output.count_text(len(checkpoints), 'checkpoint')} to {output.printable(options.output)}"
    )
    return 0
