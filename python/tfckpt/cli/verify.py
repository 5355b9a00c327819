"""Check every checksum, and list the damaged tensors."""

import argparse
from collections.abc import Callable
from typing import Any

import tfckpt
from tfckpt.cli import inputs, output
from tfckpt.cli.statistics import non_finite_counts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_path(parser)
    parser.add_argument("--finite", action="store_true", help="also find NaN and Inf")
    inputs.add_json(parser)


def _check(
    array: tfckpt.Array, finite: bool, advance: Callable[[int], None]
) -> tuple[str, dict[str, Any]] | None:
    """The list of the report that the tensor belongs in, if any, and what to say of it."""
    nans = infinities = 0
    try:
        for chunk in array.chunks():
            if finite:
                counts = non_finite_counts(chunk)
                nans, infinities = nans + counts[0], infinities + counts[1]
            advance(chunk.size)
    except tfckpt.LimitError as error:
        if array.dtype_name is not None:
            raise  # This machine ran out of room, which says nothing of the file.
        return "damaged", {"error": str(error)}
    except (OSError, ValueError) as error:
        return "damaged", {"error": str(error)}
    except NotImplementedError as error:
        return "skipped", {"error": str(error)}
    return ("non_finite", {"nan": nans, "inf": infinities}) if nans or infinities else None


def run(options: argparse.Namespace) -> int:
    found: dict[str, list[dict[str, Any]]] = {"damaged": [], "non_finite": [], "skipped": []}
    try:
        checkpoint = inputs.open_checkpoint(options.path)
    except tfckpt.DataLossError as error:
        if options.json:
            output.print_json({"path": options.path, "ok": False, "error": str(error), **found})
        raise
    arrays = list(checkpoint.values())
    with output.progress("Verifying", sum(array.size for array in arrays)) as advance:
        for array in arrays:
            if (result := _check(array, options.finite, advance)) is not None:
                found[result[0]].append({"name": array.name, **result[1]})
    # Where a member is one tensor, that has failed already.
    reported = " ".join(item["error"] for item in found["damaged"])
    for name, message in checkpoint._native.damaged_parts().items():
        if message not in reported:
            found["damaged"].append({"name": name, "error": message})
    failed = len(found["damaged"]) + len(found["non_finite"])
    checksums = checkpoint._native.has_checksums()
    if options.json:
        output.print_json(
            {
                "path": checkpoint.path,
                "ok": not failed,
                "tensors": len(arrays),
                "checksums": checksums,
                **found,
            }
        )
        return int(failed > 0)
    rows = [
        [
            kind.replace("_", "-"),
            item["name"],
            item.get("error") or f"{item['nan']:,} NaN, {item['inf']:,} Inf",
        ]
        for kind, items in found.items()
        for item in items
    ]
    output.print_table(["problem", "name", "detail"], rows)
    total = (
        f"{output.count_text(len(arrays), 'tensor')}, "
        f"{output.size_text(sum(a.nbytes for a in arrays))}"
    )
    name = checkpoint._native.format_name()
    note = "" if checksums else f" ({name} has no checksums, so only its layout was checked)"
    print(f"{failed:,} failed of {total}{note}" if failed else f"OK: {total}{note}")
    return int(failed > 0)
