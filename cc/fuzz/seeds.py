"""Writes the inputs of the fuzzers and of the stress program into the directory given."""

import gzip
import struct
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))

import tensorflow_ckpt_ops as ckpt
from support import handmade, torch_files, writers
from support.values import DTYPES, random_values


def first_block(table: bytes) -> bytes:
    """A one-block table as the targets take it: its compression byte, then its contents."""
    size = next(
        n
        for n in range(len(table))
        if table[n + 1 : n + 5] == struct.pack("<I", handmade.masked_crc(table[: n + 1]))
    )
    return table[size : size + 1] + table[:size]


def read(path: str) -> bytes:
    return Path(path).read_bytes()


def seeds(scratch: Path) -> dict[str, list[bytes]]:
    rng = np.random.default_rng(0)
    numbers = {"k": np.int64([3, 1, 2]), "m": np.float32(rng.random((3, 4)))}
    values = {**numbers, "s": np.array([b"a", b"", b"cd"], object), "c": np.complex64(1j)}
    cuts = {"m": writers.boxes((3, 4), [[1], [2]]), "s": writers.boxes((3,), [[2]])}
    objects = tf.train.Checkpoint(
        v=tf.Variable([1], name="d/kernel"), i=iter(tf.data.Dataset.range(1))
    )
    bundles = [
        writers.write_v2(scratch / "a", values, cuts),
        handmade.write_big_endian(scratch / "b", values),
        objects.write(str(scratch / "c")),
        str(scratch / "indexed"),
        str(scratch / "packed"),
    ]
    rows = tf.lookup.KeyValueTensorInitializer(values["s"], numbers["m"])
    ckpt.pack(rows, bundles[-1], quantize="int4")
    points = np.float32([[np.nan, 0], *rng.normal(size=(140, 2))])
    searched = ckpt.CheckpointReader(writers.write_npy(scratch / "points", points)).tensor()
    ckpt.pack(searched, bundles[-2], index="l2")
    indexes = [
        (Path(p + ".index").read_bytes(), b"SHARD" + writers.data_file(p).read_bytes())
        for p in bundles
    ]
    v1 = Path(writers.write_v1(scratch / "v1", values, cuts)).read_bytes()
    literals = []
    for dtype in DTYPES:
        if dtype != tf.string:
            ckpt.write_text_literal(
                scratch / "l", writers.to_tensor(random_values(rng, dtype, (2, 2)), dtype)
            )
            literals.append(bytes([dtype.as_datatype_enum, 0]) + (scratch / "l").read_bytes())
    ckpt.write_text_literal(scratch / "l", np.float32(rng.random(20_000)))
    texts = [
        b"\xef\xbb\xbfa\r\n\nb\na\n",
        b"x\ny\n",
        b"x 1 2 \ny 3 nan\n",
        b"1||2||3\n",
        b"a,b,c\n",
        b"1\t2\n",
        b"a\ttrue\n",
        b"a\t1e9\n",
    ]
    return {
        "bundle": [index + data for index, data in indexes]
        + [first_block(index) + data for index, data in indexes],
        "v1": [v1, first_block(v1)],
        "safetensors": [
            Path(writers.write_safetensors(scratch / "s", numbers)).read_bytes(),
            b'{"weight_map": {"a": "b/c"}}',
        ],
        "hdf5": [
            read(writers.write_hdf5(scratch / "h", values)),
            b'{"weight_map": {"a": ["b.h5"]}}',
        ],
        "numpy": [
            read(writers.write_npy(scratch / "n", array))
            for array in (numbers["m"].T, numbers["k"].astype(">i4"), np.array(["é", "ab"]))
        ],
        "zip": [
            read(write(scratch / "z", values, compressed))
            for write in (writers.write_npz, writers.write_keras)
            for compressed in (False, True)
        ]
        + [read(torch_files.write_torch(scratch / "t", numbers))],
        "pytorch": [
            torch_files.pickled({"a": [numbers["m"][1:, ::2]], 1: np.uint16([1]), "b": {2.0}}, n)[0]
            for n in (1, 2, 5)
        ],
        "vocabulary": [
            b'\2\0{"b": 2, "a": 1}',
            b'\2\0{"model": {"vocab": [["a", -1.5]]}, "added_tokens": [{"content": "b"}]}',
            b'\2\0{"class_name": "Tokenizer", "config": {"num_words": 2, "oov_token": "a", '
            b'"word_index": "{\\"a\\": 1, \\"b\\": 2}"}}',
            b'\x0c\0"a,""b\nc",1\r\n\nd,2',
            b"\x13\0-1\r\n7",
            b"\2\0" + read(writers.write_records(scratch / "r", [b"a", b""])),
        ],
        "vectors": [b"\0\0" + text for text in (b"a 1 -2.5\n. . 3 4e1 \n", b"1 1\na \0\0\0@\n")],
        "state": [b'model_checkpoint_path: "C:\\\\a\\303/b"\r\nall_model_checkpoint_paths: "x"\n'],
        "text": [bytes([i, 24]) + text for i, text in enumerate(texts)]
        + [
            b"\0\x28" + gzip.compress(texts[0]),
            b"\0\x28" + b"\n".join(b"%d" % (i % 70_000) for i in range(200_000)),
        ],
        "literal": [*literals, b"\1\0" + (scratch / "l").read_bytes()],
    }


def write_shared_checkpoints(directory: Path) -> None:
    rows = np.arange(70_000, dtype=np.int32)
    tensors = {
        "keys": np.array([b"key%d" % row for row in rows], object),
        "values": np.stack([rows] * 8, 1),
    }
    writers.write_v2(
        directory / "v2/c", tensors, {"values": writers.boxes((70_000, 8), [[9000], []])}, 2
    )
    writers.write_v1(
        directory / "v1/c", tensors, {"values": writers.boxes((70_000, 8), [[9000], [3]])}, 2
    )
    writers.write_safetensors(directory / "safetensors/c", {**tensors, "keys": rows})


if __name__ == "__main__":
    root = Path(sys.argv[1])
    for target, inputs in seeds(root / "scratch").items():
        (root / target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(inputs):
            (root / target / f"seed{number}").write_bytes(seed)
    write_shared_checkpoints(root / "shared")
