"""List the versions that a model has published."""

import argparse
import datetime
from typing import Any

import tfckpt
from tfckpt._versions import Directory
from tfckpt.cli import inputs, output

EXAMPLE = "tfckpt versions published"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIRECTORY", help="what ckpt.publish writes to")
    inputs.add_json(parser)


def _facts(directory: Directory, number: int) -> dict[str, Any]:
    facts = {"version": number, "current": number == directory.current}
    try:
        directory.check_sizes(manifest := directory.manifest(number))
    except (tfckpt.DataLossError, FileNotFoundError) as error:
        return facts | {"error": str(error)}
    time = datetime.datetime.fromtimestamp(manifest.time, datetime.UTC)
    return facts | {
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "step": manifest.step,
        "bytes": manifest.size,
        "written_bytes": manifest.written,
        "changed_rows": manifest.changed_rows,
    }


def _cells(facts: dict[str, Any]) -> list[str]:
    number, note = str(facts["version"]), ["current"] * facts["current"]
    if "error" in facts:
        return [number, *[""] * 5, ", ".join([*note, facts["error"]])]
    sizes = [output.size_text(facts[name]) for name in ("bytes", "written_bytes")]
    return [
        number,
        facts["time"],
        f"{facts['step']:,}",
        *sizes,
        f"{facts['changed_rows']:,}",
        *note,
    ]


def run(options: argparse.Namespace) -> int:
    if not (directory := Directory.at(options.directory)).numbers:
        raise FileNotFoundError(f"{options.directory!r} has no version that ckpt.publish wrote")
    versions = [_facts(directory, number) for number in directory.numbers]
    if options.json:
        output.print_json({"path": options.directory, "versions": versions})
    else:
        counts = ["step", "size", "written", "changed rows"]
        output.print_table(["version", "time", *counts, "note"], [*map(_cells, versions)], counts)
    return int(any("error" in facts for facts in versions))
