"""Write a new checkpoint with only some tensors, other names or another dtype."""

import argparse
import contextlib
import functools
import os

import tfckpt
from tfckpt import _names
from tfckpt._parquet import extract_parquet, is_parquet_path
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
    inputs.add_destination(parser, ".safetensors or .parquet")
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


def _extract(checkpoint: tfckpt.Checkpoint, options: argparse.Namespace, path: str) -> int:
    with contextlib.ExitStack() as stack:
        count, warnings = checkpoint._native.extract(
            list(map(_names.encode, dict.fromkeys(options.names))),
            list(map(_names.encode, options.exclude)),
            options.without_optimizer,
            options.rename,
            options.dtype and output.printable(options.dtype),
            os.fsencode(path),
            lambda work: stack.enter_context(output.progress("Writing", work)),
        )
    for warning in warnings:
        output.complain(f"warning: {warning}")
    return count


def run(options: argparse.Namespace) -> int:
    checkpoint = inputs.open_checkpoint(options.path, options.verify)
    extract = functools.partial(_extract, checkpoint, options)
    if is_parquet_path(options.output):
        changes = options.exclude or options.rename or options.dtype or options.without_optimizer
        with output.progress_by_share("Writing Parquet") as report:
            source = extract if options.names or changes else checkpoint
            written = output.count_text(extract_parquet(source, options.output, report), "column")
    else:
        written = output.count_text(extract(options.output), "tensor")
    print(f"Wrote {written} to {output.printable(options.output)}")
    return 0
