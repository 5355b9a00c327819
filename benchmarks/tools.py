"""Text literals and the command line."""

import contextlib
import io
import re
import subprocess
import sys
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from benchmarks import data
from benchmarks.measure import race, rounds_at
from benchmarks.report import Row
from tfckpt.cli.main import main as tfckpt_main


def _literal(cells: int, rounds: int) -> Row:
    values = np.random.default_rng(0).normal(size=(cells // 100, 100)).astype(np.float32)
    ours, theirs = data.DIRECTORY / "literal.txt", data.DIRECTORY / "savetxt.txt"

    def read_back(path: object) -> bytes:
        return np.asarray(
            ckpt.read_text_literal(ours, tf.float32)
            if path == ours
            else np.loadtxt(theirs, np.float32)
        ).tobytes()

    # %.9g is the quickest format that keeps every float32.
    jobs = {
        "ours": lambda: ckpt.write_text_literal(ours, values) or ours,
        "theirs": lambda: np.savetxt(theirs, values, "%.9g"),
    }
    times = race(jobs, rounds, read_back)
    return Row(
        f"Write {cells:,} float32 cells as text",
        times["ours"],
        "np.savetxt",
        times["theirs"],
        at_least=4,
    )


def _listing(prefix: str) -> Row:
    def output_of(*arguments: str) -> str:
        return subprocess.run(
            [sys.executable, "-m", *arguments], capture_output=True, text=True, check=True
        ).stdout

    jobs = {
        "ours": lambda: output_of("tfckpt", "ls", prefix),
        "stock": lambda: output_of(
            "tensorflow.python.tools.inspect_checkpoint", f"--file_name={prefix}"
        ),
    }
    times = race(jobs, 3, lambda text: re.findall(r"\[(\d+), ?(\d+)\]", text))
    return Row(
        "`tfckpt ls`, whole process",
        times["ours"],
        "inspect_checkpoint",
        times["stock"],
        at_least=5,
    )


def _verify(prefix: str, rounds: int) -> Row:
    def ours() -> bool:
        with contextlib.redirect_stdout(io.StringIO()):
            return tfckpt_main(["verify", prefix]) == 0

    times = race({"ours": ours, "stock": lambda: data.restore(prefix) is not None}, rounds)
    return Row(
        "`tfckpt verify`, after start-up", times["ours"], "RestoreV2", times["stock"], at_least=2.5
    )


def run(scale: float) -> Iterator[Row]:
    prefix = data.matrix(int(4_000_000 * scale))
    yield _literal(int(1_000_000 * scale), rounds_at(scale))
    yield _listing(prefix)
    yield _verify(prefix, rounds_at(scale))
