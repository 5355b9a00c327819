"""Write the mean of several checkpoints' floats, and their other tensors from the last."""

import argparse
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tfckpt
from tfckpt._drafts import scratch_beside
from tfckpt._pack import Request, pack_files
from tfckpt.cli import inputs, output
from tfckpt.cli.alike import OBJECT_GRAPH, check_alike, is_float

EXAMPLE = "tfckpt average run/ckpt-7 run/ckpt-8 run/ckpt-9 -o mean"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", metavar="PATH", nargs="+", help="checkpoints with the same tensors"
    )
    inputs.add_destination(parser)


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


def _stored_names(checkpoint: tfckpt.Checkpoint) -> dict[str, str]:
    """A Keras file's keys only count its layers, so a weight goes under its layer's name."""
    names = {key: array.variable_name or key for key, array in checkpoint.items()}
    by_layer = OBJECT_GRAPH not in names and len(set(names.values())) == len(names)
    return names if by_layer else {key: key for key in names}


def _write(checkpoints: Sequence[tfckpt.Checkpoint], path: str) -> None:
    arrays, names = dict(checkpoints[-1]), _stored_names(checkpoints[-1])
    if path.endswith(".safetensors"):
        arrays.pop(OBJECT_GRAPH, None)
    work = sum(array.size for array in arrays.values() if is_float(array))
    with (
        output.progress("Averaging", work) as advance,
        tfckpt.create(path, checkpoints[-1].metadata) as out,
    ):
        for key, array in arrays.items():
            if is_float(array):
                means = _means([checkpoint[key] for checkpoint in checkpoints], advance)
                out.write(names[key], array.shape, array.dtype_name, means)
            else:
                out[names[key]] = array


def _is_table(checkpoint: tfckpt.Checkpoint) -> bool:
    try:
        tfckpt.Table(checkpoint)
    except ValueError:
        return False
    return True


def _write_table(checkpoints: Sequence[tfckpt.Checkpoint], prefix: str) -> None:
    with scratch_beside(prefix) as scratch:
        _write(checkpoints, plain := f"{scratch}/mean")
        pack_files([plain], prefix, Request(keys="keys", values="values"))


def run(options: argparse.Namespace) -> int:
    *earlier, last = checkpoints = [
        inputs.open_checkpoint(path, options.verify) for path in options.paths
    ]
    for checkpoint in earlier:
        check_alike(checkpoint, last)
    packs = _is_table(last) and not options.output.endswith(".safetensors")
    (_write_table if packs else _write)(checkpoints, options.output)
    print(
        f"Wrote the mean of {output.count_text(sum(map(is_float, last.values())), 'tensor')} over "
        f"{output.count_text(len(checkpoints), 'checkpoint')} to {output.printable(options.output)}"
    )
    return 0
