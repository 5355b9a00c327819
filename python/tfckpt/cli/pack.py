"""Write a table with its key index, so that it opens in constant time."""

import argparse
import dataclasses

import tfckpt
from tfckpt._pack import NO_COLUMN, WHOLE_LINE, Request, pack_files
from tfckpt.cli import output

EXAMPLE = "tfckpt pack items.parquet --keys id --quantize int8 -o items"
_FOR_A_VOCABULARY = ("first_row", "column", "delimiter", "quoted", "skip_lines", "on_blank")


def _count(text: str) -> int:
    if not 0 <= (number := int(text)) < 2**62:
        raise argparse.ArgumentTypeError("it must be a number from 0 on")
    return number


def _add_vocabulary_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("keys from a vocabulary")
    group.add_argument("--vocabulary", metavar="FILE", help="text, JSON or TFRecords with the keys")
    group.add_argument(
        "--first-row",
        type=_count,
        metavar="N",
        help="the row of its first token; needed if there are rows to spare",
    )
    column = group.add_mutually_exclusive_group()
    column.add_argument(
        "--column", type=_count, default=NO_COLUMN, metavar="N", help="the tokens' field, from 0"
    )
    column.add_argument(
        "--whole-line",
        dest="column",
        action="store_const",
        const=WHOLE_LINE,
        help="each line is one token",
    )
    group.add_argument("--delimiter", default="\t", metavar="TEXT", help="by default, a tab")
    group.add_argument("--quoted", action="store_true", help="fields may be in quotes, as in CSV")
    group.add_argument("--skip-lines", type=_count, default=0, metavar="N", help="for a header")
    group.add_argument(
        "--on-blank",
        choices=["error", "skip", "keep"],
        default="error",
        help="whether a blank line has a row",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        metavar="SOURCE",
        nargs="+",
        help="a checkpoint, word vectors, or files and folders of Parquet, Arrow, CSV or TSV",
    )
    parser.add_argument("--keys", metavar="NAME", help="the tensor or column with each row's key")
    parser.add_argument(
        "--values", metavar="NAME", help="the tensor or column of rows, or columns as FIRST..LAST"
    )
    parser.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether CSV starts with names"
    )
    values = parser.add_mutually_exclusive_group()
    values.add_argument("--dtype", help="a type to cast the values to, such as bfloat16")
    values.add_argument("--quantize", choices=["int8", "int4"], help="with a scale for each row")
    parser.add_argument(
        "--on-duplicate",
        choices=["error", "first", "last"],
        default="error",
        help="for a key that comes again",
    )
    parser.add_argument("--index", choices=["dot", "cosine", "l2"], help="add a search index")
    parser.add_argument(
        "--sample-queries", metavar="FILE", help="a matrix of queries to measure its recall on"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="it fixes the index")
    parser.add_argument(
        "--raw-bytes",
        dest="validate_utf8",
        action="store_false",
        help="take tokens that are not UTF-8",
    )
    parser.add_argument("-o", "--output", metavar="PREFIX", required=True, help="the packed table")
    _add_vocabulary_options(parser)


def _request(options: argparse.Namespace) -> Request:
    for name in _FOR_A_VOCABULARY:
        if getattr(options, name) != getattr(Request, name) and not options.vocabulary:
            raise ValueError(f"--{name.replace('_', '-')} applies only to a --vocabulary")
    if options.sample_queries and not options.index:
        raise ValueError("--sample-queries applies only to an --index")
    if not -(2**63) <= options.seed < 2**63:
        raise ValueError("--seed must fit in 64 bits")
    names = {field.name for field in dataclasses.fields(Request)}
    return Request(**{name: value for name, value in vars(options).items() if name in names})


def run(options: argparse.Namespace) -> int:
    request = _request(options)
    with output.progress_by_share("Packing") as report:
        warnings = pack_files(
            options.sources, options.output, dataclasses.replace(request, progress=report)
        )
    for warning in warnings:
        output.complain(f"warning: {warning}")
    table = tfckpt.open(options.output + ".index")
    values = table["values"]
    rows = output.count_text(len(values), "row")
    kind = f"{options.quantize or values.dtype_name}{list(values.shape[1:])}"
    index = f", with an index for {options.index}" if options.index else ""
    print(f"Packed {rows} of {kind} into {output.printable(options.output)}{index}")
    return 0
