"""Other libraries on their own formats, and an index of many tensors."""

import json
import shutil
from collections.abc import Iterator

import numpy as np
import safetensors.numpy
import tensorflow as tf
import tensorstore

import tensorflow_ckpt_ops as ckpt
import tfckpt
from benchmarks import data, peers
from benchmarks.measure import race, relay, rounds_at
from benchmarks.report import Row

_HEADER_BYTES = 128


def _safetensors(prefix: str, ids: np.ndarray, rounds: int) -> Iterator[Row]:
    def write(path: str) -> None:
        # Streamed, since the package's writer holds the tensor twice.
        array = tfckpt.open(prefix)["m"]
        header = json.dumps(
            {"m": {"dtype": "F32", "shape": array.shape, "data_offsets": [0, array.nbytes]}}
        ).ljust(_HEADER_BYTES - 8)
        with open(path, "wb") as file, open(prefix + ".data-00000-of-00001", "rb") as values:
            file.write(len(header).to_bytes(8, "little") + header.encode())
            shutil.copyfileobj(values, file, 1 << 24)

    def their_rows() -> np.ndarray:
        with safetensors.safe_open(path, "np") as file:
            tensor = file.get_slice("m")
            return np.concatenate([tensor[i : i + 1] for i in ids.tolist()])

    path = data.cached(prefix + ".safetensors", write)
    jobs = {
        "ours": lambda: np.asarray(tfckpt.open(path)["m"]),
        "threaded pread": lambda: peers.threaded_read(path, _HEADER_BYTES),
        "safetensors": lambda: safetensors.numpy.load_file(path)["m"],
    }
    yield Row.of("Whole read of safetensors", race(jobs, rounds), "safetensors", usual_at_least=3)
    jobs = {
        "ours": lambda: tfckpt.open(path)["m"][ids],
        **peers.first_rows(path, ids, _HEADER_BYTES),
        "safetensors": their_rows,
    }
    yield Row.of("Open, then 4,096 rows of safetensors", relay(jobs, 3), "safetensors")


def _tensorstore(prefix: str, ids: np.ndarray, rounds: int) -> Iterator[Row]:
    def opened(path: str, **options: object) -> tensorstore.TensorStore:
        return tensorstore.open(
            {"driver": "zarr3", "kvstore": f"file://{path}"}, **options
        ).result()

    def write(path: str) -> None:
        array = tfckpt.open(prefix)["m"]
        layout = tensorstore.ChunkLayout(
            read_chunk_shape=[256, 64], write_chunk_shape=[262_144, 64]
        )
        store = opened(
            path,
            create=True,
            delete_existing=True,
            dtype="float32",
            shape=array.shape,
            chunk_layout=layout,
        )
        for start in range(0, len(array), 262_144):
            store[start : min(start + 262_144, len(array))] = array[start : start + 262_144]

    path = data.cached(prefix + ".zarr", write)
    for work, index in [
        ("Whole read, beside zarr3", ...),
        ("Open, then 4,096 rows, beside zarr3", ids),
    ]:
        times = race(
            {
                "ours": lambda i=index: tfckpt.open(prefix)["m"][i],
                "theirs": lambda i=index: opened(path)[i].read().result(),
            },
            rounds,
        )
        yield Row(work, times["ours"], "TensorStore", times["theirs"])


def _many_tensors(count: int, rounds: int) -> Iterator[Row]:
    def write(prefix: str) -> None:
        parts = [f"{prefix}-part{start}" for start in range(0, count, 10_000)]
        for part in parts:
            names = [
                f"{part.rpartition('-')[2]}/layer_{i}/kernel" for i in range(min(count, 10_000))
            ]
            data.save(part, dict.fromkeys(names, tf.zeros([2, 3])))
        tf.raw_ops.MergeV2Checkpoints(
            checkpoint_prefixes=parts, destination_prefix=prefix, delete_old_dirs=False
        )

    prefix = data.cached(f"tensors-{count}", write)
    jobs = {
        module: lambda m=module: m.load_checkpoint(prefix).get_variable_to_shape_map()
        for module in (ckpt, tf.train)
    }
    times = race(jobs, rounds)
    yield Row(
        f"Open {count:,} tensors and list their shapes",
        times[ckpt],
        "load_checkpoint",
        times[tf.train],
        at_least=1,
    )


def run(scale: float) -> Iterator[Row]:
    rows = int(4_000_000 * scale)
    prefix, ids = data.matrix(rows), np.random.default_rng(0).integers(0, rows, 4096)
    yield from _safetensors(prefix, ids, rounds_at(scale))
    yield from _tensorstore(prefix, ids, rounds_at(scale, 3))
    for count in (10_000, 100_000):
        yield from _many_tensors(int(count * scale), rounds_at(scale))
