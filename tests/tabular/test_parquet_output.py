"""What `extract` writes for other tools, read back by those."""

import os

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support import writers
from support.tabular import assert_packed
from support.values import assert_same


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("options", [{}, {"dtype": "bfloat16"}, {"quantize": "int8"}])
@pytest.mark.parametrize(
    "keys", [[*"abcdefghié"], [*range(5, 15)], [b"\xff%d" % n for n in range(10)]]
)
def test_a_table_goes_there_and_back(cli, keys, options, matrix):
    ckpt.pack(tf.lookup.KeyValueTensorInitializer(keys, matrix), "table", **options)
    assert "2 columns" in cli("extract", "table", "-o", "out/t.parquet")
    read, values = pd.read_parquet("out/t.parquet"), np.float32(tfckpt.open("table")["values"][:])
    assert (list(read), read["keys"].tolist()) == (["keys", "values"], keys)
    assert_same(np.stack(read["values"]), values)
    cli("pack", "out/t.parquet", "-o", "again")
    assert_packed("again", list(tfckpt.open_table("table")), values)


def test_a_delta_comes_with_its_base(cli, prefix):
    ckpt.pack(ckpt.CheckpointInitializer(prefix, "words", "m"), "base")
    table = ckpt.MutableEmbedding(ckpt.load_table("base", 0), optimizer="sgd")
    table.apply_gradients(["w1", "new"], np.ones((2, 4), np.float32))
    table.save("delta")
    cli("extract", "delta", "-o", "t.parquet")
    read = pd.read_parquet("t.parquet")
    assert (list(read), len(read)) == (["keys", "values"], 11)
    assert_same(np.stack(read["values"]), table.lookup(read["keys"].tolist()))


def test_chosen_tensors_are_the_columns(cli, prefix, matrix):
    ckpt.extract(prefix, {"words": "id", "m": "embedding"}, "a.parquet")
    cli(
        "extract",
        prefix,
        "words",
        "m",
        "--rename",
        "words=id",
        "--rename=m=embedding",
        "-ob.parquet",
    )
    for file in ("a.parquet", "b.parquet"):
        expected = {"id": [f"w{n}" for n in range(10)], "embedding": matrix.tolist()}
        assert pq.read_table(file).to_pydict() == expected
    assert sorted(os.listdir()) == ["a.parquet", "b.parquet", "source"]


def test_a_failure_leaves_the_old_file(cli, prefix, matrix):
    cli("extract", prefix, "m", "-o", "t.parquet")
    assert "'step'" in cli("extract", prefix, "-o", "t.parquet", code=2)
    uneven = writers.write_npz("uneven", {"a": matrix, "b": matrix[1:]})
    assert "'b' has 9" in cli("extract", uneven, "-o", "t.parquet", code=2)
    writers.damage(damaged := writers.write_v2("./damaged", {"m": matrix}), matrix)
    assert "checksum" in cli("extract", damaged, "-o", "t.parquet", code=1)
    assert pq.read_table("t.parquet")["m"].to_pylist() == matrix.tolist()


def test_safetensors_keep_their_metadata(cli, matrix):
    metadata = {"format": "pt", 'a "note"': "é\n\\"}
    safetensors.numpy.save_file({"m": matrix, "n": matrix}, "in.safetensors", metadata)
    ckpt.extract("in.safetensors", ["m"], "a.safetensors", tf.float16)
    cli("extract", "in.safetensors", "-o", "b.safetensors")
    cli("average", "in.safetensors", "b.safetensors", "-o", "c.safetensors")
    for file in "abc":
        with safetensors.safe_open(f"{file}.safetensors", "np") as written:
            assert written.metadata() == metadata
    assert tfckpt.open(writers.write_safetensors("s", {"a": matrix}, 2)).metadata == {}
