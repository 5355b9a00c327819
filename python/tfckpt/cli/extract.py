"""Write a new checkpoint with only some tensors, other names or another dtype."""

import argparse
import contextlib
import os

from tfckpt import _names
from tfckpt.cli import inputs, output

EXAMPLE = "tfckpt extract run/ckpt-9 --without-optimizer --dtype bfloat16 -o small"


def _renaming(text: str) -> tuple[bytes, bytes]:
    old, mark, new = text.partition("=")
    if not (mark and old):
        raise argparse.ArgumentTypeError("it looks like OLD=NEW")
    return _names.encode(old), _names.encode(new)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_path(parser)
    parser.add_argument(
        "names",
        metavar="NAME",
        nargs="*",
        help="a name to store a tensor under, or a glob, which keeps the keys; by default, all",
    )
    inputs.add_destination(parser)
    parser.add_argument("--dtype", help="a type to cast them to, such as bfloat16")
    parser.add_argument(
        "--exclude", action="append", default=[], metavar="NAME", help="a name or glob to leave out"
    )
    parser.add_argument(
        "--rename",
        action="append",
        default=[],
        type=_renaming,
        metavar="OLD=NEW",
        help="two names, or two starts of keys that end in /",
    )
    parser.add_argument(
        "--without-optimizer", action="store_true", help="leave out what only an optimizer needs"
    )


def run(options: argparse.Namespace) -> int:
    with contextlib.ExitStack() as stack:
        count, warnings = inputs.open_checkpoint(options.path, options.verify)._native.extract(
            list(map(_names.encode, dict.fromkeys(options.names))),
            list(map(_names.encode, options.exclude)),
            options.without_optimizer,
            options.rename,
            options.dtype and output.printable(options.dtype),
            os.fsencode(options.output),
            lambda work: stack.enter_context(output.progress("Writing", work)),
        )
    for warning in warnings:
        output.complain(f"warning: {warning}")
    print(f"Wrote {output.count_text(count, 'tensor')} to {output.printable(options.output)}")
    return 0
