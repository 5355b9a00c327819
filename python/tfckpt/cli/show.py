"""Show values, with their statistics and a histogram."""

import argparse
import math
import shutil
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfckpt import _names, _subscript
from tfckpt.cli import inputs, output
from tfckpt.cli.statistics import Histogram, Summary, measured

EXAMPLE = "tfckpt show run user_emb 10:20,::2"
_SHOWN_WHOLE = 1000
_EDGE = 3
_LONGEST_STRING = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_path(parser)
    inputs.add_name(parser)
    parser.add_argument("index", metavar="INDEX", nargs="?", default="", help="such as 10:20,::2")


def _shown_positions(shape: tuple[int, ...]) -> NDArray[np.int64]:
    """The flat positions to print, in a shape that NumPy abbreviates as it would the whole."""
    if math.prod(shape) <= _SHOWN_WHOLE:
        return np.arange(math.prod(shape)).reshape(shape)
    axes = [
        np.r_[: _EDGE + 1, dim - _EDGE : dim] if dim > 2 * _EDGE else np.arange(dim)
        for dim in shape
    ]
    if math.prod(map(len, axes)) > 10 * _SHOWN_WHOLE:
        return _shown_positions((math.prod(shape),))
    return np.asarray(np.ravel_multi_index(np.ix_(*axes), shape))


def _string_text(value: bytes) -> str:
    # No character has more than four bytes.
    text = _names.decode(value[: 4 * (_LONGEST_STRING + 1)])
    escaped = text[:_LONGEST_STRING].replace("\\", "\\\\").replace('"', '\\"')
    return f'"{output.printable(escaped)}"' + "..." * (len(text) > _LONGEST_STRING)


def _print_histogram(histogram: Histogram) -> None:
    block = "█" if sys.stdout.isatty() else "#"
    tallest = int(histogram.counts.max())
    for position, count in enumerate(histogram.counts.tolist()):
        bar = block * math.ceil(40 * count / tallest)
        print(f"{histogram.start_of(position):>13.6g}  {bar:<40}  {count:,}")


def run(options: argparse.Namespace) -> int:
    array = inputs.open_checkpoint(options.path, options.verify)[options.name]
    index = inputs.parse_index(options.index)
    shape = array._native.slice_shape(array._position, *_subscript.encode(index))
    size = math.prod(shape)
    positions = _shown_positions(shape)
    shown = np.empty(positions.shape, array.dtype)
    summary, histogram = Summary(size), None
    with output.progress("Reading", 2 * size) as advance, np.errstate(all="ignore"):
        start = 0
        for chunk in array._chunks(index, checked_at_end=True):
            inside = (positions >= start) & (positions < start + chunk.size)
            shown[inside] = chunk[positions[inside] - start]
            summary.add(measured(chunk))
            start += chunk.size
            advance(chunk.size)
        if summary.low < summary.high:
            histogram = Histogram(summary.low, summary.high)
            for chunk in array._chunks(index, checked_at_end=True):
                histogram.add(measured(chunk))
                advance(chunk.size)

    selected = f", of which {list(shape)}" if index else ""
    print(f"{output.printable(array.name)}: {array.dtype_name} {list(array.shape)}{selected}")
    formatter: Any = {"object": _string_text}
    print(
        np.array2string(
            inputs.native_numbers(shown),
            shutil.get_terminal_size().columns,
            formatter=formatter,
            threshold=0 if size > _SHOWN_WHOLE else _SHOWN_WHOLE,
            edgeitems=_EDGE,
        )
    )
    if size:
        subject = {"O": "lengths: ", "c": "magnitudes: "}.get(array.dtype.kind, "")
        spread = (
            f"min {summary.low!s}  max {summary.high!s}  mean {summary.mean:.6g}  "
            if summary.finite
            else ""
        )
        print(f"{subject}{spread}NaN {summary.nans:,}  Inf {summary.infinities:,}")
    if histogram is not None:
        _print_histogram(histogram)
    return 0
