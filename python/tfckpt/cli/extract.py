"""Write a new checkpoint with only some tensors."""

import argparse
import os

from tfckpt import _names
from tfckpt.cli import inputs, output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_path(parser)
    parser.add_argument(
        "names", metavar="NAME", nargs="*", help="each is stored under the name given here"
    )
    parser.add_argument(
        "-o", "--output", metavar="PREFIX", required=True, help="the new checkpoint"
    )
    parser.add_argument("--dtype", help="a type to cast them to, such as bfloat16")


def run(options: argparse.Namespace) -> int:
    checkpoint = inputs.open_checkpoint(options.path)
    arrays = {name: checkpoint[name] for name in options.names or [checkpoint[""].name]}
    dtype = options.dtype and output.printable(options.dtype)
    tensors = [
        (a._position, _names.encode(name), dtype or str(a.dtype_name)) for name, a in arrays.items()
    ]
    # Strings take two passes: their lengths come first.
    work = sum(a.size * (2 if a.dtype_name == "string" else 1) for a in arrays.values())
    with output.progress("Writing", work) as advance:
        warnings = checkpoint._native.extract(tensors, os.fsencode(options.output), advance)
    for warning in warnings:
        output.complain(f"warning: {warning}")
    print(
        f"Wrote {output.count_text(len(tensors), 'tensor')} to {output.printable(options.output)}"
    )
    return 0
