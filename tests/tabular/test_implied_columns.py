"""Keys that are in no column, and folders that hold more or less than one table."""

import os

import numpy as np
import pandas as pd
import pytest

import tensorflow_ckpt_ops as ckpt
from support.tabular import assert_packed, options_in

VALUES = np.random.default_rng(0).standard_normal((6, 3), np.float32)
ROWS = pd.DataFrame({"embedding": list(VALUES)})


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("kind", ["parquet", "feather"])
@pytest.mark.parametrize(
    "index", [pd.RangeIndex(1, 7), pd.RangeIndex(6, name="id"), pd.RangeIndex(50, -10, -10)]
)
def test_a_range_of_pandas_holds_the_keys(kind, index):
    options = {"row_group_size": 4} if kind == "parquet" else {"chunksize": 4}
    getattr(ROWS.set_index(index), f"to_{kind}")("t", **options)
    ckpt.pack("t", "out")
    assert_packed("out", getattr(pd, f"read_{kind}")("t").index.tolist(), VALUES)


def test_a_range_that_only_counts_does_not():
    ROWS.to_parquet("t")
    ckpt.pack("t", "out")
    assert_packed("out", None, VALUES)
    ROWS.assign(id=[*"abcdef"])[2:].to_parquet("t")
    ckpt.pack("t", "out")
    assert_packed("out", [*"cdef"], VALUES[2:])


@pytest.mark.parametrize("keys", [["a b", "b=1", "c/d", *"efg"], [1, 2, 3, 10, 11, 20]])
def test_partitions_may_hold_the_keys(cli, keys):
    ROWS.assign(word=keys).to_parquet("t", partition_cols=["word"], index=False)
    by_key, by_row = options_in(cli("pack", "t", "-o", "out", code=2))
    cli("pack", "t", *by_key, "-o", "out")
    np.testing.assert_array_equal(ckpt.load_table("out", 0).lookup(keys), VALUES)
    cli("pack", "t", *by_row, "-o", "out")
    assert_packed("out", None, VALUES)


def test_ids_that_became_floats_can_be_named():
    ROWS.assign(id=np.arange(6.0) * 2).to_parquet("t")
    ckpt.pack("t", "out", keys="id")
    assert_packed("out", [0, 2, 4, 6, 8, 10], VALUES)
    for bad in (0.5, 2.0**60):
        ROWS.assign(id=[1, 2, bad, 4, 5, 6]).to_parquet("t")
        with pytest.raises(ValueError, match="row 2: keys are strings or integers"):
            ckpt.pack("t", "out", keys="id")


def test_a_folder_of_the_datasets_package():
    os.makedirs("set/data")
    ROWS[:4].to_parquet("set/data/train-00000-of-00002.parquet", index=False)
    with pytest.raises(OSError, match="only 1 of the 2 files"):
        ckpt.pack("set", "out")
    ROWS[4:].to_parquet("set/data/train-00001-of-00002.parquet", index=False)
    ROWS.to_feather("set/data/cache-0a1b.arrow")
    ckpt.pack("set", "out")
    assert_packed("out", None, VALUES)
    ROWS.to_parquet("set/data/test-00000-of-00001.parquet")
    with pytest.raises(ValueError, match="several tables; name 'set/data/test-.' or"):
        ckpt.pack("set", "out")


@pytest.mark.parametrize("name", ["x.csv", "x.feather", "x.pt"])
def test_a_name_of_a_format_that_we_do_not_write_is_refused(cli, name):
    np.save("v.npy", VALUES)
    assert ".safetensors or .parquet" in cli("extract", "v.npy", "-o", name, code=2)
    assert os.listdir() == ["v.npy"]
