"""Text literals and the command line."""

import contextlib
import functools
import io
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator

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

    def one_format() -> None:
        line = " ".join(["%.9g"] * 100) + "\n"
        theirs.write_text(line * len(values) % tuple(values.ravel().tolist()))

    def as_string() -> None:
        cells = tf.strings.as_string(values, precision=9, shortest=True)
        lines = tf.strings.reduce_join(cells, 1, separator=" ")
        tf.io.write_file(str(theirs), tf.strings.reduce_join(lines, separator="\n"))

    # %.9g is the quickest format that keeps every float32. The peers write no coordinates.
    jobs = {
        "ours": lambda: ckpt.write_text_literal(ours, values) or ours,
        "one % format": one_format,
        "tf.strings.as_string": as_string,
        "np.savetxt": lambda: np.savetxt(theirs, values, "%.9g"),
    }

    def durably(write: Callable[[], object]) -> None:
        write()
        with open(theirs, "rb") as file:
            os.fsync(file.fileno())

    # Ours is on disk when it returns, so the peers' must be too.
    jobs |= {name: functools.partial(durably, job) for name, job in jobs.items() if name != "ours"}
    times = race(jobs, rounds, read_back)
    return Row.of(f"Write {cells:,} float32 cells as text", times, "np.savetxt", usual_at_least=4)


def _listing(prefix: str) -> Row:
    def output_of(*arguments: str) -> str:
        return subprocess.run(
            [sys.executable, *arguments], capture_output=True, text=True, check=True
        ).stdout

    script = f"import tensorflow as tf; print(tf.train.list_variables({prefix!r}))"
    jobs = {
        "ours": lambda: output_of("-m", "tfckpt", "ls", prefix),
        "list_variables": lambda: output_of("-c", script),
        "inspect_checkpoint": lambda: output_of(
            "-m", "tensorflow.python.tools.inspect_checkpoint", f"--file_name={prefix}"
        ),
    }
    times = race(jobs, 3, lambda text: re.findall(r"\[(\d+), ?(\d+)\]", text))
    return Row.of("`tfckpt ls`, whole process", times, at_least=5)


def _verify(prefix: str, rounds: int) -> Row:
    def ours() -> bool:
        with contextlib.redirect_stdout(io.StringIO()):
            return tfckpt_main(["verify", prefix]) == 0

    jobs = {
        "ours": ours,
        "RestoreV2": lambda: data.restore(prefix) is not None,
        "load_checkpoint": lambda: tf.train.load_checkpoint(prefix).get_tensor("m") is not None,
    }
    return Row.of("`tfckpt verify`, after start-up", race(jobs, rounds), at_least=2.5)


def run(scale: float) -> Iterator[Row]:
    prefix = data.matrix(int(4_000_000 * scale))
    yield _literal(int(1_000_000 * scale), rounds_at(scale))
    yield _listing(prefix)
    yield _verify(prefix, rounds_at(scale))
