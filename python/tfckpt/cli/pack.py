"""Write a table with its key index, so that it opens in constant time."""

import argparse
import os
from collections.abc import Callable
from typing import Any

import tfckpt
from tfckpt import _names
from tfckpt._loader import native_module
from tfckpt.cli import output

EXAMPLE = "tfckpt pack glove.6B.300d.txt --quantize int8 -o glove"
_STEPS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a checkpoint, or a file of word vectors")
    parser.add_argument("--values", metavar="NAME", help="the checkpoint's tensor of rows")
    keys = parser.add_mutually_exclusive_group()
    keys.add_argument("--keys", metavar="NAME", help="its tensor with each row's key")
    keys.add_argument("--vocabulary", metavar="FILE", help="text, JSON or TFRecords with the keys")
    parser.add_argument(
        "--first-row",
        type=int,
        metavar="N",
        help="the row of the vocabulary's first token; needed if there are rows to spare",
    )
    values = parser.add_mutually_exclusive_group()
    values.add_argument("--dtype", help="a type to cast the values to, such as bfloat16")
    values.add_argument("--quantize", choices=["int8", "int4"], help="with a scale for each row")
    parser.add_argument(
        "--on-duplicate",
        choices=["error", "first", "last"],
        default="error",
        help="for a key that comes again with another value",
    )
    parser.add_argument("--index", choices=["dot", "cosine", "l2"], help="add a search index")
    parser.add_argument(
        "--sample-queries", metavar="FILE", help="a matrix of queries to measure its recall on"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="it fixes the index")
    parser.add_argument("--raw-bytes", action="store_true", help="take tokens that are not UTF-8")
    parser.add_argument("-o", "--output", metavar="PREFIX", required=True, help="the packed table")


def _index_arguments(options: argparse.Namespace, advance: Callable[[int], None]) -> Any:
    shown = 0

    def report(share: float) -> None:
        nonlocal shown
        advance(int(share * _STEPS) - shown)
        shown = int(share * _STEPS)

    queries = options.sample_queries and os.fsencode(options.sample_queries)
    return options.index and (options.index, options.seed, queries, report)


def run(options: argparse.Namespace) -> int:
    if options.first_row is not None and not options.vocabulary:
        raise ValueError("--first-row applies only to a --vocabulary")
    if options.sample_queries and not options.index:
        raise ValueError("--sample-queries applies only to an --index")
    if not -(2**63) <= options.seed < 2**63:
        raise ValueError("--seed must fit in 64 bits")
    names = (options.values, options.keys, options.vocabulary)
    try:
        with output.progress("Packing", _STEPS if options.index else None) as advance:
            warnings = native_module().pack(
                os.fsencode(options.source),
                os.fsencode(options.output),
                *(None if name is None else _names.encode(name) for name in names),
                options.first_row,
                options.dtype and output.printable(options.dtype),
                {None: 0, "int8": 8, "int4": 4}[options.quantize],
                options.on_duplicate,
                not options.raw_bytes,
                options.verify,
                _index_arguments(options, advance),
            )
    except ValueError as error:
        # The core's advice names Python's arguments.
        message = str(error).replace("validate_utf8=False", "--raw-bytes")
        raise ValueError(
            message.replace('on_duplicate="first" or "last"', "--on-duplicate first or last")
        ) from None
    for warning in warnings:
        output.complain(f"warning: {warning}")
    values = tfckpt.open(options.output + ".index")["values"]
    rows = output.count_text(len(values), "row")
    kind = f"{options.quantize or values.dtype_name}{list(values.shape[1:])}"
    index = f", with an index for {options.index}" if options.index else ""
    print(f"Packed {rows} of {kind} into {output.printable(options.output)}{index}")
    return 0
