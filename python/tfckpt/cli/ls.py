"""List names, dtypes, shapes and sizes."""

import argparse
import fnmatch

import tfckpt
from tfckpt.cli import inputs, output

EXAMPLE = "tfckpt ls model.keras '*emb*'"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_path(parser)
    parser.add_argument(
        "pattern",
        metavar="PATTERN",
        nargs="?",
        help="a part of a key or variable's name, or a glob",
    )
    inputs.add_json(parser)


def _matches(array: tfckpt.Array, pattern: str) -> bool:
    names = [
        array.name,
        array.name.removesuffix("/.ATTRIBUTES/VARIABLE_VALUE"),
        array.variable_name or "",
    ]
    return any(pattern in name or (name and fnmatch.fnmatchcase(name, pattern)) for name in names)


def run(options: argparse.Namespace) -> int:
    checkpoint = inputs.open_checkpoint(options.path)
    arrays = [array for array in checkpoint.values() if _matches(array, options.pattern or "")]
    elements, size = sum(array.size for array in arrays), sum(array.nbytes for array in arrays)
    delta = checkpoint._native.delta()
    if options.json:
        tensors = [
            {
                "name": a.name,
                "variable": a.variable_name,
                "dtype": a.dtype_name,
                "shape": a.shape,
                "bytes": a.nbytes,
            }
            for a in arrays
        ]
        totals = {"tensors": len(arrays), "elements": elements, "bytes": size}
        listing = {"path": checkpoint.path, "tensors": tensors, "total": totals}
        output.print_json(listing | ({"delta": delta} if delta else {}))
        return 0
    rows = [
        [
            a.name,
            a.variable_name or "",
            a.dtype_name or "?",
            str(list(a.shape)),
            output.size_text(a.nbytes),
        ]
        for a in arrays
    ]
    output.print_table(["name", "variable", "dtype", "shape", "size"], rows, right={"size"})
    print(
        f"{output.count_text(len(arrays), 'tensor')}, "
        f"{output.count_text(elements, 'element')}, {output.size_text(size)}"
    )
    if delta:
        base = "no base" if delta["base"] is None else output.printable(delta["base"])
        print(
            f"A delta of {output.size_text(delta['bytes'])} over {base}: {delta['changed']:,} "
            f"changed, {delta['added']:,} added and {delta['removed']:,} removed rows"
        )
    return 0
