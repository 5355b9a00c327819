"""Check every checksum, and list the damaged tensors."""

import argparse
import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np

import tfckpt
from tfckpt._loader import native_module
from tfckpt._versions import DATA, Directory, Manifest, check_digest
from tfckpt.cli import inputs, output
from tfckpt.cli.statistics import non_finite_counts

EXAMPLE = "tfckpt verify run --all-steps --finite"
_KINDS = ("damaged", "non_finite", "skipped")
_Report = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a prefix, file or directory")
    parser.add_argument(
        "--all-steps", action="store_true", help="every checkpoint in each directory"
    )
    parser.add_argument("--finite", action="store_true", help="also find NaN and Inf")
    inputs.add_json(parser)


def _check(
    array: tfckpt.Array, finite: bool, advance: Callable[[int], None]
) -> tuple[str, _Report] | None:
    """The list of the report that the tensor belongs in, if any, and what to say of it."""
    nans = infinities = start = 0
    first = None
    try:
        for chunk in array._chunks(checked_at_end=True):
            counts = non_finite_counts(chunk) if finite else (0, 0)
            if first is None and any(counts):
                position = start + int(np.isfinite(inputs.native_numbers(chunk)).argmin())
                first = [int(i) for i in np.unravel_index(position, array.shape)]
            nans, infinities, start = nans + counts[0], infinities + counts[1], start + chunk.size
            advance(chunk.size)
    except tfckpt.LimitError as error:
        if array.dtype_name is not None:
            raise  # This machine ran out of room, which says nothing of the file.
        return "damaged", {"error": str(error)}
    except (OSError, ValueError) as error:
        return "damaged", {"error": str(error)}
    except NotImplementedError as error:
        return "skipped", {"error": str(error)}
    return (
        None if first is None else ("non_finite", {"nan": nans, "inf": infinities, "first": first})
    )


def _report(checkpoint: tfckpt.Checkpoint, finite: bool) -> _Report:
    found: dict[str, list[_Report]] = {kind: [] for kind in _KINDS}
    arrays, parts = list(checkpoint.values()), checkpoint._native.damaged_parts()
    with output.progress("Verifying", sum(array.size for array in arrays)) as advance:
        for array in arrays:
            if (result := _check(array, finite, advance)) is not None:
                found[result[0]].append({**output.names_of(array), **result[1]})
    # Damage to a part that holds one tensor has been found already.
    reported = " ".join(item["error"] for item in found["damaged"])
    for name, message in parts.items():
        if message not in reported:
            found["damaged"].append({"name": name, "error": message})
    return {
        "path": checkpoint.path,
        "ok": not (found["damaged"] or found["non_finite"]),
        "tensors": len(arrays),
        "checksums": checkpoint._native.has_checksums(),
        **found,
    }


def _print(checkpoint: tfckpt.Checkpoint, report: _Report, heading: str) -> None:
    rows = [
        [
            kind.replace("_", "-"),
            item["name"],
            item.get("error")
            or f"{item['nan']:,} NaN, {item['inf']:,} Inf, first at {item['first']}",
            *filter(None, [item.get("variable")]),
        ]
        for kind in _KINDS
        for item in report[kind]
    ]
    output.print_table(["problem", "name", "detail", "variable"], rows)
    size = output.size_text(sum(array.nbytes for array in checkpoint.values()))
    total = f"{output.count_text(report['tensors'], 'tensor')}, {size}"
    if not report["checksums"]:
        kind = checkpoint._native.format_name()
        total += f" ({kind} has no checksums, so only its layout was checked)"
    failed = len(report["damaged"]) + len(report["non_finite"])
    print(heading + (f"{failed:,} failed of {total}" if failed else f"OK: {total}"))


def _problem_in(directory: Directory, manifest: Manifest, name: str, finite: bool) -> str | None:
    try:
        if "digest" in manifest.files[name]:
            check_digest(manifest, directory.data, name)
        elif name.endswith(".index"):
            with inputs.open_checkpoint(f"{directory.data}/{name}") as checkpoint:
                # Each link of a chain has its turn, so a delta's merged rows need none.
                if checkpoint._native.delta() is not None and not finite:
                    checkpoint._native.verify_own_parts()
                    return None
                report = _report(checkpoint, finite)
            for item in report["damaged"] + report["non_finite"]:
                return str(item.get("error") or f"{DATA}/{name} has values that are not finite")
    except (OSError, ValueError) as error:
        return str(error)
    return None


def _versions_report(path: str, finite: bool) -> _Report:
    """A file that several versions share is read once."""
    directory, damaged = Directory.at(path), []
    problems: dict[str, str | None] = {}
    for number in directory.numbers or [0]:
        try:
            directory.check_sizes(manifest := directory.manifest(number))
        except tfckpt.DataLossError as error:
            damaged.append({"name": f"version {number}", "error": str(error)})
            continue
        for name in sorted(manifest.files.keys() - problems.keys()):
            problems[name] = _problem_in(directory, manifest, name, finite)
        if problem := next(filter(None, map(problems.get, sorted(manifest.files))), None):
            damaged.append({"name": f"version {number}", "error": problem})
    report = {"path": path, "ok": not damaged, "versions": len(directory.numbers)}
    return report | {kind: [] for kind in _KINDS} | {"damaged": damaged}


def _print_versions(report: _Report, heading: str) -> None:
    rows = [["damaged", item["name"], item["error"]] for item in report["damaged"]]
    output.print_table(["problem", "name", "detail"], rows)
    total = output.count_text(report["versions"], "version")
    print(heading + (f"{len(rows):,} failed of {total}" if rows else f"OK: {total}"))


def _steps_in(directory: str) -> list[str]:
    def by_number(path: str) -> list[Any]:
        return [int(part) if i % 2 else part for i, part in enumerate(re.split("([0-9]+)", path))]

    if Directory.holds_versions(directory):
        return [directory]
    if not (found := native_module().checkpoints_in(os.fsencode(directory))):
        raise FileNotFoundError(f"the directory {directory!r} holds no checkpoint")
    return sorted(found, key=by_number)


def run(options: argparse.Namespace) -> int:
    paths = options.paths
    several = options.all_steps or len(paths) > 1
    if options.all_steps:
        paths = [step for directory in paths for step in _steps_in(directory)]
    reports: list[dict[str, Any]] = []
    code = 0
    for path in paths:
        if Directory.holds_versions(path):
            reports.append(report := _versions_report(path, options.finite))
            code = max(code, not report["ok"])
            if not options.json:
                _print_versions(report, f"{output.printable(path)}: " * several)
            continue
        try:
            checkpoint = inputs.open_checkpoint(path)
        except (OSError, ValueError, NotImplementedError) as error:
            damaged = isinstance(error, tfckpt.DataLossError)
            reports.append(
                {"path": path, "ok": False, "error": str(error)} | {k: [] for k in _KINDS}
            )
            if not several:
                if options.json and damaged:
                    output.print_json(reports[0])
                raise
            output.complain(str(error))
            code = max(code, 1 if damaged else 2)
            continue
        with checkpoint:
            reports.append(report := _report(checkpoint, options.finite))
            code = max(code, not report["ok"])
            if not options.json:
                _print(checkpoint, report, f"{output.printable(path)}: " * several)
    if options.json:
        output.print_json({"ok": not code, "checkpoints": reports} if several else reports[0])
    return int(code)
