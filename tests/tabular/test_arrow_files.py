"""Parquet and Arrow files that pyarrow and pandas wrote give the tables that those read."""

import os
import re
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support import writers
from support.environment import peak_private_bytes
from support.tabular import assert_packed
from support.values import assert_same

KEYS = ["a", "", 'é, "q"\n', "007", *"efghij"]


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fixed(matrix):
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])


def spark_vectors(matrix, sparse_row=None):
    kinds = {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32())}
    rows = [{"type": int(n != sparse_row), "values": row} for n, row in enumerate(matrix.tolist())]
    return pa.array(rows, pa.struct(kinds | {"values": pa.list_(pa.float64())}))


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as out:
        out.write_table(table, 3)


WRITERS = {
    "t.parquet": lambda table, path: pq.write_table(table, path, row_group_size=3),
    "no_ending": lambda table, path: pq.write_table(table, path, compression="zstd"),
    "t.feather": lambda table, path: pa.feather.write_feather(table, path, chunksize=4),
    "t.arrow": write_stream,
}
VECTORS = {
    "fixed": fixed,
    "list": lambda matrix: fixed(matrix).cast(pa.list_(pa.from_numpy_dtype(matrix.dtype))),
    "large": lambda matrix: fixed(matrix).cast(pa.large_list(pa.from_numpy_dtype(matrix.dtype))),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray,
}


@pytest.mark.parametrize("file", WRITERS)
@pytest.mark.parametrize("kind", VECTORS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_each_kind_of_file_and_vector(file, kind, dtype, matrix):
    values = matrix.astype(dtype) / 3
    others = {"price": matrix[:, 0], "sold": [True] * 10, "tags": [[1, 2]] * 10}
    WRITERS[file](pa.table({"v": VECTORS[kind](values), "id": KEYS, **others}), file)
    ckpt.pack(file, "out")
    assert_packed("out", KEYS, values)


@pytest.mark.parametrize(
    "keys",
    [
        pa.array(KEYS, pa.large_string()),
        pa.array(KEYS, pa.string_view()),
        pa.array(KEYS).dictionary_encode(),
        pa.array(map(str, range(10))),
        pa.array(range(-5, 5), pa.int8()),
        pa.array(range(10), pa.int32()),
        pa.array(range(2**63 - 10, 2**63), pa.uint64()),
    ],
    ids=lambda keys: str(keys.type),
)
def test_each_kind_of_key(keys, matrix):
    pq.write_table(pa.table({"k": keys, "v": fixed(matrix)}), "t.parquet", row_group_size=4)
    ckpt.pack("t.parquet", "out")
    assert_packed("out", keys.to_pylist(), matrix)


def test_what_pandas_writes(matrix):
    pd.DataFrame(matrix, pd.Index(KEYS)).rename(columns=str).to_parquet("spread.parquet")
    pd.DataFrame({"id": range(10), "e": list(matrix)}).to_parquet("lists.parquet")
    pd.DataFrame(matrix).add_prefix("dim_").to_feather("rows.feather")
    pd.DataFrame(matrix, columns=[*"wxyz"]).assign(id=range(10)).to_parquet("named.parquet")
    keys = {"spread.parquet": KEYS, "rows.feather": None}
    for file in sorted(os.listdir()):
        ckpt.pack(file, "out/t")
        assert_packed("out/t", keys.get(file, range(10)), matrix)
    ckpt.pack("named.parquet", "out/t", values=["z", "x"])
    assert_packed("out/t", range(10), matrix[:, [3, 1]])


def write_parts(folder, matrix):
    """As Spark does, in more parts than one digit counts, one of them empty."""
    for number, rows in enumerate([*np.arange(10)[:, None], np.arange(0)]):
        os.makedirs(inner := f"{folder}/day={number // 6}", exist_ok=True)
        table = pa.table({"id": rows, "features": spark_vectors(matrix[rows])})
        pq.write_table(table, f"{inner}/part-{number * 3}.snappy.parquet")
        open(f"{inner}/.part-{number * 3}.snappy.parquet.crc", "w").close()
    for name in ("_SUCCESS", "._SUCCESS.crc", "README.md"):
        open(f"{folder}/{name}", "w").close()


@pytest.mark.parametrize(
    "source", ["s", "s/", "s/*/*.parquet", "s/**/part-*", ["s/day=0", "s/_SUCCESS", "s/day=1"]]
)
def test_a_folder_a_glob_and_a_list(source, matrix):
    write_parts("s", matrix)
    ckpt.pack(source, "out")
    assert_packed("out", range(10), np.float64(matrix))


def test_a_remote_folder_to_a_remote_table_and_back(remote, matrix):
    write_parts("s", matrix)
    for source in ("s", "s/day=0/*.parquet"):
        ckpt.pack(remote.url(source), remote.url("out"), dtype="float32")
        count = 10 if source == "s" else 6
        assert_packed("out", range(count), matrix[:count])
    ckpt.extract(remote.url("out"), None, remote.url("o.parquet"))
    assert pq.read_table("o.parquet")["values"].to_pylist() == matrix[:6].tolist()


@pytest.mark.parametrize(
    ("inner", "cause"), [("_delta_log", "old rows"), ("_temporary", "finished")]
)
def test_a_folder_whose_files_are_not_the_table(inner, cause, matrix):
    write_parts("s", matrix)
    os.rename("s/_SUCCESS", f"s/{inner}")
    with pytest.raises(ValueError, match=cause):
        ckpt.pack("s", "out")


GOOD = [[1.0, 2.0]] * 3


@pytest.mark.parametrize(
    ("keys", "vectors", "message"),
    [
        ([4, 5, None], GOOD, "row 2: the column 'id' is null"),
        ([4, 5, 6], [*GOOD[1:], None], "row 2: the column 'v' is null"),
        ([4, 5, 6], [*GOOD[1:], [1.0, None]], "row 2: the vector in 'v' holds a null"),
        ([4, 5, 6], [*GOOD[1:], [1.0]], "row 2: .* has 1 values, and those before it 2"),
        ([4, 5, 2], GOOD, "row 2 repeats the key 2 of 'a.parquet', row 1"),
        (pa.array([4, 5, 2**63], pa.uint64()), GOOD, "row 2: .* does not fit in int64"),
        ([4, 5, 6], spark_vectors(np.array(GOOD), 2), "row 2: the vector in 'v' is sparse"),
        (["4", "5", "6"], GOOD, "row 0: its keys are string"),
        ([4, 5, 6], [0.5] * 3, "row 0: its values are float64\\[\\]"),
    ],
)
def test_a_bad_row_is_named_and_the_old_table_stays(keys, vectors, message):
    pq.write_table(pa.table({"id": [1, 2, 3], "v": GOOD}), "a.parquet")
    pq.write_table(pa.table({"id": keys, "v": vectors}), "b.parquet", row_group_size=2)
    ckpt.pack("a.parquet", "out")
    before = sorted(os.listdir())
    with pytest.raises(ValueError, match=f"'b.parquet', {message}"):
        ckpt.pack("*.parquet", "out")
    assert sorted(os.listdir()) == before
    assert_packed("out", [1, 2, 3], np.array(GOOD))


def test_options_of_pack_hold_for_rows_that_stream(rng):
    values, keys = rng.random((600, 8), np.float32), np.arange(600) % 500
    pq.write_table(pa.table({"id": keys, "v": fixed(values)}), "t.parquet", row_group_size=70)
    source = ckpt.CheckpointInitializer(
        writers.write_npz("t", {"id": keys, "v": values}), "id", "v", on_duplicate="last"
    )
    for options in ({}, {"quantize": "int4"}, {"index": "l2", "sample_queries": values[:50]}):
        ckpt.pack("t.parquet", "ours", on_duplicate="last", **options)
        ckpt.pack(source, "usual", **options)
        assert writers.data_file("ours").read_bytes() == writers.data_file("usual").read_bytes()


def test_a_vocabulary_gives_rows_their_keys(matrix):
    pq.write_table(pa.table({"v": fixed(matrix)}), "t.parquet")
    ckpt.pack("t.parquet", "out", vocabulary=ckpt.Vocabulary(["x", "y"], first_row=3))
    assert_packed("out", ["x", "y"], matrix[3:5])


@pytest.mark.parametrize("file", WRITERS)
def test_a_damaged_file_gives_an_error_that_names_it(file, matrix):
    WRITERS[file](pa.table({"id": KEYS, "v": VECTORS["list"](matrix)}), file)
    size, failures = os.path.getsize(file), 0
    for offset in range(8, size, 7):
        writers.flip(file, offset, 0x40)
        try:
            ckpt.pack(file, "out")
        except (OSError, ValueError, NotImplementedError) as error:
            assert file in str(error)  # noqa: PT017
            failures += 1
        writers.flip(file, offset, 0x40)
    assert failures > 10
    os.truncate(file, size - 20)
    with pytest.raises(tfckpt.DataLossError, match=f"{file}.* not a whole"):
        ckpt.pack(file, "out")


def test_a_file_that_is_replaced_between_the_passes(matrix, monkeypatch):
    from tfckpt._tabular.rows import Rows

    def write(keys):
        pq.write_table(pa.table({"id": keys, "v": fixed(matrix)}), "new")
        os.rename("new", "t.parquet")

    blocks = Rows.value_blocks
    monkeypatch.setattr(Rows, "value_blocks", lambda rows: write(KEYS[::-1]) or blocks(rows))
    write(KEYS)
    with pytest.raises(tfckpt.DataLossError, match="t.parquet' changed"):
        ckpt.pack("t.parquet", "out")


def test_one_large_row_group_takes_bounded_memory():
    values = np.arange(100_000_000, dtype=np.float32).reshape(-1, 250)
    pq.write_table(pa.table({"v": fixed(values)}), "t.parquet", compression="none")
    pa.default_memory_pool().release_unused()
    with peak_private_bytes() as samples:
        ckpt.pack("t.parquet", "out")
    assert max(samples) < 250e6
    assert_same(tfckpt.open("out")["values"][::999], values[::999])


def test_without_pyarrow_the_extra_is_named(cli, prefix, matrix, monkeypatch):
    pq.write_table(pa.table({"v": fixed(matrix)}), "t.parquet")
    for name in [*sys.modules]:
        if re.match(r"tfckpt\._tabular\.(rows|parts|cells|parquet_writer)", name):
            monkeypatch.delitem(sys.modules, name)
            monkeypatch.delattr(name)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    for command in (["pack", "t.parquet", "-o", "out"], ["extract", prefix, "-o", "o.parquet"]):
        assert "tensorflow-ckpt-ops[arrow]" in cli(*command, code=2)
    with open("glove.tsv", "w") as file:
        file.write("cat\t0.5\t1\ndog\t2\t3\n")
    cli("pack", "glove.tsv", "-o", "out")
    assert_packed("out", ["cat", "dog"], np.float32([[0.5, 1], [2, 3]]))
