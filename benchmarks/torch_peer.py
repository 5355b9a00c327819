"""PyTorch's side of a benchmark. It runs in an environment of its own, which TORCH_PYTHON names."""

import contextlib
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

import numpy as np


def turn(job: Callable[[np.ndarray], object], batches: np.ndarray) -> float:
    """The seconds for one batch, after a round that wakes the threads."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        for batch in batches:
            job(batch)
        times.append((time.perf_counter() - start) / len(batches))
    # Threads that spin for more work would take a core from the other side.
    time.sleep(0.3)
    return statistics.median(times[1:])


@contextlib.contextmanager
def started(
    kind: str, matrix_file: str, batches: np.ndarray
) -> Iterator[tuple[np.ndarray, Callable[[], float]]]:
    """Its result for the first batch, and a function that has it take a turn."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/batches.npy", batches)
        command = [os.environ["TORCH_PYTHON"], "-P", __file__, kind, matrix_file, folder]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as peer:

            def take_turn() -> float:
                print(file=peer.stdin, flush=True)
                return float(peer.stdout.readline())

            peer.stdout.readline()
            yield np.load(f"{folder}/result.npy"), take_turn


def _training(rows: object, bags: int, size: int) -> Callable[[np.ndarray], object]:
    import torch
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as tables

    table = tables.SplitTableBatchedEmbeddingBagsCodegen(
        [(*rows.shape, tables.EmbeddingLocation.HOST, tables.ComputeDevice.CPU)],
        optimizer=tables.OptimType.EXACT_ADAGRAD,
        learning_rate=0.1,
        eps=0,
    )
    table.split_embedding_weights()[0].copy_(rows)
    table.split_optimizer_states()[0][0].fill_(0.1)
    offsets = torch.arange(bags + 1) * size

    def step(ids: np.ndarray) -> object:
        pooled = table(torch.from_numpy(ids).ravel(), offsets)
        pooled.backward(pooled.detach())
        return pooled.detach()

    return step


def _first_rows(path: str, ids: np.ndarray) -> object:
    import torch

    return torch.load(path, mmap=True)["m"].index_select(0, torch.from_numpy(ids))


def _serve(kind: str, matrix_file: str, folder: str) -> None:
    import torch

    batches = np.load(f"{folder}/batches.npy")
    # NumPy asks for huge pages, which torch's own memory lacks.
    rows = torch.from_numpy(np.fromfile(matrix_file, np.float32).reshape(-1, 64))
    offsets, ops = torch.arange(batches.shape[1]) * batches.shape[-1], torch.ops.quantized
    if kind == "int8":
        rows = torch.from_numpy(ops.embedding_bag_byte_prepack(rows).numpy().copy())
    pool = ops.embedding_bag_byte_rowwise_offsets if kind == "int8" else None

    def job(ids: np.ndarray) -> object:
        flat = torch.from_numpy(ids).ravel()
        if pool is not None:
            return pool(rows, flat, offsets)
        return torch.nn.functional.embedding_bag(flat, rows, offsets, mode="sum")

    if kind == "first_rows":
        if not os.path.exists(path := f"{matrix_file}.pt"):
            torch.save({"m": rows}, f"{path}.part"), os.rename(f"{path}.part", path)
        job = functools.partial(_first_rows, path)
    if kind == "training":
        job = _training(rows, *batches.shape[1:])
        job(batches[0])
    np.save(f"{folder}/result.npy", job(batches[0]).numpy())
    print("ready", flush=True)
    for _ in sys.stdin:
        print(turn(job, batches), flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
