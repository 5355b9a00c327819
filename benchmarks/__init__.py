"""Each suite is a module whose `run(scale)` yields rows."""

import importlib

from benchmarks.report import Row

SUITES = [
    "reading",
    "formats",
    "tables",
    "growth",
    "streaming",
    "layers",
    "keras_files",
    "packed",
    "serving",
    "training",
    "tools",
]


OPT_IN = ["beyond_memory"]


def run_suite(name: str, scale: float) -> list[Row]:
    return list(importlib.import_module(f"benchmarks.{name}").run(scale))
