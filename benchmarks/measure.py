"""Time, memory and disk traffic, with results checked against each other."""

import contextlib
import ctypes
import gc
import os
import statistics
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from benchmarks import LIGHT

Job = Callable[[], Any]
TURNS = 1 if LIGHT else 7


def digest(result: Any) -> Any:
    """A small stand-in for a result, so that two large ones need not be held at once."""
    if isinstance(result, dict | list | tuple | int):
        return result
    array = np.asarray(result)
    if array.nbytes < 1 << 26:
        return (
            array.shape,
            array.dtype,
            array.tolist() if array.dtype == object else array.tobytes(),
        )
    words = np.ascontiguousarray(array).view(np.uint64).reshape(len(array), -1)
    return array.shape, array.dtype, words.sum(0).tobytes(), words.sum(1).tobytes()


class Near:
    """A check for floats whose sums may be taken in any order."""

    def __init__(self, result: Any) -> None:
        self.values = np.asarray(result)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Near) and np.allclose(self.values, other.values, 1e-4, 1e-5)


def race(
    jobs: dict[str, Job], rounds: int = 5, check: Callable[[Any], Any] = digest
) -> dict[str, float]:
    """The median seconds of each job. Its first run is a warm-up, whose result must agree.

    With `rounds=0` the warm-up is the measurement, for jobs that take many seconds.
    """
    times: dict[str, list[float]] = {name: [] for name in jobs}
    rounds *= not LIGHT
    expected = None
    # A job's rounds follow each other. On a virtual machine, memory that was free for a moment
    # is slow to touch again, which would tax a job for the one before it.
    for name, job in jobs.items():
        for round_number in range(rounds + 1):
            start = time.perf_counter()
            result = job()
            times[name].append(time.perf_counter() - start)
            if round_number == 0:
                found = check(result)
                expected = found if expected is None else expected
                if found != expected:
                    raise AssertionError(f"{name} gave another result than {next(iter(jobs))}")
            del result
    return {name: statistics.median(seconds[-max(rounds, 1) :]) for name, seconds in times.items()}


def relay(
    jobs: dict[str, Job], rounds: int, check: Callable[[Any], Any] = digest
) -> dict[str, float]:
    """As `race`, for short jobs. They take turns, so that a busy moment slows them alike."""
    legs = [race(jobs, rounds, check) for _ in range(TURNS)]
    return {name: statistics.median(leg[name] for leg in legs) for name in jobs}


def alternate(ours: Callable[[], float], theirs: Callable[[], float]) -> tuple[float, float]:
    """As `relay`, for two sides that time themselves and return their seconds."""
    return tuple(np.median([(ours(), theirs()) for _ in range(TURNS)], 0))


def per_batch(
    functions: dict[str, Callable[[Any], Any]],
    batches: list[Any],
    check: Callable[[Any], Any] = digest,
) -> dict[str, float]:
    """The seconds of one call of each function, over several batches in turn."""

    def each_batch(function: Callable[[Any], Any]) -> Any:
        # Each result is dropped before the next, or every side would mostly time page faults.
        for batch in batches[1:]:
            function(batch)
        return function(batches[0])

    for batch in batches:
        race({name: partial(function, batch) for name, function in functions.items()}, 0, check)
    times = relay(
        {name: partial(each_batch, function) for name, function in functions.items()}, 5, check
    )
    return {name: seconds / len(batches) for name, seconds in times.items()}


def rounds_at(scale: float, rounds: int = 5) -> int:
    return rounds if scale <= 1 else 1


def _field(file: str, name: str) -> int:
    return int(Path(file).read_text().split(name)[1].split()[0])


def private_bytes() -> int:
    return _field("/proc/self/status", "RssAnon:") * 1024


def timed(job: Job) -> tuple[float, Any]:
    """Its seconds and its result."""
    start, result = time.perf_counter(), job()
    return time.perf_counter() - start, result


class MemoryPeak:
    """The peak of private memory that a `with` block adds, in `bytes`. Mapped files are free."""

    def __enter__(self) -> Self:
        # Otherwise the block could live on memory that was freed and never given back.
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        # With oneDNN, TensorFlow keeps the memory of freed tensors, and counts its use itself.
        self._tensors = None
        with contextlib.suppress(ValueError):
            tf.config.experimental.reset_memory_stats("CPU:0")
            self._tensors = tf.config.experimental.get_memory_info("CPU:0")["current"]
        self.bytes, self._before, self._done = 0, private_bytes(), threading.Event()
        self._sampler = threading.Thread(target=self._sample)
        self._sampler.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._sampler.join()
        if self._tensors is not None:
            peak = tf.config.experimental.get_memory_info("CPU:0")["peak"]
            self.bytes = max(self.bytes, peak - self._tensors)

    def _sample(self) -> None:
        ended = False
        while not ended:
            ended = self._done.wait(0.002)
            self.bytes = max(self.bytes, private_bytes() - self._before)


def added_memory(job: Job) -> int:
    with MemoryPeak() as peak:
        result = job()
    del result
    return peak.bytes


def evict(file: str) -> None:
    """Takes a file out of the page cache."""
    gc.collect()
    with open(file, "rb") as opened:
        os.fsync(opened.fileno())
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def warm(file: str) -> None:
    """Brings a file into the page cache, which a peer's large copy may have pushed it out of."""
    with open(file, "rb") as opened:
        while opened.read(1 << 22):
            pass


def prefetched(prefix: str, as_table: bool = False) -> str:
    """Loads a checkpoint as a server would: from a cold cache, through `prefetch`."""
    evict(prefix + ".data-00000-of-00001")
    (ckpt.load_table(prefix, 0) if as_table else ckpt.CheckpointReader(prefix).tensor()).prefetch()
    read = [-1]
    while len(set(read[-3:])) > 1 or len(read) < 3:
        time.sleep(0.2)
        read.append(_field("/proc/self/io", "\nread_bytes:"))
    return prefix


def cold(job: Job, file: str) -> tuple[float, int, Any]:
    """The seconds, bytes from disk and result of a job, once `file` has left the page cache."""
    evict(file)
    before, start = _field("/proc/self/io", "\nread_bytes:"), time.perf_counter()
    result = job()
    return time.perf_counter() - start, _field("/proc/self/io", "\nread_bytes:") - before, result
