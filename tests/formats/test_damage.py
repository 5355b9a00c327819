"""Damaged and inconsistent files give correct data or a clear error."""

import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfckpt
from support import handmade, torch_files, writers
from support.faces import both_faces
from support.handmade import entry, masked_crc, write_index, write_safetensors_bytes
from support.values import assert_same

SMALL = {"m": np.arange(6, dtype=np.float32).reshape(3, 2), "n": np.int64([5, 6])}
STRINGS = {**SMALL, "s": np.array([b"ab", b"", b"cde"], object)}
CUT = {"m": writers.boxes((3, 2), [[1], []])}
WRITERS = {
    "v2": lambda prefix: (writers.write_v2(prefix, STRINGS, CUT, shards=2), STRINGS),
    "big_endian": lambda prefix: (handmade.write_big_endian(prefix, STRINGS), STRINGS),
    "v1": lambda prefix: (writers.write_v1(prefix, STRINGS, CUT), STRINGS),
    "safetensors": lambda prefix: (writers.write_safetensors(prefix, SMALL), SMALL),
    "safetensors_sharded": lambda prefix: (
        writers.write_safetensors(prefix, SMALL, shards=2),
        SMALL,
    ),
    "hdf5": lambda prefix: (writers.write_hdf5(prefix, SMALL), SMALL),
    "keras_deflated": lambda prefix: (writers.write_keras(prefix, STRINGS, True), STRINGS),
    "npy": lambda prefix: (writers.write_npy(prefix, SMALL["m"]), {"array": SMALL["m"]}),
    "npz": lambda prefix: (writers.write_npz(prefix, STRINGS), STRINGS),
    "npz_deflated": lambda prefix: (writers.write_npz(prefix, STRINGS, True), STRINGS),
    "pytorch": lambda prefix: (torch_files.write_torch(prefix, SMALL), SMALL),
    "pytorch_sharded": lambda prefix: (torch_files.write_sharded_torch(prefix, SMALL), SMALL),
}
WITHOUT_CHECKSUMS = ("safetensors", "safetensors_sharded", "hdf5", "npy")


@both_faces
@pytest.mark.parametrize("format", WRITERS)
def test_every_truncation_and_every_flip(face, format, tmp_path):
    path, values = WRITERS[format](tmp_path / "c")
    clear = (
        face.data_loss,
        face.missing_file,
        face.missing_name,
        face.past_limit,
        face.unsupported,
        face.bad_argument,
    )
    failures = 0

    def read_all(must_be_right):
        nonlocal failures
        for name, value in values.items():
            try:
                found = face.read(face.open(path), name)
            except clear as error:
                assert str(tmp_path) in str(error)  # noqa: PT017
                failures += 1
            else:
                if must_be_right:
                    assert_same(found, value)

    for file in sorted(tmp_path.iterdir()):
        original = file.read_bytes()
        for offset in range(len(original)):
            for mask in (0x01, 0x80):
                writers.flip(file, offset, mask)
                read_all(must_be_right=format not in WITHOUT_CHECKSUMS)
                writers.flip(file, offset, mask)
        for size in reversed(range(len(original))):
            os.truncate(file, size)
            read_all(must_be_right=True)
        file.write_bytes(original)
    assert failures > 100


@both_faces
def test_one_damaged_tensor_leaves_the_others(face, prefix, matrix, words):
    writers.damage(prefix, matrix)
    writers.damage(prefix, b"w8w9")
    reader = face.open(prefix)
    for read in (
        lambda: face.read(reader, "m"),
        lambda: reader["m"][:],
        lambda: reader["m"][:2],
        lambda: reader["words"][[0]],
        lambda: face.read(reader, "words"),
    ):
        with pytest.raises(face.data_loss, match="data-00000-of-00001.*checksum.*expected"):
            read()
    with pytest.raises(face.data_loss, match='(?s)2 of 3.*"m".*"words"'):
        reader.verify()
    assert face.read(reader, "step") == 7
    assert np.count_nonzero(face.read(face.open(prefix, verify=False), "m") != matrix) == 1


@both_faces
@pytest.mark.parametrize("lost", ["slice", "V1 slice", "shard"])
def test_the_stored_part_of_a_partitioned_tensor(face, lost, matrix, tmp_path):
    parts = writers.boxes(matrix.shape, [[5], [2]])
    if lost == "shard":
        path = writers.write_v2(tmp_path / "c", {"m": matrix}, {"m": parts}, shards=4)
        os.remove(f"{path}.data-00003-of-00004")
    else:
        write = writers.write_v2 if lost == "slice" else writers.write_v1
        path = write(tmp_path / "c", {"m": matrix}, {"m": parts[:3]})
    reader = face.open(path)
    (stock,) = tf.raw_ops.RestoreV2(
        prefix=path, tensor_names=["m"], shape_and_slices=["10 4 0,5:-"], dtypes=[tf.float32]
    )
    assert_same(reader["m"][:5], stock)
    for index in ([4, 0], np.s_[::-1, :2]):
        assert_same(reader["m"][index], matrix[index])
    for index in ([4, 5], np.s_[4:6], np.s_[9, 3], ...):
        with pytest.raises(face.missing_file if lost == "shard" else face.data_loss):
            reader["m"][index]
    with pytest.raises((face.missing_file, face.data_loss)):
        reader.verify()


@both_faces
@pytest.mark.parametrize(("end", "cause"), [("}", "stray comma"), ('"a": EMPTY}', "twice")])
def test_faults_far_apart_in_a_long_header(face, end, cause, tmp_path):
    header = ('{"a": EMPTY' + " " * 20_000 + "," + end).replace(
        "EMPTY", '{"dtype": "U8", "shape": [0], "data_offsets": [0, 0]}'
    )
    with pytest.raises(face.data_loss, match=cause):
        face.open(write_safetensors_bytes(tmp_path / "m.safetensors", header.encode()))


@both_faces
def test_missing_and_short_shards(face, tmp_path):
    path = writers.write_v2(tmp_path / "c", STRINGS, shards=3)
    os.remove(f"{path}.data-00000-of-00003")
    os.truncate(f"{path}.data-00001-of-00003", 9)
    reader = face.open(path)
    with pytest.raises(face.missing_file, match='"m".*00000-of-00003'):
        reader["m"][0]
    with pytest.raises(face.data_loss, match='"n".*16 bytes.*only 9'):
        reader["n"][[0]]
    assert_same(face.read(reader, "s"), STRINGS["s"])


BAD_ENTRIES = {
    "only 16 bytes": entry(tf.int32, [2], offset=12, size=8),
    "offset 18446744073709551612": entry(tf.int32, [2], offset=-4, size=8),
    "takes 12 bytes, but 8": entry(tf.int32, [3], size=8),
    "overflows": entry(tf.int8, [2**40, 2**40], size=0),
    "overflows$": entry(tf.int8, [0, 2**40, 2**40], size=0),
    "dimension -2": entry(tf.int8, [-2, -2], size=4),
    "cannot fit": entry(tf.string, [2**40], size=16),
    "string lengths": entry(tf.string, [2], offset=4, size=12),
    "variants": entry(tf.variant, [1], offset=4, size=12),
    "shard 3 of only 1": entry(tf.int32, [1], size=4, shard_id=3),
    "dtype number 99": entry(99, [1], size=4),
    "dtype number 20": entry(tf.resource, [1], size=4),
    "missing from the index": entry(
        tf.int32, [4], slices=[{"extent": [{"start": 0, "length": 2}]}]
    ),
    "outside shape": entry(tf.int32, [4], slices=[{"extent": [{"start": 2**62, "length": 2**62}]}]),
    "slice has rank 2": entry(tf.int32, [4], slices=[{"extent": [{}, {}]}]),
}


@both_faces
@pytest.mark.parametrize("cause", BAD_ENTRIES)
def test_inconsistent_entries(face, cause, tmp_path):
    data = np.int32(9).tobytes() + b"\xff" * 12
    path = write_index(
        tmp_path / "c",
        {
            "bad": BAD_ENTRIES[cause],
            "good": entry(tf.int32, [], size=4, crc32c=masked_crc(data[:4])),
        },
    )
    writers.data_file(path).write_bytes(data)
    reader = face.open(path)
    with pytest.raises(face.data_loss, match='"bad".*' + cause.rstrip("$")):
        face.read(reader, "bad")
    assert face.read(reader, "good") == 9


@both_faces
@pytest.mark.parametrize(
    ("cause", "pieces"),
    [
        ("gap", [np.s_[0:1, 0:2], np.s_[2:3, 0:2]]),
        ("overlap", [np.s_[0:2, 0:2], np.s_[1:3, 0:2]]),
        ("overlap in one place", [np.s_[0:3, 0:1], np.s_[0:1, 0:2], np.s_[2:3, 1:2]]),
    ],
)
def test_slices_must_tile(face, cause, pieces, tmp_path):
    reader = face.open(writers.write_v2(tmp_path / "c", SMALL, {"m": pieces}))
    assert list(reader) == ["m", "n"]
    with pytest.raises(face.data_loss, match=cause):
        face.read(reader, "m")


def tensor_at(begin, end, dtype="U8", shape=None):
    return {
        "dtype": dtype,
        "shape": [end - begin] if shape is None else shape,
        "data_offsets": [begin, end],
    }


@both_faces
def test_safetensors_headers(face, tmp_path):
    def opened(header, data=b"abcd"):
        return face.open(write_safetensors_bytes(tmp_path / "x.safetensors", header, data))

    unaligned = opened(
        b' {"a": {"dtype": "I16", "shape": [2], "data_offsets": [0, 4], "extra": 1}}\n'
    )
    assert_same(face.read(unaligned, "a"), np.frombuffer(b"abcd", np.int16))
    assert list(opened({}, b"")) == []
    for header in [
        b'{"a": 1, "a": 2}',
        b"[]",
        b"{",
        b'{"\xff": 1}',
        b"{/*" + b"]" * 2000 + b"*/}",
        {"a": tensor_at(0, 3)},
        {"a": tensor_at(1, 4)},
    ]:
        with pytest.raises(face.data_loss, match="x.safetensors"):
            opened(header)
    with pytest.raises(face.past_limit, match="nests"):
        opened(b'{"a":' + b"[" * 5000 + b"]" * 5000 + b"}")
    for bad in [
        tensor_at(2, 9),
        tensor_at(2, 4, "F32"),
        tensor_at(4, 2),
        tensor_at(2, 4, shape=[2.0]),
        tensor_at(2, 4, shape=[2**63]),
        {"dtype": 1},
        3,
    ]:
        reader = opened({"bad": bad, "good": tensor_at(0, 2)})
        with pytest.raises(face.data_loss, match='"bad"'):
            face.read(reader, "bad")
        assert list(face.read(reader, "good")) == [97, 98]
    with pytest.raises(face.data_loss, match="overlap"):
        face.read(opened({"a": tensor_at(0, 3), "b": tensor_at(2, 4)}), "a")
    reader = opened({"packed": tensor_at(2, 4, "F4", [4]), "good": tensor_at(0, 2)})
    with pytest.raises(face.unsupported, match="F4"):
        face.read(reader, "packed")
    assert list(face.read(reader, "good")) == [97, 98]
    reader.verify()


@both_faces
@pytest.mark.parametrize("name", ["/etc/passwd", "../x.safetensors", "a/../../x", ""])
def test_an_index_cannot_point_outside_its_directory(face, name, tmp_path):
    (tmp_path / "m.safetensors.index.json").write_text(f'{{"weight_map": {{"a": "{name}"}}}}')
    with pytest.raises(face.data_loss, match="not a file beside it"):
        face.open(tmp_path)


@both_faces
def test_limits(face, tmp_path):
    with pytest.raises(face.past_limit, match="99999"):
        face.open(write_index(tmp_path / "shards", {}, num_shards=2**31 - 1))
    with pytest.raises(face.bad_argument, match="newer"):
        face.open(write_index(tmp_path / "future", {}, min_consumer=2))
    with pytest.raises(face.past_limit, match="rank is 65"):
        face.read(face.open(write_index(tmp_path / "rank", {"t": entry(tf.int8, [1] * 65)})), "t")
    os.truncate(tmp_path / "rank.index", 2**40)
    with pytest.raises(face.past_limit, match="limit"):
        face.open(tmp_path / "rank")
    (huge := tmp_path / "huge.safetensors").write_bytes((2**30).to_bytes(8, "little") + b"{")
    os.truncate(huge, 2**31)
    with pytest.raises(face.past_limit, match="100000000"):
        face.open(huge)


@both_faces
def test_the_far_end_of_a_tensor_over_4_gib(face, tmp_path):
    rows, last = 5_000_000, np.arange(512, dtype=np.float32).reshape(2, 256)
    path = write_index(
        tmp_path / "c", {"t": entry(tf.float32, [rows, 256], offset=3, size=rows * 1024)}
    )
    with open(writers.data_file(path), "wb") as file:
        os.pwrite(file.fileno(), last.tobytes(), 3 + (rows - 2) * 1024)
    for mmap in (True, False):
        tensor = face.open(path, verify=False, mmap=mmap)["t"]
        assert_same(tensor[-2:], last)
        assert_same(tensor[[rows - 1, rows - 2]], last[::-1])
        assert_same(tensor[:: -(2**21), 255], np.float32([511, 0, 0]))


def test_an_index_of_many_blocks(tmp_path):
    values = {f"{'layer' * 20}{i * 7919 % 6000:x}{'x' * 100}": np.int32(i) for i in range(6000)}
    path = writers.write_v2(tmp_path / "c", values)
    assert Path(path + ".index").stat().st_size > 600_000
    assert {name: array[()] for name, array in tfckpt.open(path).items()} == values
