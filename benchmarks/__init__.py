"""Each suite is a module whose `run(scale)` yields rows."""

import importlib
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks.report import Row

SUITES = [
    "reading",
    "formats",
    "tables",
    "growth",
    "streaming",
    "layers",
    "keras_files",
    "checks",
    "packed",
    "serving",
    "search",
    "training",
    "models",
    "versions",
    "servers",
    "other_tools",
    "tools",
]


OPT_IN = ["beyond_memory", "cold_search"]

LIGHT = "CKPT_BENCH_LIGHT" in os.environ
"""For the tests, which want the checks and no figure: no heavy peers, and few repeats."""


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    """Calls a function where it neither inherits nor leaves a heap or mappings."""
    context = multiprocessing.get_context("forkserver" if LIGHT else "spawn")
    multiprocessing.set_forkserver_preload(["tensorflow_ckpt_ops"])
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(function, *arguments).result()


def run_suite(name: str, scale: float) -> list[Row]:
    return list(importlib.import_module(f"benchmarks.{name}").run(scale))
