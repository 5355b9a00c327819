"""Write a table with its key index, so that it opens in constant time."""

import argparse
import os

import tfckpt
from tfckpt import _names
from tfckpt._loader import native_module
from tfckpt.cli import output

EXAMPLE = "tfckpt pack glove.6B.300d.txt --quantize int8 -o glove"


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
    parser.add_argument("--raw-bytes", action="store_true", help="take tokens that are not UTF-8")
    parser.add_argument("-o", "--output", metavar="PREFIX", required=True, help="the packed table")


def run(options: argparse.Namespace) -> int:
    if options.first_row is not None and not options.vocabulary:
        raise ValueError("--first-row applies only to a --vocabulary")
    names = (options.values, options.keys, options.vocabulary)
    try:
        with output.progress("Packing", None):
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
    print(f"Packed {rows} of {kind} into {output.printable(options.output)}")
    return 0
